"""The problem on a grid of ages: its lower bound, its policy, and the step to a finer grid."""

from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.distribution import horizon
from aoi_solvers.ages.evaluation import SEARCH_SWEEPS, Evaluated, Evaluator
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.merging.problem import MergedProblem
from aoi_solvers.ages.merging.sweeps import MergedSweeps
from aoi_solvers.ages.planning import Costs, Grids, finer_grids, slots_in_sweep
from aoi_solvers.ages.problem import SCRATCH_BYTES, Problem
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.resampling import resampled
from aoi_solvers.ages.restriction import RestrictedSweeps
from aoi_solvers.ages.sensitivity import sensitivities

SHARE_OF_GOAL = 0.75  # the error that finer grids aim at
NEAR, NEAR_SHARE_OF_GOAL = 1.3, 0.9  # within this factor of the goal, a small step is estimated well
# A *shrink* is the factor by which a step should cut the width. Estimates are trusted down to the least.
# A goal further off is approached by early steps, which leave a large last one so that they stay cheap.
LEAST_SHRINK, EARLY_SHRINK = 0.05, 0.15
MOST_GROWTH, SMALL_WORK = 60, 0.3  # of the work from grid to grid, unless it stays this small
SHARE_OF_WORK = 0.8  # of what is left, that the next grids may take
CERTIFYING_SWEEPS = 1.1  # on a grid, on average; the rest of its work does not grow with its clock
LEAST_BACKUPS = 16  # that this rest takes
FIRST_COUNTERS_TURNS = 4  # in one turn of the first grid's clock; a short clock keeps the chain small
ROUNDING_SHARE = 0.3  # of the next width, that single precision may cost
SINGLE_RANGE = (1e-25, 1e25)  # of that cost; outside it, single precision could underflow or overflow
FIRST_VALUES_GROWTH = 10  # the most that the first values are expected to grow as they settle
SINGLE_PRECISION_WORK = 1e8  # smaller backups do not repay compiling the kernel a second time
LARGE_STATES = 1e6  # from which scratch memory is freed for an evaluation
RESTRICTED_ACCURACY = 1 / 20  # of the width that a grid is expected to leave


