"""Small tables whose optimum is no higher than that of large ones.

Some nodes of a `Hierarchy` are *kept*, and every other is replaced by the lowest kept class that holds it.
That can only raise chances of delivery. Where the best policy of the merged tables makes use of a
replacement, the node is kept from then on, until that policy meets only real side states and actions.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.merging.hierarchy import Hierarchy
from aoi_solvers.ages.subtables import ActionSets, Sides, entries_of
from aoi_solvers.ages.tables import AgeTables, Choices, starts_of

Level = TypeVar("Level", Sides, ActionSets)

SPLIT_SHARE = 0.25  # of a class's members; once so many are kept, all are


class Merging:
    """The merged `tables` for one choice of kept nodes. Their side states are called *rows*."""

    def __init__(
        self, full: AgeTables, hierarchy: Hierarchy, kept_sides: NDArray, kept_sets: NDArray
    ) -> None:
        self.full, self.hierarchy, self._kept_sides, self._kept_sets = full, hierarchy, kept_sides, kept_sets
        self.row_nodes = np.flatnonzero(kept_sides)
        sides = _take(hierarchy.sides, self.row_nodes)
        offered = _lowest_kept(sides.offer_set, kept_sets, hierarchy.set_parents)
        set_nodes, offer_set = np.unique(offered, return_inverse=True)
        is_real = set_nodes < hierarchy.sets[0].size
        sets, group_start = _take(hierarchy.sets, set_nodes), None
        if full.group_start is not None:  # a real set moves as its class does
            groups = np.where(is_real, hierarchy.set_parents[set_nodes], set_nodes)
            order = np.argsort(groups, kind="stable")
            sets, is_real, offer_set = sets.take(order), is_real[order], np.argsort(order)[offer_set]
            group_start = starts_of(np.unique(groups, return_counts=True)[1])

        # The nodes before any replacement, by offer and by outcome.
        self._wanted_sets, self._wanted_sides = sides.offer_set, sets.outcomes.next_side
        self._is_real_set = is_real
        no_needs, no_costs = np.zeros_like(offer_set), np.zeros((sets.set_start[-1], 0))
        choices = Choices(sides.offer_start, offer_set, no_needs, sets.set_start, sides.delivered_age)
        outcomes = sets.outcomes._replace(next_side=self.rows_of(self._wanted_sides).astype(np.int32))
        self.tables = AgeTables(full.weights, choices, outcomes, no_costs, group_start)

    @classmethod
    def coarsest(cls, full: AgeTables, hierarchy: Hierarchy) -> "Merging":
        """Only the start and the top level are kept."""
        top_sides, top_sets = (
            parents == np.arange(len(parents)) for parents in (hierarchy.side_parents, hierarchy.set_parents)
        )
        return cls(
            full, hierarchy, _keeping(np.zeros(1, np.int64), top_sides, hierarchy.side_parents), top_sets
        )

    def rows_of(self, nodes: NDArray) -> NDArray:
        """The row that stands for each of these side states or classes."""
        return self._row_numbers[_lowest_kept(nodes, self._kept_sides, self.hierarchy.side_parents)]

    @cached_property
    def _row_numbers(self) -> NDArray:
        return self._kept_sides.cumsum() - 1

    @property
    def real_actions(self) -> NDArray:
        """By state-action, whether it is a real one that leads to real side states."""
        outcomes = self.tables.outcomes
        stays_real = np.logical_and.reduceat(
            self.row_nodes[outcomes.next_side] < self.full.sides, outcomes.start[:-1]
        )
        return stays_real & self._is_real_set.repeat(np.diff(self.tables.choices.set_start))

    def replacements(self, rows: NDArray, actions: NDArray) -> NDArray:
        """Whether each of these state-actions, taken in its row, gains from a replacement."""
        is_replaced = ~self._kept_sides[self._wanted_sides]
        leads_to_one = np.logical_or.reduceat(is_replaced, self.tables.outcomes.start[:-1])
        return leads_to_one[actions] | ~self._kept_sets[self._wanted_sets[self._offers_of(rows, actions)]]

    def _offers_of(self, rows: NDArray, actions: NDArray) -> NDArray:
        """The first offer of each row that holds its state-action."""
        offer_start, offer_set, _, set_start, _ = self.tables.choices
        offers, start = entries_of(offer_start, rows)
        is_own = offer_set[offers] == (set_start.searchsorted(actions, "right") - 1).repeat(np.diff(start))
        return np.minimum.reduceat(np.where(is_own, offers, len(offer_set)), start[:-1])

    def refined(self, rows: NDArray, actions: NDArray) -> "Merging":
        """One that keeps all that these state-actions use, taken in their rows."""
        offer_start, hierarchy = self.tables.choices.offer_start, self.hierarchy
        is_used = np.zeros(len(self._wanted_sets), bool)
        is_used[self._offers_of(rows, actions)] = True
        sets = self._wanted_sets[is_used]
        sides = self._wanted_sides[entries_of(self.tables.outcomes.start, actions)[0]]
        kept_sides = _splitting(sides, self._kept_sides, hierarchy.side_parents)

        # A side state that is now kept will want the offers that were used in its place.
        new_sides = np.flatnonzero(kept_sides & ~self._kept_sides)
        stand_in_offers, _ = entries_of(offer_start, self.rows_of(new_sides))
        sets = np.append(sets, _take(hierarchy.sides, new_sides).offer_set[is_used[stand_in_offers]])
        return Merging(
            self.full, hierarchy, kept_sides, _splitting(sets, self._kept_sets, hierarchy.set_parents)
        )

    def real_decisions(self, decisions: NDArray) -> tuple[NDArray, NDArray]:
        """The `decisions` as `lookup` reads them, and each real side state's row among those."""
        rows = self.rows_of(np.arange(self.full.sides))
        used, first_sides, shared_rows = np.unique(rows, return_index=True, return_inverse=True)
        merged, real = self.tables.choices, self.full.choices
        offers, offer_start = entries_of(merged.offer_start, used)
        sets, real_sets = (
            merged.offer_set[offers],
            real.offer_set[entries_of(real.offer_start, first_sides)[0]],
        )
        shifts = real.set_start[real_sets] - merged.set_start[sets]
        set_of = np.arange(len(merged.set_start) - 1).repeat(np.diff(merged.set_start))
        result, shift_by_set = decisions[used], np.zeros(len(merged.set_start), np.int32)
        for own, first, end in zip(result, offer_start[:-1].tolist(), offer_start[1:].tolist(), strict=True):
            shift_by_set[sets[first:end]] = shifts[first:end]
            own += shift_by_set.take(set_of.take(own))
        return result, shared_rows


