"""The rules that all grids of a problem keep, and its first grid."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid

PERIODS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)  # of a clock
FIRST_PERIOD = 16  # a first clock is no longer than this
WIDE_CELL, WIDE_PERIOD = 256, 128  # unless a cell is this wide; then it is this long
LONG_REACH = 8  # times the exact ages; a first grid that reaches further may need cells that grow faster
WIDTH_FACTORS = (1, 2, 4, 8)  # a first grid's cell is this many times as wide as its first age


@dataclass(frozen=True)
class Grading:
    exact_to: NDArray  # by user: every age up to this is kept, and in a longer grid the next one too
    last: NDArray  # by user: no older age is needed
    cycle: int  # the length of the cycle that an optimal policy may run in
    has_needs: bool = False  # whether young ages forbid some actions, so that counters must keep them too
    has_clock: bool = True  # whether grids may slide

    @property
    def periods(self) -> list[int]:
        """The clocks that are out of step with the policy's cycle. With others, sweeps barely settle."""
        return [period for period in PERIODS if self.has_clock and gcd(period + 1, self.cycle) == 1]

    def first_grid(self, reach: NDArray, size: float, max_size: float, unclocked_width: int) -> AgeGrid:
        """Cells that double in width out to each user's `reach`, or grow faster to stay within `size`.

        Only the exact ages are kept if the fastest growth passes `max_size`, or if doubling passes `size`
        and the reach is short. There is a clock if a cell is wider than `unclocked_width`.
        """
        is_long = reach.max() > LONG_REACH * self.exact_to.max()
        users = list(zip(self.exact_to.tolist(), np.minimum(reach, self.last), self.last, strict=True))
        for factor in WIDTH_FACTORS if is_long else WIDTH_FACTORS[:1]:
            starts = tuple(_growing_ages(*user, factor) for user in users)
            if prod(map(len, starts)) <= (max_size if factor == WIDTH_FACTORS[-1] else size):
                break
        else:
            return AgeGrid.full(self.exact_to.tolist())
        widest = max(np.diff(own).max() for own in starts)
        wanted = min(widest, FIRST_PERIOD) if widest < WIDE_CELL else WIDE_PERIOD
        period = next((each for each in self.periods if each >= wanted), max(self.periods, default=0))
        return AgeGrid(starts, period if widest > unclocked_width else 0)


def _growing_ages(exact_to: int, end: float, last: float, factor: int) -> NDArray:
    ages = list(range(1, exact_to + 1 + (exact_to < end)))
    while ages[-1] < end:
        width = 1 << (int(min(factor * ages[-1], end)).bit_length() - 1)  # a power of two
        ages.append(int(min(ages[-1] + width, last)))
    return np.array(ages)


def graded_ages(thresholds: Sequence[int], end: int, last: float) -> NDArray:
    """Ages from 1 to `end` or just past it, but not past `last`. Their step doubles at each threshold."""
    ages = [1]
    while ages[-1] < end:
        ages.append(int(min(ages[-1] + 2 ** bisect_right(thresholds, ages[-1]), last)))
    return np.array(ages)
