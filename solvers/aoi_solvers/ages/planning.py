"""Chooses the next grids: the cheapest pair whose estimated errors sum to a target.

The estimates only steer the search, and their constants were tuned for speed. The bounds hold on any grid.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.axes import Axis, ErrorModel
from aoi_solvers.ages.grading import PERIODS, Grading
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.sensitivity import TINY, Sensitivity

# Fitted to measured errors. A relaxation exploits a short tail, while a policy soon serves an old user.
BOUND_ERROR = ErrorModel(entry=1.1, turn=0.75, tail=1.5, rests=1)
COUNTERS_ERROR = ErrorModel(entry=0.8, turn=0.9, tail=0.25, rests=0, may_coarsen=True)
TRIED_PRICES = 32  # of a cell, from the present error down
LOWEST_PRICE = 1e-4  # as a share of the error sought
TYPICAL_CELLS = 10  # of a user; turns the price of a cell into that of the cells' logarithm
MILDEST_SHRINK = 0.4  # to which a target is eased for error that the estimates miss
LONGEST_SHARED_PERIOD = 64  # without counters; mixtures of policies on a longer clock settle very slowly
MOST_SHORTENING = 4  # of the counters' clock at once; beyond it, a chain mixes far slower than expected
USEFUL_SHRINK = 0.8  # of the error; grids that gain less are not tried, unless they meet the target
EMPTY_SHARE = 0.6  # of a cell for age 1 alone, in a chain: most side states rule that age out
UNCLOCKED_SLOTS = 4  # that a sweep over a chain without a clock is worth


class Grids(NamedTuple):
    """The grid of the values, and the `counters` on which a policy follows the ages if not on that."""

    values: AgeGrid
    counters: AgeGrid | None

    @property
    def tracked(self) -> AgeGrid:
        return self.counters or self.values


class Costs(NamedTuple):
    """What grids cost, as measured on the present ones."""

    backup_work: float  # for each point and phase, like `phase_bytes`
    phase_bytes: float
    settling_work: float  # for each point, like `value_bytes`
    value_bytes: float
    scratch_bytes: float  # those of `value_bytes` that are free again for a chain
    chain_work: float  # for each tracked point and phase, like `chain_bytes`, but without linear systems
    chain_bytes: float
    mixing_work: float  # of the linear systems, if each of their sweeps covered one slot

    def of_values(self, sizes: NDArray, phases: NDArray) -> tuple[NDArray, NDArray]:
        """Work and bytes."""
        work = self.settling_work + self.backup_work * phases
        return sizes * work, sizes * (self.value_bytes + self.phase_bytes * phases)

    def of_chain(self, sizes: NDArray, phases: NDArray) -> tuple[NDArray, NDArray]:
        work = self.chain_work + self.mixing_work / slots_in_sweep(phases)
        return sizes * phases * work, sizes * phases * self.chain_bytes


def slots_in_sweep(phases: NDArray | int) -> NDArray:
    """How far a sweep over a chain carries its mass: once round the clock, or else along the failures."""
    return np.where(phases > 1, phases, UNCLOCKED_SLOTS)


class Options:
    """The `present` grid as option 0, and then finer ones. Arrays are by option."""

    def __init__(
        self, present: AgeGrid, periods: Sequence[int], model: ErrorModel, grading: Grading,
        sensitivities: Sequence[Sensitivity], shrink: float,
    ) -> None:  # fmt: skip
        periods = [period for period in periods if period <= max(present.period, *map(max, present.starts))]
        rules = zip(present.starts, grading.exact_to.tolist(), grading.last, sensitivities, strict=True)
        axes = [Axis(*user, model) for user in rules]
        error = sum(axis.error(present.period) for axis in axes)
        prices = error * np.geomspace(1, LOWEST_PRICE * shrink, TRIED_PRICES)
        self._present, self._periods = present, periods
        self._axes = [axis.finer(np.array(periods), prices) for axis in axes]

        # Errors add up over the users, and so do the logarithms of their cells. Those get a common price.
        self._picks, errors, sizes, filled = [], 0.0, 1.0, 1.0
        for own in self._axes:
            priced = own.errors[:, None] + TYPICAL_CELLS * prices[:, None] * np.log(own.cells)[:, None]
            self._picks.append(priced.argmin(-1))
            errors = errors + np.take_along_axis(own.errors, self._picks[-1], 1)
            cells = np.take_along_axis(own.cells, self._picks[-1], 1)
            is_exact = np.take_along_axis(own.thresholds[..., 0], self._picks[-1], 1) > 1
            sizes, filled = sizes * cells, filled * (1 - EMPTY_SHARE * is_exact / cells)
        filled_now = prod(1 - EMPTY_SHARE * (own[0] == 1) / len(own) for own in present.widths)
        self.densities = np.append(filled_now, filled) / filled_now  # of a chain's nodes, beside the present
        self.errors, self.sizes = np.append(error, errors), np.append(present.size, sizes)
        self.phases = np.append(present.period, np.repeat(periods, TRIED_PRICES)) + model.rests

    def grid(self, option: int) -> AgeGrid:
        """Build an option's grid, and correct its size, which was an estimate until then."""
        grid = self._finer_grid(option) if option else self._present
        self.sizes[option] = grid.size
        return grid

    def _finer_grid(self, option: int) -> AgeGrid:
        period, price = divmod(option - 1, TRIED_PRICES)
        chosen = zip(self._axes, self._picks, strict=True)
        return AgeGrid(
            tuple(own.starts(period, picks[period, price]) for own, picks in chosen), self._periods[period]
        )


