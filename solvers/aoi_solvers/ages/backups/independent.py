"""The backup for tables with groups: side states move without chance, and users are delivered independently.

It has two passes, which are in `set_minima` and `offer_minima`. Threads share out the work of each.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.backups.interface import Backup
from aoi_solvers.ages.backups.offer_minima import closed_points, least_of_offers, make_block
from aoi_solvers.ages.backups.planes import padded_size
from aoi_solvers.ages.backups.set_minima import Jobs, Moves, least_of_sets, make_scratch
from aoi_solvers.ages.backups.tiles import tiles_of
from aoi_solvers.ages.grid import Landings
from aoi_solvers.ages.subtables import entries_of
from aoi_solvers.ages.tables import AgeTables, once_per_tables, starts_of
from aoi_solvers.simd import aligned_zeros
from aoi_solvers.threads import run_together

ACTION_WORK, OFFER_WORK = 0.85, 0.7  # in updates, with up to four users
GROWTH_BY_USER = 1.55  # of a state-action's work, past four
LAYOUT_WORK = 6  # laying out the four planes costs about as much as this many action sets
LAYOUT_ROOM = 8  # and they take as much of the cache as this many
MOST_SETS = 32  # in a job
TILE_BYTES = 700_000  # of a job's sets and layouts, so that they stay in a core's own cache


class IndependentBackup(Backup):
    def __init__(self, tables: AgeTables, shape: tuple[int, ...], slopes: NDArray, dtype: type) -> None:
        super().__init__(shape, slopes, dtype, tables.state_actions * prod(shape))
        shape, choices, outcomes = tuple(self._shape.tolist()), tables.choices, tables.outcomes
        self._choices = choices._replace(
            offer_needs=choices.offer_needs << self._partners,
            delivered_age=self._with_partner(choices.delivered_age),
        )
        success = self._with_partner(outcomes.success)
        self._moves = Moves(choices.set_start, outcomes.next_side, outcomes.fresh_row, success, np.zeros(0))
        self._jobs, work = _jobs_of(tables)
        self._own_jobs = _balanced(work, len(self._threads))
        self._own_sides = _by_reader(tables, self._jobs, self._own_jobs)

        self._least = aligned_zeros((len(choices.set_start) - 1, prod(shape[:-2]), padded_size(shape)), dtype)
        usual_sets = np.diff(self._jobs.set_start) @ work / work.sum()
        self._tiles = tiles_of(shape[:-2], TILE_BYTES / (usual_sets + LAYOUT_ROOM) / self._least[0, 0].nbytes)
        self._scratch = [make_scratch(self._tiles, each, dtype) for each in self._workspaces]
        self._blocks = [make_block(shape, dtype) for _ in self._threads]
        self._closed = closed_points(shape, int(choices.delivered_age.max()), dtype)

    @staticmethod
    def work_per_point(tables: AgeTables) -> float:
        """The cost of a backup for each grid point, in the updates that `Problem` counts."""
        first_pass = GROWTH_BY_USER ** max(tables.users - 4, 0) * _jobs_of(tables)[1].sum()
        return float(ACTION_WORK * first_pass + OFFER_WORK * len(tables.choices.offer_set))

    @staticmethod
    def rounding(tables: AgeTables, epsilon: float) -> float:
        """A bound on a backup's error, relative to the largest value: the most roundings that one meets."""
        return epsilon * (tables.users + 2.0 ** (tables.users - 2) + 8)

    @staticmethod
    def spare_values(tables: AgeTables) -> float:
        """The most values that it holds for each grid point, besides two for each side state."""
        return max(len(tables.choices.set_start) - 1 - tables.sides, 0)

    def _run(
        self, values: NDArray, landings: Landings, action_costs: NDArray, costs: NDArray, mix: NDArray,
        decisions: NDArray,
    ) -> None:  # fmt: skip
        least_at = np.empty(self._least.size if len(decisions) else 0, np.int32)
        moves = self._moves._replace(costs=action_costs)

        def first_pass(thread: int) -> None:
            least_of_sets(
                self._own_jobs[thread], self._jobs, moves, self._shape, landings, self._slopes, values,
                self._tiles, self._workspaces[thread], *self._scratch[thread], self._least, least_at,
            )  # fmt: skip

        def second_pass(thread: int) -> None:
            least_of_offers(
                self._own_sides[thread], self._choices, self._shape, self._least, least_at, self._closed,
                self._blocks[thread], costs, mix, values, decisions,
            )  # fmt: skip

        run_together(first_pass, self._threads)
        run_together(second_pass, self._threads)


@once_per_tables
def _jobs_of(tables: AgeTables) -> tuple[Jobs, NDArray]:
    """Large groups are cut into equal jobs. Also returns the work of each job."""
    assert tables.group_start is not None
    first_sets, members = tables.group_start[:-1], np.diff(tables.group_start)
    actions, place_start = entries_of(tables.choices.set_start, first_sets)
    sizes = np.diff(place_start)
    keys = np.arange(len(members)).repeat(sizes) * tables.sides + tables.outcomes.next_side[actions]
    order = np.argsort(keys, kind="stable")
    layouts = np.add.reduceat(np.diff(keys[order], prepend=-1) > 0, place_start[:-1])

    parts = -(-members // MOST_SETS)
    group = np.arange(len(members)).repeat(parts)  # by job, like `part`
    part = np.arange(len(group)) - starts_of(parts)[group]
    set_start = np.append(first_sets[group] + part * members[group] // parts[group], tables.group_start[-1])
    jobs = Jobs(set_start, place_start[group], order - place_start[:-1].repeat(sizes))
    return jobs, sizes[group] * np.diff(set_start) + LAYOUT_WORK * layouts[group]


def _balanced(work: NDArray, threads: int) -> list[NDArray]:
    """Each thread's jobs. Each job, largest first, goes to the thread with the least work so far."""
    loads, owner = [0] * threads, np.zeros(len(work), np.int64)
    for job in np.argsort(-work).tolist() if threads > 1 else ():
        owner[job] = thread = loads.index(min(loads))
        loads[thread] += int(work[job])
    return [np.flatnonzero(owner == thread) for thread in range(threads)]


def _by_reader(tables: AgeTables, jobs: Jobs, own_jobs: list[NDArray]) -> list[NDArray]:
    """Each thread's side states: those that it reads next, so that their values stay in one cache."""
    reader = np.zeros(tables.sides, np.int64)
    for thread, own in enumerate(own_jobs[1:], 1):
        actions, _ = entries_of(tables.choices.set_start, jobs.set_start[own])
        reader[tables.outcomes.next_side[actions]] = thread
    return [np.flatnonzero(reader == thread) for thread in range(len(own_jobs))]
