"""The backup for any tables: each state-action is a sparse mixture of successors.

A *successor* is a next side state or post-decision state, with who is delivered and at what fresh age. For
one plane at a time, the values are shifted once for each distinct successor. Each state-action then sums
a few of those.
"""

from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.backups.interface import Backup
from aoi_solvers.ages.backups.planes import (
    Workspace,
    age_across,
    age_down,
    deliver_across,
    deliver_down,
    padded_size,
    read_plane,
    set_landings,
    write_back,
)
from aoi_solvers.ages.grid import Landings
from aoi_solvers.ages.post_decision import MISMATCH, Draws, split_slot
from aoi_solvers.ages.tables import AgeTables, Choices, once_per_tables, starts_of
from aoi_solvers.jit import inlined, jit
from aoi_solvers.simd import LANES, aligned_zeros, if_less, load, minimum, store
from aoi_solvers.threads import run_together

TERMS = 4  # successors summed in one pass over a plane
SHIFT_WORK = 2.0  # of one successor, in passes
DRAWN_AT_ONCE = 256  # points, so that they stay in the cache
PLANES_PER_THREAD = 3  # from which threads take whole planes; with fewer, they share each plane's work


class Successors(NamedTuple):
    side: NDArray
    delivered: NDArray  # a bit for each user
    fresh_row: NDArray


class Mixtures(NamedTuple):
    """Each state-action's successors and their chances, filled up with zeros to whole passes."""

    start: NDArray
    successor: NDArray
    chance: NDArray


