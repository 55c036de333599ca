"""A large problem as the solver sees it: through merged tables."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.merging.hierarchy import delivery_never_harms, hierarchy_of
from aoi_solvers.ages.merging.tables import Merging
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.tables import AgeTables

MERGED_STATE_ACTIONS = 20_000  # from which tables are merged; smaller ones are mostly needed in full
TOP_SHARE = 0.1  # of the state-actions, that the top level may have
MOST_SHARE = 0.7  # and the merged tables, before they give way to the full ones
LAST_GRID_BACKUPS = 4  # of the full tables; if no finer grid can follow, they also give way after this work


def coarsest_merging(tables: AgeTables) -> Merging | None:
    """None if the tables are small, or if merging is not sound for them or saves little."""
    if tables.state_actions < MERGED_STATE_ACTIONS or tables.choices.offer_needs.any():
        return None
    hierarchy = hierarchy_of(tables)
    is_small = hierarchy.sets[-1].set_start[-1] <= TOP_SHARE * tables.state_actions
    if len(hierarchy.sets) > 1 and is_small and delivery_never_harms(tables, hierarchy):
        return Merging.coarsest(tables, hierarchy)
    return None


class MergedProblem(Problem):
    """Its `tables` are those of a `merging`. A class rises by the least slopes of its members."""

    extra_arrays = 1  # on which the policy is found
    planned_growth = 1.25  # a finer grid shows new leaks, which seldom take more

    def __init__(self, full: Problem, merging: Merging, node_slopes: NDArray | None = None) -> None:
        vars(self).update(vars(full))
        if node_slopes is None:
            node_slopes = merging.hierarchy.least_of_members(full.slopes)
        self.full, self.merging, self._node_slopes = full, merging, node_slopes
        self.tables, self.slopes = merging.tables, node_slopes[merging.row_nodes]

    def rows_of(self, sides: NDArray) -> NDArray:
        return self.merging.rows_of(sides)

    def first_grid(self) -> AgeGrid:
        """That of the full tables, which is small enough for the many sweeps in which these grow."""
        return self.full.first_grid()

    def finer(self, rows: NDArray, actions: NDArray, iteration: ValueIteration) -> Problem | None:
        """One that keeps what these state-actions use in their rows. None if the grid would not fit."""
        merging, grid, full = self.merging.refined(rows, actions), iteration.grid, self.full
        choices: list[Problem] = [MergedProblem(full, merging, self._node_slopes)]
        full_backups = iteration.work / iteration.backup_work * self.work_per_point / full.work_per_point
        is_slow = self.is_exact_on(grid) and full_backups > LAST_GRID_BACKUPS
        if is_slow or merging.tables.state_actions > MOST_SHARE * full.tables.state_actions:
            choices.insert(0, full)
        fitting = (each for each in choices if each.max_points(iteration.values.itemsize) >= grid.size)
        return next(fitting, None)

    def rows_for(self, finer: Problem) -> NDArray:
        """The row that stands here for each side state of a `finer` problem."""
        if isinstance(finer, MergedProblem):
            return self.rows_of(finer.merging.row_nodes)
        return self.rows_of(np.arange(finer.tables.sides))
