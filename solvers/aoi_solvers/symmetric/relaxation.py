"""All users on a grid of start ages: a relaxation whose optimum is a lower bound for unbounded ages.

The true value is concave in each start age, so chords lie below it, and so does the line past the last
point with the least slope that any policy can have. See docs/models/uplink.md.
"""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.anderson import Anderson
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.problem import EvaluatedPolicy, Problem
from aoi_solvers.symmetric.sizing import Requirements, finer_grid
from aoi_solvers.symmetric.slot import (
    Pricing,
    SlotMeans,
    best_slot,
    make_relative,
    priced_slot,
    pricing_error,
    rounding_error,
)
from aoi_solvers.symmetric.spacing import PointChooser
from aoi_solvers.symmetric.states import SymmetricStates
from aoi_solvers.symmetric.tracked import TrackedDistribution

MAX_PASSES = 100  # of evaluation between two backups
EVALUATED = 0.003  # of the last backup's span: closer values are wasted on a policy that will change
SETUP_PASSES = 10  # building the matrices of the moves takes about as long as this many passes
STEPS_BESIDE_DELIVERIES = 4  # roundings for each user in a slot: its cost, and the rounding of its age


class GridRelaxation:
    """Modified policy iteration over whole periods: a sweep is some cheap evaluation passes and a backup.

    `places` are the grid's indices into `problem.ages`. `values` belong to the states at phase 0.
    """

    def __init__(self, problem: Problem, chooser: PointChooser, places: NDArray) -> None:
        users = problem.cycle.users
        self.problem, self.chooser = problem, chooser
        self.grid = StartGrid(problem.cycle, problem.ages[places])
        self.states = SymmetricStates(self.grid, users)
        self.size, self.exact = sum(self.states.sizes[:-1]), problem.is_exact(self.grid.points)
        self.values = self.states.total(chooser.values[places] / users, self.states.sizes[0])
        self._needs = Requirements(problem, self.grid)
        self._waiting_costs, self._delivery_costs = self._costs_of_waiting(), self._costs_of_deliveries()
        # The present policy by phase: its costs to go, as [state, k], and what it brings.
        self._costs_to_go: dict[int, NDArray] = {}
        self._slots: dict[int, SlotMeans] = {}
        self._error = self._span = 0.0  # of the last backup: its rounding, and the spread of its rises
        problem.resources.work -= SETUP_PASSES * self._needs.pass_work

    def _costs_of_waiting(self) -> list[NDArray]:
        """By phase and state after the slot: what those still waiting pay."""
        problem, grid, states = self.problem, self.grid, self.states
        costs = [
            states.total(problem.cost(grid.points + phase + 1) / states.users, size)
            for phase, size in enumerate(states.sizes[1:])
        ]
        past_grid = problem.discount * problem.slope * grid.after_miss.excess
        costs[-1] += states.total(past_grid / states.users, states.sizes[-1])
        return costs

    def _costs_of_deliveries(self) -> NDArray:
        """[phase, k]: what k delivered users pay, at once, for the rest of the period."""
        problem = self.problem
        to_next_period = problem.discount * problem.phase_discounts[::-1]
        past_grid = to_next_period * problem.slope * self.grid.after_delivery.excess
        each = (problem.delivered_costs + past_grid) / problem.cycle.users
        return np.outer(each, np.arange(problem.contention.max_deliveries + 1))

    def _period_earlier(self, values: NDArray, improve: bool) -> NDArray:
        """The values a period earlier under the present policy, or with `improve` under the best one."""
        problem, values = self.problem, self.states.expected_next(values)
        for phase in reversed(range(problem.cycle.period)):
            after_slot = self._waiting_costs[phase] + problem.discount * values
            costs_to_go = self.states.expected(phase, after_slot, problem.contention.max_deliveries)
            costs_to_go += self._delivery_costs[phase, :, None]
            if improve:
                self._improve(phase, costs_to_go)
            values = np.einsum("sk,ks->s", self._slots[phase].deliveries, costs_to_go)
            if problem.price:
                values += problem.price * self._slots[phase].spent
        problem.resources.work -= self._needs.pass_work
        return values

    def _improve(self, phase: int, costs_to_go: NDArray) -> None:
        """Make the policy at this phase the best for `costs_to_go[k, state]`."""
        steps = self.states.users * (len(costs_to_go) + STEPS_BESIDE_DELIVERIES)
        self._error += rounding_error(costs_to_go, steps)
        self._costs_to_go[phase] = relative = costs_to_go.T.copy()
        self._error += make_relative(relative) + pricing_error(self.problem.contention, self.problem.price)
        waiting = self.states.waiting[: len(relative)]
        self._slots[phase] = best_slot(self.problem.contention, relative, waiting, self.problem.price)

    def _evaluate(self) -> None:
        """Move the values towards the present policy's, and keep the ones that came closest."""
        values, anderson, least_span = self.values, Anderson(self.values), np.inf
        for _ in range(MAX_PASSES):
            image = self._period_earlier(values, improve=False)
            span = float(np.ptp(image - values))
            image -= image[0]
            if span < least_span:
                least_span, self.values = span, image.copy()
            if span <= max(EVALUATED * self._span, self._error):
                break
            anderson.mix(values, image)
            values = image

    def sweep(self) -> tuple[float, float]:
        if self._slots:
            self._evaluate()
        self._error = 0.0
        backed_up = self._period_earlier(self.values, improve=True)
        self.problem.resources.work -= self._needs.backup_work
        rises = backed_up - self.values
        self.values, self._span = backed_up - backed_up[0], float(np.ptp(rises))
        return self.problem.lower_bound(backed_up[0], rises, self._error)

    def candidate(self) -> tuple[float, EvaluatedPolicy]:
        policy = self.greedy()
        return self.cost_of(policy), policy

    def greedy(self) -> EvaluatedPolicy:
        """The present policy."""
        problem, phases = self.problem, range(self.problem.cycle.period)
        slots = SlotMeans(*map(np.concatenate, zip(*(self._slots[each] for each in phases), strict=True)))
        costs_to_go = np.concatenate([self._costs_to_go[each] for each in phases])
        return self._evaluated(costs_to_go, Pricing(problem.price, problem.price), slots)

    def follow(self, costs_to_go: NDArray, pricing: Pricing) -> EvaluatedPolicy:
        """The policy with the `costs_to_go` of `greedy`, at another price."""
        waiting = self.states.waiting[self.states.in_every_phase()]
        self.problem.resources.work -= self._needs.backup_work
        return self._evaluated(
            costs_to_go, pricing, priced_slot(self.problem.contention, costs_to_go, waiting, pricing)
        )

    def _evaluated(self, costs_to_go: NDArray, pricing: Pricing, slots: SlotMeans) -> EvaluatedPolicy:
        ages = TrackedDistribution(self.states, self.states.by_phase(slots.deliveries), self.problem.discount)
        self.problem.resources.work -= ages.passes * self._needs.pass_work
        return EvaluatedPolicy(costs_to_go, self.grid.points, ages, float(ages.time @ slots.spent), pricing)

    def cost_of(self, policy: EvaluatedPolicy) -> float:
        """The objective of a policy from `greedy` or `follow`."""
        assert isinstance(policy.ages, TrackedDistribution)
        passes, cost = policy.ages.passes, self.problem.objective(policy.ages)
        self.problem.resources.work -= (policy.ages.passes - passes + SETUP_PASSES) * self._needs.pass_work
        return cost

    def refined(self, width: float, goal: float, growth: float) -> "GridRelaxation | None":
        del self._waiting_costs, self._costs_to_go, self._slots, self.states  # room for the next grid
        places = finer_grid(self.problem, self.chooser, self.grid, width, goal)
        return None if places is None else GridRelaxation(self.problem, self.chooser, places)
