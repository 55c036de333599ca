"""How many updates get through when m users try, exactly, for each set of ladders."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.bernstein import TINY
from aoi_solvers.symmetric.slot import deliveries
from noma_aoi.core.errors import TooLarge
from noma_aoi.sgf.parameters import Ladders

MAX_ENTRIES = 6e7  # half a gigabyte, and with many users minutes to build


def max_deliveries(sets: Sequence[Sequence[int]], users: int) -> int:
    """The most deliveries in one slot, on any of these sets of ladders."""
    return min(max(map(sum, sets)), users)


def table_memory(sets: Sequence[Sequence[int]], users: int) -> float:
    """The bytes that `Collisions.tables` takes, with the smaller tables that it builds them from."""
    entries = checked_entries(sets, users, max_deliveries(sets, users))
    parts = {key[:end] for key in map(_key, sets) for end in range(1, len(key) + 1)}
    parts |= {(levels,) for levels in range(1, max(map(max, sets)))}
    return 8.0 * (entries + sum((users + 1) * (min(sum(part), users) + 1) for part in parts))


def checked_entries(sets: Sequence[Sequence[int]], users: int, most: int) -> int:
    """The size of the tables for up to `most` deliveries. Raises `TooLarge` past the limit."""
    entries = len(sets) * (users + 1) * (most + 1)
    if entries > MAX_ENTRIES:
        raise TooLarge(
            f"The collision tables for {users} users on {len(sets):,} sets of ladders would have {entries:,} "
            f"entries; the limit is {MAX_ENTRIES:,.0f}. Reduce users or the sets (through grant_users or "
            "draws, if they are drawn), or set max_levels."
        )
    return entries


def _key(ladders: Sequence[int]) -> Ladders:
    """What a table depends on: the ladders that have levels, in any order."""
    return tuple(sorted(filter(None, ladders), reverse=True))


class Collisions:
    """Tables [m, k] of the chance of k deliveries when m users each pick a level, for m up to `users`."""

    def __init__(self, rule: str, affordable: NDArray, users: int) -> None:
        self.rule, self.affordable, self.users = rule, affordable, users
        self._known: dict[Ladders, NDArray] = {(): np.ones((users + 1, 1))}

    def tables(self, sets: Sequence[Sequence[int]]) -> NDArray:
        """One table for each set of ladders, padded to the same width."""
        entries = checked_entries(sets, self.users, max_deliveries(sets, self.users))
        result = np.zeros(entries).reshape(len(sets), self.users + 1, -1)
        for row, ladders in zip(result, sets, strict=True):
            table = self._table(_key(ladders))
            row[:, : table.shape[1]] = table
        return result

    def _table(self, ladders: Ladders) -> NDArray:
        if ladders not in self._known:
            if self.rule == "capacity":
                table = self._capacity(ladders)
            elif len(ladders) > 1:
                table = _side_by_side(
                    self._table(ladders[:-1]), self._table(ladders[-1:]), ladders[-1] / sum(ladders)
                )
            else:
                table = self._ladder(ladders[0])
            self._known[ladders] = table
        return self._known[ladders]

    def _affordable(self, level: int) -> float:
        return float(self.affordable[min(level, len(self.affordable) - 1)])

    def _ladder(self, levels: int) -> NDArray:
        """The strongest level beside the ladder under it."""
        chance, picks = self._affordable(levels - 1), np.arange(self.users + 1)
        nobody, one = (1 - chance) ** picks, picks * chance * (1 - chance) ** np.maximum(picks - 1, 0)
        top = np.stack([nobody, one], 1)  # by the users who pick the level: the chance that so many send
        clash = np.where(picks > 1, bdtrc(1, np.maximum(picks, 1), chance), 0.0)  # and that more do
        under = self._table((levels - 1,) if levels > 1 else ())
        if self.rule == "level":
            top[:, 0] += clash
            return _side_by_side(under, top, 1 / levels)
        table = _side_by_side(under, top, 1 / levels)
        # Under `sic`, a clash at the top leaves no delivery, whatever happens below.
        table[:, :1] += _side_by_side(self._table(()), clash[:, None].copy(), 1 / levels)
        return table

    def _capacity(self, ladders: Ladders) -> NDArray:
        """The senders are a binomial share of those who try, and get through unless they are too many."""
        chance = np.mean([self._affordable(level) for levels in ladders for level in range(levels)])
        picks, most = np.arange(self.users + 1), min(sum(ladders), self.users)
        by_senders = np.zeros((1, self.users + 1, most + 1))
        by_senders[0, picks, np.where(picks <= most, picks, 0)] = 1
        return deliveries(by_senders, np.zeros_like(picks), np.full(len(picks), chance), picks)


@jit
def _side_by_side(first: NDArray, second: NDArray, share: float) -> NDArray:
    """The table of two groups of levels that do not interact, when a user picks the second by `share`."""
    rows = len(first)
    result, split = np.zeros((rows, min(first.shape[1] + second.shape[1] - 1, rows))), np.zeros(rows)
    split[0] = 1  # the chance that j of m users pick the second, by Pascal's rule
    for m in range(rows):
        for j in range(m, -1, -1):
            if m:
                split[j] = split[j] * (1 - share) + (split[j - 1] * share if j else 0.0)
                if split[j] <= TINY:
                    split[j] = 0.0
            for theirs in range(min(j + 1, second.shape[1])):
                weight = split[j] * second[j, theirs]
                if weight > TINY:
                    for k in range(min(m - j + 1, first.shape[1])):
                        result[m, np.uint64(k + theirs)] += weight * first[np.uint64(m - j), k]
    return result
