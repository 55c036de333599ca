"""Splits a slot into what happens to the ages, and then the draw of the next side state.

Arrivals and fades do not depend on who is served, so many state-actions end in the same distribution over
next side states. Each such distribution is a *post-decision state*. Passing through it turns a product of
outcomes into a sum, in a backup and in a policy's chain alike.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.tables import AgeTables, Outcomes, once_per_tables, starts_of

MATCHING_BITS = 44  # of the mantissa, in which chances must agree; the rest is the rounding of a product
MISMATCH = 2.0 ** (1 - MATCHING_BITS)  # the relative error in a chance that this can cause
WORTHWHILE = 0.7  # the share of the outcomes that may be left, for the extra step to pay


class Draws(NamedTuple):
    """For each post-decision state, the next side states and their chances."""

    start: NDArray[np.int32] = np.zeros(1, np.int32)
    next_side: NDArray[np.int32] = np.zeros(0, np.int32)
    chance: NDArray[np.float64] = np.zeros(0)

    @property
    def states(self) -> int:
        return len(self.start) - 1

    def means(self, by_side: NDArray) -> NDArray:
        return csr_array((self.chance, self.next_side, self.start), (self.states, len(by_side))) @ by_side


@once_per_tables
def split_slot(tables: AgeTables) -> tuple[Outcomes, Draws]:
    """Outcomes whose `next_side`, from `tables.sides` on, numbers post-decision states; and their draws."""
    outcomes = tables.outcomes
    if not tables.has_random_outcomes:
        return outcomes, Draws()

    # Merge the outcomes of a state-action that differ only in the next side state.
    action = np.arange(tables.state_actions).repeat(np.diff(outcomes.start))
    order = np.lexsort((*outcomes.success.T, outcomes.fresh_row, action))
    differs = np.diff(np.column_stack([action, outcomes.fresh_row, outcomes.success])[order], axis=0).any(1)
    merged, first = np.append(0, differs.cumsum()), order[np.append(True, differs)]
    rows = csr_array(
        (outcomes.chance[order], (merged, outcomes.next_side[order])), (len(first), tables.sides)
    )
    lengths, chance = np.diff(rows.indptr), np.add.reduceat(rows.data, rows.indptr[:-1])
    rows.data /= chance.repeat(lengths)

    next_side, distinct_rows = _number_distributions(rows)
    draws = rows[distinct_rows]
    if not distinct_rows or len(first) + draws.nnz > WORTHWHILE * len(order):
        return outcomes, Draws()
    start = starts_of(np.bincount(action[first])).astype(np.int32)
    split = Outcomes(
        start, chance, next_side, outcomes.success[first], outcomes.fresh_row[first], outcomes.fresh_ages
    )
    return split, Draws(draws.indptr.astype(np.int32), draws.indices.astype(np.int32), draws.data)


def _number_distributions(rows: csr_array) -> tuple[NDArray[np.int32], list[int]]:
    """For each row its side state if it has only one, or else its post-decision state; and a row for each."""
    mantissas, exponents = np.frexp(rows.data)
    rounded = np.ldexp(np.round(mantissas * 2.0**MATCHING_BITS), exponents - MATCHING_BITS)
    entries, starts = np.column_stack([rows.indices, rounded]), rows.indptr.tolist()
    next_side = rows.indices[rows.indptr[:-1]].astype(np.int32)
    numbers: dict[bytes, int] = {}
    distinct_rows: list[int] = []
    for row in np.flatnonzero(np.diff(rows.indptr) > 1).tolist():
        key = entries[starts[row] : starts[row + 1]].tobytes()
        if key not in numbers:
            numbers[key] = rows.shape[1] + len(distinct_rows)
            distinct_rows.append(row)
        next_side[row] = numbers[key]
    return next_side, distinct_rows
