"""The second pass of `IndependentBackup`: each side state takes the least of its open action sets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.backups.planes import padded_size, write_back
from aoi_solvers.ages.tables import Choices
from aoi_solvers.jit import inlined, jit
from aoi_solvers.simd import LANES, aligned_zeros, if_less, load, minimum, store

BLOCK_POINTS = 2048  # small planes are taken together, as far as they stay in the fastest cache


class Block(NamedTuple):
    """One thread's scratch arrays, for some consecutive planes."""

    best: NDArray  # [plane, point]
    chosen: NDArray


def make_block(shape: tuple[int, ...], dtype: type) -> Block:
    size = max(BLOCK_POINTS // padded_size(shape), 1), padded_size(shape)
    return Block(aligned_zeros(size, dtype), aligned_zeros(size, np.int32))


def closed_points(shape: tuple[int, ...], oldest: int, dtype: type) -> NDArray:
    """Infinite at the points of a plane where a need is not met, and else 0.

    It is indexed by the ages up to which each of the last two users closes an offer, and then by point.
    Cell c is age c + 1 here, since a grid holds all ages to one past each `delivered_age`.
    """
    rows, columns = np.divmod(np.arange(padded_size(shape)), shape[-1])
    ages = np.arange(oldest + 1)[:, None]
    return np.where((rows < ages)[:, None] | (columns < ages), np.inf, 0).astype(dtype)


@jit(allocates=False)
def least_of_offers(
    sides: NDArray, choices: Choices, shape: NDArray, least: NDArray, least_at: NDArray,
    closed: NDArray, block: Block, costs: NDArray, mix: NDArray, values: NDArray, decisions: NDArray,
) -> None:  # fmt: skip
    """Back up some side states, or else fill their `decisions` from `least_at`."""
    _, planes, padded = least.shape
    points = shape[-2] * shape[-1]
    for first in range(0, planes, len(block.best)):  # side states share sets, which thus stay in the cache
        count = min(len(block.best), planes - first)
        for side in sides:
            for point in range(0, count * padded, LANES):
                store(block.best, point, np.inf)
            for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
                needs, at = choices.offer_needs[offer], (choices.offer_set[offer] * planes + first) * padded
                mask = _closed_at(needs, choices.delivered_age[side], closed)
                parts, size = (count, padded) if needs else (1, count * padded)
                for part in range(parts):
                    if not needs or _is_open(needs, choices.delivered_age[side], shape, first + part):
                        _lower_best(block, part * size, size, closed, mask, least, least_at, at)
            _close_gaps(block, count, points)
            at = (side * planes + first) * points
            write_back(
                block.best,
                block.chosen,
                costs,
                mix,
                count * points,
                first * points,
                at,
                values,
                values,
                decisions,
            )


@inlined
def _closed_at(needs: int, delivered_age: NDArray, closed: NDArray) -> int:
    """Where an offer's plane of `closed` begins. That is at 0 if it needs neither of the last two users."""
    inner_needs = needs >> (len(delivered_age) - 2)
    down, across = (inner_needs & 1) * delivered_age[-2], (inner_needs >> 1) * delivered_age[-1]
    return (down * closed.shape[1] + across) * closed.shape[2]


@inlined
def _is_open(needs: int, delivered_age: NDArray, shape: NDArray, plane: int) -> bool:
    """Whether no outer user whom an offer needs has been delivered, in this plane."""
    for user in range(len(shape) - 3, -1, -1):
        plane, cell = divmod(plane, shape[user])
        if needs >> user & 1 and cell < delivered_age[user]:
            return False
    return True


@inlined
def _lower_best(
    block: Block,
    first: int,
    size: int,
    closed: NDArray,
    mask: int,
    least: NDArray,
    least_at: NDArray,
    at: int,
) -> None:
    """Take in an action set's values, which begin `at`, for `size` points of the block from the `first`."""
    for point in range(first, first + size, LANES):
        value, so_far = load(least, at + point), load(block.best, point)
        if mask:
            value = value + load(closed, mask + point - first)
        if len(least_at):
            action = if_less(value, so_far, load(least_at, at + point), load(block.chosen, point))
            store(block.chosen, point, action)
        store(block.best, point, minimum(value, so_far))


@inlined
def _close_gaps(block: Block, planes: int, points: int) -> None:
    """Move the planes together, without the points that fill up their last vectors."""
    padded = block.best.shape[1]
    for plane in range(1, planes if points < padded else 0):
        for point in range(0, padded, LANES):
            store(block.best, plane * points + point, load(block.best, plane * padded + point))
            store(block.chosen, plane * points + point, load(block.chosen, plane * padded + point))
