"""Coarser views of the side states. A model that allows more can only have a lower optimum."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import AgeTables, Choices, starts_of

LABEL_DECIMALS = 9  # to which chances are compared for a label, which need only be a good guess


def merge_alike_sides(tables: AgeTables) -> tuple[AgeTables, NDArray[np.int64]]:
    """Tables without side states that repeat another's offers, and the new number of each side state.

    Offers lose their needs. State-actions keep their numbers.
    """
    choices, numbers = tables.choices, dict[tuple[bytes, bytes], int]()
    offers, youngest = np.split(choices.offer_set, choices.offer_start[1:-1]), choices.delivered_age.clip(1)
    keys = ((sets.tobytes(), ages.tobytes()) for sets, ages in zip(offers, youngest, strict=True))
    merged = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    kept = np.unique(merged, return_index=True)[1]
    offer_set = np.concatenate([offers[side] for side in kept])
    offer_start = starts_of(np.diff(choices.offer_start)[kept])
    fewer = Choices(
        offer_start, offer_set, np.zeros_like(offer_set), choices.set_start, choices.delivered_age[kept]
    )
    outcomes = tables.outcomes._replace(next_side=merged[tables.outcomes.next_side].astype(np.int32))
    return replace(tables, choices=fewer, outcomes=outcomes, group_start=None), merged


def merge_all_sides(tables: AgeTables) -> AgeTables:
    """Tables with one side state, which offers every state-action."""
    choices = Choices.unshared(np.array([tables.state_actions]), tables.users)
    outcomes = tables.outcomes._replace(next_side=np.zeros_like(tables.outcomes.next_side))
    return replace(tables, choices=choices, outcomes=outcomes, group_start=None)


def own_labels(tables: AgeTables) -> NDArray[np.int64]:
    """Labels, as (side states, users), that tell a user its best chance, least fresh age and youngest age."""
    outcomes = tables.outcomes
    fresh = np.where(outcomes.success > 0, outcomes.fresh_ages[outcomes.fresh_row], np.inf)
    least_fresh = tables.least(np.minimum.reduceat(fresh, outcomes.start[:-1]))
    best_chance = -tables.least(-tables.delivery_chances).round(LABEL_DECIMALS)
    return labels_of(np.stack([best_chance, least_fresh, tables.choices.delivered_age], -1))


def labels_of(seen: NDArray) -> NDArray[np.int64]:
    """Numbers what each user sees, which is given as (side states, users, figures)."""
    return np.stack([distinct_rows(seen[:, user])[1] for user in range(seen.shape[1])], 1)


def distinct_rows(array: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first row of each kind, and each row's kind.

    Rows compare as bytes, and one that repeats the row before it is not sorted. Both save time.
    """
    is_new = np.append(True, (array[1:] != array[:-1]).any(1))[: len(array)]
    rows = np.ascontiguousarray(array[is_new]).view(f"V{array.shape[1] * array.itemsize}").ravel()
    _, first, kind = np.unique(rows, return_index=True, return_inverse=True)
    return np.flatnonzero(is_new)[first], kind[is_new.cumsum() - 1]