class GridRelaxation:
    """Value iteration on `grids.values`, and its greedy policies."""

    def __init__(
        self, problem: Problem, grids: Grids, values: NDArray, evaluator: Evaluator,
        sweeps: RestrictedSweeps | None = None,
    ) -> None:  # fmt: skip
        self.evaluator, self._has_every_age = evaluator, problem.is_exact_on(grids.values)
        self.grids = grids._replace(counters=None) if self._has_every_age else grids
        self._iteration = ValueIteration(problem, grids.values, values)
        self._sweeps = sweeps or (
            MergedSweeps() if isinstance(problem, MergedProblem) else RestrictedSweeps()
        )
        self._last_sweep, self._repeats_sweep = (0.0, inf), False
        self._values_are_shared = False  # with a policy
        self._earlier_evaluation_work = evaluator.work

    @property
    def problem(self) -> Problem:
        return self._iteration.problem

    @property
    def size(self) -> int:
        return self._iteration.values.size

    @property
    def exact(self) -> bool:
        return self._has_every_age and not self._sweeps.is_short_of_memory

    @classmethod
    def first(
        cls,
        problem: Problem,
        evaluator: Evaluator,
        tol: float | None = None,
        sweeps: RestrictedSweeps | None = None,
    ) -> "GridRelaxation":
        """The relaxation on the problem's first grid.

        Without a `tol` its values have double precision and its policies no counters, as a search for prices
        and policy iteration need.
        """
        grid = problem.first_grid()
        values = create_initial_values(problem, grid)
        if tol is None:
            return cls(problem, Grids(grid, None), values, evaluator, sweeps)
        least_width = tol * problem.slopes.sum(1).min() * horizon(problem.discount)
        if _single_serves(problem, FIRST_VALUES_GROWTH * values.max(), least_width):
            values = values.astype(np.float32)
        counters = AgeGrid(grid.starts, max(grid.period // FIRST_COUNTERS_TURNS, 1))
        return cls(problem, Grids(grid, counters), values, evaluator, sweeps)

    def set_prices(self, prices: NDArray) -> None:
        """Charge each named cost at its price from now on. Only the long-run mean takes prices."""
        self._iteration.set_prices(prices)
        self._sweeps.forget_bounds()

    def sweep(self) -> tuple[float, float]:
        if self._repeats_sweep:
            self._repeats_sweep = False
            return self._last_sweep
        if self._values_are_shared:
            self._iteration.values, self._values_are_shared = self._iteration.values.copy(), False
        self._last_sweep = self._sweeps.sweep(self._iteration)
        return self._last_sweep

    def greedy(self) -> Controller:
        """The policy that is best for the present values, which it does not hold."""
        decisions, shared_rows = self._sweeps.policy(self._iteration)
        return Controller(self.grids.values, decisions, counters=self.grids.counters, shared_rows=shared_rows)

    def follow(self, controller: Controller) -> Evaluated:
        return self.evaluator.follow(controller, self._iteration.spare_memory)

    def evaluate(self, controller: Controller) -> tuple[float, Controller]:
        """A controller's exact cost. It comes back with the present values, for action values."""
        problem, iteration = self.problem, self._iteration
        memory = iteration.spare_memory
        if self.size > LARGE_STATES:
            iteration.release()
            memory += self.size * SCRATCH_BYTES
        cost = self.evaluator.cost(controller, memory)
        values, slopes = iteration.values, problem.slopes
        if controller.shared_rows is not None:
            rows = problem.rows_of(controller.first_sides)
            values, slopes = values[rows], slopes[rows]
        if controller.grid is iteration.grid:
            values = values.astype(np.float32, copy=False) if self.size > LARGE_STATES else values
            self._values_are_shared = values is iteration.values
        else:
            values = resampled(values, slopes, iteration.grid, controller.grid, np.float32)
        return cost, replace(
            controller,
            values=values,
            slopes=slopes,
            discount=problem.discount,
            prices=iteration.prices,
        )

    def candidate(self) -> tuple[float, Controller]:
        self.evaluator.last = None  # frees its memory
        controller, fitted = self.greedy(), self.evaluator.fitted_counters
        try:
            return self.evaluate(controller)
        except NotExactlySolvable as error:
            has_new_counters = fitted and controller.counters and fitted is not controller.counters
            if error.limit != "memory" or not has_new_counters:
                raise
        # A small change of policy may double its chain. The earlier counters measure that for the next plan.
        self.grids, self._earlier_evaluation_work = self.grids._replace(counters=fitted), self.evaluator.work
        return self.evaluate(replace(controller, counters=fitted))

    def refined(self, width: float, goal: float, growth: float) -> "GridRelaxation | None":
        problem, iteration = self.problem, self._iteration
        shrink = (NEAR_SHARE_OF_GOAL if width < NEAR * goal else SHARE_OF_GOAL) * goal / width
        if shrink < LEAST_SHRINK:
            shrink = max(shrink / EARLY_SHRINK, EARLY_SHRINK)
        planned = None if self._sweeps.is_short_of_memory else self._plan(width, shrink)
        if planned is None:
            return None
        grids, dtype = planned
        is_kept = grids.values is self.grids.values and np.dtype(dtype).itemsize <= iteration.values.itemsize
        if is_kept:  # only the counters are refined, so no sweep is needed
            self.grids, self._repeats_sweep, self._earlier_evaluation_work = grids, True, self.evaluator.work
            return self
        if grids.values.size * problem.tables.sides > LARGE_STATES:
            self.evaluator.last = None
        iteration.release()
        values = resampled(iteration.values, problem.slopes, iteration.grid, grids.values, dtype)
        sweeps = self._sweeps.on_next_grid(RESTRICTED_ACCURACY * shrink * width)
        return GridRelaxation(problem, grids, values, self.evaluator, sweeps)

    def _plan(self, width: float, shrink: float) -> tuple[Grids, type] | None:
        """Finer grids that should `shrink` the `width`, and the precision of their values."""
        problem, iteration, evaluated = self.problem, self._iteration, self.evaluator.last
        assert evaluated is not None
        found = sensitivities(problem, self.evaluator.tables, iteration.grid, iteration.values, evaluated)
        evaluation_work = self.evaluator.work - self._earlier_evaluation_work
        most_work = max(MOST_GROWTH * (iteration.work + evaluation_work), SMALL_WORK)
        limits = Resources(problem.resources.memory, min(SHARE_OF_WORK * problem.resources.work, most_work))

        error = width / horizon(problem.discount)  # in a slot

        def plan(itemsize: int) -> Grids | None:
            costs = self._costs(evaluated, evaluation_work, itemsize)
            return finer_grids(self.grids, problem.grading, found, error, shrink, costs, limits)

        grids = plan(itemsize=4)
        if grids is None:
            return None
        stretch = sum(own[-1] for own in grids.values.starts) / sum(own[-1] for own in iteration.grid.starts)
        if not _single_serves(problem, stretch * float(np.abs(iteration.values[0]).max()), shrink * width):
            grids = plan(itemsize=8)
            return (grids, np.float64) if grids else None
        is_small = grids.values.size * problem.work_per_point < SINGLE_PRECISION_WORK
        return grids, iteration.values.dtype.type if is_small else np.float32

    def _costs(self, evaluated: Evaluated, evaluation_work: float, itemsize: int) -> Costs:
        """The work and bytes of the present grids for each point, if values had this `itemsize`."""
        problem, iteration, grids = self.problem, self._iteration, self.grids
        per_point = itemsize / iteration.values.itemsize / grids.values.size
        certifying = CERTIFYING_SWEEPS * iteration.backup_work
        settling = max(
            iteration.work - certifying * grids.values.phases, LEAST_BACKUPS * iteration.backup_work
        )
        phases = grids.counters.period if grids.counters else grids.values.phases
        chain_bytes = self.evaluator.margin * evaluated.reachable.memory
        sweeps, ticks = evaluated.ages.sweeps, grids.tracked.size * phases  # a tick is a point in one phase
        sweep_work = evaluation_work / ticks / (SEARCH_SWEEPS + sweeps)
        is_released = self.size > LARGE_STATES and grids.counters is not None
        return Costs(
            backup_work=certifying * per_point,
            phase_bytes=itemsize,
            settling_work=settling * per_point,
            value_bytes=problem.planned_growth * problem.resources.memory / problem.max_points(itemsize),
            scratch_bytes=SCRATCH_BYTES * problem.tables.sides if is_released else 0,
            chain_work=sweep_work * SEARCH_SWEEPS,
            chain_bytes=chain_bytes / ticks,
            mixing_work=sweep_work * sweeps * float(slots_in_sweep(phases)),
        )


def create_initial_values(problem: Problem, grid: AgeGrid) -> NDArray:
    """Values that rise at the least slopes, as (side states, points)."""
    values = np.zeros((problem.tables.sides, *grid.shape))
    for slopes, ages in zip(problem.slopes.T, np.ix_(*grid.starts), strict=True):
        values += np.multiply.outer(slopes, ages)
    return values.reshape(-1, grid.size)


def _single_serves(problem: Problem, largest: float, width: float) -> bool:
    """Single precision is twice as fast. It serves if values up to `largest` lose little of `width`."""
    error = largest * problem.rounding(np.float32) * horizon(problem.discount)
    return SINGLE_RANGE[0] < error < min(ROUNDING_SHARE * width, SINGLE_RANGE[1])
