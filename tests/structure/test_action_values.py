import numpy as np
import pytest

import noma_aoi as na
from aoi_solvers import relative_value_iteration, value_iteration
from aoi_solvers.ages.action_values import action_values, state_values
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.grid import AgeGrid
from noma_aoi.structure.views import view_of


@pytest.mark.parametrize("discount", [None, 0.9])
@pytest.mark.parametrize("extra", [{}, {"scheme": "after-nack"}, {"serve": "any"}, {"max_rounds": 3}])
def test_lookahead_equals_the_action_values_of_the_explicit_matrices(extra, discount):
    net = na.HarqNetwork(snr_db=9, distances=(3, 1.5), power_levels=7, age_cap=6, **extra)
    mdp, view = net.mdp(), view_of(na.solve(net, 1e-8, discount=discount))
    solved = (
        value_iteration(mdp, discount, tol=1e-10) if discount else relative_value_iteration(mdp, tol=1e-10)
    )
    transitions, _ = mdp.to_pymdptoolbox()
    expected = (discount or 1) * np.stack([matrix @ solved.values for matrix in transitions], 1)
    expected[~mdp.allowed] = np.inf
    sides, ages = map(np.array, zip(*map(view.locate, mdp.states), strict=True))
    found = np.concatenate([values for _, values in view.action_values(sides, ages)])
    np.testing.assert_allclose(
        found - found.min(1, keepdims=True), expected - expected.min(1, keepdims=True), atol=1e-4
    )


def test_values_linear_in_the_ages_are_reproduced_between_and_past_the_grid():
    tables = na.HarqNetwork(snr_db=12, distances=(1.5, 2, 3), power_levels=9).system.model.tables
    rng, sides = np.random.default_rng(0), tables.sides
    grid = AgeGrid((np.array([1, 2, 3, 7]), np.array([1, 2, 3, 5, 11]), np.array([1, 2, 3, 4])))
    slopes, points = (
        rng.random((sides, 3)),
        np.stack(np.meshgrid(*grid.starts, indexing="ij")).reshape(3, -1),
    )
    controller = Controller(grid, np.zeros((sides, grid.size), np.int32), slopes @ points, slopes)
    where, ages = rng.integers(sides, size=200), rng.integers(2, 20, (200, 3))

    found = action_values(
        tables, controller, np.arange(tables.state_actions), tables.state_actions, where, ages
    )

    rows, state_actions = np.nonzero(np.isfinite(found))
    after, success = tables.outcomes.next_side[state_actions], tables.outcomes.success[state_actions]
    mean_ages = success * tables.choices.delivered_age[after] + (1 - success) * (ages[rows] + 1)
    assert len(set(rows)) == 200
    np.testing.assert_allclose(found[rows, state_actions], (mean_ages * slopes[after]).sum(1))
    np.testing.assert_allclose(state_values(controller, where, ages), (ages * slopes[where]).sum(1))