def _take(levels: list[Level], nodes: NDArray) -> Level:
    """Some ascending `nodes`."""
    firsts = starts_of([level.size for level in levels])
    by_level = np.split(nodes, nodes.searchsorted(firsts[1:-1]))
    return levels[0].joined(
        [level.take(own - first) for level, own, first in zip(levels, by_level, firsts[:-1], strict=True)]
    )


def _lowest_kept(nodes: NDArray, is_kept: NDArray, parents: NDArray) -> NDArray:
    while not (found := is_kept[nodes]).all():
        nodes = np.where(found, nodes, parents[nodes])
    return nodes


def _keeping(nodes: NDArray, is_kept: NDArray, parents: NDArray) -> NDArray:
    """`is_kept` with these nodes, and the classes that hold them."""
    is_kept = is_kept.copy()
    while not is_kept[nodes].all():
        is_kept[nodes] = True
        nodes = parents[nodes]
    return is_kept


def _splitting(nodes: NDArray, is_kept: NDArray, parents: NDArray) -> NDArray:
    """As `_keeping`. A class that has to give up members again and again gives up all."""
    is_split = np.zeros_like(is_kept)
    is_split[parents[nodes[~is_kept[nodes]]]] = True
    kept, members = (np.bincount(each, minlength=len(parents)) for each in (parents[is_kept], parents))
    is_split &= kept >= SPLIT_SHARE * members
    return _keeping(nodes, is_kept, parents) | is_split[parents]
