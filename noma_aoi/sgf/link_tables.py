"""The collision tables of `collisions="link"`, sampled from the receiver on seeded channel draws.

Each common set of ladders has a table. A rare set shares that of the nearest common one, and adds its own
draws to it. So no table rests on a few draws, and a set that was never drawn has a table too.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.model import Contention
from noma_aoi.core.errors import TooLarge
from noma_aoi.sgf.collisions import MAX_ENTRIES
from noma_aoi.sgf.ladders import REMEMBERED, batch_lengths, ladder_distribution, longest_first, radio_of
from noma_aoi.sgf.parameters import CollisionTable, SgfParameters
from noma_aoi.sgf.physical import batch_size, draw_slots
from noma_aoi.sgf.receiver import Link, aim, decode, make_link

COMMON = 100  # draws from which a set of ladders has its own table
FREE_USERS = 20  # drawn in each slot at least, as several groups, since most of the variance is theirs
STREAM = 1  # beside `channel_seed`, so that no simulation's seed repeats these draws
MAX_STEPS = 1e11  # about two minutes
STEPS_PER_SENDER = 5  # beside one for each beam


class LinkTables(NamedTuple):
    """A table for each common set of ladders. The first is for the set without levels."""

    ladders: NDArray  # [table, grant-based user], longest first
    deliveries: NDArray  # [table, m, k]: the chance of k deliveries when m users try
    outage: NDArray  # [table, m]: grant-based users put in outage, over those served in a mean slot
    batches: tuple[Contention, ...] = ()  # the mean table over all ladders, from each part of the draws

    def places(self, ladders: NDArray) -> NDArray:
        """The table for each row of `ladders`."""
        return _places(self.ladders, longest_first(np.asarray(ladders, np.int64)))

    def as_parameter(self) -> tuple[CollisionTable, ...]:
        """These tables as a network's `collision_tables`."""
        parts = self.ladders[1:].tolist(), self.deliveries[1:].tolist(), self.outage[1:].tolist()
        return tuple(zip(*parts, strict=True))


def link_tables(net: SgfParameters) -> LinkTables:
    if net.collision_tables is not None:
        return _given(net.collision_tables, net.users)
    radio = radio_of(net).replace(users=net.users)
    return _sampled(radio) if callable(net.beamformer) else _remembered(radio)  # a learner's beams change


@jit(allocates=False)
def nearest_table(common: NDArray, ladders: NDArray) -> int:
    """The row of `common` that differs by the fewest levels from `ladders`, which are longest first.

    Only ladders without levels get the first row.
    """
    nearest, least = 0, np.inf
    for row in range(1, len(common) if ladders[0] else 0):
        distance = 0
        for beam in range(max(common.shape[1], len(ladders))):
            theirs = common[row, beam] if beam < common.shape[1] else 0
            distance += abs(theirs - (ladders[beam] if beam < len(ladders) else 0))
        if distance < least:
            nearest, least = row, distance
    return nearest


@jit
def _places(common: NDArray, ladders: NDArray) -> NDArray:
    places = np.empty(len(ladders), np.int64)
    for row in range(len(ladders)):
        places[row] = nearest_table(common, ladders[row])
    return places


def _given(tables: tuple[CollisionTable, ...], users: int) -> LinkTables:
    beams = max(len(ladders) for ladders, _, _ in tables)
    counts = min(max(len(row) for _, rows, _ in tables for row in rows), users + 1)
    common = np.zeros((len(tables) + 1, beams), np.int64)
    deliveries, outage = np.zeros((len(common), users + 1, counts)), np.zeros((len(common), users + 1))
    deliveries[0, :, 0] = 1
    for place, (ladders, rows, shares) in enumerate(tables, 1):
        common[place, : len(ladders)], outage[place] = ladders, shares[: users + 1]
        for m, row in enumerate(rows[: users + 1]):
            deliveries[place, m, : len(row)] = row[:counts]
    return LinkTables(longest_first(common), deliveries / deliveries.sum(2, keepdims=True), outage)


