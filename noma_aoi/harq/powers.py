"""The power vectors that a network allows, and the size of the model that follows from them."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import comb, isqrt

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import MAX_BITS
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.harq.parameters import HarqParameters

MAX_USERS = 1000
MAX_VECTORS = 500_000
MAX_LISTED_LEVELS = 6_000_000  # vectors times users
MAX_SIDE_STATES = 2_500_000
MAX_STATE_ACTIONS = 60_000_000
MAX_OFFERS = 50_000_000
BYTES_PER_LEVEL = 56  # of the listed vectors
# The peak memory of the search for side states, which is free again before the tables are made.
BYTES_PER_FOUND_SIDE, BYTES_PER_FOUND_PACKET, BYTES_PER_FOUND_OFFER = 400, 24, 24
SMALLER = "Reduce max_rounds, power_levels or the number of users"

Round = tuple[int, ...]  # a message's own level, the sum of the weaker ones, and that of the stronger ones


class PowerVectors:
    """The allowed vectors of levels, by number."""

    def __init__(self, net: HarqParameters) -> None:
        self._net, self.order, self.levels = net, nearest_first(net), power_vectors(net)
        self.weaker, self.stronger = weaker_and_stronger(net, self.levels)
        self.spent = self.levels.sum(1) / net.power_levels  # by vector, as a share of the full power
        self.vectors: list[tuple[int, ...]] = list(map(tuple, self.levels.tolist()))
        self._numbers = {vector: number for number, vector in enumerate(self.vectors)}
        self.residual_splits_sides = net.sic_residual > 0 and len(set(net.totals) - {0}) > 1

    def __len__(self) -> int:
        return len(self.vectors)

    def number(self, powers: Sequence[int]) -> int:
        try:
            return self._numbers[tuple(powers)]
        except (KeyError, TypeError):
            raise not_a_vector(self._net, powers) from None


def not_a_vector(net: HarqParameters, powers: object) -> InputError:
    zeros = " (0 leaves a user unserved)" if net.serve == "any" else ""
    if net.serve == "any" and net.most_served < net.users:
        zeros = f" (0 leaves a user unserved, and at most {net.most_served} may be served)"
    totals = " or ".join(map(str, net.totals))
    return InputError(
        f"{powers!r} is not a power vector: it needs {net.users} whole levels that rise "
        f"with the distance and sum to {totals}{zeros}, such as {first_vector(net)}."
    )


def weaker_and_stronger(net: HarqParameters, levels: NDArray) -> tuple[NDArray, NDArray]:
    """For each of some vectors and each user: the sum of the nearer users' levels, and of the farther."""
    order, weaker = nearest_first(net), np.empty_like(levels)
    weaker[:, order] = levels[:, order].cumsum(1) - levels[:, order]
    return weaker, levels.sum(1, keepdims=True) - levels - weaker


def nearest_first(net: HarqParameters) -> list[int]:
    """The users in the order of decoding strength; equal distances keep the caller's order."""
    return sorted(range(net.users), key=net.distances.__getitem__)


def power_vectors(net: HarqParameters) -> NDArray[np.int64]:
    """All vectors of levels, as (vectors, users): the highest total first, then the most users served."""
    return np.array(list(_each_vector(net)))


def first_vector(net: HarqParameters) -> tuple[int, ...]:
    """Runs start just after new packets on this vector."""
    return tuple(next(_each_vector(net)))


def _each_vector(net: HarqParameters) -> Iterator[list[int]]:
    for total, served in product(reversed(net.totals), _numbers_served(net)):
        for users in combinations(nearest_first(net), served):
            for levels in _rising(total, served, 1):
                vector = [0] * net.users
                for user, level in zip(users, levels, strict=True):
                    vector[user] = level
                yield vector
    if 0 in net.totals:
        yield [0] * net.users


