"""The first relaxation, for any number of users: one tagged user chooses the probability for itself alone.

Every user's cost under any policy is at least that user's own optimum, so this is a lower bound. The upper
bound comes from the best age-independent policy that a local search finds.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from aoi_solvers.ages.cost import AgeCost
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.model import Cycle, SlotSize
from aoi_solvers.symmetric.problem import (
    EvaluatedPolicy,
    Problem,
    count_kept,
    likely_start_ages,
    plan_work,
    value_flat_from,
)
from aoi_solvers.symmetric.relaxation import GridRelaxation
from aoi_solvers.symmetric.sizing import first_grid
from aoi_solvers.symmetric.slot import rounding_error
from aoi_solvers.symmetric.spacing import PointChooser

SWEEP_WORK = 0.1  # the aim for one sweep: small enough to go unnoticed
MIN_POINTS = 6  # beside those that every grid keeps; fewer cannot follow the value's bend
MAX_POINTS = 1000  # more no longer raise the bound
IMPROVEMENTS = 10  # steps of the local search, which usually settles in two or three
SETTLED = 1e-8  # a relative change of the cost at which it stops
TIE = 1e-13  # a later policy that is no worse, up to rounding, wins: its costs to go are more accurate
WORTH_RETRYING = 2e-3  # a relative gap to the lower bound, above the default tolerance

# What the relaxation usually takes.
SWEEPS = 3
OTHER_PLANS = 25  # for the greedy policy, the slope and the local search
FLOATS_PER_OUTCOME = 30  # at each point: its cost, its rounding and the sparse linear system
OTHER_PLAN_ROWS = 4  # arrays of a plan that do not grow with the points


def _spaced_count(work_per_point: float) -> int:
    """How many points a grid gets beside those that it must keep."""
    return int(np.clip(SWEEP_WORK / work_per_point, MIN_POINTS, MAX_POINTS))


def _points(ages: NDArray, kept: int, count: int) -> NDArray:
    """The first `kept` ages, and up to `count` ever sparser ones."""
    if len(ages) <= kept + count:
        return ages
    places = np.geomspace(1, len(ages) - kept, count).round().astype(int) + kept - 1
    return ages[np.union1d(np.arange(kept), places)]


def tagged_requirements(cycle: Cycle, size: SlotSize, cost: AgeCost, discount: float) -> tuple[float, float]:
    """The least work and the most bytes of a `TaggedRelaxation`, known before any slot is solved."""
    work_per_point, ages = plan_work(cycle, size), likely_start_ages(cycle, cost, discount, miss=0.0)
    kept, count = count_kept(ages, cost), _spaced_count(work_per_point)
    fewest, most = len(_points(ages, kept, count)), min(kept + count, value_flat_from(cost))
    by_phase = most * FLOATS_PER_OUTCOME + (most + OTHER_PLAN_ROWS) * cycle.users * (size.max_deliveries + 1)
    return work_per_point * (SWEEPS * fewest + OTHER_PLANS), 8.0 * cycle.period * by_phase


class TaggedRelaxation:
    """Policy iteration on the tagged user's start age; a sweep is one step of it."""

    exact = False

    def __init__(self, problem: Problem) -> None:
        points = _points(problem.ages, problem.kept, _spaced_count(problem.plan_work))
        self.problem, self.grid = problem, StartGrid(problem.cycle, points)
        self.size = len(points) * problem.cycle.period * problem.cycle.users
        # [point, outcome]: the next start age, as a `Rounding`, and the cost of the period.
        self._below, self._weight, excess = (
            np.column_stack([np.tile(delivered, (len(points), 1)), missed])
            for delivered, missed in zip(self.grid.after_delivery, self.grid.after_miss, strict=True)
        )
        self._above = np.minimum(self._below + 1, len(points) - 1)
        self._costs = self._period_costs() + problem.period_discount * problem.slope * excess
        self._outcomes = problem.greedy.ages.outcomes  # the present policy, as the chance of each
        self._spent = np.full(len(points), problem.greedy.spent * problem.cycle.period)  # as in `Plan`
        self._values = self._shares = np.zeros(len(points))
        self._lower = 0.0

    def _period_costs(self) -> NDArray:
        """[point, outcome]: the cost of the slots spent waiting, and of those after the delivery."""
        problem, points, period = self.problem, self.grid.points, self.problem.cycle.period
        waiting_ages = np.add.outer(points, np.arange(period) + 1)
        costs = np.zeros((len(points), period + 1))
        costs[:, 1:] = (problem.phase_discounts * problem.cost(waiting_ages)).cumsum(1)
        costs[:, :-1] += problem.phase_discounts * problem.delivered_costs
        return costs

    def _evaluate(self, outcomes: NDArray, charges: NDArray | float = 0.0) -> tuple[NDArray, NDArray]:
        """A policy's values relative to the first point's, and its share of periods at each point.

        `charges` are what it pays in a period for the named cost.
        This solves (I - P) values + gain = costs, with the gain in place of the first value, which is 0.
        """
        size = len(self._costs)
        flows = self.problem.period_discount * np.broadcast_to(outcomes, self._costs.shape)
        diagonal, sources = np.arange(size), np.repeat(np.arange(size), flows.shape[1])
        down, up = flows * (1 - self._weight), flows * self._weight
        rows = np.concatenate([diagonal, sources, sources])
        columns = np.concatenate([diagonal, self._below.ravel(), self._above.ravel()])
        entries = np.concatenate([np.ones(size), -down.ravel(), -up.ravel()])
        entries[columns == 0] = 0  # and then that column is filled with the gain's ones
        rows, columns = np.append(rows, diagonal), np.append(columns, np.zeros_like(diagonal))
        factors = splu(csc_array((np.append(entries, np.ones(size)), (rows, columns)), (size, size)))
        values = factors.solve((outcomes * self._costs).sum(1) + charges)
        values[0] = 0
        first = (diagonal == 0).astype(float)
        return values, np.maximum(factors.solve(first, trans="T"), 0)

    def _outcome_costs(self, values: NDArray) -> NDArray:
        """[point, outcome]: the cost of this period and the value of the next start age."""
        chords = (1 - self._weight) * values[self._below] + self._weight * values[self._above]
        return self._costs + self.problem.period_discount * chords

    def sweep(self) -> tuple[float, float]:
        price = self.problem.price
        self._values, self._shares = self._evaluate(self._outcomes, price * self._spent)
        costs = self._outcome_costs(self._values)
        self._outcomes, self._spent, _, error = self.problem.plan(costs, price)
        backed_up = (self._outcomes * costs).sum(1) + price * self._spent
        error += rounding_error(costs, costs.shape[1])
        self._lower, slack = self.problem.lower_bound(backed_up[0], backed_up - self._values, error)
        return self._lower, slack

    def spent(self) -> float:
        """The tagged user's share of the named cost in a slot, as in `Plan`, under its present policy."""
        return float(self._evaluate(self._outcomes)[1] @ self._spent) / self.problem.cycle.period

    def improved(self, outcomes: NDArray) -> EvaluatedPolicy:
        """The age-independent policy that is planned against what these `outcomes` make each one cost."""
        problem, (values, shares) = self.problem, self._evaluate(outcomes)
        return problem.as_policy(problem.plan((shares @ self._outcome_costs(values))[None], problem.price))

    def candidate(self) -> tuple[float, EvaluatedPolicy]:
        return self._age_independent

    @cached_property
    def _age_independent(self) -> tuple[float, EvaluatedPolicy]:
        """The search is local, so it starts again from the tagged user's outcomes if much is left to gain."""
        greedy = self.problem.greedy
        cost, best = self._search(greedy.ages.outcomes, self.problem.objective(greedy.ages), greedy)
        if cost > (1 + WORTH_RETRYING) * self._lower:
            return self._search(self._shares @ self._outcomes, cost, best)
        return cost, best

    def _search(
        self, outcomes: NDArray, least: float, best: EvaluatedPolicy
    ) -> tuple[float, EvaluatedPolicy]:
        """Move `outcomes` towards those of the `improved` policy, again and again.

        Returns `best` and its cost `least`, unless it finds a better policy.
        """
        problem, previous, step = self.problem, least, 1.0
        for _ in range(IMPROVEMENTS):
            found = self.improved(outcomes)
            cost = problem.objective(found.ages)
            if cost <= least * (1 + TIE):
                least, best = cost, found
            if abs(cost - previous) <= SETTLED * cost or problem.resources.work <= 0:
                break
            if cost > previous:
                step /= 2
            outcomes, previous = outcomes + step * (found.ages.outcomes - outcomes), cost
        return least, best

    def refined(self, width: float, goal: float, growth: float) -> GridRelaxation | None:
        return self._on_grid(self._values, self._shares, width)

    def on_grid_for(self, outcomes: NDArray, width: float) -> GridRelaxation | None:
        """As `refined`, with the points placed for an age-independent policy with these `outcomes`."""
        return self._on_grid(*self._evaluate(outcomes), width)

    def _on_grid(self, values: NDArray, shares: NDArray, width: float) -> GridRelaxation | None:
        chooser = PointChooser(self.problem, self.grid.points, values, shares)
        places = first_grid(self.problem, chooser, width)
        return None if places is None else GridRelaxation(self.problem, chooser, places)
