"""The first pass of `IndependentBackup`: each action set's least expected next value.

The next values of a tile are *laid out* once for all the state-actions of a job that lead to one side
state, in four planes by which of the last two users is delivered. The expectation then factors by user.
Where an upper user is delivered, the rest does not depend on that user's age, so such a line is summed
once and *kept* as a term of the lines that follow.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.backups.planes import (
    Workspace,
    age_across,
    age_down,
    deliver_across,
    deliver_down,
    mix_planes,
    set_landings,
)
from aoi_solvers.ages.backups.tiles import DELIVERED, Lines, Tiles
from aoi_solvers.ages.grid import Landings, find_corners, split_position
from aoi_solvers.jit import U, inlined, jit
from aoi_solvers.simd import LANES, aligned_zeros, broadcast, if_less, load, minimum, store

NEITHER, FIRST_ALONE, LAST_ALONE, AS_READ, HALFWAY = range(5)  # the layouts, and two steps towards them
ZEROS, SUM, BASE, FIRST_KEPT = range(4)  # lines of scratch space


class Jobs(NamedTuple):
    """Each holds some consecutive action sets of one group."""

    set_start: NDArray  # by job
    first_place: NDArray  # by job, in `places`
    places: NDArray  # for each group, the places in an action set, in the order of their next side states


class Moves(NamedTuple):
    """As in the tables. The last four are by state-action."""

    set_start: NDArray
    next_side: NDArray
    fresh_row: NDArray
    success: NDArray
    costs: NDArray


class Reading(NamedTuple):
    """One thread's arrays for reading a tile. Their planes are those of an extended tile."""

    corner_counts: NDArray  # by plane: of the grid's planes whose mean it is, if all fresh ages were 1
    corners: NDArray
    shares: NDArray
    excess: NDArray  # [plane, outer user]: the slots past the grid
    fresh_planes: NDArray  # by subset of the outer users: what their fresh ages add to a plane's number


class Layouts(NamedTuple):
    """One thread's next values, on the planes of an extended tile."""

    laid_out: NDArray  # [layout, point of all the planes]
    both: NDArray  # [plane, vector of points]: the single value after both are delivered


class Sums(NamedTuple):
    """One thread's arrays for the expectation."""

    outer_chances: NDArray  # by subset of the outer users: that just those are delivered
    lines: NDArray  # [line, cell, point]
    step: int = LANES  # as a variable, since the compiler would unroll short loops at a loss


