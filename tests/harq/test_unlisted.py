"""A user's function on a downlink whose actions are not listed."""

from itertools import product

import numpy as np
import pytest

import noma_aoi as na
from noma_aoi.harq.actions import allowed_form
from noma_aoi.harq.powers import power_vectors
from noma_aoi.harq.unlisted import UnlistedPolicy

LARGE = na.HarqNetwork(snr_db=30, distances=np.linspace(1.5, 3, 8), power_levels=120, bits=40)
POWERS = (1, 2, 4, 7, 11, 18, 29, 48)


def varied(state):
    """It changes its powers with the history and the ages, leaves users out, and repeats packets."""
    powers = [(2, 0, 6), (3, 1, 4), (1, 0, 5), (2, 1, 5)][(state.history[-1][0] + min(state.ages[2], 3)) % 4]
    return powers, [count < 3 and age > count for age, count in zip(state.ages, state.rounds, strict=True)]


@pytest.mark.parametrize(
    "options, link_level",
    [({}, False), ({"decoding": "joint", "max_rounds": 2}, False), ({"combining": "ir"}, True)],
    ids=str,
)
def test_it_agrees_with_the_tables(options, link_level):
    usual = {"max_rounds": 3, "power_levels": 8, "total_levels": (6, 8), "serve": "any", "age_cap": 5}
    net = na.HarqNetwork(snr_db=9, distances=(2, 1.5, 3), sic_residual=0.02, nakagami_m=2, **usual | options)

    def rule(state):
        powers, repeats = varied(state)
        return powers, [
            again and count < net.max_rounds for again, count in zip(repeats, state.rounds, strict=True)
        ]

    listed = na.simulate(net, rule, 15_000, link_level=True) if link_level else na.evaluate(net, rule)
    run = na.simulate(net, UnlistedPolicy(net, rule), 15_000, seed=1, link_level=link_level)
    assert run.per_user == pytest.approx(listed.per_user, rel=0.025)
    assert run.round_shares == pytest.approx(listed.round_shares, abs=0.015)
    assert run.costs == pytest.approx(listed.costs, abs=0.005)


def test_eight_users_at_120_levels_are_simulated():
    run = na.simulate(LARGE.replace(snr_db=16), lambda state: (POWERS, [False] * 8), 8000)
    net, below = run.net, np.cumsum(POWERS) - POWERS
    chances = [
        np.prod(
            [1 - net.error_rate(user + 1, [each]) for each in zip(POWERS[user:], below[user:], strict=True)]
        )
        for user in (0, 7)
    ]
    assert [run.per_user[0], run.per_user[7]] == pytest.approx(1 / np.array(chances), rel=0.06)


def test_evaluate_falls_back_on_a_run_and_other_tools_name_the_limit(monkeypatch):
    monkeypatch.setattr(UnlistedPolicy, "simulated_slots", 500)
    result = na.evaluate(LARGE, lambda state: (POWERS, [False] * 8))
    assert result.method == "simulated" and na.trace(LARGE.replace(snr_db=20), result, 5).shape == (5, 8)
    for refused in lambda: na.evaluate(LARGE, "max-weight"), lambda: na.structure_of(result.policy):
        with pytest.raises(na.TooLarge, match="power vectors"):
            refused()


@pytest.mark.parametrize(
    "changes, action, cause",
    [
        ({}, 3, "must return"),
        ({}, (POWERS[::-1], [False] * 8), "not a power vector"),
        ({}, (POWERS, [False]), "each of 8 users"),
        ({}, (POWERS, [True] * 8), "beyond max_rounds"),
        ({"scheme": "after-nack"}, (POWERS, [True] * 8), "after-nack forbids"),
    ],
)
def test_a_wrong_action_is_refused(changes, action, cause):
    with pytest.raises(na.InputError, match=cause):
        na.simulate(LARGE.replace(**changes), lambda state: action, 100)


@pytest.mark.parametrize(
    "options", [{}, {"serve": "any", "max_served": 2}, {"total_levels": (0, 6, 7)}], ids=str
)
def test_the_rule_for_power_vectors_is_that_of_the_list(options):
    net, allowed = na.HarqNetwork(snr_db=9, distances=(2, 1.5, 3), power_levels=7, **options), set()
    for powers in product(range(-1, 9), repeat=3):
        try:
            allowed.add(allowed_form(net, na.HarqAction(powers, (False,) * 3), (1, 1, 1)).powers)
        except na.InputError:
            continue
    assert allowed == set(map(tuple, power_vectors(net).tolist()))
