"""The optimum within long-run budgets on the named costs.

`prices` gives the lower bound. The policies whose planes meet at its peak are then mixed.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.evaluation import Evaluated
from aoi_solvers.ages.grid import AgeGrid, holding_points
from aoi_solvers.ages.mixing import (
    Occupation,
    mixed_controller,
    occupation_of,
    uniform_controller,
    uniform_mixture,
)
from aoi_solvers.ages.prices import LP_OPTIONS, MAX_EXCESS, Plane, PriceSearch
from aoi_solvers.ages.problem import FULL_GRID_BYTES, Problem
from aoi_solvers.ages.refinement import NOISE, Infeasible, Starved
from aoi_solvers.ages.relaxation import GridRelaxation
from aoi_solvers.ages.side_states import least_mean_cost
from aoi_solvers.ages.true_ages import fits_true_ages

MARGIN = 1e-10  # of a budget that is left unused, so that rounding does not carry a policy over it
LEAST_SHARE = 5 * MARGIN  # a policy with less is there only for the margin
DOMINANT_PRICE = 1e4  # against a delivery's worth of 1, when asking whether a budget allows any
BRIDGE_SHARES = (0.5, 0.1, 0.01, 1e-3, 1e-4)
SAME_SPENDING = 1e-6  # a mixture that misses its planned costs by more has kept to some of its policies
TRUE_AGE_STATES = 5e5  # up to so many, each price's policy is still quick to evaluate on every age


class Budgets:
    """Limits on some of the named costs. Here costs are in units in which a limit is about 1."""

    def __init__(self, problem: Problem, at_most: Mapping[int, float]) -> None:
        """Raises `Infeasible` or `Starved` if one limit, or the sum of all, shows that."""
        self._tables, self._columns, limits = problem.tables, list(at_most), np.array(list(at_most.values()))
        self._users_to_serve = np.flatnonzero(problem.tables.weights * problem.costs.slopes).tolist()
        magnitudes = np.abs(problem.tables.action_costs[:, self._columns])
        smallest = magnitudes.min(0, initial=np.inf, where=magnitudes > 0)
        self._units = np.where(limits, np.abs(limits), np.where(smallest < np.inf, smallest, 1.0))
        self.limits = limits / self._units
        for direction in *np.eye(len(limits)), *([np.ones(len(limits))] if len(limits) > 1 else []):
            self.check_direction(direction)

    def prices_of_all(self, prices: NDArray) -> NDArray:
        """The price of each of the tables' named costs, in its own unit."""
        result = np.zeros(self._tables.action_costs.shape[1])
        result[self._columns] = prices / self._units
        return result

    def spent(self, evaluated: Evaluated, occupancy: NDArray | None = None) -> NDArray:
        occupancy = evaluated.ages.occupancy if occupancy is None else occupancy
        return evaluated.reachable.mean_action_costs(self._tables, occupancy)[self._columns] / self._units

    def are_kept(self, evaluated: Evaluated) -> bool:
        """Whether every long run keeps them, whichever closed class it ends in, and not just their mean."""
        classes, occupancy = evaluated.ages.classes, evaluated.ages.occupancy
        parts = (occupancy * (classes == number) for number in range(classes.max() + 1))
        return all(
            (self.spent(evaluated, part) <= (self.limits + NOISE) * part.sum()).all() for part in parts
        )

    def check_direction(self, prices: NDArray) -> None:
        """Raise `Infeasible` if these prices prove that the budgets cannot be met.

        Raise `Starved` if they prove that the budgets leave nothing with which to deliver to some user.
        """
        tables, weights = self._tables, self.prices_of_all(prices)
        allowed, largest = prices @ self.limits + NOISE * prices.sum(), weights.max()
        priced = tables.action_costs @ weights
        if (least := least_mean_cost(tables, priced, allowed)) > allowed:
            raise Infeasible(weights / largest, least / largest)
        allowed = DOMINANT_PRICE * prices @ self.limits - MARGIN
        for user in self._users_to_serve:
            if (
                least_mean_cost(tables, DOMINANT_PRICE * priced - tables.delivery_chances[:, user], allowed)
                > allowed
            ):
                raise Starved(user)


class Greedy(NamedTuple):
    """What mixing needs of a greedy policy."""

    controller: Controller
    occupation: Occupation


