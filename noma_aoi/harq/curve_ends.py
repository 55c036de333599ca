"""Continues a BLER table past its first and last rows.

A rate's margin is the normal quantile of the chance of success. Against dB, a waterfall is nearly straight
on that scale, so each end is continued along a line.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

from noma_aoi.core.errors import InputError
from noma_aoi.harq.bler_table import HIGHEST_DB, LOWEST_DB, STEP_DB, Table

CERTAIN = 8.5  # the margin that stands for rates of 0 and 1
FITTED_RISE = 2.0  # of the margin: enough to average out noise, too little for the curve to bend much
WIDEST_FIT_DB = 3.0  # so that a rate which is repeated further away is always an error floor
FLATTEST_START = 0.25  # of the steepest slope: the lower end cannot be flat, since nothing decodes at SINR 0


class End(NamedTuple):
    """The line that leaves a table's first or last row."""

    decibels: float
    margin: float
    slope: float  # of the margin, for each dB
    direction: int  # -1 at the lower end, 1 at the upper

    def reaches(self, margin: float) -> float:
        """The SINR in dB at which the line has this margin, or the limit of a table if that comes first."""
        decibels = self.decibels + (margin - self.margin) / self.slope
        return min(max(decibels, LOWEST_DB + STEP_DB), HIGHEST_DB - STEP_DB)


def margins_of(rates: ArrayLike) -> NDArray:
    return np.clip(-ndtri(np.asarray(rates)), -CERTAIN, CERTAIN)


def open_ends(table: Table) -> list[End]:
    """The ends to be continued: those that are not at a rate of 1 or 0, nor an error floor."""
    decibels, margins = np.array(table[0]), margins_of(table[1])
    measured = np.abs(margins) < CERTAIN  # a rate of 0 or 1 says nothing of the slope
    lower_open = measured[0] and decibels[0] > LOWEST_DB + STEP_DB
    upper_open = measured[-1] and decibels[-1] < HIGHEST_DB - STEP_DB
    if not lower_open and not upper_open:
        return []
    if measured.sum() < 2:
        raise InputError(
            "A BLER table that does not run from 1 to 0 needs two rates between them, which give its slope. "
            f"Add rows near {decibels[measured][0]:g} dB."
        )
    decibels, margins, ends = decibels[measured], margins[measured], []
    width, steepest = _steepest_stretch(decibels, margins)
    if lower_open:
        slope = max(_slope(decibels, margins, width), FLATTEST_START * steepest)
        if slope <= 0:
            raise InputError(f"The BLER has no slope to follow below {decibels[0]:g} dB. Add rows there.")
        ends.append(End(decibels[0], margins[0], slope, -1))
    if upper_open and (slope := _slope(decibels[::-1], margins[::-1], width)) > 0:
        ends.append(End(decibels[-1], margins[-1], slope, 1))
    return ends


def continued(table: Table, optimism: float = 0.0) -> Table:
    """The table with rows that close its open ends.

    Each slope is changed by the share `optimism`, in the direction that makes more blocks decode.
    """
    rows = dict(zip(*table, strict=True))
    for end in open_ends(table):
        end = end._replace(slope=end.slope * (1 + end.direction * optimism))
        far = end.reaches(end.direction * CERTAIN)
        rows.setdefault(far, float(ndtr(-end.margin - end.slope * (far - end.decibels))))
        rows |= {LOWEST_DB: 1.0} if end.direction < 0 else {HIGHEST_DB: 0.0}
    decibels, rates = zip(*sorted(rows.items()), strict=True)
    return decibels, rates


def _steepest_stretch(decibels: NDArray, margins: NDArray) -> tuple[float, float]:
    """The fewest dB in which the margin rises by `FITTED_RISE`, or by all it does, and the slope there."""
    rising = np.maximum.accumulate(margins)
    rise = min(FITTED_RISE, rising[-1] - rising[0])
    if rise == 0:
        return WIDEST_FIT_DB, 0.0
    starts = np.flatnonzero(rising[-1] - rising >= rise)
    stops = np.minimum(np.searchsorted(rising, rising[starts] + rise), len(rising) - 1)
    width = float((decibels[stops] - decibels[starts]).min())
    return min(width, WIDEST_FIT_DB), rise / width


def _slope(decibels: NDArray, margins: NDArray, width: float) -> float:
    """The least-squares slope over the rows within `width` dB of the first, and at least two."""
    count = max(np.count_nonzero(np.abs(decibels - decibels[0]) <= width + STEP_DB), 2)
    return float(np.polyfit(decibels[:count] - decibels[0], margins[:count] - margins[0], 1)[0])
