"""The vectorised steps that both backups share.

The values of a side state are cut into *planes*, one for each point of the *outer* users, who are all but
the last two. Within a plane, the last user's cells run *across* and those of the user before run *down*.
Each step below moves one of these two ages over a whole plane. Steps read and write a little past a
plane's end, so their arrays have spare room.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import find_corners, split_position
from aoi_solvers.jit import U, inlined
from aoi_solvers.simd import LANES, aligned_zeros, load, store


class Workspace(NamedTuple):
    """One thread's scratch arrays."""

    height: int
    width: int
    padded: int  # the points of a plane, rounded up to whole vectors
    position: NDArray  # of the outer users
    corners: NDArray
    shares: NDArray
    plane: NDArray  # as read from the values
    halfway: NDArray  # after the step across
    down_share: NDArray  # by point: the share of the next cell after a failure
    down_excess: NDArray  # by point: 1 in the last cell, where a failure adds the slope
    across_share: NDArray
    across_excess: NDArray


def padded_size(shape: tuple[int, ...]) -> int:
    return -(-shape[-2] * shape[-1] // LANES) * LANES


def make_workspace(shape: tuple[int, ...], dtype: type) -> Workspace:
    outer, (height, width), padded = len(shape) - 2, shape[-2:], padded_size(shape)
    room = padded + (width // LANES + 2) * LANES
    outer_arrays = np.empty(outer), np.empty(2**outer, np.int64), np.empty(2**outer)
    return Workspace(height, width, padded, *outer_arrays, *aligned_zeros((6, room), dtype))


@inlined
def set_landings(work: Workspace, older: NDArray) -> None:
    """Spread the last two users' landings after a failure over the points of a plane."""
    for row in range(work.height):
        down_cell, down_up, down_excess = split_position(older[-2, row], work.height)
        for column in range(work.width):
            cell, up, excess = split_position(older[-1, column], work.width)
            point = row * work.width + column
            work.down_share[point], work.down_excess[point] = down_cell - row + down_up, down_excess
            work.across_share[point], work.across_excess[point] = cell - column + up, excess


@inlined
def read_plane(work: Workspace, values: NDArray, shape: NDArray, slopes: NDArray, side: int) -> None:
    """Fill `work.plane` with a side state's values, interpolated at `work.position`."""
    count, tail = find_corners(work.position, shape, slopes, side, work.corners, work.shares)
    mix_planes(work, values, 0, work.corners, work.shares, count, tail, work.plane)


@inlined
def mix_planes(
    work: Workspace, values: NDArray, first: int, corners: NDArray, shares: NDArray, count: int, tail: float,
    out: NDArray,
) -> None:  # fmt: skip
    """Fill `out` with `tail` plus a weighted sum of `count` planes, which are numbered from the `first`."""
    points = work.height * work.width
    for corner in range(U(count)):
        at, share = (first + corners[corner]) * points, shares[corner]
        whole = work.padded if at + work.padded <= len(values) else work.padded - LANES  # stay within values
        for point in range(0, whole, LANES):
            part = share * load(values, at + point)
            store(out, point, part + load(out, point) if corner else part + tail)
        for point in range(whole, points):
            out[point] = share * values[at + point] + (out[point] if corner else tail)


@inlined
def age_across(work: Workspace, source: NDArray, slope: float, out: NDArray) -> None:
    """The values after the last user fails."""
    _age(source, 1, work.across_share, work.across_excess, slope, work.padded, out)


@inlined
def age_down(work: Workspace, source: NDArray, slope: float, out: NDArray) -> None:
    """The values after the user before the last fails."""
    _age(source, work.width, work.down_share, work.down_excess, slope, work.padded, out)


@inlined
def _age(
    source: NDArray, stride: int, share: NDArray, excess: NDArray, slope: float, padded: int, out: NDArray
) -> None:
    for point in range(0, padded, LANES):
        now, older = load(source, point), load(source, point + stride)
        store(out, point, now + load(share, point) * (older - now) + slope * load(excess, point))


@inlined
def deliver_across(work: Workspace, source: NDArray, position: float, slope: float, out: NDArray) -> None:
    """The values after the last user's age goes to `position`."""
    cell, up, excess = split_position(position, work.width)
    for row in range(work.height):
        first = row * work.width
        value = source[U(first + cell)]
        if up or excess:
            value += source.dtype.type(up * (source[first + cell + 1] - value) + slope * excess)
        for point in range(first, first + work.width, LANES):  # the next row overwrites what runs over
            store(out, point, value)


@inlined
def deliver_down(work: Workspace, source: NDArray, position: float, slope: float, out: NDArray) -> None:
    """The values after the age of the user before the last goes to `position`."""
    cell, up, excess = split_position(position, work.height)
    at, tail = cell * work.width, slope * excess
    for column in range((work.width - 1) // LANES * LANES, -1, -LANES):  # backwards, over what runs over
        now, older = load(source, at + column), load(source, at + work.width + column)
        value = now + up * (older - now) + tail
        for row in range(work.height):
            store(out, row * work.width + column, value)


@inlined
def write_back(
    best: NDArray, chosen: NDArray, costs: NDArray, mix: NDArray, points: int, first_cost: int, at: int,
    old: NDArray, new: NDArray, decisions: NDArray,
) -> None:  # fmt: skip
    """Store some points' `chosen` actions at `at`, or else the `mix` of old values, costs and `best`."""
    if len(decisions):
        for point in range(U(points)):  # unsigned indices let loops vectorise
            decisions[U(at) + point] = chosen.flat[point]
        return
    keep, now, later, whole = mix[0], mix[1], mix[2], points - points % LANES
    for point in range(0, whole, LANES):
        value = (
            keep * load(old, at + point) + now * load(costs, first_cost + point) + later * load(best, point)
        )
        store(new, at + point, value)
    for point in range(whole, points):
        new[at + point] = keep * old[at + point] + now * costs[first_cost + point] + later * best.flat[point]
