from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.core.trends import Quantity, trend
from tests.methods import use_method

NET = na.HarqNetwork(snr_db=8, distances=(1.5, 3))
SLOTS = 10_000


@pytest.fixture(scope="module")
def best():
    return na.solve(NET, 1e-6)


def rule(repeats, powers=lambda state: (5, 15)):
    def policy(state):
        return powers(state), [count == 1 and repeats(user, state) for user, count in enumerate(state.rounds)]

    return policy


def known(user, state):
    return state.ages[user] >= (3, 2)[user]


def directions(found, quantity):
    return found.trends.direction[found.trends.quantity == quantity].tolist()


def test_a_known_threshold_policy_passes_and_its_thresholds_are_found(best):
    found = na.structure_of(rule(known), best, slots=SLOTS)
    assert found.is_threshold and found.violations.empty and found.thresholds.holds.all()
    assert set(zip(found.thresholds.user, found.thresholds.threshold, strict=True)) == {(1, 3), (2, 2)}
    assert directions(found, "retransmit") == ["rises"] * 2 and directions(found, "power") == ["constant"] * 2


def test_a_planted_violation_is_found_and_its_states_are_given(best):
    planted = rule(lambda user, state: known(user, state) and (user, state.ages[user]) != (1, 5))
    found = na.structure_of(planted, best, slots=SLOTS)
    assert not found.is_threshold and directions(found, "retransmit") == ["rises", "mixed"]
    assert len(found.violations) and not found.thresholds.query("user == 2").holds.all()
    for row in found.violations.itertuples():
        assert (row.user, row.value, row.later_value, row.later_state.ages[1]) == (2, 1, 0, 5)
        assert row.state.ages[1] < 5 and row.state.ages[0] == row.later_state.ages[0]


def test_a_violation_in_states_that_are_never_reached_does_not_count(best):
    def elsewhere(user, state):
        return (
            known(user, state)
            if state.history == ((5, 15),)
            else state.history != ((1, 19),) and state.ages[user] % 2
        )

    assert na.structure_of(rule(elsewhere), best, slots=SLOTS).is_threshold


def test_ties_make_no_violations():
    """A user of weight 0 is free to repeat or not: nobody else decodes the nearest user's message."""
    net = NET.replace(weights=(0, 1), snr_db=5, age_cap=12)
    best = na.solve(net, 1e-6)

    def flickering(user):
        def policy(state):
            powers, repeats = best.policy(state)
            odd = state.rounds[user] == 1 and state.ages[user] % 3 == 0
            return powers, (*repeats[:user], odd, *repeats[user + 1 :])

        return policy

    assert na.structure_of(flickering(0), best, slots=SLOTS).is_threshold
    assert na.validate(flickering(0), best, slots=SLOTS).agreement == 1
    assert not na.structure_of(flickering(1), best, slots=SLOTS).is_threshold


def test_the_direction_of_power_is_reported(best):
    found = na.structure_of(
        rule(known, lambda state: (8, 12) if state.ages[0] > state.ages[1] else (2, 18)), best, slots=SLOTS
    )
    assert directions(found, "power") == ["rises", "rises"]
    found = na.structure_of(
        rule(known, lambda state: (8, 12) if state.ages[1] > 3 else (2, 18)), best, slots=SLOTS
    )
    assert directions(found, "power") == ["constant", "falls"]


def test_a_coarse_solution_shows_no_violation_that_a_fine_one_lacks(best):
    fine = na.structure_of(best)
    with use_method("sliding"):
        coarse = na.structure_of(na.solve(NET, 1e-2))
    assert coarse.tie > 100 * fine.tie
    assert (coarse.trends.violations <= fine.trends.violations).all()
    assert fine.thresholds.threshold.between(fine.thresholds.earliest, fine.thresholds.latest).all()


@pytest.mark.parametrize(
    "changes", [{"max_rounds": 1}, {"distances": 2}, {"age_cap": 4}, {"deadline": 3}, {"serve": "any"}]
)
def test_every_variant_of_the_model_is_analysed(changes):
    best = na.solve(NET.replace(**changes))
    found = na.structure_of(best, slots=SLOTS)
    assert len(found.trends) == best.net.users * min(best.net.max_rounds, 2)
    assert found.thresholds.empty == (best.net.max_rounds == 1)
    assert na.validate(best, slots=SLOTS).agreement == 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=12))
def test_a_trend_agrees_with_comparing_every_pair(rows):
    lines, low, width = np.array(rows).T
    high, index = low + width, np.arange(len(rows))
    pairs = [(a, b) for a, b in combinations(index, 2) if lines[a] == lines[b]]
    rises, falls = any(high[a] < low[b] for a, b in pairs), any(low[a] > high[b] for a, b in pairs)
    found = trend(Quantity("", "", None, index, lines, index, low, low, high, np.ones(len(rows))))
    assert found.direction == ["constant", "rises", "falls", "mixed"][rises + 2 * falls]
    for a, b in zip(found.earlier, found.later, strict=True):
        assert (a, b) in pairs and (low[a] > high[b] if found.mostly == "rises" else high[a] < low[b])


def test_the_retransmission_limit_is_bracketed():
    net = NET.replace(power_levels=8)
    found = na.retransmission_limit(net, loss=0.01)
    assert 0 < found.snr_db - found.below <= 0.1

    def loss(snr_db):
        free, barred = (
            na.solve(net.replace(snr_db=snr_db, max_rounds=rounds), 1e-7).aoi for rounds in (2, 1)
        )
        return barred / free - 1

    assert loss(found.snr_db) <= 0.01 < loss(found.below)
    with pytest.raises(na.InputError, match="max_rounds"):
        na.retransmission_limit(net.replace(max_rounds=1))
