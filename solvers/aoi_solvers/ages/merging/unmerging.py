"""Gives every side state values and decisions of its own, where a solve left some sharing a row."""

from math import inf

import numpy as np

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.cost import UserCosts
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.problem import Problem, bytes_per_state, exact_ages
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.resampling import resampled
from aoi_solvers.ages.tables import AgeTables

SETTLED, MOST_SWEEPS = 5e-4, 8  # the slack of the full tables, relative to their bound, at which to stop


def unmerged(tables: AgeTables, costs: UserCosts, controller: Controller, memory: float) -> Controller | None:
    """The greedy controller after a few backups of the full tables, which correct the shared values.

    Its grid is thinned if that is needed to stay within `memory` bytes. None if no grid does.
    """
    assert controller.values is not None and controller.slopes is not None
    grid, exact_to = AgeGrid(controller.grid.starts), exact_ages(tables, costs)
    while tables.nbytes + tables.sides * grid.size * bytes_per_state(4) > memory:
        user = int(np.argmax(grid.shape - exact_to))
        starts, own = list(grid.starts), grid.starts[user]
        if len(own) == exact_to[user]:
            return None
        starts[user] = np.append(own[: exact_to[user]], own[exact_to[user] + 1 :][::-2][::-1])
        grid = AgeGrid(tuple(starts))
    problem = Problem(tables, costs, controller.discount, Resources(0, inf))
    values = resampled(controller.values, controller.slopes, controller.grid, grid, np.float32)
    iteration = ValueIteration(problem, grid, values[controller.rows])
    for _ in range(MOST_SWEEPS):
        lower, slack = iteration.sweep()
        if slack <= SETTLED * lower:
            break
    return Controller(grid, iteration.decide(), iteration.values, problem.slopes, controller.discount)