class BudgetedRelaxation(PriceSearch[Greedy]):
    """A grid's relaxation within the budgets.

    A policy that rounds the ages spends a little more or less when it is called on the true ones. So its
    policies keep every age up to the grid's last: at once if that is cheap, and else when they meet `tol`.
    """

    def __init__(
        self, inner: GridRelaxation, budgets: Budgets, tol: float, prices: NDArray | None = None
    ) -> None:
        super().__init__(inner, inner.problem.resources, budgets.limits, inner.problem.typical_cost, prices)
        self._inner, self._budgets, self._tol = inner, budgets, tol
        problem, oldest = inner.problem, [int(starts[-1]) for starts in inner.grids.values.starts]
        state_count = problem.tables.sides * prod(oldest)
        self._full_grid = (
            AgeGrid.full(oldest) if state_count * FULL_GRID_BYTES <= problem.resources.memory else None
        )
        self._tracks_true_ages = self._full_grid is not None and state_count <= TRUE_AGE_STATES

    def _set_prices(self, prices: NDArray) -> None:
        self._inner.set_prices(self._budgets.prices_of_all(prices))

    def _greedy(self) -> tuple[NDArray, Greedy]:
        return self._follow_greedy(self._inner.greedy())

    def _follow_greedy(self, controller: Controller) -> tuple[NDArray, Greedy]:
        if self._tracks_true_ages and self._full_grid:
            points = holding_points(controller.grid, self._full_grid.starts)
            controller = Controller(self._full_grid, controller.decisions.take(points, 1))
        greedy = self._inner.follow(controller)
        spent = self._budgets.spent(greedy)
        self._inner.evaluator.charge(greedy)
        return spent, Greedy(greedy.controller, occupation_of(greedy))

    def _check_direction(self, prices: NDArray) -> None:
        self._budgets.check_direction(prices)

    def _shares(self, room: NDArray | float = 0.0) -> NDArray | None:
        """The best shares of time for the policies, whose excess over the limits may be `room`."""
        objectives, excess = self._objectives_and_excess()
        # A flattened plane understates its policy's costs, so that policy gets no share.
        ranges = [(0, 0 if row.max() >= MAX_EXCESS - 1 else None) for row in excess]
        for margin in MARGIN, 0.0, -MARGIN:
            allowed = np.broadcast_to(room - margin, excess.shape[1])
            found = linprog(
                objectives, excess.T, allowed, np.ones((1, len(excess))), [1], ranges, options=LP_OPTIONS
            )
            if found.success:
                return np.where(found.x > LEAST_SHARE, found.x, 0)
        return None

    def candidate(self) -> tuple[float, Controller]:
        cost, controller = self._mix_policies()
        if self._tracks_true_ages or not self._full_grid or cost > self._lower * (1 + self._tol):
            return cost, controller
        evaluated = self._inner.evaluator.recall(controller)
        if not fits_true_ages(self._inner.problem, evaluated, self._full_grid, len(self._planes)):
            return cost, controller
        self._tracks_true_ages, rounded_planes = True, self._planes
        try:
            self._planes = [
                Plane(plane.objective, *self._follow_greedy(plane.policy.controller))
                for plane in rounded_planes
            ]
            return self._mix_policies()
        except NotExactlySolvable:
            self._tracks_true_ages, self._planes, self._inner.evaluator.last = (
                False,
                rounded_planes,
                evaluated,
            )
            return cost, controller

    def _mix_policies(self) -> tuple[float, Controller]:
        shares = self._shares()
        if shares is None:
            raise NotExactlySolvable("no policy was found within the budgets", "work")
        self._solve_at(self._prices)  # so that the policy holds the prices of the peak, and their values
        used = [plane.policy for plane, share in zip(self._planes, shares, strict=True) if share > 0]
        usual = self._planes[shares.argmax()].policy.controller
        occupations = [plane.policy.occupation for plane in self._planes]
        cost, controller = self._evaluate(mixed_controller(usual, occupations, shares))
        planned = shares @ np.array([plane.spent for plane in self._planes])
        spent = self._budgets.spent(self._inner.evaluator.recall(controller))
        have_met = cost < np.inf and np.allclose(spent, planned, 0, SAME_SPENDING)
        if have_met or len(used) == 1:
            return cost, controller

        bridge = self._bridge(used)
        excess = self._budgets.spent(bridge) - self._budgets.limits
        occupations.append(occupation_of(bridge))
        for share in BRIDGE_SHARES:
            rest = self._shares(-excess * share / (1 - share))
            if rest is not None and cost > self._lower * (1 + self._tol):
                mixed = mixed_controller(usual, occupations, np.append(rest * (1 - share), share))
                cost, controller = min((cost, controller), self._evaluate(mixed), key=lambda found: found[0])
        evaluator = self._inner.evaluator
        evaluator.last = evaluator.recall(controller)  # the next grid is planned from it
        return cost, controller

    def _bridge(self, policies: list[Greedy]) -> Evaluated:
        """A policy that leads from each of these, which never meet, to the others.

        It draws among them in every slot or, if that still misses one of them, among all actions.
        """
        tables, grid = self._inner.problem.tables, policies[0].controller.grid
        bridge = self._inner.follow(uniform_mixture([policy.controller for policy in policies]))
        visited = occupation_of(bridge).states
        meets_all = all(np.isin(policy.occupation.states, visited).any() for policy in policies)
        has_own_action_sets = np.array_equal(tables.choices.offer_set, np.arange(tables.sides))
        if meets_all or not has_own_action_sets:
            return bridge
        return self._inner.follow(uniform_controller(tables, grid))

    def _evaluate(self, controller: Controller) -> tuple[float, Controller]:
        cost, solved = self._inner.evaluate(controller)
        return cost if self._budgets.are_kept(self._inner.evaluator.recall(solved)) else np.inf, solved

    def refined(self, width: float, goal: float, growth: float) -> "BudgetedRelaxation | None":
        self._planes = []
        finer = self._inner.refined(width, goal, growth)
        return BudgetedRelaxation(finer, self._budgets, self._tol, self._best_prices) if finer else None
