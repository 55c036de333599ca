"""The state that every method shares: trial values, and the bounds that one backup of them proves.

For any v, let d = Tv - v and let the policy be greedy for v. Then from every state

    min d <= optimal gain <= the policy's gain <= max d                             (Odoni)
    v + min d / (1 - b) <= optimal value <= the policy's value <= v + max d / (1 - b)   (MacQueen)

at discount b. So a method may reach v by any shortcut, and the answer is proven all the same.
"""

import math
import warnings

import numpy as np

from .bellman import OptimalOperator
from .errors import ConvergenceError, PrecisionWarning
from .kernels import Floats
from .model import TabularMDP
from .solutions import AverageSolution, DiscountedSolution

DEFAULT_TOL = 1e-9  # in units of cost, or of the largest cost if that is below 1
USEFUL_WIDTH = 1e-6  # relative; where rounding leaves more than this, the user must know
EPSILON = float(np.finfo(float).eps)


class Search:
    """One solve in progress. A discount of 1 stands for average cost.

    After `back_up`, `low` and `high` are min d and max d, `rounding` is the worst error in either, and
    `greedy` holds the best state-action pair of each state.
    """

    def __init__(self, mdp: TabularMDP, discount: float, tol: float | None, max_iterations: int) -> None:
        self.mdp, self.discount, self.max_iterations = mdp, discount, max_iterations
        self.tol_is_given = tol is not None
        self.tol = DEFAULT_TOL * min(1.0, mdp.largest_cost) if tol is None else tol
        self.horizon = 1.0 if discount == 1 else 1 / (1 - discount)
        self.operator = OptimalOperator(mdp, discount)
        self.values: Floats = np.zeros(mdp.n_states)
        self.moved: Floats = np.empty(mdp.n_states)
        self.greedy = np.empty(mdp.n_states, np.uint32)
        self.low, self.high, self.rounding = -math.inf, math.inf, 0.0
        self.iterations = self.sweeps = self.evaluations = 0

    def back_up(self, step: float) -> None:
        """Bound the optimum from `values`, and leave the next values in `moved`."""
        if self.iterations >= self.max_iterations:
            raise ConvergenceError(
                f"not converged after {self.iterations:,} iterations: the bounds are {self.width:.3g} apart "
                f"and tol is {self.tol:.3g}. Raise max_iterations or tol; if the chain mixes slowly, use "
                "exact policy_iteration"
            )
        self.iterations += 1
        self.low, self.high = self.operator(self.values, self.moved, self.greedy, step)
        # The worst error in d, from the arithmetic and from rows that sum to 1 only within a rounding.
        size = float(max(self.values.max(), -self.values.min()))
        self.rounding = 2 * EPSILON * ((self.mdp.longest_row + 2) * size + 2 * max(self.high, -self.low))
        if not math.isfinite(self.width + size + max(self.high, -self.low) * self.horizon):
            raise ConvergenceError("the values overflow float64; scale the costs down")

    def advance(self) -> None:
        """Go on from the values in `moved`."""
        self.values, self.moved = self.moved, self.values

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def width(self) -> float:
        """Of the proven bounds."""
        return (self.span + 2 * self.rounding) * self.horizon

    @property
    def converged(self) -> bool:
        return self.width <= self.tol

    @property
    def finished(self) -> bool:
        """Converged, or as near as rounding allows."""
        return self.converged or self.span <= self.rounding

    @property
    def usable(self) -> bool:
        """Converged, or at least narrow beside the greedy policy's costs."""
        scale = self.horizon * np.abs(self.mdp.pair_costs.take(self.greedy)).max()
        return self.converged or self.width <= USEFUL_WIDTH * scale

    def solution(self) -> AverageSolution | DiscountedSolution:
        policy = self.mdp.pair_actions.take(self.greedy).astype(np.int64)
        low, high = (self.low - self.rounding) * self.horizon, (self.high + self.rounding) * self.horizon
        middle = low / 2 + high / 2  # their sum could overflow
        work = self.iterations, self.sweeps, self.evaluations
        if self.discount == 1:
            self._report_rounding(middle)
            return AverageSolution(middle, low, high, policy, self.values - self.values[0], *work)
        values = self.values + middle
        self._report_rounding(values)
        return DiscountedSolution(values, self.values + low, self.values + high, policy, *work)

    def _report_rounding(self, answer: float | Floats) -> None:
        if self.converged:
            return
        message = f"float64 rounding keeps the bounds {self.width:.3g} apart, above tol = {self.tol:.3g}"
        if not self.usable:
            raise ConvergenceError(
                f"{message}: the values differ too much between states, as when some are almost cut off "
                "from the rest. Raise tol, or use a (smaller) discount"
            )
        if self.tol_is_given or self.width > USEFUL_WIDTH * max(1, np.abs(answer).min()):
            warnings.warn(f"{message}; they are still true", PrecisionWarning, stacklevel=5)
