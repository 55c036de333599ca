"""Tables that pass through post-decision states, against dense matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

from aoi_solvers import relative_value_iteration, value_iteration
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.distribution import ChainDistribution
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.optimum import optimise
from aoi_solvers.ages.post_decision import split_slot
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.reachable import follow_controller
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes, starts_of
from tests.ages.random_tables import capped, dense_mdp, dense_rows
from tests.methods import solve_both_ways

SEEDS, DISCOUNTS = st.integers(0, 10**6), st.sampled_from([1.0, 0.8])
SIDES, ACTIONS = 4, 2
FAR = 22  # a cap that no longer matters when every success is at least 0.75


def arrivals(seed, users, least_success=0.0):
    """Most deliveries are followed by one of two draws of the side state, and a few by a sure one."""
    rng = np.random.default_rng(seed)
    draws, fresh_ages = rng.dirichlet(np.full(SIDES, 3), 2), rng.integers(1, 5, (2, users))
    rows, counts = [], []
    for action in range(SIDES * ACTIONS):
        first = len(rows)
        for fresh_row, share in enumerate(rng.dirichlet([3, 3])):
            success = rng.uniform(0.1, 1.2, users).clip(least_success, 1)
            is_sure = fresh_row == 1 and action % 3 == 0
            draw = np.eye(SIDES)[rng.integers(SIDES)] if is_sure else draws[rng.integers(2)]
            rows += [(share * draw[side], side, success, fresh_row) for side in np.flatnonzero(draw)]
        counts.append(len(rows) - first)
    chance, next_side, success, fresh_row = map(np.array, zip(*rows, strict=True))
    start = starts_of(counts).astype(np.int32)
    outcomes = Outcomes(
        start, chance, next_side.astype(np.int32), success, fresh_row.astype(np.uint16), fresh_ages
    )
    choices = Choices.unshared(np.full(SIDES, ACTIONS), users)
    tables = AgeTables(rng.uniform(0.2, 2, users), choices, outcomes, rng.random((len(counts), 1)))
    assert split_slot(tables)[1].states > 0
    return tables


def dense_optimum(tables, costs, caps, discount):
    mdp = dense_mdp(tables, costs, caps)
    if discount == 1:
        return relative_value_iteration(mdp, tol=1e-10).gain
    return value_iteration(mdp, discount, tol=1e-9).values[0]


@settings(max_examples=12)
@given(SEEDS, st.integers(1, 3), DISCOUNTS)
def test_capped_optima_match_dense_matrices(seed, users, discount):
    tables, caps = arrivals(seed, users), np.random.default_rng(seed).integers(2, 5, users)
    found = optimise(Problem(tables, capped(caps), discount, Resources(1e9, 20)), 1e-9)
    exact = dense_optimum(tables, capped(caps), caps, discount)
    assert (found.lower, found.upper) == pytest.approx((exact, exact), rel=1e-8)


@settings(max_examples=12)
@given(SEEDS, DISCOUNTS, st.sampled_from([1e-2, 1e-6]))
def test_intervals_hold_the_optimum_at_a_far_cap(seed, discount, tol):
    tables, costs = arrivals(seed, 1, least_success=0.75), UserCosts((AgeCost(),))
    far = dense_optimum(tables, costs, [FAR], discount)
    for found in solve_both_ways(lambda: optimise(Problem(tables, costs, discount, Resources(1e9, 20)), tol)):
        assert found.limit is None and found.lower - 1e-7 <= far <= found.upper + 1e-7


@settings(max_examples=8)
@given(SEEDS, st.integers(1, 2), DISCOUNTS, st.sampled_from([2, 12]))
def test_a_policys_distribution_peaks_and_costs_match_dense_matrices(seed, users, discount, oldest):
    tables, grid = arrivals(seed, users, least_success=0.75), AgeGrid.full([oldest] * users)
    decisions = np.random.default_rng(seed).integers(0, ACTIONS, (SIDES, grid.size))
    decisions += ACTIONS * np.arange(SIDES)[:, None]
    reachable = follow_controller(tables, Controller(grid, decisions.astype(np.int32)))
    found = ChainDistribution(reachable.chain, discount)
    assert not reachable.chain.is_slot.all()

    states = np.indices([SIDES] + [FAR] * users).reshape(users + 1, -1).T
    ages = states[:, 1:] + 1
    taken = decisions[states[:, 0], grid.locate(ages)]
    state, action, rows, _ = dense_rows(tables, capped([FAR] * users), [FAR] * users)
    moves, start = rows[np.flatnonzero(action == taken[state])], np.eye(1, len(states))[0]
    if discount < 1:
        time = spsolve((eye_array(len(states)) - discount * moves.T).tocsc(), (1 - discount) * start)
    else:
        time = start
        for _ in range(300):
            time = time @ moves

    assert reachable.mean_action_costs(tables, found.occupancy) == pytest.approx(
        time @ tables.action_costs[taken]
    )
    assert found.means == pytest.approx(time @ ages)
    outcomes = tables.outcomes
    for user, age in enumerate(ages.T):
        assert found.distribution(8)[user] == pytest.approx(np.bincount(age, time)[1:9], abs=1e-8)
        is_fresher = outcomes.fresh_ages[outcomes.fresh_row, user, None] <= np.arange(FAR + 1)
        deliveries = time * tables.expected(outcomes.success[:, user, None] * is_fresher)[taken, age]
        assert found.peaks[user] == pytest.approx(deliveries @ age / deliveries.sum())
