"""Grids of start ages, and the numbering of the states of alike users on them."""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from aoi_solvers.ages.grid import positions
from aoi_solvers.jit import jit
from aoi_solvers.symmetric.model import Cycle


class Rounding(NamedTuple):
    """Each age as the point `below`, or the next one with chance `weight`, and its `excess` past the last."""

    below: NDArray
    weight: NDArray
    excess: NDArray


class Tracking(NamedTuple):
    """All that compiled code needs to follow users on a `StartGrid` and to number their state."""

    ranks: NDArray  # [place, symbol]: the terms whose sum is a state's number
    offsets: NDArray  # by phase: the number of its first state
    delivered_symbol: NDArray  # by phase; the next symbol down is taken with chance `delivered_weight`
    delivered_weight: NDArray
    next_symbol: NDArray  # by symbol, at the period's end; the next one up is taken with chance `next_weight`
    next_weight: NDArray


class NearestSymbols(NamedTuple):
    """`StartGrid.nearest` for compiled code: by [phase, cell], the cell's first true age and its symbol."""

    first_ages: NDArray
    symbols: NDArray


@dataclass(frozen=True, eq=False)
class StartGrid:
    """Start ages kept at `points`; any other is rounded to its neighbours at random, without bias.

    Each user has a *symbol*. While it waits, that is the index of its start age. Once it is delivered, it
    is a later one that stands for its next start age, oldest first. A state is a multiset of symbols.
    They are numbered in colexicographic order, so each phase's states come first among the next phase's.
    """

    cycle: Cycle
    points: NDArray

    def rounding(self, ages: NDArray) -> Rounding:
        excess = np.maximum(ages - self.points[-1], 0)
        weight, below = np.modf(positions(ages - excess, self.points))
        return Rounding(below.astype(np.int64), weight, excess.astype(float))

    @cached_property
    def after_delivery(self) -> Rounding:
        """By phase: where a delivery leads."""
        return self.rounding(self.cycle.restarts)

    @cached_property
    def after_miss(self) -> Rounding:
        """By point: where a miss leads."""
        return self.rounding(self.points + self.cycle.period)

    @cached_property
    def meaning(self) -> NDArray:
        """The point that each symbol stands for."""
        oldest = self.after_delivery.below[0] + (self.after_delivery.weight[0] > 0)
        return np.append(
            np.arange(len(self.points)), np.arange(oldest, self.after_delivery.below[-1] - 1, -1)
        )

    def _symbol_if_delivered(self, next_point: NDArray) -> NDArray:
        """The symbol of a delivered user whose next start age is at `next_point`."""
        return len(self.meaning) - 1 - (next_point - self.after_delivery.below[-1])

    @cached_property
    def delivered_symbol(self) -> NDArray:
        """By phase: the symbol of a user delivered then, if its next start age is rounded down."""
        return self._symbol_if_delivered(self.after_delivery.below)

    @cached_property
    def alphabets(self) -> list[int]:
        """The number of symbols in use before each slot, and after the last."""
        return [len(self.points), *(self.delivered_symbol + 1).tolist()]

    def sizes(self, users: int) -> list[int]:
        """The number of states before each slot, and after the last."""
        return [comb(symbols + users - 1, users) for symbols in self.alphabets]

    @cached_property
    def tracking(self) -> Tracking:
        users, symbols, waiting = self.cycle.users, len(self.meaning), len(self.points)
        ranks = np.array([[comb(s + i, i + 1) for s in range(symbols)] for i in range(users)])
        return Tracking(
            ranks,
            np.cumsum([0, *self.sizes(users)[:-1]]),
            self.delivered_symbol,
            self.after_delivery.weight,
            np.append(self.after_miss.below, self.meaning[waiting:]),
            np.append(self.after_miss.weight, np.zeros(symbols - waiting)),
        )

    @property
    def tracks_true_ages(self) -> bool:
        """Whether no start age up to the last point is rounded. Transient ones count if age 1 is a point."""
        start_ages = self.cycle.start_ages(int(self.points[-1]), transient=self.points[0] == 1)
        return bool(np.isin(start_ages, self.points).all())

    def compute_cell_starts(self, phase: int) -> NDArray:
        """The first age of each range of true ages that `nearest` does not tell apart at this `phase`."""
        return np.append(np.arange(1, phase + 2), phase + 1 + (self.points[1:] + self.points[:-1]) // 2)

    @cached_property
    def nearest_symbols(self) -> NearestSymbols:
        """Each phase's row is padded with its last cell."""
        phases = range(self.cycle.period)
        first_ages = np.array(
            [np.pad(self.compute_cell_starts(phase), (0, phases[-1] - phase), "edge") for phase in phases]
        )
        return NearestSymbols(first_ages, self.find_symbols(np.array(phases), first_ages))

    def nearest(self, phases: NDArray, ages: NDArray) -> NDArray:
        """The number, over all phases, of the state nearest to each row of true `ages`."""
        return self.number_states(phases, self.find_symbols(phases, ages))

    def number_states(self, phases: NDArray, symbols: NDArray) -> NDArray:
        """The number, over all phases, of the state that each row of `symbols` forms."""
        ranks = self.tracking.ranks[np.arange(self.cycle.users), np.sort(symbols, 1)]
        return self.tracking.offsets[phases] + ranks.sum(1)

    def find_symbols(self, phases: NDArray, ages: NDArray) -> NDArray:
        """The symbol nearest to each of the true `ages`, which have a row for each of `phases`."""
        cycle, phase = self.cycle, phases[:, None]
        waits = ages > phase
        starts = np.where(waits, ages - phase, ages + cycle.growth * (cycle.period - phase))
        point = ((self.points[1:] + self.points[:-1]) / 2).searchsorted(starts)
        in_use = np.take(self.alphabets, phase)
        delivered = np.clip(self._symbol_if_delivered(point), len(self.points), in_use - 1)
        return np.where(waits, point, delivered)

    def ages(self, phases: NDArray, symbols: NDArray) -> NDArray:
        """The ages, ascending, that each row of `symbols` stands for."""
        starts, cycle, phase = self.points[self.meaning[symbols]], self.cycle, phases[:, None]
        delivered = np.clip(starts - cycle.growth * (cycle.period - phase), 1, np.maximum(phase, 1))
        return np.sort(np.where(symbols < len(self.points), starts + phase, delivered), 1)


@register_jitable
def advance_symbol(
    tracking: Tracking, phase: int, symbol: int, is_delivered: bool, rng: np.random.Generator
) -> int:
    """A user's symbol after the slot at `phase`, under the random rounding of the exact evaluation."""
    if is_delivered:
        symbol = tracking.delivered_symbol[phase] - (rng.random() < tracking.delivered_weight[phase])
    if phase + 1 == len(tracking.delivered_symbol):
        symbol = tracking.next_symbol[symbol] + (rng.random() < tracking.next_weight[symbol])
    return symbol


@jit(inline="always")
def rank(ranks: NDArray, symbols: NDArray) -> int:
    """The number of a state within its phase. Sorts `symbols` in place, by insertion."""
    number = 0
    for i in range(1, len(symbols)):
        moved, j = symbols[i], i
        while j and symbols[j - 1] > moved:
            symbols[j], j = symbols[j - 1], j - 1
        symbols[j] = moved
    for i in range(len(symbols)):
        number += ranks[i, symbols[i]]
    return number
