import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from tests.confidence import matches_simulation
from tests.harq.brute_force import small_networks

NET = na.HarqNetwork(snr_db=9, distances=(1.5, 3), power_levels=10)
NEW = (False, False)


@pytest.fixture(scope="module")
def best():
    return na.solve(NET)


def oldest_first(state):
    return (4, 6) if state.ages[0] > state.ages[1] else (2, 8), (False, state.rounds[1] == 1 < state.ages[1])


@given(small_networks(), st.sampled_from(["optimal", "max-weight", "paired", "round-robin"]))
def test_simulation_agrees_with_evaluation(net, name):
    policy = na.solve(net, 0.05).policy if name == "optimal" else name
    exact, simulated = na.evaluate(net, policy), na.simulate(net, policy, 200_000, seed=1)
    assert matches_simulation(simulated, exact.aoi)
    assert simulated.round_shares == pytest.approx(exact.round_shares, abs=0.02)
    assert sum(exact.round_shares) == pytest.approx(1)


def test_the_interval_covers_at_its_stated_rate(best):
    intervals = [na.simulate(NET, best.policy, 20_000, seed).interval for seed in range(300)]
    assert np.isfinite(intervals).all()
    assert 0.91 <= np.mean([low <= best.aoi <= high for low, high in intervals]) <= 0.985


def test_a_seed_fixes_the_run():
    first, again, other = (na.simulate(NET, "max-weight", 5000, seed).aoi for seed in (3, 3, 4))
    assert first == again != other


def test_evaluation_gives_the_upper_bound(best):
    result = na.evaluate(NET, best.policy)
    assert (result.aoi, result.per_user, result.method) == (best.upper, best.per_user, "exact")


def test_max_weight_is_the_least_expected_next_cost():
    net = NET.replace(age_cap=9, weights=(1, 3), scheme="after-nack")
    mdp, policy = net.mdp(), na.evaluate(net, "max-weight").policy
    expected = np.where(mdp.allowed, np.stack([m @ mdp.costs[:, 0] for m in mdp.transitions], 1), np.inf)
    for number in range(0, len(mdp.states), 7):
        chosen = mdp.actions.index(policy(mdp.states[number]))
        assert expected[number, chosen] == pytest.approx(expected[number].min())


def test_a_function_that_ignores_the_ages_is_exact_at_any_snr():
    net = NET.replace(snr_db=-2)
    result = na.evaluate(net, lambda state: ([3, 7], np.zeros(2)))
    decode = [1 - net.error_rate(*case) for case in [(1, [(3, 0)]), (1, [(7, 3)]), (2, [(7, 3)])]]
    assert result.method == "exact"
    assert result.per_user == pytest.approx([1 / (decode[0] * decode[1]), 1 / decode[2]], rel=1e-5)


def test_a_function_can_read_the_whole_history():
    def alternate(state):
        return (2, 8) if state.history[-1] == (4, 6) else (4, 6), [t == 1 for t in state.rounds]

    assert matches_simulation(na.simulate(NET, alternate, 60_000), na.evaluate(NET, alternate).aoi)


def test_a_function_that_reads_the_ages(best):
    result = na.evaluate(NET, oldest_first)
    assert result.method == "capped" and result.aoi > best.lower
    assert matches_simulation(na.simulate(NET, oldest_first, 60_000), result.aoi)


def test_a_solved_policy_as_a_function_is_near_optimal(best):
    assert best.lower <= na.evaluate(NET, lambda state: best.policy(state)).aoi <= best.upper * 1.001


def test_a_random_function_is_simulated():
    draw = random.Random(0)
    result = na.evaluate(NET, lambda state: ((1, 9) if draw.random() < 0.05 else (3, 7), NEW))
    assert result.method == "simulated"
    rare, usual = (1 / np.array(na.evaluate(NET, lambda _, p=p: (p, NEW)).per_user) for p in [(1, 9), (3, 7)])
    assert matches_simulation(result, np.mean(1 / (0.05 * rare + 0.95 * usual)))


def test_a_function_that_holds_a_value_is_simulated():
    held = [(3, 7)]

    def hysteresis(state):
        if abs(state.ages[0] - state.ages[1]) > 2:
            held[0] = (4, 6) if state.ages[0] > state.ages[1] else (2, 8)
        return held[0], NEW

    assert na.evaluate(NET, hysteresis).method == "simulated"


