"""The distribution of ladders, as given or from seeded channel draws."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.sgf.parameters import Ladders, SgfParameters
from noma_aoi.sgf.physical import batch_size, draw_slots, level_powers

BATCHES = 10  # of the draws, for the sampling error
MAX_SETS = 50_000  # each is a side state, in which every state must be solved
REMEMBERED = 32  # distributions, so that a sweep over the access layer draws its channels once
PACKED_BASE, PACKED_LADDERS = 128, 8  # so many ladders, each shorter than the base, fit in one integer
# The parameters that the draws depend on.
RADIO = (
    "grant_users antennas target_rate beamformer ladder max_levels power_dbm noise_dbm spread_m "
    "rician_factor path_loss_db path_loss_exponent margin_db draws channel_seed"
).split()


class LadderDistribution(NamedTuple):
    """The sets of ladders that a slot can have, likeliest first."""

    ladders: NDArray  # [set, grant-based user]: levels, padded with zeros
    chances: NDArray
    affordable: NDArray  # by level, weakest first
    served: float  # mean grant-based users served
    batches: tuple[tuple[NDArray, NDArray], ...] = ()  # chances and affordable from each part of the draws

    @property
    def mean_levels(self) -> float:
        return float(self.chances @ self.ladders.sum(1))

    def as_dict(self) -> dict[Ladders, float]:
        return dict(zip(map(tuple, self.ladders.tolist()), self.chances.tolist(), strict=True))


def radio_of(net: SgfParameters) -> SgfParameters:
    """A network with the same draws, and defaults otherwise."""
    return type(net)(**{name: getattr(net, name) for name in RADIO})


def batch_lengths(net: SgfParameters) -> NDArray:
    """The draws in each of the `BATCHES`."""
    return np.diff(np.arange(BATCHES + 1) * net.draws // BATCHES)


def ladder_distribution(net: SgfParameters) -> LadderDistribution:
    if net.ladders is not None:
        return _given(net)
    radio = radio_of(net)
    drawn = _drawn(radio) if callable(net.beamformer) else _remembered(radio)  # a learner's beams change
    if net.affordable is None:
        return drawn
    if len(net.affordable) < drawn.ladders.max():
        raise InputError(
            f"affordable needs a value for each of the {drawn.ladders.max()} levels of the longest ladder "
            f"that the channels gave, not {len(net.affordable)}. Add values, or set max_levels."
        )
    affordable = np.array(net.affordable)
    batches = tuple((chances, affordable) for chances, _ in drawn.batches)
    return drawn._replace(affordable=affordable, batches=batches)


def _given(net: SgfParameters) -> LadderDistribution:
    given = net.given_ladders
    sets = sorted(given, key=given.__getitem__, reverse=True)
    counts, chances = np.array([len(each) for each in sets]), np.array([given[each] for each in sets])
    ladders = np.array([each + (0,) * (counts.max() - len(each)) for each in sets]).clip(0, net.max_levels)
    chances /= chances.sum()
    affordable = np.array(net.affordable or [1.0] * max(ladders.max(), 1))
    served = chances @ counts if net.served_users is None else net.served_users
    return LadderDistribution(ladders, chances, affordable, float(served))


def load_matched(levels: NDArray, users: ArrayLike) -> NDArray:
    """The probability at which `users` bring one try for each level, as far as they can."""
    return np.minimum(levels / np.maximum(users, 1), 1)


def longest_first(ladders: NDArray) -> NDArray:
    """Drawn ladders as a policy sees them: beams are alike, so their order says nothing."""
    return -np.sort(-ladders, 1)


def distinct(ladders: NDArray) -> tuple[list[Ladders], NDArray]:
    """The distinct rows, and each row's place among them."""
    if ladders.shape[1] > PACKED_LADDERS:
        rows, places = np.unique(ladders, axis=0, return_inverse=True)
        return list(map(tuple, rows.tolist())), places.ravel()
    packed = ladders @ PACKED_BASE ** np.arange(ladders.shape[1])  # far quicker to sort than rows
    _, first, places = np.unique(packed, return_index=True, return_inverse=True)
    return list(map(tuple, ladders[first].tolist())), places


def _drawn(net: SgfParameters) -> LadderDistribution:
    rng, powers, size = np.random.default_rng(net.channel_seed), level_powers(net), batch_size(net, 1)
    lengths = batch_lengths(net)
    counts: list[Counter[Ladders]] = [Counter() for _ in lengths]
    total: Counter[Ladders] = Counter()
    reached = np.zeros((BATCHES, len(powers) + 1))  # how often a user has the power for just so many levels
    served = 0
    for batch, length in enumerate(lengths):
        for first in range(0, length, size):
            slots = draw_slots(net, rng, min(size, length - first), 1)
            sets, places = distinct(longest_first(slots.ladders))
            found = dict(zip(sets, np.bincount(places).tolist(), strict=True))
            counts[batch].update(found)
            total.update(found)
            highest = powers.searchsorted(slots.free_gains.ravel(), "right")
            reached[batch] += np.bincount(highest, minlength=len(powers) + 1)
            served += int((slots.budgets >= 0).sum())
            if len(total) > MAX_SETS:
                raise TooLarge(
                    f"The channels give more than {MAX_SETS:,} different sets of ladders. "
                    "Reduce grant_users or draws, or set max_levels."
                )
    sets = [each for each, _ in total.most_common()]
    chances = np.array([[count[each] for each in sets] for count in counts]) / lengths[:, None]
    at_least = reached[:, ::-1].cumsum(1)[:, ::-1]
    affordable = at_least[:, 1:] / (net.grant_users * lengths[:, None])
    shares, batches = lengths / net.draws, tuple(zip(chances, affordable, strict=True))
    return LadderDistribution(
        np.array(sets), shares @ chances, (shares @ affordable).clip(0, 1), served / net.draws, batches
    )


_remembered = lru_cache(REMEMBERED)(_drawn)
