"""The receiver on real channels, for one slot, in compiled code."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.sgf.parameters import AGES, SgfParameters
from noma_aoi.sgf.physical import level_powers, threshold

SILENT, DELIVERED = -1, -2  # in place of a level or a beam
ROUNDING = 1 - 1e-9  # levels meet the threshold exactly, so rounding must not fail them


class Link(NamedTuple):
    """The receiver's rules, and scratch space that one thread may use at a time."""

    age: int
    threshold: float
    powers: NDArray  # by level
    picks: NDArray  # by user: its beam
    shares: NDArray  # by user: of its full power
    residue: NDArray  # by beam: noise and undecoded grant-based signals
    undecoded: NDArray  # by beam: the power of the grant-free signals


def make_link(net: SgfParameters) -> Link:
    by_user = np.empty(net.users, np.int64), np.empty(net.users)
    by_beam = np.empty(net.grant_users), np.empty(net.grant_users)
    return Link(AGES.index(net.age), threshold(net), level_powers(net), *by_user, *by_beam)


@jit(inline="always")
def place(ladders: NDArray, pick: int) -> tuple[int, int]:
    """The beam and level of the pick-th of all levels."""
    beam = 0
    while pick >= ladders[beam]:
        beam, pick = beam + 1, pick - ladders[beam]
    return beam, pick


@jit(inline="always")
def aim(link: Link, free_gains: NDArray, ladders: NDArray, user: int, draw: float) -> None:
    """The user picks a level by a uniform `draw`, and sends if it has the power to arrive at that level."""
    levels = ladders.sum()
    link.picks[user], link.shares[user] = SILENT, 0.0
    if levels > 0:
        beam, level = place(ladders, min(int(draw * levels), levels - 1))
        if free_gains[beam, user] >= link.powers[level]:
            link.picks[user], link.shares[user] = beam, link.powers[level] / free_gains[beam, user]


@jit(allocates=False)
def decode(link: Link, grant_gains: NDArray, free_gains: NDArray, users: int) -> tuple[int, int, float]:
    """Returns updates delivered, grant-based users decoded, and the Shannon sum rate.

    The senders are among the first `users`, and the picks of those delivered become `DELIVERED`.
    Each grant-based user is decoded first, against all else on its beam. Then grant-free signals are decoded
    while any reaches the threshold. A decoded signal is cancelled from every beam; any other stays.
    """
    picks, shares, residue, undecoded = link.picks, link.shares, link.residue, link.undecoded
    delivered, decoded, rate, needed = 0, 0, 0.0, link.threshold * ROUNDING
    _sum_undecoded(link, free_gains, users)
    for beam in range(len(residue)):
        residue[beam] = 1.0
    for beam in range(len(residue)):
        others = 1 + undecoded[beam]
        for other in range(len(residue)):
            if other != beam:
                others += grant_gains[beam, other]
        if grant_gains[beam, beam] >= needed * others:
            decoded, rate = decoded + 1, rate + np.log2(1 + grant_gains[beam, beam] / others)
        else:
            for other in range(len(residue)):
                residue[other] += grant_gains[other, beam]
    progress = True
    while progress:
        progress = False
        for user in range(users):
            beam = picks[user]
            if beam >= 0:
                own = shares[user] * free_gains[beam, user]
                sinr = own / (residue[beam] + max(undecoded[beam] - own, 0.0))
                if sinr >= needed:
                    picks[user], shares[user], progress = DELIVERED, 0.0, True
                    delivered, rate = delivered + 1, rate + np.log2(1 + sinr)
                    _sum_undecoded(link, free_gains, users)
    return delivered, decoded, rate


@jit(inline="always")
def _sum_undecoded(link: Link, free_gains: NDArray, users: int) -> None:
    """Summed afresh each time, since taking off a strong signal would leave its rounding on the weak ones."""
    for beam in range(len(link.undecoded)):
        total = 0.0
        for user in range(users):
            total += link.shares[user] * free_gains[beam, user]
        link.undecoded[beam] = total
