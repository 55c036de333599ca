"""Small problems, on grids that keep every age up to a last one.

No age is rounded, so the only error comes from the ages past the grid. The greedy policy is a table of the
true ages. The grid grows until that error is negligible, so that the table holds the optimal actions.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.evaluation import Evaluator
from aoi_solvers.ages.fixed_point import FixedPointSweeps
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.planning import Grids
from aoi_solvers.ages.problem import FULL_GRID_BYTES, Problem
from aoi_solvers.ages.relaxation import GridRelaxation, create_initial_values
from aoi_solvers.ages.resampling import resampled
from aoi_solvers.ages.sensitivity import TINY

EXACT_TOL, EXACT_BUDGET_TOL = 1e-9, 1e-7  # the relative widths that are sought whatever `tol` is
# These limits keep a solve under about a second. Graded grids gain little on one axis, so a single user may
# have more. A search for prices solves each grid many times, so budgets allow less.
MAX_STATES, MAX_UPDATES = 150_000, 3e6  # of a grid, and of one backup on it
MAX_CONVERGENCE_UPDATES = 2e8  # those of a backup, times the cells of the second longest axis
SINGLE_USER_FACTOR, BUDGET_FACTOR = 10, 0.1
MIN_WORK = 1.0  # with less, the limits shrink in proportion, so that the other grids still get some
SINGLE_USER_AGES = 16  # of a first grid
AGE_MARGIN = 1.3  # on the ages that a forecast asks for
MAX_GROWTH = 4  # of one axis at once, since a policy that starves a user gives no forecast
MIN_WIDTH_REDUCTION = 2  # a grid that gains less, within `tol`, has met the rounding error
SLOPE_TOLERANCE = 1e-7  # relative


class FullGridRelaxation(GridRelaxation):
    """`tol` is the width that the user asked for. `refined` aims at a smaller one while that is cheap."""

    def __init__(
        self, problem: Problem, grid: AgeGrid, values: NDArray, evaluator: Evaluator,
        sweeps: FixedPointSweeps, tol: float, size_factor: float, previous_width: float = np.inf,
    ) -> None:  # fmt: skip
        super().__init__(problem, Grids(grid, None), values, evaluator, sweeps)
        self._tol, self._size_factor, self._previous_width = tol, size_factor, previous_width

    @classmethod
    def create(
        cls, problem: Problem, evaluator: Evaluator, tol: float, has_budgets: bool
    ) -> "FullGridRelaxation | None":
        """On the shortest grid that could reach `EXACT_TOL`. None if even that one is too large."""
        tables, extra_ages = problem.tables, np.array(SINGLE_USER_AGES)
        if tables.users > 1:
            failure_rates = np.clip(problem.discount * (1 - tables.best_chances), TINY, 1 - EXACT_TOL)
            waits = AGE_MARGIN * np.log(EXACT_TOL) / np.log(failure_rates)
            extra_ages = (tables.users + waits) * (tables.weights > 0)
        size_factor = SINGLE_USER_FACTOR if tables.users == 1 else BUDGET_FACTOR if has_budgets else 1
        size_factor *= min(problem.resources.work / MIN_WORK, 1)
        if grid := _build_grid(problem, problem.grading.exact_to + extra_ages, size_factor):
            return cls(
                problem,
                grid,
                create_initial_values(problem, grid),
                evaluator,
                FixedPointSweeps(last_resort=tables.users == 1),
                tol,
                size_factor,
            )
        return None

    def extend_to_last_threshold(self) -> "FullGridRelaxation":
        """Double a single user's grid until the values rise by the least slopes at its end.

        They then solve the Bellman equation at all ages, even in side states too rare to show in the width.
        """
        relaxation = self
        while not relaxation.exact and self.problem.resources.work > 0:
            relaxation.sweep()
            values, slopes = relaxation._iteration.values, self.problem.slopes[:, 0]
            if np.allclose(values[:, -1] - values[:, -2], slopes, SLOPE_TOLERANCE, 0):
                relaxation._has_every_age = True
                break
            if not (longer := relaxation._resize_grid(2 * np.array(relaxation.grids.values.shape))):
                break
            relaxation = longer
        return relaxation

    def refined(self, width: float, goal: float, growth: float) -> "FullGridRelaxation | None":
        """Lengthen each user's axis in proportion to the logarithm of its share of the `width`."""
        if width <= self._tol * self._last_sweep[0] and width > self._previous_width / MIN_WIDTH_REDUCTION:
            return None
        assert self.evaluator.last is not None
        _, reachable, ages = self.evaluator.last
        shape = np.array(self.grids.values.shape)
        before_last, at_last = np.array(
            [
                np.bincount(cells, ages.occupancy.clip(0), size)[-2:]
                for cells, size in zip(np.unravel_index(reachable.points, shape), shape, strict=True)
            ]
        ).T
        decay_rates = np.log1p(before_last / (at_last + TINY)).clip(1 / shape, -np.log(EXACT_TOL))
        errors = self.problem.tables.weights * at_last / decay_rates**2 * (shape < self.problem.grading.last)
        if not errors.any():
            return None
        excess = errors / errors.sum() * len(shape) * min(width / max(goal, TINY), 1 / TINY)
        extra_ages = AGE_MARGIN * np.log(np.maximum(excess, 1)) / decay_rates
        return self._resize_grid(np.minimum(shape + extra_ages, MAX_GROWTH * shape), width)

    def _resize_grid(self, last_ages: NDArray, width: float = np.inf) -> "FullGridRelaxation | None":
        problem, iteration = self.problem, self._iteration
        grid = _build_grid(problem, last_ages, self._size_factor)
        if grid is None or grid.shape == iteration.grid.shape or self._sweeps.is_short_of_memory:
            return None
        values = resampled(iteration.values, problem.slopes, iteration.grid, grid, np.float64)
        assert isinstance(self._sweeps, FixedPointSweeps)
        sweeps = self._sweeps.on_next_grid(0.0)
        return FullGridRelaxation(
            problem, grid, values, self.evaluator, sweeps, self._tol, self._size_factor, width
        )


def _build_grid(problem: Problem, last_ages: NDArray, size_factor: float) -> AgeGrid | None:
    """None if the grid would exceed the memory, or `size_factor` times a limit on its size."""
    shape = np.minimum(np.ceil(last_ages), problem.grading.last).tolist()
    state_count, update_count = prod(shape) * problem.tables.sides, prod(shape) * problem.work_per_point
    size = max(
        state_count / MAX_STATES,
        update_count / MAX_UPDATES,
        update_count * sorted([1, *shape])[-2] / MAX_CONVERGENCE_UPDATES,
    )
    fits = size <= size_factor and state_count * FULL_GRID_BYTES <= problem.resources.memory
    return AgeGrid.full(shape) if fits else None