def count_vectors(net: HarqParameters) -> float:
    """The number of power vectors, without listing them."""
    ways, count = np.eye(1, max(net.totals) + 1)[0], float(0 in net.totals)
    for served in range(1, _numbers_served(net).start + 1):
        # ways[m] becomes the number of partitions of m into at most `served` parts.
        for residue in range(served):
            ways[residue::served] = ways[residue::served].cumsum()
        if served in _numbers_served(net):
            spare = np.array(net.totals) - served * (served + 1) // 2
            count += comb(net.users, served) * ways[spare[spare >= 0]].sum()
    return count


def check_counts(net: HarqParameters, memory: float) -> None:
    """Refuse a network whose side states could not be listed, from counts that are upper bounds."""
    most_users = MAX_BITS if net.scheme == "after-nack" and net.max_rounds > 1 else MAX_USERS
    if net.users > most_users:
        raise TooLarge(
            f"This network has {net.users:,} users; the limit under {net.scheme} is {most_users:,}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        vectors = np.float64(count_vectors(net))
        sides, offers = _count_sides(net, vectors, 1), _count_sides(net, vectors, 2)
        # A packet can be sent again only with the vectors that serve its user.
        share = _numbers_served(net).start / net.users
        state_actions = vectors + (sides - 1) * vectors * share if net.max_rounds > 1 else vectors
        limits = (
            ("power vectors", vectors, min(MAX_VECTORS, MAX_LISTED_LEVELS // net.users)),
            ("side states of rounds and power history", sides, MAX_SIDE_STATES),
            ("pairs of a side state and a power vector", state_actions, MAX_STATE_ACTIONS),
            ("pairs of a side state and a choice of packets to repeat", offers, MAX_OFFERS),
        )
    for what, count, limit in limits:
        if count > limit:
            fewer = ", or limit the users in a slot with max_served" if net.most_served > 2 else ""
            raise TooLarge(
                f"This network has up to {count:.3g} {what}; the limit is {limit:,}. {SMALLER}{fewer}."
            )
    needed = (
        vectors * net.users * BYTES_PER_LEVEL
        + sides * (BYTES_PER_FOUND_SIDE + BYTES_PER_FOUND_PACKET * net.users)
        + offers * BYTES_PER_FOUND_OFFER
    )
    check_memory(f"The power vectors and up to {sides:,.0f} side states", needed, memory)


def check_memory(what: str, needed: float, memory: float) -> None:
    if needed > memory:
        raise TooLarge(
            f"{what} need {needed / 1e9:.3g} GB, over the budget of {memory / 1e9:g} GB. "
            f"{SMALLER}, or raise memory_gb."
        )


def _count_sides(net: HarqParameters, vectors: np.float64, ways: int) -> np.float64:
    """At most so many side states, if each packet that can be sent again counts in `ways` ways."""
    users = np.float64(_numbers_served(net).start)
    # With `kept` power vectors or fewer, each packet has had up to that many rounds, or else its last.
    up_to = (ways * np.arange(net.max_rounds) + 1) ** users
    count = np.diff(up_to, prepend=0) @ vectors ** np.arange(net.max_rounds)
    if net.serve == "any":  # with no packet to send again, it still matters who was served
        count += min(vectors, sum(comb(net.users, served) for served in _numbers_served(net)))
    return np.float64(np.inf if np.isnan(count) else count)


def _numbers_served(net: HarqParameters) -> range:
    """Each served user needs a level of its own, so k users need a total of k (k + 1) / 2."""
    most = min(net.most_served, (isqrt(8 * max(net.totals) + 1) - 1) // 2)
    return range(most, 0 if net.serve == "any" else net.users - 1, -1)


def _rising(total: int, parts: int, least: int) -> Iterator[tuple[int, ...]]:
    if parts == 1:
        yield from [(total,)] if total >= least else []
        return
    for first in range(least, (total - parts * (parts - 1) // 2) // parts + 1):
        for rest in _rising(total - first, parts - 1, first + 1):
            yield (first, *rest)
