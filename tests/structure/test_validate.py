import json
import math
import random
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest

import noma_aoi as na
from noma_aoi.structure.views import view_of

NET = na.HarqNetwork(snr_db=10, distances=(1.5, 3))
RNG = random.Random(0)
SAME, OTHER = ((4, 16), (False, False)), ((7, 13), (False, False))


@pytest.fixture(scope="module")
def best():
    return na.solve(NET, 1e-6)


def test_the_optimum_has_no_gap_and_agrees_with_itself(best):
    found = na.validate(best.policy, best)
    assert found.gap == pytest.approx(0, abs=1e-9) and found.gap_interval[1] <= 1.01e-6
    assert (found.agreement, found.threshold_agreement, found.method) == (1, 1, "exact")
    assert found.worst.empty


def test_the_note_says_when_the_optimum_is_another_networks(best):
    other = na.solve(NET.replace(snr_db=12))
    found = na.validate(best, other, slots=1000)
    assert found.note.count("made for another network: here snr_db is 12, not 10. It is run on this") == 1
    assert found.aoi == pytest.approx(na.evaluate(other.net, best).aoi) and found.optimum[0] == other.lower
    assert not na.validate(best, best, slots=1000).note


@pytest.mark.parametrize("name", ["fixed-power", "max-weight"])
def test_a_baseline_loses_in_its_states_what_it_loses_in_aoi(best, name):
    found, aoi = na.validate(name, best), na.evaluate(NET, name).aoi
    assert found.aoi == aoi and found.gap == pytest.approx(aoi / best.aoi - 1)
    assert found.gap_interval == pytest.approx((aoi / best.upper - 1, aoi / best.lower - 1))
    assert found.agreement < 0.9 and found.worst.cost.is_monotonic_decreasing
    view = view_of(name, best)
    visits = view.visits()
    assert visits.shares @ view.losses(visits)[1] == pytest.approx(aoi - best.aoi, rel=0.03)


def test_the_one_state_with_a_wrong_action_is_named(best):
    state = na.HarqState((1, 2), (1, 2), ((9, 11),))
    found = na.validate(
        lambda s: ((9, 11), (True, False)) if s == state else best.policy(s), best, slots=20_000
    )
    (row,) = found.worst.itertuples()
    assert (row.state, row.optimal) == (state, best.policy(state))
    assert found.agreement == pytest.approx(1 - row.share) and found.gap > 0


def test_thresholds_are_compared_with_the_optimum(best):
    found = na.validate(lambda state: (best.policy(state).powers, (False, False)), best, slots=5000)
    rows = found.thresholds
    assert (rows.threshold == math.inf).all() and rows.optimal.min() < math.inf
    assert rows.matches.equals(rows.latest == math.inf) and found.threshold_agreement < 1


def test_another_scheme_gets_no_gap_even_where_it_wins():
    best = na.solve(NET.replace(snr_db=4))
    found = na.validate("round-robin", best)
    assert found.aoi < best.lower and found.gap is None and "no gap" in found.note


def test_a_starved_user_is_reported_and_not_given_a_number():
    best = na.solve(NET.replace(serve="any"))
    found = na.validate(lambda state: ((20, 0), (False, False)), best, slots=2000)
    assert (found.starved, found.aoi, found.gap) == ((2,), math.inf, math.inf) and "user 2" in found.note
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["gap"] is None


def test_a_solution_without_action_values_still_gives_the_gap():
    found = na.validate("fixed-power", na.solve(NET.replace(snr_db=-12)))
    assert found.gap >= 0 and found.agreement is None and "no action values" in found.note


@pytest.mark.parametrize("policy", ["max-weight", lambda state: RNG.choice([SAME, OTHER])])
def test_a_policy_below_the_proven_bound_is_an_internal_error(best, policy):
    with pytest.raises(RuntimeError, match="below the proven lower bound"):
        na.validate(policy, replace(best, lower=1000.0, upper=1001.0))


def test_a_policy_that_beats_a_rough_solution_has_a_negative_gap(best):
    rough = replace(best, aoi=1.25 * best.aoi, upper=1.25 * best.aoi)
    found = na.validate(best.policy, rough, slots=2000)
    assert found.gap == pytest.approx(-0.2) and found.gap_interval[0] == 0


def test_missing_thresholds_have_their_reason():
    best = na.solve(NET.replace(max_rounds=1))
    found = na.validate("max-weight", best, slots=2000)
    assert found.threshold_agreement is None and "no thresholds to compare" in found.note
    shape = na.structure_of(best, slots=2000)
    assert shape.is_threshold is None and "no retransmissions" in shape.note


@pytest.mark.parametrize(
    "net, actions",
    [
        (NET, [SAME, SAME, SAME, OTHER]),
        (na.SgfNetwork(users=2, period=3, ladders=(1,)), [0.5, 0.5, 0.5, 1.0]),
    ],
)
def test_a_function_with_memory_is_judged_on_the_actions_of_its_run(net, actions):
    best, turns = na.solve(net), cycle(actions)

    def policy(state):
        return next(turns)

    view = view_of(policy, best)
    visits = view.visits(20_000)
    rare = [view.action(action) == actions[-1] for action in visits.actions]
    assert np.average(rare, weights=visits.shares) == pytest.approx(0.25, abs=1e-3)
    found, shape = na.validate(policy, best, slots=2000), na.structure_of(policy, best, slots=2000)
    assert found.method == "simulated" and found.threshold_agreement is None and found.thresholds.empty
    assert shape.is_threshold is None and shape.thresholds.empty and len(shape.trends)
    assert "has a memory" in found.note and "has a memory" in shape.note
    with pytest.raises(na.InputError, match="has a memory"):
        na.policy_table(policy, net)


def test_mistakes_are_named(best):
    with pytest.raises(na.InputError, match="does not know its network"):
        na.validate("max-weight")
    with pytest.raises(na.InputError, match="result of solve"):
        na.validate(best, "max-weight")
    with pytest.raises(na.InputError, match="in turn"):
        na.structure_of("paired", best)


def test_a_stable_baselines3_model_is_taken(best):
    sb3, gymnasium = pytest.importorskip("stable_baselines3"), pytest.importorskip("gymnasium")
    from noma_aoi.learning import from_sb3

    model = sb3.PPO("MlpPolicy", gymnasium.make("noma_aoi/Harq-v0", net=NET), seed=0, device="cpu")
    found = na.validate(model, best, slots=5000)
    assert (
        found.aoi == na.evaluate(NET, from_sb3(model, NET)).aoi and 0 <= found.agreement < 1 and found.gap > 0
    )


def test_learned_beams_count_in_the_gap():
    net = na.SgfNetwork(users=2, period=2, grant_users=2, antennas=2, draws=2000)
    best = na.solve(net)

    def agent(beamformer):
        solved = na.solve(net.replace(beamformer=beamformer))
        return SimpleNamespace(trained_on=net, net=solved.net, policy=solved.policy), solved.aoi

    poor, aoi = agent(lambda channels: channels)
    assert aoi > 1.05 * best.aoi
    for given in (None, best):
        found = na.validate(poor, given, slots=2000)
        assert (found.aoi, found.gap) == pytest.approx((aoi, aoi / best.aoi - 1))
        assert found.agreement == 1 and "learned beams" in found.note
    found = na.validate(agent("mmse")[0], na.solve(net.replace(beamformer="matched")), slots=2000)
    assert found.gap is None and "no gap" in found.note
