"""What stays the same from grid to grid, and what grids cost."""

from copy import copy

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.backups.independent import IndependentBackup
from aoi_solvers.ages.backups.mixture import MixtureBackup
from aoi_solvers.ages.cost import UserCosts
from aoi_solvers.ages.grading import Grading
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.side_states import fewest_slots
from aoi_solvers.ages.tables import AgeTables

UPDATES_PER_WORK = 1.1e10  # of one state-action at one point, in single precision
EDGES_PER_WORK = 1.7e9  # visited in a chain's linear system
SCRATCH_BYTES = 8  # of `bytes_per_state`, that only a backup needs
BYTES_PER_TERM = 120  # of a mixture, while its successors are sorted out
SYSTEM_WORK_SHARE, LEAST_SYSTEM_WORK = 1 / 3, 2  # that one linear system may take
FULL_GRID_STATES = 4e6  # a capped model up to this size keeps every age from the start
FULL_GRID_BYTES = 200  # for each state of it, with the chain
FIRST_GRID_UPDATES = 2e7  # in a backup; a first grid may always be this large
FIRST_GRID_WORK_SHARE = 0.0016  # that backups through one wait for a delivery may take on it
FIRST_GRID_OVERDRAFT = 30  # times that, before it keeps only the exact ages
REACH = 8  # of a first grid, in waits for a delivery
CELLS_PER_DOUBLING = 1.4  # of that wait
UNCLOCKED_WIDTH = 8  # random side states make chains large, so a first grid has no clock for cells up to this
RAREST = 1e-6  # the least chance of delivery that a first grid is cut for


def bytes_per_state(itemsize: int) -> int:
    """At the peak: two arrays of values, two of decisions, and the best policy so far."""
    return 2 * itemsize + 8 + 4


def exact_ages(tables: AgeTables, costs: UserCosts) -> NDArray:
    """By user, the ages that every grid keeps: those that say what is delivered, or have a convex cost."""
    oldest_delivered = int(tables.choices.delivered_age.max())
    return np.array([max(oldest_delivered + 1, 2, cost.kept_to) for cost in costs.each])


def least_memory(tables: AgeTables, costs: UserCosts) -> float:
    """The bytes that a solve takes on the coarsest grid, beside the tables."""
    states = tables.sides * exact_ages(tables, costs).prod(dtype=float)
    terms = tables.outcomes.terms().sum() if tables.group_start is None else 0
    return float(states * (bytes_per_state(8) + 8) + terms * BYTES_PER_TERM)


class Problem:
    extra_arrays = 0  # of values, beside those of `bytes_per_state`
    planned_growth = 1.0  # of the tables, for which the next grid leaves room

    def __init__(self, tables: AgeTables, costs: UserCosts, discount: float, resources: Resources) -> None:
        self.tables, self.costs, self.discount, self.resources = tables, costs, discount, resources
        exact_to, cycle = exact_ages(tables, costs), max(int(tables.choices.delivered_age.max()), 1)
        has_needs = bool(tables.choices.offer_needs.any())
        self.grading = Grading(exact_to, np.maximum(costs.flat_from, exact_to), cycle, has_needs)
        self.slopes = np.zeros((tables.sides, tables.users))
        if costs.slopes.any():
            self.slopes = fewest_slots(tables, discount) * tables.weights * costs.slopes
        self.max_visits = max(SYSTEM_WORK_SHARE * resources.work, LEAST_SYSTEM_WORK) * EDGES_PER_WORK
        self.backup_class = MixtureBackup if tables.group_start is None else IndependentBackup

    @property
    def work_per_point(self) -> float:
        return self.backup_class.work_per_point(self.tables)

    def rows_of(self, sides: NDArray) -> NDArray:
        """The rows of values that stand for some of the model's side states."""
        return sides

    def is_exact_on(self, grid: AgeGrid) -> bool:
        """Whether a grid has every age that matters."""
        return bool((np.array(grid.shape) == self.grading.last).all())

    def restricted(self, tables: AgeTables, sides: NDArray) -> "Problem":
        """The same problem on `tables` that hold only these side states, and some of their actions."""
        result = copy(self)
        result.tables, result.slopes = tables, self.slopes[sides]
        return result

    @property
    def typical_cost(self) -> float:
        """A rough size for the objective: what it adds if all ages go from 1 to past their tables."""
        rises = [cost.table[-1] + cost.slope - cost.table[0] for cost in self.costs.each]
        return float(self.tables.weights @ rises) or 1.0

    def rounding(self, dtype: type) -> float:
        """A bound on the floating-point error of one backup, relative to the largest value."""
        return self.backup_class.rounding(self.tables, float(np.finfo(dtype).eps))

    def max_points(self, itemsize: int) -> float:
        spare_values = self.backup_class.spare_values(self.tables) + self.extra_arrays * self.tables.sides
        return self.resources.memory / (
            self.tables.sides * bytes_per_state(itemsize) + itemsize * spare_values
        )

    def first_grid(self) -> AgeGrid:
        tables, grading = self.tables, self.grading
        if tables.sides * grading.last.prod() <= min(
            FULL_GRID_STATES, self.resources.memory / FULL_GRID_BYTES
        ):
            return AgeGrid.full(grading.last.tolist())
        waits = 1 / (1 - self.discount + np.maximum(tables.best_chances, RAREST))
        waits = np.minimum(waits, grading.last) * (tables.weights > 0)
        waits = np.sqrt(waits * waits.max())  # the worst user keeps the others waiting too
        updates = FIRST_GRID_WORK_SHARE * self.resources.work * UPDATES_PER_WORK
        affordable = updates / self.work_per_point / max(waits.max(), 1)
        wanted = (grading.exact_to + CELLS_PER_DOUBLING * np.log2(1 + waits).mean()).prod()
        size = min(max(FIRST_GRID_UPDATES / self.work_per_point, wanted), affordable, self.max_points(8))
        max_size = min(FIRST_GRID_OVERDRAFT * affordable, self.max_points(8))
        return grading.first_grid(
            REACH * waits, size, max_size, UNCLOCKED_WIDTH if tables.has_random_outcomes else 1
        )
