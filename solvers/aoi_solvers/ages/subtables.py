"""Picks and joins some of the side states or action sets of `AgeTables`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import AgeTables, Outcomes, starts_of

NO_ACTION = -1


def entries_of(start: NDArray, rows: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The places of all the entries of some `rows` that `start` slices, and the start of each among those."""
    first, lengths = start[rows], start[rows + 1] - start[rows]
    new_start = starts_of(lengths)
    return np.arange(new_start[-1]) + np.repeat(first - new_start[:-1], lengths), new_start


def _joined_starts(starts: Sequence[NDArray]) -> NDArray[np.int64]:
    return starts_of(np.concatenate([np.diff(each) for each in starts]))


class ActionTable(NamedTuple):
    """The state-actions that each side state offers, as (side states, actions), padded with `NO_ACTION`."""

    state_actions: NDArray
    precondition_masks: NDArray  # a bit for each user whose packet must be undelivered

    @classmethod
    def from_tables(cls, tables: AgeTables) -> "ActionTable":
        offer_start, offer_set, offer_needs, set_start, _ = tables.choices
        state_actions, first_of_offer = entries_of(set_start, offer_set)
        counts = np.diff(first_of_offer[offer_start])
        is_offered = np.arange(counts.max()) < counts[:, None]
        table = cls(np.full(is_offered.shape, NO_ACTION), np.zeros(is_offered.shape, np.int64))
        table.state_actions[is_offered] = state_actions
        table.precondition_masks[is_offered] = offer_needs.repeat(np.diff(first_of_offer))
        return table


class Sides(NamedTuple):
    """Side states whose offers need nothing. The fields are as in `Choices`."""

    offer_start: NDArray
    offer_set: NDArray
    delivered_age: NDArray

    @classmethod
    def of(cls, tables: AgeTables) -> "Sides":
        return cls(tables.choices.offer_start, tables.choices.offer_set, tables.choices.delivered_age)

    @property
    def size(self) -> int:
        return len(self.delivered_age)

    def take(self, sides: NDArray) -> "Sides":
        offers, offer_start = entries_of(self.offer_start, sides)
        return Sides(offer_start, self.offer_set[offers], self.delivered_age[sides])

    @classmethod
    def joined(cls, parts: Sequence["Sides"]) -> "Sides":
        offer_starts, *others = zip(*parts, strict=True)
        return cls(_joined_starts(offer_starts), *map(np.concatenate, others))


class ActionSets(NamedTuple):
    """Action sets, with the outcomes of their state-actions."""

    set_start: NDArray
    outcomes: Outcomes

    @classmethod
    def of(cls, tables: AgeTables) -> "ActionSets":
        return cls(tables.choices.set_start, tables.outcomes)

    @property
    def size(self) -> int:
        return len(self.set_start) - 1

    @property
    def outcome_start(self) -> NDArray:
        """By action set."""
        return self.outcomes.start[self.set_start]

    def take(self, sets: NDArray) -> "ActionSets":
        actions, set_start = entries_of(self.set_start, sets)
        return ActionSets(set_start, outcomes_of(self.outcomes, actions))

    @classmethod
    def joined(cls, parts: Sequence["ActionSets"]) -> "ActionSets":
        starts, *by_outcome, fresh_ages = zip(*(part.outcomes for part in parts), strict=True)
        chance, next_side, success, fresh_row = map(np.concatenate, by_outcome)
        start = _joined_starts(starts).astype(np.int32)
        outcomes = Outcomes(start, chance, next_side, success, fresh_row, fresh_ages[0])
        return cls(_joined_starts([part.set_start for part in parts]), outcomes)


def outcomes_of(outcomes: Outcomes, actions: NDArray) -> Outcomes:
    """Those of some state-actions."""
    start, chance, next_side, success, fresh_row, fresh_ages = outcomes
    kept, kept_start = entries_of(start, actions)
    return Outcomes(
        kept_start.astype(np.int32),
        chance[kept],
        next_side[kept],
        success.take(kept, 0),
        fresh_row[kept],
        fresh_ages,
    )
