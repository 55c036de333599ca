import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import noma_aoi as na
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.symmetric import true_ages
from noma_aoi.cli import report
from noma_aoi.model import policies
from noma_aoi.sgf.policies import SgfPolicy
from tests.controller.coarse_solutions import (
    create_downlink_solution,
    create_relay_solution,
    create_uplink_solution,
)

SAVED = Path(__file__).parents[1] / "core" / "saved"


def evaluate_calls(best):
    """The cost of the rule behind `best.policy(state)`, as an opaque function of batches of states."""
    is_uplink = isinstance(best.net, na.SgfNetwork)

    class Calls(SgfPolicy if is_uplink else policies.ModelPolicy):
        def decide(self, *states):
            return best.policy.decide(*states)

    result = na.evaluate(
        best.net, Calls(best.net if is_uplink else best.policy.model), discount=best.discount
    )
    assert result.method != "simulated"
    return result


def assert_estimates(estimate, expected):
    """Within twice the 95% interval's half-width, which is four standard errors."""
    assert abs(estimate.aoi - expected) < estimate.interval[1] - estimate.interval[0]


@pytest.mark.parametrize("discount", [None, 0.9])
def test_estimate_is_cost_of_calls_and_not_upper(discount):
    best = create_relay_solution("counters", discount)
    expected, estimate = evaluate_calls(best).aoi, best.table_estimate
    assert_estimates(estimate, expected)
    assert not estimate.interval[0] < best.upper < estimate.interval[1]
    assert na.evaluate(best.net, best.table_policy, discount=discount).aoi == pytest.approx(
        expected, rel=1e-7
    )
    assert na.evaluate(best.net, best, discount=discount).aoi == best.upper


def test_estimate_covers_slots_past_episode_end():
    best = create_relay_solution("counters", 0.99999)  # an episode then holds under half of the weight
    assert_estimates(best.table_estimate, na.evaluate(best.net, best.table_policy, discount=0.99999).aoi)


def test_downlink_table_policy_is_validated_with_its_own_cost():
    best = create_downlink_solution()
    expected = evaluate_calls(best).aoi
    assert na.validate(best.table_policy, best, slots=2000).aoi == pytest.approx(expected, rel=1e-6)
    assert abs(expected / best.upper - 1) > 0.01


def test_randomised_table_estimate_has_costs_of_calls():
    best = create_relay_solution("lotteries")
    calls = na.simulate(best.net, lambda state: best.policy(state), 10_000)
    assert best.table_estimate.costs["energy"] == pytest.approx(calls.costs["energy"], abs=0.03)
    assert abs(best.table_estimate.costs["energy"] - best.costs["energy"]) > 0.1


@pytest.mark.parametrize("age", ["reset", "generation", "hold"])
def test_uplink_table_policy_runs_as_calls_do(age):
    best = create_uplink_solution(age)
    compiled = na.simulate(best.net, best.table_policy, 3000)
    assert compiled.aoi == na.simulate(best.net, lambda state: best.policy(state), 3000).aoi
    assert not best.tracks_true_ages and best.table_policy.tracks_true_ages


def test_table_policy_with_large_chain_is_simulated(monkeypatch):
    monkeypatch.setattr(policies.TrueAgeTablePolicy, "max_chain_bytes", 100)
    best = create_relay_solution("counters")
    for net in best.net, best.net.replace(weights=(0.3, 0.7)):
        assert na.evaluate(net, best.table_policy).method == "simulated"


def test_table_policy_memory_is_bounded_for_very_old_cells(monkeypatch):
    monkeypatch.setattr("aoi_solvers.ages.controller.MAX_COUNTED_AGE", 1000)
    policy = create_relay_solution("counters").policy
    policy.controller = replace(policy.controller, grid=AgeGrid((np.array([1, 2, 4, 8, 10**12]),) * 2))
    assert policy.create_table_policy().controller.counters.shape == (1001, 1001)


def test_estimate_is_shown_apart_from_note(capsys):
    best = create_relay_solution("lotteries")
    estimate, fields = best.table_estimate, json.loads(json.dumps(best.to_dict(), allow_nan=False))
    assert fields["tracks_true_ages"] is False and fields["note"] == ""
    assert (fields["table_estimate"]["aoi"], fields["aoi"]) == (estimate.aoi, best.upper)
    report.print_solution(best, baselines=False)
    for text in capsys.readouterr().out, best._repr_html_():
        assert f"simulated {estimate.aoi:#.6g}" in text and f"energy {estimate.costs['energy']:.4g}" in text


def test_solution_on_true_ages_has_no_estimate():
    best = na.solve(na.SgfNetwork(users=2, period=1, ladders=(1,)))
    assert best.tracks_true_ages and best.table_policy is best.policy
    assert best.to_dict()["table_estimate"] is None and "Table on true ages" not in best._repr_html_()


def test_estimate_is_equal_after_loading(tmp_path):
    best = create_relay_solution("lotteries")
    estimate = best.table_estimate
    best.save(tmp_path / "best.npz")
    assert na.load(tmp_path / "best.npz").table_estimate == estimate


@pytest.mark.parametrize("name", ["format-1-harq.npz", "format-1-sgf.npz"])
def test_format_1_file_has_estimate(name):
    best = na.load(SAVED / name)
    assert_estimates(best.table_estimate, na.evaluate(best.net, best.table_policy).aoi)


@pytest.mark.parametrize(
    ("parameters", "discount"),
    [
        ({}, None),
        ({}, 0.9),
        ({"age": "generation", "deadline": 30}, None),
        ({"age": "hold", "age_cap": 25}, None),
    ],
)
def test_uplink_certifies_calls_where_chain_is_small(parameters, discount):
    best = na.solve(na.SgfNetwork(users=3, period=6, ladders=(2,), **parameters), discount=discount)
    assert best.tracks_true_ages and best.converged
    assert evaluate_calls(best).aoi == pytest.approx(best.upper, rel=1e-8)


def test_uplink_keeps_controller_where_chain_is_large(monkeypatch):
    monkeypatch.setattr(true_ages, "MAX_STATE_COUNT", 10)
    best = na.solve(na.SgfNetwork(users=3, period=6, ladders=(2,)))
    assert not best.tracks_true_ages
    assert na.evaluate(best.net, best).aoi == pytest.approx(best.upper, rel=1e-9)
