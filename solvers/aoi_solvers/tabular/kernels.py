"""The compiled loops. Indices are unsigned, which spares numba its test for negative ones.

Each takes the states from `start` to `stop`. `backup` and `sweep` write `moved = v + step (Tv - v) - v[0]`,
and return the least and the greatest Tv - v. Subtracting v[0] keeps the values small; the bounds hold anyway.
"""

import numpy as np
from numpy.typing import NDArray

from ..jit import jit

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Matrix = tuple[Indices, Indices, Floats]  # CSR: indptr, indices, data
Chain = tuple[Indices, Indices, Indices, Floats, Floats]  # row starts, row ends, indices, data, costs
ONE, TWO, THREE, FOUR = map(np.uint64, range(1, 5))  # numba would turn unsigned + signed into a float


@jit(inline="always")
def _expectation(begin: int, end: int, indices: Indices, data: Floats, values: Floats) -> float:
    """Long rows go four entries at a time, since each addition to one running sum must wait for the last."""
    total, k, stop = 0.0, np.uint64(begin), np.uint64(end)
    while k + FOUR <= stop:
        total += (data[k] * values[indices[k]] + data[k + ONE] * values[indices[k + ONE]]) + (
            data[k + TWO] * values[indices[k + TWO]] + data[k + THREE] * values[indices[k + THREE]]
        )
        k += FOUR
    while k < stop:
        total += data[k] * values[indices[k]]
        k += ONE
    return total


@jit
def backup(
    start: int,
    stop: int,
    matrix: Matrix,
    costs: Floats,
    discount: float,
    step: float,
    values: Floats,
    moved: Floats,
    first_pair: Indices,
    greedy: Indices,
) -> tuple[float, float]:
    """T takes the best of each state's actions, and notes the first such state-action pair in `greedy`."""
    indptr, indices, data = matrix
    low, high, origin = np.inf, -np.inf, values[0]
    for state in range(np.uint64(start), np.uint64(stop)):
        best, best_pair = np.inf, first_pair[state]
        for pair in range(np.uint64(best_pair), np.uint64(first_pair[state + ONE])):
            total = costs[pair] + discount * _expectation(
                indptr[pair], indptr[pair + ONE], indices, data, values
            )
            if total < best:
                best, best_pair = total, pair
        change = best - values[state]
        moved[state] = values[state] - origin + step * change
        greedy[state] = best_pair
        low, high = min(low, change), max(high, change)
    return low, high


@jit
def sweep(
    start: int, stop: int, chain: Chain, discount: float, step: float, values: Floats, moved: Floats
) -> tuple[float, float]:
    """T follows one policy's chain."""
    begins, ends, indices, data, costs = chain
    low, high, origin = np.inf, -np.inf, values[0]
    for state in range(np.uint64(start), np.uint64(stop)):
        total = costs[state] + discount * _expectation(begins[state], ends[state], indices, data, values)
        change = total - values[state]
        moved[state] = values[state] - origin + step * change
        low, high = min(low, change), max(high, change)
    return low, high


@jit
def copy_rows(
    start: int, stop: int, matrix: Matrix, costs: Floats, wanted: Indices, held: Indices, chain: Chain
) -> None:
    """Turn the chain of the pairs `held` into that of the pairs `wanted`, touching only those that differ."""
    indptr, indices, data = matrix
    begins, ends, chain_indices, chain_data, chain_costs = chain
    for state in range(np.uint64(start), np.uint64(stop)):
        pair = wanted[state]
        if pair != held[state]:
            place = np.uint64(begins[state])
            for entry in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])):
                chain_indices[place], chain_data[place] = indices[entry], data[entry]
                place += ONE
            held[state], ends[state], chain_costs[state] = pair, place, costs[pair]
