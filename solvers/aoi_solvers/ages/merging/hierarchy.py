"""Classes of side states and of action sets that differ only in their chances of delivery.

Level 0 is the tables themselves. A class of action sets at the next level holds those that lead to the same
side states of this level, and gives each user the best chance of any. A class of side states holds those
that offer the same classes. So each level forgets one more slot of the past: in the downlink, the oldest
round of each packet.
"""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.subtables import ActionSets, Sides
from aoi_solvers.ages.tables import AgeTables, once_per_tables, starts_of


class Hierarchy(NamedTuple):
    """A *node* is a side state or action set of any level. Each kind is numbered level after level."""

    sides: list[Sides]  # by level; they offer nodes
    sets: list[ActionSets]  # by level; they lead to nodes
    side_parents: NDArray  # by node, its class at the next level; at the top level, itself
    set_parents: NDArray

    @property
    def nbytes(self) -> int:
        """Beside the tables, and with two more arrays of slopes by side state."""
        levels = zip(self.sides[1:], self.sets[1:], strict=True)
        arrays = [each for sides, sets in levels for each in (*sides, sets.set_start, *sets.outcomes)]
        slopes = self.sides[0].delivered_age  # of the same size
        return sum(each.nbytes for each in (*arrays, self.side_parents, self.set_parents, slopes, slopes))

    def least_of_members(self, by_side: NDArray) -> NDArray:
        """By node, the least of the rows of the real side states that it holds."""
        by_node = np.full((len(self.side_parents), by_side.shape[1]), np.inf)
        by_node[: len(by_side)] = by_side
        for first, end in pairwise(starts_of([level.size for level in self.sides[:-1]])):
            for column in by_node.T:
                np.minimum.at(column, self.side_parents[first:end], column[first:end].copy())
        return by_node


def delivery_never_harms(tables: AgeTables, hierarchy: Hierarchy) -> bool:
    """Whether no delivery leaves a user older than a failure would. The hierarchy must have two levels."""
    sides, sets = hierarchy.sides[1], hierarchy.sets[1]  # their members have the same ages
    outcomes, start = sets.outcomes, tables.choices.delivered_age[0]
    oldest_fresh = np.maximum.reduceat(outcomes.fresh_ages[outcomes.fresh_row], sets.outcome_start[:-1])
    by_side = np.maximum.reduceat(
        oldest_fresh[sides.offer_set - hierarchy.sets[0].size], sides.offer_start[:-1]
    )
    youngest = np.maximum(sides.delivered_age, 1) if start.max() <= 1 else 1
    return bool((by_side <= youngest + 1).all())


@once_per_tables
def hierarchy_of(tables: AgeTables) -> Hierarchy:
    """Levels are added for as long as they merge some action sets."""
    sides, sets = [Sides.of(tables)], [ActionSets.of(tables)]
    side_parents, set_parents = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    first_side, first_set = 0, 0  # the first nodes of the last level
    while True:
        lower_sets, lower_sides = sets[-1], sides[-1]
        next_side = lower_sets.outcomes.next_side
        if len(sets) > 1:
            next_side = np.concatenate(side_parents)[next_side].astype(np.int32)
        lower_sets = lower_sets._replace(outcomes=lower_sets.outcomes._replace(next_side=next_side))
        if len(sets) == 1 and tables.group_start is not None:
            set_class = np.arange(len(tables.group_start) - 1).repeat(np.diff(tables.group_start))
        else:
            set_class = _numbered(_moves(lower_sets))
        if set_class.max() + 1 == lower_sets.size:
            break
        set_parents.append(first_set + lower_sets.size + set_class)
        first_set += lower_sets.size
        sets.append(_with_best_chances(lower_sets, set_class))

        offered = np.concatenate(set_parents).astype(np.int32)[lower_sides.offer_set]
        lower_sides = lower_sides._replace(offer_set=offered)
        side_class = _numbered(_offers(lower_sides))
        side_parents.append(first_side + lower_sides.size + side_class)
        first_side += lower_sides.size
        sides.append(lower_sides.take(np.unique(side_class, return_index=True)[1]))
    side_parents.append(first_side + np.arange(sides[-1].size))
    set_parents.append(first_set + np.arange(sets[-1].size))
    return Hierarchy(sides, sets, np.concatenate(side_parents), np.concatenate(set_parents))


def _numbered(keys: Iterable[Hashable]) -> NDArray:
    """Equal keys get the same number."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _row_bytes(array: NDArray, start: NDArray) -> Iterable[bytes]:
    """Each slice of `array` that `start` gives, in a form that can be compared and hashed."""
    whole, size = array.tobytes(), array[0].nbytes
    return (whole[first:end] for first, end in pairwise((start * np.int64(size)).tolist()))


def _moves(sets: ActionSets) -> Iterable[Hashable]:
    """All that each action set does, but for its chances of delivery."""
    outcomes, start = sets.outcomes, sets.outcome_start
    by_outcome = (
        _row_bytes(each, start) for each in (outcomes.chance, outcomes.next_side, outcomes.fresh_row)
    )
    return zip(_row_bytes(np.diff(outcomes.start), sets.set_start), *by_outcome, strict=True)


def _offers(sides: Sides) -> Iterable[Hashable]:
    delivered_ages = _row_bytes(sides.delivered_age, np.arange(sides.size + 1))
    return zip(_row_bytes(sides.offer_set, sides.offer_start), delivered_ages, strict=True)


def _with_best_chances(sets: ActionSets, classes: NDArray) -> ActionSets:
    """An action set for each class, in which each user has the best chance of delivery of any member."""
    members, member_start = np.argsort(classes, kind="stable"), starts_of(np.bincount(classes))
    merged, first_outcomes = sets.take(members[member_start[:-1]]), sets.outcome_start[members]
    success, own_slices = sets.outcomes.success, pairwise(merged.outcome_start.tolist())
    for (first, end), (begin, stop) in zip(pairwise(member_start.tolist()), own_slices, strict=True):
        if end - first > 1:
            places = first_outcomes[first:end, None] + np.arange(stop - begin)
            merged.outcomes.success[begin:stop] = success.take(places, 0).max(0)
    return merged
