"""How a policy with finitely many internal states follows the ages: by a clock, and a cell for each user."""

from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.grid import AgeGrid, Ages, Landings, holding_cells

MAX_POINTS = 2**62  # a point's number is an int64
PAST_LAST_AGE = 4  # the ages in the last cell lie past its start by about this fraction of it


class Tracker(NamedTuple):
    """A cell moves to its landing after each slot. A fractional landing is rounded at random."""

    shape: NDArray  # cells, by user
    landings: Landings  # by phase of the clock
    offsets: NDArray  # [phase, user, cell]; their sum over the users is the point in the table of decisions


def tracker_on(grid: AgeGrid, fresh_ages: NDArray) -> Tracker:
    """The tracker whose cells are those of the table of decisions, and which rounds without bias."""
    steps = pairwise(grid.ages(phase) for phase in range(grid.phases + 1))
    older, fresh = zip(*(grid.landings(*step, fresh_ages) for step in steps), strict=True)
    offsets = [_offsets(grid, grid.starts)] * grid.phases
    return Tracker(np.array(grid.shape), Landings(np.array(older), np.array(fresh)), np.array(offsets))


def counting_tracker(counters: AgeGrid, grid: AgeGrid, fresh_ages: NDArray) -> Tracker:
    """The tracker on the cells of `counters`, which looks its estimates of the ages up on `grid`.

    An age moves on to the next cell whenever the clock's phase is a multiple of its cell's width. So it is
    known to within that width, and the error does not add up from cell to cell as that of random rounding
    does. Only a cell that is wider than the clock's period is left at random.
    """
    period = counters.period
    estimates = [_estimates(counters, phase) for phase in range(period)]
    older, fresh, offsets = [], [], []
    for phase in range(period):
        landings = counters.landings(counters.ages(phase), counters.ages(phase + 1), fresh_ages)
        older.append(landings.older if phase == period - 1 else np.ceil(landings.older))
        fresh.append(_nearest_cells(estimates[(phase + 1) % period], fresh_ages))
        offsets.append(_offsets(grid, estimates[phase]))
    return Tracker(np.array(counters.shape), Landings(np.array(older), np.array(fresh)), np.array(offsets))


def _estimates(counters: AgeGrid, phase: int) -> Ages:
    """The mean age in each cell. An age enters a wider cell early, by half of the extra width on average."""
    estimates = []
    for ages, widths in zip(counters.ages(phase), counters.widths, strict=True):
        lead = np.maximum.accumulate(np.minimum(widths, counters.period)) // 2
        own = np.maximum(ages - lead, np.arange(len(ages)) + 1)
        own[0] = (1 + ages[0]) // 2  # the first cell fills up from age 1
        own[-1] += own[-1] // PAST_LAST_AGE
        estimates.append(own)
    return estimates


def _nearest_cells(estimates: Ages, fresh_ages: NDArray) -> NDArray:
    by_user = [abs(own - ages[:, None]).argmin(1) for own, ages in zip(estimates, fresh_ages.T, strict=True)]
    return np.stack(by_user, 1).astype(float)


def _offsets(grid: AgeGrid, ages: Ages) -> NDArray:
    if grid.size > MAX_POINTS:
        raise NotExactlySolvable(f"a grid of shape {grid.shape} has over {MAX_POINTS:.3g} points to number")
    offsets = np.zeros((len(ages), max(map(len, ages))), np.int64)
    for user, cells in enumerate(holding_cells(grid, ages)):
        offsets[user, : len(cells)] = cells * prod(grid.shape[user + 1 :])
    return offsets
