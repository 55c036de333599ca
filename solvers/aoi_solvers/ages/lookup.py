"""Reads a table of decisions in which side states that offer alike action sets may share a *row*.

A row holds state-actions of the first side state that has it. Another side state takes the state-action at
the same place in the same one of its own offers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import Choices
from aoi_solvers.jit import inlined, jit


class DecisionTable(NamedTuple):
    entries: NDArray[np.int32]  # (rows, points): a state-action, or a lottery if no row is shared
    rows: NDArray[np.int64]  # by side state
    first_sides: NDArray[np.int64]  # by row
    offer_start: NDArray[np.int64]  # these three as in `Choices`
    offer_set: NDArray[np.int64]
    set_start: NDArray[np.int64]

    @classmethod
    def of(cls, choices: Choices, entries: NDArray, rows: NDArray, first_sides: NDArray) -> "DecisionTable":
        return cls(entries, rows, first_sides, choices.offer_start, choices.offer_set, choices.set_start)

    def at(self, sides: NDArray, points: NDArray) -> NDArray:
        """The decision in each of a batch of states."""
        rows = self.rows[sides]
        found = self.entries[rows, points]
        if (self.first_sides[rows] != sides).any():
            _fill_decisions(self, sides.astype(np.int64), points.astype(np.int64), found)
        return found


@inlined
def decision_at(table: DecisionTable, side: int, point: int) -> int:
    row = table.rows[side]
    decision, first_side = np.int64(table.entries[row, point]), table.first_sides[row]
    if first_side != side:
        for offer in range(table.offer_start[side + 1] - table.offer_start[side]):
            its_set = table.offer_set[table.offer_start[first_side] + offer]
            if table.set_start[its_set] <= decision < table.set_start[its_set + 1]:
                own_set = table.offer_set[table.offer_start[side] + offer]
                return decision - table.set_start[its_set] + table.set_start[own_set]
    return int(decision)


@inlined
def offer_alike(table: DecisionTable, side: int, other: int) -> bool:
    """Whether two side states offer action sets of the same sizes, and so may share a row."""
    first, others_first = table.offer_start[side], table.offer_start[other]
    if table.offer_start[side + 1] - first != table.offer_start[other + 1] - others_first:
        return False
    for offer in range(table.offer_start[side + 1] - first):
        own, its = table.offer_set[first + offer], table.offer_set[others_first + offer]
        if table.set_start[own + 1] - table.set_start[own] != table.set_start[its + 1] - table.set_start[its]:
            return False
    return True


@jit(allocates=False)
def _fill_decisions(table: DecisionTable, sides: NDArray, points: NDArray, found: NDArray) -> None:
    for state in range(len(sides)):
        found[state] = decision_at(table, sides[state], points[state])