def test_starvation_is_reported():
    net = NET.replace(serve="any")
    blind = na.evaluate(net, lambda state: ((10, 0), NEW))
    assert (blind.aoi, blind.starved) == (np.inf, (2,)) and "unbounded" in blind.note
    late = na.evaluate(net, lambda state: ((10, 0) if state.ages[1] > 6 else (3, 7), NEW))
    assert (late.method, late.starved) == ("at least", (2,))


@pytest.mark.parametrize("age", [2, 1000, 10**30])
def test_a_policy_acts_at_any_age(best, age):
    powers, retransmit = best.policy(na.HarqState((age, 2), (1, 2), ((3, 7),)))
    assert sum(powers) == 10 and not retransmit[1]


@pytest.mark.parametrize(
    "state, cause",
    [
        (((1, 1), (2, 1), ((3, 7),)), "whole age of at least 2"),
        (((1, 1), (1, 1), ((5, 5),)), "not a power vector"),
        (((1,), (1,), ()), "2 ages"),
    ],
)
def test_an_impossible_state_is_named(best, state, cause):
    with pytest.raises(na.InputError, match=cause):
        best.policy(na.HarqState(*state))


@pytest.mark.parametrize(
    "answer, scheme, cause",
    [
        (((5, 5), NEW), "at-will", "not a power vector"),
        (((3, 7), (True, False)), "at-will", "beyond max_rounds"),
        (((3, 7), (True, False)), "after-nack", "after-nack forbids"),
        (((3, 7), (False,)), "at-will", "each of 2 users"),
        (0.5, "at-will", "must return"),
    ],
)
def test_a_forbidden_action_is_named(answer, scheme, cause):
    with pytest.raises(na.InputError, match=cause):
        na.evaluate(NET.replace(scheme=scheme), lambda state: answer)


def test_a_baseline_keeps_its_own_error_rates_on_another_network():
    policy, other = na.evaluate(NET, "max-weight").policy, NET.replace(snr_db=13)
    borrowed = na.evaluate(other, policy).aoi
    assert borrowed == pytest.approx(na.evaluate(other, lambda state: policy(state)).aoi)
    assert borrowed > na.evaluate(other, "max-weight").aoi


def test_a_policy_runs_on_another_network(best):
    other = NET.replace(snr_db=12)
    assert na.solve(other).lower <= na.evaluate(other, best.policy).aoi < best.lower
    with pytest.raises(na.InputError, match="other actions"):
        na.evaluate(NET.replace(power_levels=12), best.policy)


@pytest.mark.parametrize("cap", [None, 7])
def test_round_robin_without_retransmission_has_a_closed_form(cap):
    net = na.HarqNetwork(snr_db=8, distances=(3, 1, 2), max_rounds=1, age_cap=cap)
    ages = np.arange(1, 3000)
    errors = np.array([[net.error_rate(user, [(20, 0)])] for user in (1, 2, 3)])
    distribution = (1 - errors) * errors ** ((ages - 1) // 3) / 3
    assert na.evaluate(net, "round-robin").per_user == pytest.approx(
        distribution @ np.minimum(ages, cap or 3000)
    )


def test_link_level_is_the_model_when_nothing_is_shared():
    net = na.HarqNetwork(snr_db=6, distances=(2,), max_rounds=1)
    assert matches_simulation(
        na.simulate(net, "fixed-power", link_level=True), na.evaluate(net, "fixed-power").aoi
    )


@pytest.mark.parametrize("residual", [0, 0.2])
@pytest.mark.parametrize("repeat", [False, True])
def test_link_level_shares_one_fade_between_sic_steps(residual, repeat):
    from noma_aoi.link import block_error_rate

    net = NET.replace(sic_residual=residual)
    gains = np.random.default_rng(0).exponential(10**0.9 / 1.5**2, (2, 10**6))
    sinrs = np.array([0.7 * gains / (0.3 * gains + 1), 0.3 * gains / (0.7 * residual * gains + 1)])
    first, second = (1 - block_error_rate(sinrs.cumsum(1), 160, 200)).prod(0)
    ages = na.trace(
        net, lambda state: ((3, 7), [repeat and t == 1 for t in state.rounds]), 60_000, link_level=True
    )
    assert np.mean(ages[1::2, 0] == 1) == pytest.approx(first.mean(), abs=0.012)
    if repeat:  # the second round adds to the very fade that failed the first
        lost = np.mean(ages[2::2, 0] > 2)
        assert lost == pytest.approx(np.mean((1 - first) * (1 - second)), abs=0.012)


def test_imperfect_sic_costs_age(best):
    assert na.solve(NET.replace(sic_residual=0.1)).lower > best.upper
