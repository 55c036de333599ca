"""Carries values from one grid of ages to another."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid, positions

RESAMPLED_AT_ONCE = 2**18  # values, so that they stay in the cache


def resampled(values: NDArray, slopes: NDArray, grid: AgeGrid, other: AgeGrid, dtype: type) -> NDArray:
    """`values` on `grid` at the starts of an `other` grid. `slopes` continue them past the last age."""
    result: NDArray = np.empty((len(values), other.size), dtype)
    wanted = [positions(new, old) for new, old in zip(other.starts, grid.starts, strict=True)]
    step, users = max(1, RESAMPLED_AT_ONCE // other.size), len(wanted)
    for sides in (slice(first, first + step) for first in range(0, len(result), step)):
        block: NDArray = values[sides].reshape(-1, *grid.shape).astype(dtype, copy=False)
        for user in reversed(range(users)):
            own_slopes: NDArray = slopes[sides, user].reshape((-1,) + (1,) * users).astype(dtype)
            block = _interpolate(block, user + 1, wanted[user], own_slopes)
        result[sides] = block.reshape(len(block), -1)
    return result


def _interpolate(values: NDArray, axis: int, wanted: NDArray, slopes: NDArray) -> NDArray:
    """`values` at the `wanted` positions along one axis."""
    within, along = np.minimum(wanted, values.shape[axis] - 1), (-1,) + (1,) * (values.ndim - axis - 1)
    cells = within.astype(np.int64)
    result, below = values.take(cells + 1, axis, mode="clip"), values.take(cells, axis)
    result -= below
    result *= (within - cells).reshape(along).astype(values.dtype)
    result += below
    result += slopes * (wanted - within).reshape(along).astype(values.dtype)
    return result