@once_per_tables
def _mixtures(tables: AgeTables) -> tuple[Successors, Mixtures]:
    start, _, next_side, _, fresh_row, fresh_ages = outcomes = split_slot(tables)[0]
    outcome, delivered, chance = outcomes.split_by_delivery()

    # Terms have the same successor if they agree on the fresh ages of those who are delivered.
    pairs, pair_of = np.unique(delivered * len(fresh_ages) + fresh_row[outcome], return_inverse=True)
    bits, rows = np.divmod(pairs, len(fresh_ages))
    ages_after = fresh_ages[rows] * (bits[:, None] >> np.arange(tables.users) & 1)
    ages_number = np.unique(ages_after, axis=0, return_inverse=True)[1].ravel()
    keys = next_side[outcome].astype(np.int64) * len(pairs) + ages_number[pair_of]
    _, first, successor = np.unique(keys, return_index=True, return_inverse=True)
    successors = Successors(next_side[outcome[first]], delivered[first], fresh_row[outcome[first]])

    action = start.searchsorted(outcome, "right") - 1
    matrix = csr_array((chance, (action, successor)), (tables.state_actions, len(first)))  # sums repeats
    lengths = np.diff(matrix.indptr)
    starts = starts_of(-(-lengths // TERMS) * TERMS)
    places = np.arange(matrix.nnz) + np.repeat(starts[:-1] - matrix.indptr[:-1], lengths)
    mixtures = Mixtures(starts, np.zeros(starts[-1], np.int64), np.zeros(starts[-1]))
    mixtures.successor[places], mixtures.chance[places] = matrix.indices, matrix.data
    return successors, mixtures


class MixtureBackup(Backup):
    def __init__(self, tables: AgeTables, shape: tuple[int, ...], slopes: NDArray, dtype: type) -> None:
        (successors, mixtures), draws = _mixtures(tables), split_slot(tables)[1]
        all_slopes = np.concatenate([slopes, draws.means(slopes)])
        super().__init__(shape, all_slopes, dtype, self.work_per_point(tables) * prod(shape))
        shape = tuple(self._shape.tolist())
        self._choices, self._sides, self._planes = tables.choices, tables.sides, prod(shape[:-2])
        self._successors = successors._replace(delivered=successors.delivered << self._partners)
        self._mixtures = mixtures._replace(chance=mixtures.chance.astype(dtype))
        self._draws = draws._replace(chance=draws.chance.astype(dtype))
        self._by_planes = self._planes >= PLANES_PER_THREAD * len(self._threads) or len(self._threads) == 1
        size = len(successors.side), padded_size(shape) + LANES
        self._shifted = [aligned_zeros(size, dtype) for _ in (self._threads if self._by_planes else [0])]
        self._chosen = [np.zeros(padded_size(shape), np.int32) for _ in self._threads]
        self._old: NDArray = np.empty((len(all_slopes), prod(shape)), dtype)  # then the post-decision states

    @staticmethod
    def work_per_point(tables: AgeTables) -> float:
        """The cost of a backup for each grid point, in passes over `TERMS` successors."""
        (successors, mixtures), draws = _mixtures(tables), split_slot(tables)[1]
        sums = (len(mixtures.chance) + 2 * len(draws.chance)) / TERMS
        return sums + SHIFT_WORK * len(successors.side) + tables.state_actions + 2 * tables.sides

    @staticmethod
    def rounding(tables: AgeTables, epsilon: float) -> float:
        """A bound on a backup's error, relative to the largest value: the most roundings that one meets."""
        mixtures, draws = _mixtures(tables)[1], split_slot(tables)[1]
        error = epsilon * (np.diff(mixtures.start).max() + 2.0 ** (tables.users - 2) + 2 * tables.users + 8)
        return float(error + epsilon * np.diff(draws.start).max() + MISMATCH if draws.states else error)

    @staticmethod
    def spare_values(tables: AgeTables) -> float:
        """The most values that it holds for each grid point, besides two for each side state."""
        planes = 1 if tables.users <= 2 else PLANES_PER_THREAD  # at least, for each array of shifted values
        return tables.sides + split_slot(tables)[1].states + len(_mixtures(tables)[0].side) / planes

    def _run(
        self, values: NDArray, landings: Landings, action_costs: NDArray, costs: NDArray, mix: NDArray,
        decisions: NDArray,
    ) -> None:  # fmt: skip
        successors, nothing, old = len(self._successors.side), (0, 0), self._old

        def back_up(thread: int, planes: tuple, shifts: tuple, sides: tuple) -> None:
            _back_up(
                planes, shifts, sides, self._choices, self._successors, self._mixtures, action_costs,
                self._shape, landings, self._slopes, old.reshape(-1), self._workspaces[thread],
                self._shifted[thread if self._by_planes else 0], self._chosen[thread],
                costs, mix, values, decisions,
            )  # fmt: skip

        def together(jobs: list[tuple]) -> None:
            run_together(lambda thread: back_up(thread, *jobs[thread]), self._threads)

        run_together(
            lambda points: _copy_and_draw(*points, self._draws, values, old), self._shares(old.shape[1])
        )
        if self._by_planes:
            together([(share, (0, successors), (0, self._sides)) for share in self._shares(self._planes)])
        else:
            for plane in pairwise(range(self._planes + 1)):
                together([(plane, share, nothing) for share in self._shares(successors)])
                together([(plane, nothing, share) for share in self._shares(self._sides)])

    def _shares(self, count: int) -> list[tuple[int, int]]:
        """An equal range of `count` things for each thread."""
        threads = len(self._threads)
        return [(count * thread // threads, count * (thread + 1) // threads) for thread in self._threads]


@jit(allocates=False)
def _copy_and_draw(first: int, end: int, draws: Draws, values: NDArray, old: NDArray) -> None:
    """In a range of points, copy the values to `old`, and then add those of the post-decision states."""
    sides = len(values) // old.shape[1]
    for begin in range(first, end, DRAWN_AT_ONCE):
        points = range(np.uint64(begin), np.uint64(min(begin + DRAWN_AT_ONCE, end)))
        for side in range(sides):
            source, target = values[side * old.shape[1] :], old[side]
            for point in points:
                target[point] = source[point]
        for state in range(len(old) - sides):
            target = old[sides + state]
            for point in points:
                target[point] = 0
            for draw in range(draws.start[state], draws.start[state + 1]):
                chance, source = draws.chance[draw], old[draws.next_side[draw]]
                for point in points:
                    target[point] += chance * source[point]


@jit(allocates=False)
def _back_up(
    planes: tuple, shifts: tuple, sides: tuple, choices: Choices, successors: Successors, mixtures: Mixtures,
    action_costs: NDArray, shape: NDArray, landings: Landings, slopes: NDArray, values: NDArray,
    work: Workspace, shifted: NDArray, chosen: NDArray, costs: NDArray, mix: NDArray, new: NDArray,
    decisions: NDArray,
) -> None:  # fmt: skip
    """In a range of planes, shift values for a range of successors, and back up a range of side states."""
    points, side_size = work.height * work.width, len(values) // len(slopes)
    set_landings(work, landings.older)
    for plane in range(*planes):
        for successor in range(*shifts):
            _shift(work, successors, successor, plane, shape, landings, slopes, values, shifted[successor])
        best, total = work.plane, work.halfway
        for side in range(*sides):
            for point in range(0, work.padded, LANES):
                store(best, point, np.inf)
            for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
                own = choices.offer_set[offer]
                for action in range(choices.set_start[own], choices.set_start[own + 1]):
                    _expect(mixtures, action, action_costs[action], shifted, work.padded, total)
                    for point in range(0, work.padded, LANES):
                        value, so_far = load(total, point), load(best, point)
                        if len(decisions):
                            store(chosen, point, if_less(value, so_far, action, load(chosen, point)))
                        store(best, point, minimum(value, so_far))
            at = side * side_size + plane * points
            write_back(best, chosen, costs, mix, points, plane * points, at, values, new, decisions)


@inlined
def _shift(
    work: Workspace, successors: Successors, successor: int, plane: int, shape: NDArray, landings: Landings,
    slopes: NDArray, values: NDArray, out: NDArray,
) -> None:  # fmt: skip
    """Fill `out` with the value that a successor has, seen from each point of a plane."""
    side, delivered = successors.side[successor], successors.delivered[successor]
    fresh, outer_users = landings.fresh[successors.fresh_row[successor]], len(shape) - 2
    for user in range(outer_users - 1, -1, -1):
        plane, cell = divmod(plane, shape[user])
        work.position[user] = fresh[user] if delivered >> user & 1 else landings.older[user, cell]
    read_plane(work, values, shape, slopes, side)
    if delivered >> (outer_users + 1) & 1:
        deliver_across(work, work.plane, fresh[-1], slopes[side, -1], work.halfway)
    else:
        age_across(work, work.plane, slopes[side, -1], work.halfway)
    if delivered >> outer_users & 1:
        deliver_down(work, work.halfway, fresh[-2], slopes[side, -2], out)
    else:
        age_down(work, work.halfway, slopes[side, -2], out)


@inlined
def _expect(
    mixtures: Mixtures, action: int, action_cost: float, shifted: NDArray, padded: int, total: NDArray
) -> None:
    """Fill `total` with a state-action's cost plus its expected next value."""
    for point in range(0, padded, LANES):
        store(total, point, action_cost)
    for term in range(mixtures.start[action], mixtures.start[action + 1], TERMS):
        chance, row, stride = mixtures.chance[term:], mixtures.successor[term:], shifted.shape[1]
        chances = chance[0], chance[1], chance[2], chance[3]
        starts = row[0] * stride, row[1] * stride, row[2] * stride, row[3] * stride
        for point in range(0, padded, LANES):
            value = load(total, point)
            for place in range(TERMS):
                value = value + chances[place] * load(shifted, starts[place] + point)
            store(total, point, value)
