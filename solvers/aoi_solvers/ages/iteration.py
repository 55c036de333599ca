"""Value iteration on a grid of ages. Each sweep gives a lower bound for unbounded ages.

The true value is concave in each age, so chords between grid ages lie below it, and so does the line
past the last one with the least slope that any policy can have. See docs/methods/bounds.md.
"""

from functools import cached_property, reduce
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.anderson import SafeAnderson
from aoi_solvers.ages.backups.interface import Backup
from aoi_solvers.ages.grid import AgeGrid, Ages, Landings
from aoi_solvers.ages.problem import UPDATES_PER_WORK, Problem, bytes_per_state
from aoi_solvers.jit import jit

FIXED_GRID_BACKUPS = 4  # in a sweep of a grid without a clock
DAMPING = 0.5  # of one backup in each sweep; it cancels the oscillation of a chain with period 2
PLANE_OVERHEAD = 20  # setting up a plane costs as much as this many of its points
BACKUP_OVERHEAD = 1e-4  # work, whatever the size
DECISION_BACKUPS = 1.2  # recording the actions adds to a backup's work


class Step(NamedTuple):
    """One backup of a sweep."""

    landings: Landings
    costs: NDArray  # of the ages, by point
    damping: float


class ValueIteration:
    """Iterates `values`, which are (side states, points), in place. A sweep goes once round the clock.

    Each slot costs the ages' cost, plus the named costs at their `prices`. These are 0 without a budget.
    """

    def __init__(
        self, problem: Problem, grid: AgeGrid, values: NDArray, steps: list[Step] | None = None
    ) -> None:
        self.problem, self.grid, self.values = problem, grid, values
        self.steps = steps or self._steps()
        self.work = 0.0  # spent so far
        self._rounding = problem.rounding(values.dtype.type)
        self.slowest_side = 0  # whose oldest state rose least in the last sweep
        self.set_prices(np.zeros(0))

    @cached_property
    def _backup(self) -> Backup:
        problem = self.problem
        return problem.backup_class(problem.tables, self.grid.shape, problem.slopes, self.values.dtype.type)

    def release(self) -> None:
        """Free the scratch memory. It is taken again if it is needed."""
        self._accelerator.release()
        vars(self).pop("_backup", None)

    def change_tables(self, problem: Problem, rows: NDArray) -> None:
        """Go on with a `problem` whose side states take the values of these `rows`."""
        self.release()
        vars(self).pop("backup_work", None)
        self.problem, self.values = problem, self.values[rows]
        self._rounding = problem.rounding(self.values.dtype.type)
        self.set_prices(self.prices)

    def _steps(self) -> list[Step]:
        """From the clock's last phase back to its first."""
        grid = self.grid
        turn = pairwise(map(grid.ages, range(grid.phases + 1)))
        steps = [Step(self._landings(now, later), self._costs(now), 0.0) for now, later in turn][::-1]
        if not grid.period:
            steps *= FIXED_GRID_BACKUPS
        return [steps[0]._replace(damping=DAMPING), *steps[1:]]

    def _landings(self, before: Ages, after: Ages) -> Landings:
        return self._backup.prepare(
            self.grid.landings(before, after, self.problem.tables.outcomes.fresh_ages)
        )

    def _costs(self, ages: Ages) -> NDArray:
        weights, costs = self.problem.tables.weights, self.problem.costs
        by_user = [weights[user] * costs[user](own) for user, own in enumerate(ages)]
        return reduce(np.add.outer, by_user).astype(self.values.dtype).reshape(-1)

    def set_prices(self, prices: NDArray) -> None:
        """Charge each named cost at its price from now on. Only the long-run mean takes prices."""
        tables = self.problem.tables
        self.prices = prices
        self.set_action_costs(tables.action_costs @ prices if prices.size else np.zeros(tables.state_actions))

    def set_action_costs(self, costs: NDArray) -> None:
        self._accelerator = SafeAnderson(self.spare_memory / 2)
        self.action_costs: NDArray = costs.astype(self.values.dtype, copy=False)
        # A cost far above the least in its action set decides no minimum, and so adds no rounding error.
        self._largest_action_cost = float(np.abs(costs).max())
        set_minima = np.minimum.reduceat(costs, self.problem.tables.choices.set_start[:-1])
        self._largest_min_cost = float(np.abs(set_minima).max())

    @property
    def spare_memory(self) -> float:
        """Beside the values, two policies and the scratch arrays."""
        return self.problem.resources.memory - self.values.size * bytes_per_state(self.values.itemsize)

    @cached_property
    def backup_work(self) -> float:
        updates = self.problem.work_per_point * self.grid.size * self.values.itemsize / 4
        updates *= 1 + PLANE_OVERHEAD / prod(self.grid.shape[-2:])
        return updates / UPDATES_PER_WORK + BACKUP_OVERHEAD

    def spend(self, backups: float) -> None:
        self.work += backups * self.backup_work
        self.problem.resources.work -= backups * self.backup_work

    def back_up(self, steps: list[Step]) -> None:
        for landings, costs, damping in steps:
            self._backup.update(
                self.values, landings, self.action_costs, costs, self.problem.discount, damping
            )
        self.spend(len(steps))

    def restart(self) -> None:
        """Note that the values were changed from outside, so earlier sweeps say nothing of the next."""
        self._accelerator.release()

    def sweep(self) -> tuple[float, float]:
        """A lower bound on the optimum of these tables, and how far more sweeps could raise it."""
        discount, backups, values = self.problem.discount, len(self.steps), self.values
        self._accelerator.extrapolate(values)
        before = values.copy()
        self.back_up(self.steps)

        self.slowest_side = int((values[:, -1] - before[:, -1]).argmin())
        at_start = float(values[0, 0])
        middle = (at_start + float(values[0, -1])) / 2  # values around 0 are rounded least
        least, most, largest = _compare_and_shift(before.reshape(-1), values.reshape(-1), middle)
        action_cost = min(self._largest_action_cost, self._largest_min_cost + 2 * largest)
        error = backups * self._rounding * (largest + action_cost)
        spread = max(most - least - error, 0.0)
        self._accelerator.record(before, spread)
        if discount == 1:
            slots = backups - DAMPING
            return (least - error) / slots, spread / slots
        contraction = discount ** (backups - 1) * (DAMPING + (1 - DAMPING) * discount)
        later_sweeps = contraction / (1 - contraction)
        return at_start - error + later_sweeps * (least - error), later_sweeps * spread

    def decide(self) -> NDArray[np.int32]:
        """The best state-action in each state, at the middle of its cells."""
        self.spend(DECISION_BACKUPS)
        landings = self._landings(self.grid.middles, self.grid.starts)
        return self._backup.decide(self.values, landings, self.action_costs)


@jit(allocates=False, fastmath={"nnan", "nsz", "reassoc"})
def _compare_and_shift(before: NDArray, after: NDArray, shift: float) -> tuple[float, float, float]:
    """The least and greatest rise and the largest magnitude; then lowers `after` by `shift`."""
    least = most = after[0] - before[0]
    largest, own_shift = abs(after[0]), after.dtype.type(shift)
    for state in range(len(after)):
        rise, size = after[state] - before[state], abs(after[state]) + abs(before[state])
        least = rise if rise < least else least
        most = rise if rise > most else most
        largest = size if size > largest else largest
        after[state] -= own_shift
    return float(least), float(most), float(largest) / 2
