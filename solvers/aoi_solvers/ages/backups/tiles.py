"""Cuts the outer users' cells into *tiles*, which are boxes small enough to stay in the cache.

A tile is *extended* by a cell `DELIVERED` before each user's first. Its planes come in *lines* along the
last outer user's cells. The users before that one are the *upper* users.
"""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

DELIVERED = -1
LONGEST_UNCUT = 6  # side of a tile; if shorter ones were cut, most of its planes would be extensions


class Lines(NamedTuple):
    """Those of an extended tile. The arrays but the last are by line."""

    length: int  # without the extension
    subsets: NDArray  # a bit for each upper user who is delivered
    first_planes: NDArray  # if none is: the line's first plane of the grid, counted from the tile's
    term_start: NDArray
    terms: NDArray  # the lines that differ from it by one more delivered user, who comes after all others


class Tiles(NamedTuple):
    """All have the same shape, so the last along an axis may overlap the one before."""

    origins: NDArray  # (tiles, outer users): the first cells
    first_planes: NDArray  # by tile: the plane of the grid at its origin
    cells: NDArray  # (planes of an extended tile, outer users): from the origin, or `DELIVERED`
    subsets: NDArray  # by such plane: a bit for each outer user who is delivered
    lines: Lines


def tiles_of(shape: tuple[int, ...], most_planes: float) -> Tiles:
    """Tiles of the outer users' `shape`, with at most `most_planes` if that is possible."""
    sides = _tile_shape(shape, most_planes)
    firsts = ([*range(0, size - side, side), size - side] for size, side in zip(shape, sides, strict=True))
    origins = np.array(list(product(*firsts)), np.int64)
    strides = np.array([prod(shape[user + 1 :]) for user in range(len(shape))], np.int64)
    cells, lines = _extended(sides), _extended(sides[:-1])
    upper = np.arange(lines.shape[1])
    line_strides = np.array([prod(side + 1 for side in sides[user + 1 : -1]) for user in upper], np.int64)
    last_delivered = np.where(lines == DELIVERED, upper, -1).max(1, initial=-1)
    is_term = upper > last_delivered[:, None]
    once_delivered = np.arange(len(lines))[:, None] - (lines - DELIVERED) * line_strides
    return Tiles(
        origins=origins,
        first_planes=origins @ strides,
        cells=cells,
        subsets=_subsets(cells),
        lines=Lines(
            length=sides[-1] if sides else 1,
            subsets=_subsets(lines),
            first_planes=lines @ strides[:-1],
            term_start=np.append(0, is_term.sum(1).cumsum()),
            terms=once_delivered[is_term],
        ),
    )


def _tile_shape(shape: tuple[int, ...], most_planes: float) -> list[int]:
    """Cut the longest side into one more part, for as long as needed."""
    sides, parts = list(shape), [1] * len(shape)
    while prod(sides) > most_planes and max(sides, default=0) > LONGEST_UNCUT:
        user = sides.index(max(sides))
        parts[user] += 1
        sides[user] = -(-shape[user] // parts[user])
    return sides


def _extended(sides: list[int]) -> NDArray:
    extended = [side + 1 for side in sides]
    return np.ascontiguousarray(np.indices(extended).reshape(len(sides), prod(extended)).T + DELIVERED)


def _subsets(cells: NDArray) -> NDArray:
    return (cells == DELIVERED) @ (1 << np.arange(cells.shape[1]))
