"""One slot of the uplink in compiled code: on the access model, or on real channels.

Under the rule "link", the access model takes its ladders longest first.
Both steps update `ages` in place, take one uniform draw for each user, and allocate nothing.
A user waits while its age exceeds the phase, so `ages` must not be capped below the period.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.link_tables import nearest_table
from noma_aoi.sgf.parameters import AGES, COLLISIONS, MAX_LADDERS, MAX_LEVELS
from noma_aoi.sgf.receiver import DELIVERED, SILENT, Link, aim, decode, place

SIC, LEVEL, CAPACITY, LINK = range(4)
RESET, GENERATION, HOLD = range(3)


class Access(NamedTuple):
    """The access model's rules, and scratch space that one thread may use at a time."""

    collisions: int
    age: int
    affordable: NDArray
    picks: NDArray  # by user
    load: NDArray  # by level, over all ladders
    # As in `LinkTables`, or empty under the other rules.
    common: NDArray
    deliveries: NDArray
    outage: NDArray


def make_access(model: AccessModel) -> Access:
    """A level beyond those of `affordable` is as affordable as the last."""
    net, affordable = model.net, np.pad(model.distribution.affordable, (0, MAX_LEVELS), "edge")
    scratch = np.empty(net.users, np.int64), np.empty(MAX_LADDERS * MAX_LEVELS, np.int64)
    tables = (
        model.link[:3]
        if model.is_link
        else (np.zeros((0, 0), np.int64), np.zeros((0, 0, 0)), np.zeros((0, 0)))
    )
    return Access(COLLISIONS.index(net.collisions), AGES.index(net.age), affordable, *scratch, *tables)


@jit(inline="always")
def _advance_ages(rule: int, phase: int, ages: NDArray, picks: NDArray) -> int:
    """Returns the number delivered. The choices are plain values, so that the loop has no branch."""
    fresh, delivered = phase + 1 if rule == GENERATION else 1, 0
    for user in range(len(ages)):
        grows = rule != HOLD or ages[user] > phase
        is_delivered, older = picks[user] == DELIVERED, ages[user] + grows
        ages[user] = fresh if is_delivered else older
        delivered += is_delivered
    return delivered


@jit(inline="always")
def access_step(
    access: Access, ladders: NDArray, p: float, phase: int, ages: NDArray, draws: NDArray
) -> tuple[int, float]:
    """One slot of the access model. Returns the number of updates delivered, and the mean outage."""
    outage = 0.0
    if access.collisions == LINK:
        outage = _deliver_by_table(access, ladders, p, phase, ages, draws)
    else:
        _deliver_by_levels(access, ladders, p, phase, ages, draws)
    return _advance_ages(access.age, phase, ages, access.picks), outage


@jit(inline="always")
def _deliver_by_table(
    access: Access, ladders: NDArray, p: float, phase: int, ages: NDArray, draws: NDArray
) -> float:
    """Marks those delivered, and returns the mean outage.

    The draws of those who try are uniform again. Their sum modulo 1 decides how many are delivered, and
    their order, which is independent of it, decides who.
    """
    picks, table, trying, total = access.picks, nearest_table(access.common, ladders), 0, 0.0
    for user in range(len(ages)):
        picks[user] = SILENT
        if ages[user] > phase and draws[user] < p:
            picks[user], trying, total = 0, trying + 1, total + draws[user] / p
    rest = total % 1
    for k in range(min(trying, access.deliveries.shape[2] - 1)):
        rest -= access.deliveries[table, trying, k]
        if rest < 0:
            break
        first = SILENT
        for user in range(len(ages)):
            if picks[user] == 0 and (first == SILENT or draws[user] < draws[first]):
                first = user
        picks[first] = DELIVERED
    return access.outage[table, trying]


@jit(inline="always")
def _deliver_by_levels(
    access: Access, ladders: NDArray, p: float, phase: int, ages: NDArray, draws: NDArray
) -> None:
    """Marks those delivered under one of the paper's rules."""
    picks, load, levels, senders = access.picks, access.load, 0, 0
    for beam in range(len(ladders)):
        levels += ladders[beam]
    for pick in range(levels):
        load[pick] = 0
    for user in range(len(ages)):
        picks[user] = SILENT
        if (ages[user] > phase) & (draws[user] < p) & (levels > 0):
            spot = draws[user] / p * levels  # uniform again: its whole part picks, and the rest affords
            pick = min(int(spot), levels - 1)
            if spot - pick < access.affordable[place(ladders, pick)[1]]:
                picks[user], senders = pick, senders + 1
                load[pick] += 1
    if access.collisions == SIC:  # a clash blocks its level and all weaker ones, which then count as empty
        pick = levels
        for beam in range(len(ladders) - 1, -1, -1):
            blocked = False
            for _ in range(ladders[beam]):
                pick -= 1
                blocked |= load[pick] > 1
                load[pick] = 0 if blocked else load[pick]
    for user in range(len(ages)):
        if picks[user] >= 0 and (
            senders <= levels if access.collisions == CAPACITY else load[picks[user]] == 1
        ):
            picks[user] = DELIVERED


@jit
def link_step(
    link: Link, grant_gains: NDArray, free_gains: NDArray, ladders: NDArray,
    p: float, phase: int, ages: NDArray, draws: NDArray,
) -> tuple[int, int, float]:  # fmt: skip
    """One slot of `Slots`. Returns updates delivered, grant-based users decoded, and the Shannon sum rate."""
    for user in range(len(ages)):
        link.picks[user], link.shares[user] = SILENT, 0.0
        if ages[user] > phase and draws[user] < p:
            aim(link, free_gains, ladders, user, draws[user] / p)
    _, decoded, rate = decode(link, grant_gains, free_gains, len(ages))
    return _advance_ages(link.age, phase, ages, link.picks), decoded, rate