def make_scratch(tiles: Tiles, work: Workspace, dtype: type) -> tuple[Reading, Layouts, Sums]:
    (planes, outer_users), lines = tiles.cells.shape, tiles.lines
    subsets, room = 2**outer_users, planes * work.padded + len(work.plane)  # steps run past the last plane
    reading = Reading(
        corner_counts=np.zeros(planes, np.int64),
        corners=np.zeros((planes, subsets), np.int64),
        shares=np.zeros((planes, subsets)),
        excess=np.zeros((planes, outer_users)),
        fresh_planes=np.zeros(subsets, np.int64),
    )
    layouts = Layouts(
        aligned_zeros((HALFWAY + 1, room), dtype), np.zeros((planes, work.padded // LANES), dtype)
    )
    kept = aligned_zeros((FIRST_KEPT + len(lines.subsets), lines.length, work.padded), dtype)
    return reading, layouts, Sums(np.zeros(subsets, dtype), kept)


@jit(allocates=False)
def least_of_sets(
    own_jobs: NDArray, jobs: Jobs, moves: Moves, shape: NDArray, landings: Landings, slopes: NDArray,
    values: NDArray, tiles: Tiles, work: Workspace, reading: Reading, layouts: Layouts, sums: Sums,
    least: NDArray, least_at: NDArray,
) -> None:  # fmt: skip
    """Set `least` for the action sets of `own_jobs`. If `least_at` is not empty, note the best actions."""
    set_landings(work, landings.older)
    for tile in range(len(tiles.origins)):
        _find_landings(
            tiles.cells, tiles.origins[tile], shape, landings.older, slopes, work.position, reading
        )
        for job in own_jobs:
            sets = range(jobs.set_start[job], jobs.set_start[job + 1])
            first_action = moves.set_start[sets.start]
            size, laid_side = moves.set_start[sets.start + 1] - first_action, -1
            for own_set in sets:
                _clear(tiles.lines, least, own_set * least.shape[1] + tiles.first_planes[tile])
            for each in range(jobs.first_place[job], jobs.first_place[job] + size):
                place = jobs.places[each]
                side, row = moves.next_side[first_action + place], moves.fresh_row[first_action + place]
                if side != laid_side:
                    fresh, read, laid_side = landings.fresh[row], layouts.laid_out[AS_READ], side
                    _read_tile(tiles.subsets, shape, fresh, slopes[side], values, side, work, reading, read)
                    _lay_out(fresh, slopes[side], work, layouts)
                for own_set in sets:
                    first_plane = own_set * least.shape[1] + tiles.first_planes[tile]
                    action = moves.set_start[U(own_set)] + place
                    _lower_least(
                        tiles.lines, layouts, sums, moves.success[U(action)], moves.costs[U(action)], action,
                        least, least_at, first_plane,
                    )  # fmt: skip


@inlined
def _find_landings(
    cells: NDArray, origin: NDArray, shape: NDArray, older: NDArray, slopes: NDArray, position: NDArray,
    reading: Reading,
) -> None:  # fmt: skip
    """Work out where each plane of a tile lands. `position` is scratch space."""
    for plane in range(U(len(cells))):
        for user in range(U(len(position))):
            cell = cells[plane, user]
            position[user] = 0.0 if cell == DELIVERED else older[user, U(origin[user] + cell)]
            reading.excess[plane, user] = split_position(position[user], shape[user])[2]
        reading.corner_counts[plane], _ = find_corners(
            position, shape, slopes, 0, reading.corners[plane], reading.shares[plane]
        )


@inlined
def _clear(lines: Lines, least: NDArray, first_plane: int) -> None:
    padded = least.shape[2]
    for line in range(len(lines.subsets)):
        if not lines.subsets[line]:
            first = (first_plane + lines.first_planes[line]) * padded
            for at in range(first, first + lines.length * padded, LANES):
                store(least, at, np.inf)


@inlined
def _read_tile(
    subsets: NDArray, shape: NDArray, fresh: NDArray, slopes: NDArray, values: NDArray, side: int,
    work: Workspace, reading: Reading, out: NDArray,
) -> None:  # fmt: skip
    """A side state's values after the outer users' ages have moved."""
    outer_users = len(shape) - 2
    for subset in range(1 << outer_users):
        number = np.int64(side)
        for user in range(outer_users):  # a grid holds each `delivered_age` exactly
            number = number * shape[user] + (subset >> user & 1) * np.int64(fresh[user])
        reading.fresh_planes[subset] = number
    for plane in range(U(len(subsets))):
        tail = 0.0
        for user in range(U(outer_users)):
            tail += reading.excess[plane, user] * slopes[user]
        mix_planes(
            work, values, reading.fresh_planes[U(subsets[plane])], reading.corners[plane],
            reading.shares[plane], reading.corner_counts[plane], tail, out[plane * U(work.padded) :],
        )  # fmt: skip


@inlined
def _lay_out(fresh: NDArray, slopes: NDArray, work: Workspace, layouts: Layouts) -> None:
    """Each step covers all the planes before the next, since reading what was just written is slow."""
    planes, laid_out = U(len(layouts.both)), layouts.laid_out
    read, halfway, padded = laid_out[AS_READ], laid_out[HALFWAY], U(work.padded)
    fresh_down, fresh_across, slope_down, slope_across = fresh[-2], fresh[-1], slopes[-2], slopes[-1]
    for plane in range(planes):
        at = plane * padded
        age_across(work, read[at:], slope_across, halfway[at:])
    for plane in range(planes):
        at = plane * padded
        age_down(work, halfway[at:], slope_down, laid_out[NEITHER, at:])
        deliver_down(work, halfway[at:], fresh_down, slope_down, laid_out[FIRST_ALONE, at:])
    for plane in range(planes):
        at = plane * padded
        deliver_across(work, read[at:], fresh_across, slope_across, halfway[at:])
    for plane in range(planes):
        at = plane * padded
        age_down(work, halfway[at:], slope_down, laid_out[LAST_ALONE, at:])
        for vector in range(U(layouts.both.shape[1])):
            layouts.both[plane, vector] = halfway[at + U(np.int64(fresh_down) * work.width)]


@inlined
def _lower_least(
    tile: Lines, layouts: Layouts, sums: Sums, success: NDArray, action_cost: float, action: int,
    least: NDArray, least_at: NDArray, first_plane: int,
) -> None:  # fmt: skip
    """Lower a set's tile of `least` to one state-action's value."""
    outer_users, padded, lines, step = len(success) - 2, least.shape[2], sums.lines, sums.step
    size, extension, last_outer = tile.length * padded, padded if outer_users else 0, 1 << outer_users >> 1
    zero = load(lines, ZEROS)
    inner = _set_chances(success, zero, sums.outer_chances)
    for line in range(len(tile.subsets)):
        subset, laid = tile.subsets[U(line)], line * (extension + size)
        terms, term_mask = _sum_terms(tile, line, size, sums)

        # The line's `BASE` holds the action's cost, and the case in which the last outer user is delivered.
        cost = zero if subset else zero + action_cost
        weights, at = _scaled(inner, sums.outer_chances[U(subset + last_outer)]), 0
        while at < padded:
            base = _add_layouts(cost, layouts, laid + at, weights) if extension else cost
            store(lines, BASE * size + at, base)
            at += step

        # Each case has its own loop, since a test inside would slow it.
        weights, laid = _scaled(inner, sums.outer_chances[U(subset)]), laid + extension
        own, kept = (first_plane + tile.first_planes[U(line)]) * padded, (FIRST_KEPT + line) * size
        at, point = 0, 0
        if subset or len(least_at):
            while at < size:
                base = load(lines, terms + (at & term_mask)) + load(lines, BASE * size + point)
                store(lines, kept + at, _add_layouts(base, layouts, laid + at, weights))
                at, point = at + step, point + step if point + step < padded else 0
            if not subset:
                _record(sums, kept, size, action, least, least_at, own)
        else:
            while at < size:
                base = load(lines, terms + (at & term_mask)) + load(lines, BASE * size + point)
                value = _add_layouts(base, layouts, laid + at, weights)
                store(least, own + at, minimum(value, load(least, own + at)))
                at, point = at + step, point + step if point + step < padded else 0


@inlined
def _set_chances(success: NDArray, zero: Any, outer_chances: NDArray) -> tuple:
    """Fill `outer_chances`. Returns those of the four layouts, as vectors."""
    outer_users = U(len(success) - 2)
    outer_chances[0] = 1
    for user in range(outer_users):
        for subset in range(U(1) << user):
            outer_chances[subset + (U(1) << user)] = outer_chances[subset] * success[user]
            outer_chances[subset] *= 1 - success[user]
    down, across = success[outer_users], success[outer_users + U(1)]
    return (
        zero + (1 - down) * (1 - across),
        zero + down * (1 - across),
        zero + (1 - down) * across,
        zero + down * across,
    )


@inlined
def _scaled(weights: tuple, factor: float) -> tuple:
    return factor * weights[0], factor * weights[1], factor * weights[2], factor * weights[3]


@inlined
def _sum_terms(tile: Lines, line: int, size: int, sums: Sums) -> tuple[int, int]:
    """Where the sum of a line's terms is, and a mask for positions in it, which is 0 if there is no term."""
    first, end, lines = tile.term_start[U(line)], tile.term_start[U(line + 1)], sums.lines
    if first == end:
        return ZEROS, 0
    total = (FIRST_KEPT + tile.terms[U(first)]) * size
    for term in range(first + 1, end):
        other, at = (FIRST_KEPT + tile.terms[U(term)]) * size, 0
        while at < size:
            store(lines, SUM * size + at, load(lines, total + at) + load(lines, other + at))
            at += sums.step
        total = SUM * size
    return total, -1


@inlined
def _add_layouts(base: Any, layouts: Layouts, at: int, weights: tuple) -> Any:
    """`base` plus a weighted sum of the four layouts, at one vector of points."""
    laid_out, size = layouts.laid_out, layouts.laid_out.shape[1]
    return (
        base
        + weights[0] * load(laid_out, NEITHER * size + at)
        + weights[1] * load(laid_out, FIRST_ALONE * size + at)
        + weights[2] * load(laid_out, LAST_ALONE * size + at)
        + weights[3] * broadcast(layouts.both, U(at) // U(LANES))
    )


@inlined
def _record(
    sums: Sums, kept: int, size: int, action: int, least: NDArray, least_at: NDArray, own: int
) -> None:
    """Lower a line of `least` to a kept one, and note the action wherever it is better."""
    at = 0
    while at < size:
        value, so_far = load(sums.lines, kept + at), load(least, own + at)
        store(least_at, own + at, if_less(value, so_far, action, load(least_at, own + at)))
        store(least, own + at, minimum(value, so_far))
        at += sums.step
