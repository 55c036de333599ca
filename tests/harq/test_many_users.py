"""Networks with too many users for the grid solver, through solve and every tool."""

import json
import pickle
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.cli import report
from noma_aoi.cli.sweep_report import print_sweep
from noma_aoi.model import selection
from noma_aoi.model.policies import IndexPolicy, MaxWeight
from tests.confidence import get_interval_width
from tests.harq.brute_force import small_networks
from tests.model.models import Broadcast, Bursty

EFFORT = 0.003


def evenly(users, max_served, **changes):
    usual = {"snr_db": 14, "distances": np.linspace(1.5, 3, users), "serve": "any", "max_rounds": 1}
    return na.HarqNetwork(max_served=max_served, **usual | changes)


@pytest.fixture(scope="module")
def best():
    return na.solve(evenly(8, 2), effort=EFFORT)


def test_eight_users_in_pairs_get_the_bound_of_a_separate_programme(best):
    assert best.lower == pytest.approx(3.697, abs=5e-4) and best.lower < best.aoi < best.upper < 3.9
    assert not best.upper_proven and not best.converged and isinstance(best.policy, IndexPolicy)
    assert best.aoi == pytest.approx(np.mean(best.per_user)) == best.true_aoi
    assert "only the lower bound is proven" in best.note and "99.9%" in best.note
    assert "upper_proven=False" in repr(best) and "only 3.69" in best._repr_html_()


@pytest.mark.parametrize("effort", [1e-9, EFFORT])
def test_the_policy_is_no_worse_than_max_weight_at_any_effort(effort):
    found = na.solve(evenly(8, None, power_levels=1), effort=effort)
    assert found.lower == pytest.approx(5.202, abs=5e-4) and found.upper < 5.35
    solved, baseline = na.simulate(found.net, found), na.simulate(found.net, "max-weight")
    assert solved.aoi - baseline.aoi <= (get_interval_width(solved) + get_interval_width(baseline)) / 2


def test_seventy_alike_users_lie_around_their_known_optimum():
    found, optimum = na.solve(Broadcast(reliability=[0.8] * 70), effort=EFFORT), (70 + 1) / (2 * 0.8)
    assert 0.995 * optimum <= found.lower <= optimum <= found.upper <= 1.02 * optimum


@settings(max_examples=8)
@given(small_networks())
def test_the_bound_of_a_small_downlink_is_below_its_optimum(net):
    net = net.replace(age_cap=6)
    assert net.system.decomposed.lower <= na.solve(net, 1e-6).upper * (1 + 1e-7)


def test_many_users_on_a_perfect_channel_are_solved_with_proof():
    found = na.solve(Broadcast(reliability=[1.0] * 8), effort=EFFORT)
    assert found.converged and found.upper_proven and found.upper == pytest.approx(4.5)


def test_ages_that_no_run_can_settle_are_left_to_the_grid_or_refused():
    found = na.solve(evenly(8, 1, snr_db=-5), effort=EFFORT)
    assert found.upper_proven and 1e6 < found.lower < found.upper < np.inf
    with pytest.raises(na.InputError, match=r"optimum is at least .* Raise effort"):
        na.solve(evenly(13, 1, snr_db=-5), effort=EFFORT)


def test_index_is_a_baseline_of_any_model():
    found = na.solve(Bursty())
    assert found.upper_proven and found.lower <= na.evaluate(Bursty(), "index").aoi <= 1.01 * found.upper


def test_a_wide_grid_is_helped_by_the_bound_and_the_baselines():
    net = na.HarqNetwork(snr_db=6, max_rounds=1, distances=(1.5, 2, 3), power_levels=10)
    found = na.solve(net, effort=1e-6)
    assert found.lower == net.system.decomposed.lower and found.width < 0.3
    assert found.upper < na.evaluate(net, "fixed-power").aoi and "higher effort" in found.note


def test_the_run_behind_the_upper_bound_is_not_one_that_picked_the_policy(monkeypatch):
    first_draws, start_run = [], selection.start_run

    def recording(system, policy, rng):
        first_draws.append(pickle.loads(pickle.dumps(rng)).random())
        return start_run(system, policy, rng)

    monkeypatch.setattr(selection, "start_run", recording)
    na.solve(evenly(8, 1), effort=1e-9)
    *trials, last = first_draws
    assert len(trials) >= 2 and last not in [*trials, np.random.default_rng(0).random()]


@pytest.mark.parametrize("name", ["index", "max-weight"])
def test_a_simulated_solution_is_saved_and_acts_alike(best, name, tmp_path):
    kept = replace(best, policy=best.net.system.policy(name))
    kept.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert loaded == kept == pickle.loads(pickle.dumps(kept)) and not loaded.upper_proven
    assert type(loaded.policy) is {"index": IndexPolicy, "max-weight": MaxWeight}[name]
    for link_level in False, True:
        runs = (na.trace(best.net, each, 300, link_level=link_level) for each in (loaded, kept))
        assert np.array_equal(*runs)


def test_a_damaged_index_is_refused(best, tmp_path):
    best.save(tmp_path / "best.npz")
    with np.load(tmp_path / "best.npz") as arrays:
        np.savez(tmp_path / "bad.npz", **dict(arrays) | {"index_labels": arrays["index_labels"] + 1})
    with pytest.raises(na.InputError, match="damaged"):
        na.load(tmp_path / "bad.npz")


def test_validate_gives_a_gap_and_says_what_is_proven(best):
    found = na.validate("max-weight", best)
    assert 0 < found.gap < 0.02 < found.gap_interval[1] < 0.1 and found.agreement is None
    assert not found.upper_proven and "only 3.69" in found._repr_html_()


def test_the_command_a_sweep_and_its_plot_say_what_is_proven(best, tmp_path, capsys):
    report.print_solution(best, baselines=False)
    shown = capsys.readouterr().out
    assert "Proven: only 3.69" in shown and "99.9% confidence" in shown and "exact" not in shown
    assert json.loads(json.dumps(best.to_dict()))["upper_proven"] is False
    table = na.sweep(best.net, {"max_served": [1, 2]}, effort=1e-9, out=tmp_path, workers=1)
    assert list(table.method) == ["simulated"] * 2 and not table.upper_proven.any()
    print_sweep(table)
    assert "upper not proven" in capsys.readouterr().out
    assert "only its lower edge is proven" in plots.aoi_curves(tmp_path).get_title("right")
    plt.close("all")


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"discount": 0.9}, "budgets or a discount"),
        ({"at_most": {"energy": 0.5}}, "budgets or a discount"),
        ({"memory_gb": 0.01}, "raise memory_gb"),
    ],
)
def test_what_the_bound_cannot_do_is_refused(options, cause):
    with pytest.raises(na.TooLarge, match=cause):
        na.solve(Broadcast(reliability=[0.8] * 13), **options)