def finer_grids(
    present: Grids, grading: Grading, sensitivities: Sequence[Sensitivity], error: float, shrink: float,
    costs: Costs, limits: Resources,
) -> Grids | None:  # fmt: skip
    """Grids that should `shrink` the `error` of the `present` ones, or come as near as `limits` allow."""
    rules = grading, sensitivities, shrink
    periods = [each for each in grading.periods if present.counters or each <= LONGEST_SHARED_PERIOD]
    values = Options(present.values, [0, *periods], BOUND_ERROR, *rules)
    counters = None
    if present.counters:
        periods = [each for each in (1, *PERIODS) if each * MOST_SHORTENING >= present.counters.period]
        own = grading if grading.has_needs else replace(grading, exact_to=np.ones_like(grading.exact_to))
        counters = Options(present.counters, periods, COUNTERS_ERROR, own, sensitivities, shrink)
    tracked = counters or values
    combine = np.add.outer if counters else np.add
    errors = combine(values.errors, counters.errors if counters else 0)
    # Error that the estimates miss comes mostly from tails that are far too short, and goes with them.
    missed = max(error / (errors.flat[0] + TINY), 1)
    shrink = min(shrink * sqrt(missed), max(shrink, MILDEST_SHRINK))
    best, grids = None, None
    while True:  # building a grid corrects its size, so choose again if it then costs too much
        sweeps, value_bytes = costs.of_values(values.sizes, values.phases)
        evaluation, chain_bytes = costs.of_chain(tracked.sizes * tracked.densities, tracked.phases)
        freed = costs.scratch_bytes * values.sizes
        sweeps[0] = evaluation[0] = 0  # what is kept has been paid for
        work, with_chain = combine(sweeps, evaluation), combine(value_bytes - freed, chain_bytes)
        memory = np.maximum(with_chain, combine(value_bytes, np.zeros_like(chain_bytes)))
        is_affordable = (work <= limits.work) & (memory <= limits.memory)
        if best is not None and is_affordable.flat[best]:
            return grids
        best = _cheapest(errors.ravel(), work.ravel(), is_affordable.ravel(), shrink)
        if best is None:
            return None
        options = np.unravel_index(best, errors.shape)
        grids = Grids(values.grid(int(options[0])), counters.grid(int(options[1])) if counters else None)


def _cheapest(errors: NDArray, work: NDArray, is_affordable: NDArray, shrink: float) -> int | None:
    """The affordable option that shrinks the first one's error with the least work, or else comes nearest."""
    shrinks = np.where(is_affordable, errors / (errors[0] or 1), np.inf)
    if errors[0] == 0 or shrinks.min() > max(USEFUL_SHRINK, shrink):
        return None
    return int(np.where(shrinks <= max(shrink, shrinks.min()), work, np.inf).argmin())
