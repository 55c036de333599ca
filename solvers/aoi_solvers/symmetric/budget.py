"""The optimum within a long-run budget on the named cost.

The lower bound comes from the relaxations, with the cost priced. A policy comes from their costs to go, with
the price that it pays in each slot tuned until it just keeps the budget. The probability is continuous, so
that policy needs no lottery: where it jumps between two prices, it takes a value in between.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.prices import PriceSearch
from aoi_solvers.ages.refinement import NOISE
from aoi_solvers.symmetric.problem import EvaluatedPolicy, Problem
from aoi_solvers.symmetric.relaxation import GridRelaxation
from aoi_solvers.symmetric.slot import Pricing
from aoi_solvers.symmetric.tagged import IMPROVEMENTS, TaggedRelaxation

UNSPENT_OF_TOL = 0.1  # the share of the budget that a policy on a grid may leave unused, as a share of tol
FIRST_STEP, LAST_STEP = 0.02, 16.0  # in the logarithm of the price, while it is being bracketed
SETTLED = 1e-6  # a relative change of the cost at which the local search stops


class _OneBudget(PriceSearch[None]):
    """The search for the price of `problem.budget`, which is its unit of cost."""

    def __init__(self, inner: TaggedRelaxation | GridRelaxation, tol: float, price: float) -> None:
        self._problem, self._tol = inner.problem, tol
        prices = np.array([price * self._problem.budget])
        super().__init__(inner, self._problem.resources, np.ones(1), _typical_cost(self._problem), prices)

    def _set_prices(self, prices: NDArray) -> None:
        self._problem.price = float(prices[0]) / self._problem.budget

    def _check_direction(self, prices: NDArray) -> None:
        """Silence is free, so every budget can be met."""


def _typical_cost(problem: Problem) -> float:
    return max(problem.objective(problem.greedy.ages), NOISE)


class BudgetedTagged(_OneBudget):
    """The tagged user's bound, and the best age-independent policy that a local search finds."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self._inner = TaggedRelaxation(problem)
        super().__init__(self._inner, tol, 0.0)

    def _greedy(self) -> tuple[NDArray, None]:
        return np.array([self._inner.spent() / self._problem.budget]), None

    def candidate(self) -> tuple[float, EvaluatedPolicy]:
        return self._age_independent

    @cached_property
    def _age_independent(self) -> tuple[float, EvaluatedPolicy]:
        """Plan a period at the last policy's price, and tune the price to the budget, until they agree."""
        problem = self._problem
        policy = self._within_budget(problem.greedy.costs_to_go, 0.0)
        best = cost = problem.objective(policy.ages)
        kept = policy
        for _ in range(IMPROVEMENTS):
            problem.price, previous = policy.pricing.high, cost
            planned = self._inner.improved(policy.ages.outcomes)
            policy = self._within_budget(planned.costs_to_go, problem.price)
            cost = problem.objective(policy.ages)
            if cost <= best:
                best, kept = cost, policy
            if abs(cost - previous) <= SETTLED * cost or problem.resources.work <= 0:
                break
        return best, kept

    def _within_budget(self, costs_to_go: NDArray, price: float) -> EvaluatedPolicy:
        return within_budget(
            self._problem, partial(self._problem.follow, costs_to_go), price, NOISE, hurried=False
        )

    def refined(self, width: float, goal: float, growth: float) -> "BudgetedGrid | None":
        policy = self._age_independent[1]
        finer = self._inner.on_grid_for(policy.ages.outcomes, width)
        return None if finer is None else BudgetedGrid(finer, self._tol, policy.pricing.high)


class BudgetedGrid(_OneBudget):
    """The bound with all users on a grid, and the policy of the best price so far."""

    def __init__(self, inner: GridRelaxation, tol: float, price: float) -> None:
        super().__init__(inner, tol, price)
        self._inner = inner
        self._costs_to_go = np.zeros(0)  # at the best price
        self._failure: NotExactlySolvable | None = None

    def _greedy(self) -> tuple[NDArray, None]:
        policy = self._inner.greedy()
        if np.array_equal(self._prices, self._best_prices):
            self._costs_to_go = policy.costs_to_go
        return np.array([policy.spent / self._problem.budget]), None

    def sweep(self) -> tuple[float, float]:
        """A policy that cannot be evaluated ends the search, and `candidate` then says why."""
        try:
            return super().sweep()
        except NotExactlySolvable as error:
            self._failure = error
            return self._lower, 0.0

    @property
    def _best_price(self) -> float:
        return float(self._best_prices[0]) / self._problem.budget

    def candidate(self) -> tuple[float, EvaluatedPolicy]:
        if self._failure:
            raise self._failure
        follow, unspent = partial(self._inner.follow, self._costs_to_go), UNSPENT_OF_TOL * self._tol
        policy = within_budget(self._problem, follow, self._best_price, unspent, hurried=True)
        try:
            return self._inner.cost_of(policy), policy
        except NotExactlySolvable:  # on too short a grid, a high price makes it give up on old users
            return np.inf, policy

    def refined(self, width: float, goal: float, growth: float) -> "BudgetedGrid | None":
        self._costs_to_go = np.zeros(0)
        finer = self._inner.refined(width, goal, growth)
        return None if finer is None else BudgetedGrid(finer, self._tol, self._best_price)


def within_budget(
    problem: Problem,
    follow: Callable[[Pricing], EvaluatedPolicy],
    price: float,
    unspent: float,
    hurried: bool,
) -> EvaluatedPolicy:
    """The policy among `follow(pricing)` that keeps the budget, and leaves about the share `unspent` or less.

    The search starts at `price`. The policy leaves more if it keeps the budget at a price of 0, or if it
    is `hurried` and the work runs out.
    """
    kept: list[EvaluatedPolicy] = []  # the one that came closest from below
    prices_within, prices_over = list[float](), list[float]()

    def done() -> bool:
        out_of_work = hurried and problem.resources.work <= 0
        return bool(kept) and (out_of_work or kept[0].spent >= (1 - unspent) * problem.budget)

    @cache
    def excess(pricing: Pricing) -> float:
        """Relative to the middle of the allowed range. It is 0 once done, which ends a search for a root."""
        policy = follow(pricing)
        is_within = policy.spent <= problem.budget
        (prices_within if is_within else prices_over).append(pricing.high)
        if is_within and (not kept or policy.spent >= kept[0].spent):
            kept[:] = [policy]
        return 0.0 if done() else policy.spent / problem.budget - 1 + unspent / 2

    def at_price(price: float) -> float:
        return excess(Pricing(price, price))

    if not price and at_price(0.0) > 0:
        price = _typical_cost(problem) / problem.budget
    low, high = _bracket(at_price, price)
    if prices_over and not done():
        brentq(at_price, low, high, xtol=unspent * high / 2, disp=False)
    if prices_over and not done():  # the spending jumps between two prices
        low = max(prices_over)
        high = min(each for each in prices_within if each > low)
        brentq(lambda share: excess(Pricing(low, high, share)), 0.0, 1.0, xtol=NOISE**2, disp=False)
    return kept[0]


def _bracket(excess: Callable[[float], float], price: float) -> tuple[float, float]:
    """Two prices near `price`: the first overspends or is 0 or right, and the second keeps the budget."""
    low = high = price
    step = FIRST_STEP
    while excess(high) > 0:
        low, high, step = high, high * np.exp(step), min(3 * step, LAST_STEP)
    while low and excess(low) < 0:
        low, high, step = low * np.exp(-step) if step < LAST_STEP else 0.0, low, 3 * step
    return low, high
