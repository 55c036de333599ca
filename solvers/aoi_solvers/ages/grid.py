"""Graded grids of ages that slide with a clock.

An age's *position* on a grid is a fractional cell number: 2.25 lies a quarter of the way from the age of
cell 2 to that of cell 3. Past the last cell, a position rises by one for each slot of age.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import inlined

Ages = Sequence[NDArray[np.int64]]  # ascending ages, for each user


def positions(ages: NDArray, grid_ages: NDArray) -> NDArray[np.float64]:
    """The positions of one user's `ages` among its `grid_ages`."""
    return np.interp(ages, grid_ages, np.arange(len(grid_ages))) + np.maximum(ages - grid_ages[-1], 0)


@inlined
def split_position(position: float, cells: int) -> tuple[int, float, float]:
    """The cell below a position, the share of the next cell, and the slots past the last cell."""
    if position >= cells - 1:
        return cells - 1, 0.0, position - (cells - 1)
    cell = int(position)
    return cell, position - cell, 0.0


@inlined
def find_corners(
    position: NDArray, shape: NDArray, slopes: NDArray, side: int, corners: NDArray, shares: NDArray
) -> tuple[int, float]:
    """Write a `position` on the first axes of a grid as a mean of grid points, numbered from `side` on.

    Fills `corners` and `shares`. Returns their count, and what the side state's `slopes` add past the grid.
    """
    corners[0], shares[0], count, tail = side, 1.0, 1, 0.0
    for axis in range(len(position)):
        cell, up, excess = split_position(position[axis], shape[axis])
        tail += excess * slopes[side, axis]
        for corner in range(count):
            corners[corner] = corners[corner] * shape[axis] + cell
            if up > 0:
                corners[count + corner], shares[count + corner] = corners[corner] + 1, shares[corner] * up
                shares[corner] *= 1 - up
        if up > 0:
            count *= 2
    return count, tail


class Landings(NamedTuple):
    """The positions at which ages land after a slot. With a first axis of phases, for a whole clock."""

    older: NDArray  # (users, cells): after a failure
    fresh: NDArray  # (rows of fresh ages, users): after a delivery


@dataclass(frozen=True, eq=False)
class AgeGrid:
    """Each user's ages, cut into cells that begin at `starts`; the last cell is open-ended.

    A cell is represented by one age, which slides through it as the clock ticks and then jumps back.
    A failure therefore lands on a grid age in most slots, and an age is rounded once a cell or less,
    where a fixed grid would round it in every slot. The error falls with the square of the cell width.
    The clock has `period` sliding phases and a last one on the starts. A *point* is a cell for each user.
    """

    starts: tuple[NDArray[np.int64], ...]
    period: int = 0

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.starts))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def phases(self) -> int:
        return self.period + 1

    @cached_property
    def widths(self) -> Ages:
        return [np.append(starts[1:] - starts[:-1], 1) for starts in self.starts]

    @cached_property
    def middles(self) -> Ages:
        """The age at which each cell's action is chosen."""
        return [starts + widths // 2 for starts, widths in zip(self.starts, self.widths, strict=True)]

    def ages(self, phase: int) -> Ages:
        shift = phase if phase < self.period else 0
        return [starts + shift % width for starts, width in zip(self.starts, self.widths, strict=True)]

    def landings(self, before: Ages, after: Ages, fresh_ages: NDArray) -> Landings:
        """Where the ages `before` a slot, and the `fresh_ages`, land among the grid ages `after` it."""
        older, fresh = np.zeros((len(before), max(self.shape))), np.empty(fresh_ages.shape)
        for user, (ages, grid_ages) in enumerate(zip(before, after, strict=True)):
            both = positions(np.append(ages + 1, fresh_ages[:, user]), grid_ages)
            older[user, : len(ages)], fresh[:, user] = both[: len(ages)], both[len(ages) :]
        return Landings(older, fresh)

    def place(self, ages: NDArray) -> NDArray[np.float64]:
        """The positions among the cells' starts of each row of `ages`."""
        return np.stack([positions(ages[:, user], starts) for user, starts in enumerate(self.starts)], 1)

    def locate(self, ages: NDArray) -> NDArray[np.intp]:
        """The point whose cells hold each row of `ages`."""
        return np.ravel_multi_index(holding_cells(self, list(ages.T)), self.shape)

    @classmethod
    def full(cls, oldest: Sequence[int]) -> "AgeGrid":
        """Every age up to each user's `oldest`."""
        return cls(tuple(np.arange(1, int(last) + 1) for last in oldest))


def holding_cells(grid: AgeGrid, ages: Ages) -> list[NDArray]:
    """For each user, the cell that holds each of its `ages`."""
    return [starts.searchsorted(own, "right") - 1 for starts, own in zip(grid.starts, ages, strict=True)]


def holding_points(grid: AgeGrid, ages: Ages) -> NDArray:
    """The point of `grid` that holds each combination of the users' `ages`, in a grid's order."""
    return np.ravel_multi_index(np.ix_(*holding_cells(grid, ages)), grid.shape).ravel()
