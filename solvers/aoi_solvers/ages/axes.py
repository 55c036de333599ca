"""One user's part of a grid: its estimated error, and the best finer ones.

The cells' width doubles at ascending ages, the *thresholds*. A cell has a price, as a budget does. Each
threshold then weighs the error that it brings against the cells that it saves, and so does the last age.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grading import graded_ages
from aoi_solvers.ages.sensitivity import Sensitivity

TAIL_GROWTH = 8  # the most that a tail grows at once, since a policy that gave up misleads the estimate
SHORTEST_TAIL = 0.6  # the least share of it that is kept
TRIED_AGES = 48  # at which a width may double or a tail may end


class ErrorModel(NamedTuple):
    """How a grid's error follows from a `Sensitivity`."""

    entry: float  # times the loss from the variance that is added as an age enters wider cells
    turn: float  # times the loss from the variance that is added in each turn of the clock
    tail: float  # times the loss past its last age
    rests: int  # phases of the clock beyond its period, in which every age is rounded
    may_coarsen: bool = False  # whether the next axis may have wider cells at some ages


class Axes(NamedTuple):
    """The best axis for each [period of the clock, price of a cell]."""

    errors: NDArray
    cells: NDArray
    thresholds: NDArray  # with a last dimension for the doublings
    ends: NDArray
    last: float  # no older age is needed

    def starts(self, period: int, price: int) -> NDArray:
        return graded_ages(self.thresholds[period, price].tolist(), int(self.ends[period, price]), self.last)


class Axis:
    """One user's present cells, which begin at `starts`. Every finer axis keeps the ages to `exact_to`."""

    def __init__(
        self, starts: NDArray, exact_to: int, last: float, sensitivity: Sensitivity, model: ErrorModel
    ) -> None:
        self._end, self._last, self._model = int(starts[-1]), last, model
        oldest = int(min(last, TAIL_GROWTH * self._end))
        tried = np.geomspace(exact_to, oldest, TRIED_AGES).round().astype(np.int64)
        self._ages = ages = np.union1d(tried, starts[exact_to - 1 :])
        self._widths = 2 ** np.arange(max(oldest.bit_length(), 2))

        _, self._curvature, tail, *_ = sensitivity.at(ages)
        self._tail_errors = model.tail * tail * (ages < last)
        self._later_curvature = np.cumsum((self._curvature * np.diff(ages, append=oldest + 1))[::-1])[::-1]

        cells = np.maximum.accumulate(np.diff(starts)).searchsorted(self._widths[1:])
        earliest_new = np.maximum(self._widths[1:], max(self._end, exact_to + 1))  # no cell outgrows its age
        self._thresholds = np.where(cells < len(starts) - 1, starts[cells], earliest_new)
        # What a cell hides is missing from the next estimates, so none widens beyond the typical age.
        is_free = (
            model.may_coarsen & (cells < len(starts) - 1) & (self._widths[1:] <= sensitivity.typical_age)
        )
        self._earliest = np.where(is_free, exact_to, self._thresholds)

    def _doubling_errors(self, periods: NDArray) -> NDArray:
        """As [period, doubling, tried age of its threshold].

        An age is rounded once as it enters wider cells, and again in each turn of the clock: when the clock
        rests, and when it jumps back before the age has crossed its cell.
        """
        periods, widths, rests = periods[:, None], self._widths, self._model.rests
        # Rounding to a step of s, from anywhere within it, adds a variance of about s**2 / 6.
        on_entry = np.diff(np.minimum(widths, np.maximum(periods, 1)) ** 2 / 6)
        in_a_turn = np.diff(periods * np.maximum(widths - periods, 0) + rests * (widths - 1))
        once, in_each_slot = self._model.entry * on_entry, self._model.turn * in_a_turn / (periods + rests)
        return (once[..., None] * self._curvature + in_each_slot[..., None] * self._later_curvature) / 2

    def error(self, period: int) -> float:
        doublings = np.flatnonzero(self._thresholds < self._end)
        places = self._ages.searchsorted(self._thresholds[doublings])
        rounding = self._doubling_errors(np.array([period]))[0, doublings, places].sum()
        return float(rounding + self._tail_errors[self._ages.searchsorted(self._end)])

    def finer(self, periods: NDArray, prices: NDArray) -> Axes:
        thresholds, rounding_errors = self._best_thresholds(periods, prices)

        # Try each last age, as a last dimension. A doubling halves the cells from its threshold on.
        ages = self._ages
        past = np.maximum(ages - thresholds[..., None], 0)
        cells = ages - (past / self._widths[1:, None]).sum(-2)
        errors = self._tail_errors + (rounding_errors[..., None] * (past > 0)).sum(-2)
        priced = np.where(ages < SHORTEST_TAIL * self._end, np.inf, errors + prices[:, None] * cells)
        ends = priced.argmin(-1)
        return Axes(_picked(errors, ends), np.ceil(_picked(cells, ends)), thresholds, ages[ends], self._last)

    def _best_thresholds(self, periods: NDArray, prices: NDArray) -> tuple[NDArray, NDArray]:
        """The thresholds and their errors, as [period, price, doubling]."""
        ages = self._ages
        is_early = ages < np.minimum(self._earliest, ages[-1])[:, None]
        if self._model.may_coarsen:  # a width is skipped, or else it has a whole cell
            is_early |= (ages > 1) & (ages <= self._widths[:-1, None]) & (ages < ages[-1])
        errors = np.where(is_early, np.inf, self._doubling_errors(periods))[:, None]  # alike for all prices
        cells_before = ages / self._widths[1:, None]  # that an earlier doubling would have saved
        places = (errors + prices[:, None, None] * cells_before).argmin(-1)
        places = np.maximum.accumulate(places, -1)  # a width doubles only after the one before it
        return ages[places], _picked(errors, places)


def _picked(table: NDArray, places: NDArray) -> NDArray:
    """One entry of each row in the last dimension."""
    return np.take_along_axis(table, places[..., None], -1)[..., 0]
