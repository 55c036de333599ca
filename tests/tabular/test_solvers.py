"""Known answers, and the faults that other MDP tools have had, on every solver."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from aoi_solvers import (
    ConvergenceError,
    MultichainError,
    PrecisionWarning,
    TabularMDP,
    policy_iteration,
    relative_value_iteration,
    value_iteration,
)
from aoi_solvers.tabular import bellman
from aoi_solvers.threads import limited_to

MIXING = [[0.5, 0.5], [0.25, 0.75]]
CYCLE = [[0, 1], [1, 0]]


def swapping(chance):
    return TabularMDP([[[1 - chance, chance], [chance, 1 - chance]]], [0, 1])


def moves(successors):
    """The matrix of a deterministic action."""
    size = len(successors)
    return sparse.csr_matrix((np.ones(size), (np.arange(size), successors)), (size, size))


def scattered(states, seed=0):
    rng = np.random.default_rng(seed)
    transitions = [
        sum(moves(rng.integers(states, size=states)) * p for p in (0.5, 0.3, 0.2)) for _ in range(3)
    ]
    return TabularMDP(transitions, rng.random((states, 3)))


def test_discounted_values_are_not_off_by_a_constant(solve):
    best = solve(TabularMDP([MIXING], [1, 2]), 0.9)
    exact = np.array([490, 530]) / 31
    assert best.values == approx(exact, abs=1e-9)
    assert (best.lower <= exact).all() and (exact <= best.upper).all()


def test_relative_values_solve_the_undamped_equation(solve):
    best = solve(TabularMDP([MIXING], [1, 2]))
    assert best.gain == approx(5 / 3, abs=1e-9)
    assert best.values == approx([0, 4 / 3], abs=1e-8)


@pytest.mark.parametrize("period", [2, 3, 12])
def test_periodic_chain(solve, period):
    mdp = TabularMDP([moves(np.roll(np.arange(period), -1))], np.arange(1, period + 1))
    assert solve(mdp).gain == approx((period + 1) / 2, abs=1e-9)


def test_periodic_optimum(solve):
    first, second = np.divmod(np.arange(9), 3)  # the two ages, less one
    serve = [moves(np.minimum(second + 1, 2)), moves(3 * np.minimum(first + 1, 2))]
    assert solve(TabularMDP(serve, first + 1 + 2 * (second + 1))).gain == approx(4.5, abs=1e-9)


def test_slow_chain(solve):
    assert solve(swapping(1e-3)).gain == approx(0.5, abs=1e-9)


def test_a_chain_too_slow_for_sweeps_is_finished_exactly():
    best = relative_value_iteration(swapping(1e-7))
    assert best.lower <= 0.5 <= best.upper < best.lower + 1e-7
    assert best.evaluations == 1


def test_the_iteration_limit_raises_with_advice(solve):
    with pytest.raises(ConvergenceError, match="after 1 iterations.*Raise max_iterations"):
        solve(swapping(1e-3), max_iterations=1)


@pytest.mark.parametrize("chance", [1e-14, 1e-300])
def test_a_chain_too_slow_for_float64_raises(chance):
    with pytest.raises(ConvergenceError, match="almost cut off"):
        policy_iteration(swapping(chance))


def test_a_tolerance_below_rounding_warns_and_keeps_true_bounds(solve):
    with pytest.warns(PrecisionWarning):
        best = solve(TabularMDP([MIXING], [3, 6]), tol=1e-30)
    assert best.lower <= 5 <= best.upper < best.lower + 1e-12


def test_unequal_closed_classes_are_named(solve):
    with pytest.raises(MultichainError, match="at most 1 from state 0, but at least 3 from state 1"):
        solve(TabularMDP([np.eye(2)], [1, 3]))


def test_gains_exactly_tol_apart_are_refused_too(solve):
    with pytest.raises(MultichainError):
        solve(TabularMDP([np.eye(2)], [1, 3]), tol=2)


def test_equal_closed_classes_have_one_gain(solve):
    assert solve(TabularMDP([moves([1, 0, 2, 2])], [1, 3, 2, 50])).gain == approx(2, abs=1e-9)


def test_a_dear_way_into_a_better_class_is_taken(solve):
    best = solve(TabularMDP([np.eye(2), moves([1, 1])], [[2, 1000], [1, 1]]))
    assert best.gain == approx(1, abs=1e-9)
    assert best.policy[0] == 1


@pytest.mark.parametrize("cost", [0, 1, -1])
def test_degenerate_model(solve, cost):
    mdp = TabularMDP([CYCLE], [cost, cost])
    assert solve(mdp, 0.9).values == approx([10 * cost] * 2)
    assert solve(mdp).gain == approx(cost)


def test_ties_stop_at_once(solve):
    best = solve(TabularMDP([[[0.1, 0.9]] * 2, [[0.2, 0.8]] * 2], np.ones((2, 2))), 0.9)
    assert best.iterations == 1
    assert best.values == approx([10, 10])


def test_discount_zero_is_myopic(solve):
    best = solve(TabularMDP([MIXING, CYCLE], [[1, 2], [4, 3]]), 0)
    assert best.values == approx([1, 3], abs=1e-9)
    assert best.policy.tolist() == [0, 1]


def test_discount_near_one_with_closed_classes():
    assert value_iteration(TabularMDP([np.eye(2)], [1, 3]), 1 - 2**-20).values == approx([2**20, 3 * 2**20])


def test_discount_one_points_to_average_cost(solve):
    with pytest.raises(ValueError, match="average cost"):
        solve(TabularMDP([CYCLE], [1, 2]), 1)


@pytest.mark.parametrize(
    "options",
    [{"discount": bad} for bad in (-0.1, 1.5, np.nan, "0.9")]
    + [{"tol": bad} for bad in (0, -1, np.nan, np.inf)]
    + [{"max_iterations": bad} for bad in (0, 2.5)],
    ids=str,
)
def test_bad_options_are_named(solve, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        solve(TabularMDP([CYCLE], [1, 2]), **options)


def test_bad_sweeps_and_a_bare_matrix_are_named():
    with pytest.raises(ValueError, match="sweeps"):
        policy_iteration(TabularMDP([CYCLE], [1, 2]), sweeps=0)
    with pytest.raises(TypeError, match="TabularMDP"):
        relative_value_iteration([CYCLE])


@pytest.mark.parametrize("discount", [None, 0.9])
def test_a_forbidden_action_is_never_chosen(solve, discount):
    mdp = TabularMDP([[[0, 0], [1, 0]], MIXING], [[-100, 1], [0, 2]], allowed=[[False, True], [True, True]])
    assert solve(mdp, discount).policy.tolist() == [1, 0]


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_default_tolerance_suits_any_unit_of_cost(solve, scale):
    assert solve(TabularMDP([MIXING], [scale, 2 * scale])).gain / scale == approx(5 / 3, rel=1e-8)


def test_a_huge_penalty_on_a_bad_action_costs_no_accuracy(solve):
    assert solve(TabularMDP([MIXING, CYCLE], [[1, 1e18], [2, 1e18]])).gain == approx(5 / 3, abs=1e-9)


def test_overflow_raises(solve):
    with pytest.raises(ConvergenceError, match="overflow"):
        solve(TabularMDP([MIXING], [1e307, 1e308]), 0.999)


def test_sparse_input_stays_sparse(solve):
    solve(TabularMDP([MIXING], [1, 2]), 0.5)  # compiles
    costs = np.arange(30_000) % 3
    tracemalloc.start()
    best = solve(TabularMDP([sparse.identity(len(costs))], costs), 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(best.values, 2 * costs, atol=1e-9)
    assert peak < 1000 * len(costs)


@pytest.mark.parametrize("discount", [None, 0.95])
def test_a_larger_model_satisfies_its_optimality_equation(solve, discount):
    mdp = scattered(2000)
    best = solve(mdp, discount)
    totals = mdp.costs + (discount or 1) * np.column_stack([p @ best.values for p in mdp.transitions])
    np.testing.assert_allclose(totals.min(axis=1), best.values + (0 if discount else best.gain), atol=1e-8)
    assert (best.policy == totals.argmin(axis=1)).all()


def test_threads_do_not_change_the_result(solve, monkeypatch):
    mdp = scattered(301)
    alone = solve(mdp)
    monkeypatch.setattr(bellman, "NON_ZEROS_PER_THREAD", 1)
    with limited_to(3):
        shared = solve(mdp)
    assert (alone.lower, alone.upper) == (shared.lower, shared.upper)
    assert (alone.values == shared.values).all() and (alone.policy == shared.policy).all()


def test_a_long_cycle_that_defeats_krylov_is_factorised():
    size = 3000
    mdp = TabularMDP([moves(np.roll(np.arange(size), -1))], np.arange(size) == 7)
    assert policy_iteration(mdp).gain == approx(1 / size, abs=1e-12)


def test_policy_iteration_survives_a_first_policy_with_two_deep_wells():
    """The cheap action drifts to the nearer end, and crossing the middle then takes about 9**50 steps."""
    places = np.arange(100)
    down, up = moves(np.maximum(places - 1, 0)), moves(np.minimum(places + 1, 99))
    rising = np.where(places < 50, 0.1, 0.9)
    outwards = sparse.diags(rising) @ up + sparse.diags(1 - rising) @ down
    mdp = TabularMDP([outwards, 0.9 * down + 0.1 * up], places[:, None] + [0, 0.5])
    assert policy_iteration(mdp).gain == approx(1 / 8, abs=1e-9)


def test_the_advice_for_a_task_that_ends_leads_to_the_goal():
    wait, walk, rewards = np.eye(2), [[0.5, 0.5], [0, 1]], np.array([[0, 0.5], [0, 0]])
    with pytest.raises(ValueError, match="ends in this state, let it loop on itself"):
        TabularMDP([wait, [[0.5, 0.5], [0, 0]]], -rewards)
    mdp = TabularMDP([wait, walk], -rewards)
    with pytest.raises(ValueError, match="task that ends.*0.999999.*goes on for ever"):
        value_iteration(mdp, 1)
    best = value_iteration(mdp, 0.999999)
    assert best.policy[0] == 1 and best.values[0] == pytest.approx(-1, abs=1e-5)
