"""The many-user bound and the greedy policies, against dense matrices and the grid solver."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.optimum import optimise
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes
from aoi_solvers.decomposition import bound
from aoi_solvers.decomposition.certificate import certified_bound
from aoi_solvers.decomposition.greedy import greatest_savings, max_weight_savings
from aoi_solvers.decomposition.index import Index
from aoi_solvers.decomposition.users import user_mdp
from aoi_solvers.decomposition.values import UserValues
from tests.ages.random_tables import by_linear_programme, capped, dense_rows, random_groups, random_tables

SEEDS = st.integers(0, 10**6)
LAST_KNOT, CAP = 7, 10  # of random values, and of the dense matrices, which are true below it


def either_tables(seed, users, grouped):
    return random_groups(seed, users, needs=seed % 2) if grouped else random_tables(seed, users)


def one_side_state(success):
    count, users = success.shape
    outcomes = Outcomes(
        np.arange(count + 1, dtype=np.int32),
        np.ones(count),
        np.zeros(count, np.int32),
        success,
        np.zeros(count, np.uint16),
        np.ones((1, users), np.int64),
    )
    return AgeTables(
        np.ones(users), Choices.unshared(np.array([count]), users), outcomes, np.zeros((count, 0))
    )


def random_costs(rng, users):
    """With bends of both kinds, and a slope or none."""
    tables = (np.cumsum(rng.choice([0, 0.3, 1, 4], rng.integers(1, 6))) for _ in range(users))
    return UserCosts(tuple(AgeCost(tuple(table), rng.choice([0, 0.5, 2])) for table in tables))


def all_states(tables, cap):
    return np.indices((tables.sides, *[cap] * tables.users)).reshape(tables.users + 1, -1).T + (
        np.arange(tables.users + 1) > 0
    )


@given(SEEDS, st.integers(1, 2))
def test_the_certificate_is_the_least_bellman_residual_of_any_values(seed, users):
    rng, tables = np.random.default_rng(seed), random_tables(seed, users)
    costs, side_values, sides = (
        random_costs(rng, users),
        rng.normal(size=tables.sides),
        np.arange(tables.sides),
    )
    knots = np.union1d([1, LAST_KNOT], rng.integers(2, LAST_KNOT, 2))
    mdps = [user_mdp(tables, user, costs[user], sides) for user in range(users)]
    values = [  # with slopes so low that the residual rises past the last knot
        UserValues(
            knots,
            rng.normal(size=(tables.sides, len(knots))).cumsum(1),
            rng.uniform(0, 0.9, tables.sides) * mdp.weight * mdp.cost.slope,
        )
        for mdp in mdps
    ]
    side, *ages = all_states(tables, CAP).T
    total = side_values[side] + sum(
        own(np.arange(1, CAP + 1))[side, age - 1] for own, age in zip(values, ages, strict=True)
    )
    state, _, rows, age_costs = dense_rows(tables, costs, [CAP] * users)
    residuals = (age_costs - total)[state] + rows @ total
    least = residuals[np.max(ages, 0)[state] < CAP].min()
    assert least - 1e-9 <= certified_bound(tables, mdps, values, side_values) <= least


@given(st.floats(0.05, 1), st.floats(1, 100))
def test_values_that_are_too_steep_prove_nothing_false(chance, steepness):
    """Up to the last knot their residual is above the optimum, 1 / chance. Past it, it falls without end."""
    tables, slope = one_side_state(np.array([[chance]])), steepness / chance
    mdp = user_mdp(tables, 0, AgeCost(), np.zeros(1, np.int64))
    values = UserValues(np.array([1, 2]), np.array([[0, 1.1 / chance]]), np.array([slope]))
    assert certified_bound(tables, [mdp], [values], np.zeros(1)) <= 1 / chance


@settings(max_examples=30)
@given(SEEDS, st.integers(2, 3), st.booleans(), st.integers(0, 3), st.booleans())
def test_every_view_of_the_side_states_gives_a_true_bound(seed, users, grouped, view, drops_sides):
    tables, caps = either_tables(seed, users, grouped), np.random.default_rng(seed).integers(3, 5, users)
    labellings = bound._labellings
    with (
        patch.object(bound, "_labellings", lambda merged: list(labellings(merged))[-1 - view :][:1]),
        patch.object(bound, "_tied_sides", lambda merged: np.inf if drops_sides else 0),
    ):
        lower = bound.decompose(tables, capped(caps)).lower
    assert tables.weights.sum() <= lower <= by_linear_programme(tables, capped(caps), caps) * (1 + 1e-7)


@settings(max_examples=16)
@given(SEEDS, st.integers(1, 2), st.booleans())
def test_unbounded_ages_against_the_grid_solver(seed, users, grouped):
    """A single user has nobody to disagree with, so its bound is the optimum."""
    tables = random_groups(seed, users) if grouped else random_tables(seed, users, least_success=0.1)
    costs = random_costs(np.random.default_rng(seed), users)
    exact = optimise(Problem(tables, costs, 1.0, Resources(1e9, 1)), 1e-4)
    lower = bound.decompose(tables, costs).lower
    assert lower <= exact.upper * (1 + 1e-7)
    assert users > 1 or grouped or lower >= exact.lower * (1 - 1e-3) - 1e-6


@settings(max_examples=5)
@given(SEEDS, st.sampled_from([0.03, 1.0]))
def test_mixtures_of_anchors_and_coarse_knots_against_the_grid_solver(seed, scale):
    """Two users trade chances of delivery along a curve, with more actions than anchors."""
    shares = np.random.default_rng(seed).random(60)
    tables = one_side_state(scale * np.stack([shares, np.sqrt(1 - shares)], 1))
    costs = UserCosts((AgeCost(),) * 2)
    assert len(user_mdp(tables, 0, costs[0], np.zeros(1, np.int64)).anchors) < len(shares)
    exact = optimise(Problem(tables, costs, 1.0, Resources(1e9, 1)), 1e-2)
    assert 0.85 * exact.lower <= bound.decompose(tables, costs).lower <= exact.upper


@given(SEEDS, st.integers(1, 2), st.booleans(), st.booleans())
def test_greedy_policies_take_an_action_with_the_least_mean_value(seed, users, grouped, max_weight):
    rng, tables = np.random.default_rng(seed), either_tables(seed, users, grouped)
    costs, states = random_costs(rng, users), all_states(tables, CAP)
    side, ages = states[:, 0], states[:, 1:]
    state, action, rows, total = dense_rows(tables, costs, [CAP] * users)
    savings = max_weight_savings(tables, costs)
    if not max_weight:
        labels = rng.integers(0, 3, (tables.sides, users))
        counts = labels.max(0) + 1
        index = Index(
            labels, rng.normal(size=tables.sides), rng.random((counts.sum(), 2)), rng.random(counts.sum())
        )
        savings, own = index.savings(tables), labels[side] + counts.cumsum() - counts
        by_user = index.by_age[own, ages.clip(1, 2) - 1] + index.slopes[own] * (ages - 2).clip(0)
        total = index.side_values[side] + by_user.sum(1)
    means = np.full((len(states), tables.state_actions), np.inf)
    means[state, action] = rows @ total
    taken, below_cap = greatest_savings(savings, side, ages), ages.max(1) < CAP
    assert means[np.arange(len(states)), taken][below_cap] == pytest.approx(means.min(1)[below_cap])


@given(SEEDS, st.integers(1, 2), st.booleans(), st.sampled_from([2, 12]))
def test_remembered_decisions_are_those_of_a_search(seed, users, grouped, age_bits):
    rng, tables = np.random.default_rng(seed), either_tables(seed, users, grouped)
    savings = max_weight_savings(tables, random_costs(rng, users))
    sides, ages = rng.integers(0, tables.sides, 3000), rng.geometric(0.2, (3000, users))
    searched, remembered = (
        greatest_savings(savings._replace(memo=savings.memo._replace(age_bits=bits)), sides, ages)
        for bits in (0, age_bits)
    )
    assert savings.memo.entries.any() and np.array_equal(remembered, searched)
