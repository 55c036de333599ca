"""A lower bound within long-run budgets, by Lagrangian relaxation and a search for the best prices.

For any prices of at least 0, a lower bound on the mean of (age + prices · costs), less prices · budgets, is a
lower bound within the budgets. That function of the prices is concave, and each greedy policy gives a plane
that touches it from above. Kelley's method goes to the prices at which those planes peak.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.refinement import NOISE, STALL, Relaxation, Resources

FIRST_ACCURACY = 0.01  # the relative slack to which the first prices are solved
ACCURACY_OF_GAP = 0.2  # and later ones, as a share of the gap between the planes' peak and the lower bound
FIRST_RANGE, WARM_RANGE, WIDENING = 2.0, 1.25, 3.0  # factors on the range in which the next prices may lie
MAX_PRICE = 1e12  # over the first range: a budget that needs more is met only in the limit
MAX_EXCESS = 1e8  # over a limit; a steeper plane would break the linear programme, and is flattened to this
PLANES_KEPT = 8  # for each budget, besides those that meet at the peak
LP_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}

P = TypeVar("P")


@dataclass(frozen=True)
class Plane(Generic[P]):
    """A greedy policy. At any prices, its Lagrangian is `objective` + prices · (`spent` - limits)."""

    objective: float  # on the grid, without the prices
    spent: NDArray
    policy: P


class PriceSearch(ABC, Generic[P]):
    """A sweep solves the `inner` relaxation at one set of prices, and moves to the next.

    Costs are in units in which each of the `limits` is about 1. `typical_cost` is the size of the objective,
    and `prices` are a guess at the best ones. A subclass adds a relaxation's `candidate` and `refined`.
    """

    def __init__(
        self,
        inner: Relaxation[object],
        resources: Resources,
        limits: NDArray,
        typical_cost: float,
        prices: NDArray | None = None,
    ) -> None:
        self._sweep_inner, self._resources = inner.sweep, resources
        self._limits, self._typical_cost = limits, typical_cost
        self.size, self.exact = inner.size, inner.exact
        self._prices = np.zeros(len(limits)) if prices is None else prices
        self._low, self._high = self._prices / WARM_RANGE, self._prices * WARM_RANGE
        self._planes: list[Plane[P]] = []
        self._lower, self._gap = -np.inf, np.inf
        self._best_prices = self._prices
        self._scale = 0.0  # of the objective

    @abstractmethod
    def _set_prices(self, prices: NDArray) -> None:
        """Make the inner relaxation charge these prices."""

    @abstractmethod
    def _greedy(self) -> tuple[NDArray, P]:
        """What the inner relaxation's present policy spends, and what is to be kept of that policy."""

    @abstractmethod
    def _check_direction(self, prices: NDArray) -> None:
        """Raise `Infeasible` if these prices prove that the budgets cannot be met."""

    def sweep(self) -> tuple[float, float]:
        limits, prices = self._limits, self._prices
        lower, slack = self._solve_at(prices)
        if lower - prices @ limits > self._lower:
            self._lower, self._best_prices = lower - prices @ limits, prices
        spent, policy = self._greedy()
        spent = np.minimum(spent, limits + MAX_EXCESS)
        self._planes.append(Plane(lower + slack - prices @ spent, spent, policy))
        if not self._scale:
            self._scale = max(abs(self._planes[0].objective), self._typical_cost * NOISE)
            self._high = np.where(self._high, self._high, FIRST_RANGE * max(self._scale, self._typical_cost))
        self._scale = max(self._scale, self._lower)  # without the budgets, the optimum may be 0
        self._gap = max(self._move_prices() - self._lower, 0.0)
        return float(self._lower), float(self._gap)

    def _solve_at(self, prices: NDArray) -> tuple[float, float]:
        self._set_prices(prices)
        least_slack, idle_sweeps = np.inf, 0
        while idle_sweeps <= STALL:
            lower, slack = self._sweep_inner()
            size = max(abs(lower - prices @ self._limits), self._lower)
            if slack <= min(FIRST_ACCURACY * size, ACCURACY_OF_GAP * self._gap) or self._resources.work <= 0:
                break
            least_slack, idle_sweeps = (slack, 0) if slack < least_slack else (least_slack, idle_sweeps + 1)
        return lower, slack

    def _move_prices(self) -> float:
        """Go to the planes' peak within the range. Returns its height, or infinity if it may lie outside."""
        objectives, excess = self._objectives_and_excess()
        # The variables are the prices, then the height.
        ranges = [*zip(self._low / self._scale, self._high / self._scale, strict=True), (None, None)]
        rows = np.column_stack([-excess, np.ones(len(excess))])
        peak = linprog(-np.eye(len(ranges))[-1], rows, objectives, bounds=ranges, options=LP_OPTIONS)
        if not peak.success:
            raise NotExactlySolvable(f"the search for prices failed: {peak.message}", "precision")
        self._prices = np.maximum(peak.x[:-1], 0) * self._scale
        shares = -peak.ineqlin.marginals
        overspent = shares @ excess
        too_low, too_high = overspent > NOISE, (overspent < -NOISE) & (self._low > 0)
        if too_low.any():
            self._check_direction(self._prices / self._prices.max())
            if self._high.max() > MAX_PRICE * self._scale:
                raise NotExactlySolvable("no policy was found within the budgets", "precision")
        self._high = np.where(too_low, self._high * WIDENING, self._high)
        self._low = np.where(too_high, 0.0, self._low)
        recent = len(self._planes) - PLANES_KEPT * len(self._prices)
        self._planes = [
            plane for number, plane in enumerate(self._planes) if shares[number] > 0 or number >= recent
        ]
        return np.inf if too_low.any() or too_high.any() else peak.x[-1] * self._scale

    def _objectives_and_excess(self) -> tuple[NDArray, NDArray]:
        objectives = np.array([plane.objective for plane in self._planes]) / self._scale
        return objectives, np.array([plane.spent for plane in self._planes]) - self._limits