def _sampled(net: SgfParameters) -> LinkTables:
    groups, rows = ceil(FREE_USERS / net.users), net.users + 1
    _check_size(net.draws * groups * net.users**2 * (net.grant_users + STEPS_PER_SENDER) / MAX_STEPS, net)
    distribution = ladder_distribution(net)
    has_levels = distribution.ladders.any(1)
    count = max(np.count_nonzero(distribution.chances[has_levels] * net.draws >= COMMON), 1)
    none, one_level = np.zeros(net.grant_users, np.int64), np.eye(1, net.grant_users, dtype=np.int64)
    common = np.vstack([none, distribution.ladders[has_levels][:count] if has_levels.any() else one_level])
    _check_size(2 * len(common) * rows**2 / MAX_ENTRIES, net)

    rng, link = np.random.default_rng([net.channel_seed, STREAM]), make_link(net)
    counts, lost = np.zeros((len(common), rows, rows)), np.zeros((len(common), rows))
    size, served, batches = batch_size(net, groups * net.users), 0, []
    for length in batch_lengths(net):
        new_counts, new_lost, new_served = np.zeros_like(counts), np.zeros_like(lost), 0
        for first in range(0, length, size):
            slots = draw_slots(net, rng, min(size, length - first), groups * net.users)
            by_group = slots.free_gains.reshape(-1, net.grant_users, groups, net.users).swapaxes(1, 2).copy()
            places, budgeted = _places(common, longest_first(slots.ladders)), (slots.budgets >= 0).sum(1)
            draws = rng.random((len(places), groups, net.users))
            _tally(
                link,
                slots.grant_gains,
                by_group,
                slots.ladders,
                budgeted,
                places,
                draws,
                new_counts,
                new_lost,
            )
            new_served += budgeted.sum()
        deliveries, outage = _means(new_counts.sum(0)[None], new_lost.sum(0)[None], new_served / length)
        batches.append(Contention(deliveries, np.ones(1), outage))
        counts, lost, served = counts + new_counts, lost + new_lost, served + new_served
    return LinkTables(common, *_means(counts, lost, served / net.draws), tuple(batches))


_remembered = lru_cache(REMEMBERED)(_sampled)


def _check_size(share_of_limit: float, net: SgfParameters) -> None:
    if share_of_limit > 1:
        raise TooLarge(
            f"The link's tables for {net.users} users and {net.draws:,} draws are {share_of_limit:.3g} times "
            "the limit. Reduce users or draws."
        )


def _means(counts: NDArray, lost: NDArray, served: float) -> tuple[NDArray, NDArray]:
    """The `deliveries` and `outage` of `LinkTables`, from totals. A table without draws delivers nothing."""
    most = max(np.flatnonzero(counts.any((0, 1))).max(), 1)
    trials, deliveries = counts.sum(2), counts[:, :, : most + 1].copy()
    deliveries[trials == 0, 0] = 1
    trials = np.maximum(trials, 1)
    return deliveries / trials[:, :, None], lost / trials / served if served else lost


@jit(allocates=False)
def _tally(
    link: Link, grant_gains: NDArray, free_gains: NDArray, ladders: NDArray, served: NDArray,
    places: NDArray, draws: NDArray, counts: NDArray, lost: NDArray,
) -> None:  # fmt: skip
    """In each slot and group, let the first m users try, for every m. Add up what the receiver decodes."""
    for slot in range(len(places)):
        for group in range(draws.shape[1]):
            gains = free_gains[slot, group]
            counts[places[slot], 0, 0] += 1
            for m in range(1, draws.shape[2] + 1):
                for user in range(m):
                    aim(link, gains, ladders[slot], user, draws[slot, group, user])
                delivered, decoded, _ = decode(link, grant_gains[slot], gains, m)
                counts[places[slot], m, delivered] += 1
                lost[places[slot], m] += max(served[slot] - decoded, 0)
