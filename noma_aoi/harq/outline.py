"""Finds the downlink's side states and action sets. Saved policies rely on the order of their numbers.

A side state holds each user's last packet, and an action set the packets that will be sent again. A side
state offers every choice among its packets that are not spent, and a set has a state-action for each power
vector that serves its packets. Sets that reach the same side states with the same vectors form a *group*.
A breadth-first search numbers all three as they first appear, and the sets are then sorted by group.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.subtables import entries_of
from aoi_solvers.ages.tables import starts_of
from noma_aoi.harq.numbering import as_bytes, numbering
from noma_aoi.harq.packets import Packets

OFFERED_AT_ONCE = 2**20  # packets in the offers of the side states that leave the queue together


class Outline(NamedTuple):
    """The dynamics, without any array by state-action. A *move* is one power vector of one group."""

    sides: NDArray[np.int32]  # (side states, users): packets
    offer_start: NDArray[np.int64]  # by side state
    offer_set: NDArray[np.int64]
    sets: NDArray[np.int32]  # (action sets, users): packets
    group_start: NDArray[np.int64]  # slices the sets
    move_start: NDArray[np.int64]  # by group
    vectors: NDArray[np.int32]  # by move
    next_sides: NDArray[np.int32]

    @property
    def set_sizes(self) -> NDArray[np.int64]:
        return np.diff(self.move_start).repeat(np.diff(self.group_start))

    def moves(self) -> NDArray[np.int64]:
        """Each state-action's move."""
        groups = np.arange(len(self.group_start) - 1).repeat(np.diff(self.group_start))  # by action set
        return entries_of(self.move_start, groups)[0]


def search(packets: Packets) -> Outline:
    """Runs start just after new packets on the first power vector."""
    side_numbers, set_numbers, group_numbers = (numbering((packets.spent + 1).tolist()) for _ in range(3))
    served = np.ascontiguousarray(packets.digits.T > 0)  # by user and power vector
    at_once = max(OFFERED_AT_ONCE // len(served) >> int(served.sum(0).max()), 1)

    @cache
    def serving(repeated: bytes) -> NDArray:
        return np.flatnonzero(served[np.frombuffer(repeated, bool)].all(0)).astype(np.int32)

    _, start = side_numbers.add(packets.after(np.zeros_like(packets.digits[:1]), np.array([0])))
    queue, found = [start], []
    for sides in queue:
        offer_counts, offers = _offers(packets.repeatable(sides))
        offer_set, sets = set_numbers.add(offers)
        set_group, groups = group_numbers.add(packets.first_alike(sets))
        by_group = list(map(serving, as_bytes(groups > 0).tolist()))
        move_counts = np.fromiter(map(len, by_group), np.int64)
        vectors = np.concatenate([np.zeros(0, np.int32), *by_group])
        next_sides, new_sides = side_numbers.add(packets.after(groups.repeat(move_counts, 0), vectors))
        queue += [new_sides[first : first + at_once] for first in range(0, len(new_sides), at_once)]
        found.append((sides, offer_counts, offer_set, sets, set_group, move_counts, vectors, next_sides))

    sides, offer_counts, offer_set, sets, set_group, move_counts, vectors, next_sides = (
        np.concatenate(parts) for parts in zip(*found, strict=True)
    )
    order, places = set_group.argsort(kind="stable"), np.empty(len(sets), np.int64)
    places[order] = np.arange(len(sets))
    return Outline(
        sides, starts_of(offer_counts), places[offer_set], sets[order],
        starts_of(np.bincount(set_group)), starts_of(move_counts), vectors, next_sides,
    )  # fmt: skip


def _offers(packets: NDArray) -> tuple[NDArray, NDArray]:
    """How many choices there are among each row's packets, and all those choices.

    A row's choices count up in binary, with a bit for each packet and the last user's the lowest.
    """
    held = packets > 0
    later = held[:, ::-1].cumsum(1)[:, ::-1]  # packets of this user and those after it
    counts, bits = 1 << later[:, 0], (held << later >> 1).astype(np.int32)
    choices = (np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)).astype(np.int32)
    return counts, packets.repeat(counts, 0) * (bits.repeat(counts, 0) & choices[:, None] > 0)
