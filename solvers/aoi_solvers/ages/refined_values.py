"""A second estimate of a controller's values. The difference between the two estimates the first's error."""

from dataclasses import replace

import numpy as np

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.cost import UserCosts
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.resampling import resampled
from aoi_solvers.ages.tables import AgeTables

AGE_FACTOR, AGE_MARGIN = 2, 8  # the refined grid ends at AGE_FACTOR * the last age + AGE_MARGIN
MAX_STATE_COUNT = 10**7
MAX_UPDATE_COUNT = 5e8  # state-actions times age vectors, in one backup
MEMORY_BYTES, WORK_BUDGET = 1e9, 1.0


def refine_values(
    tables: AgeTables, costs: UserCosts, controller: Controller, tolerance: float
) -> Controller | None:
    """Continue value iteration in double precision, on a longer grid that has every age.

    It stops when the residual span is at most `tolerance`, or WORK_BUDGET is spent. Only the grid and the
    values of the result are valid. It is None if that grid exceeds a size limit.
    """
    assert controller.values is not None and controller.slopes is not None
    last_ages = np.array([starts[-1] for starts in controller.grid.starts], float)
    max_ages = np.minimum(AGE_FACTOR * last_ages + AGE_MARGIN, np.maximum(costs.flat_from, last_ages))
    point_count = max_ages.prod()
    if tables.sides * point_count > MAX_STATE_COUNT or tables.state_actions * point_count > MAX_UPDATE_COUNT:
        return None
    grid = AgeGrid.full(max_ages.tolist())
    problem = Problem(tables, costs, controller.discount, Resources(MEMORY_BYTES, WORK_BUDGET))
    values = resampled(controller.values, controller.slopes, controller.grid, grid, np.float64)
    iteration = ValueIteration(problem, grid, values)
    iteration.set_prices(controller.prices)
    residual_span = np.inf
    while residual_span > tolerance and iteration.work < WORK_BUDGET:
        _, residual_span = iteration.sweep()
    return replace(controller, grid=grid, values=iteration.values, slopes=problem.slopes)
