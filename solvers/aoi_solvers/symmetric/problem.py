"""What all relaxations share, and the best plan of one period for one tagged user."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.cost import AgeCost
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.symmetric.distribution import PeriodDistribution, RenewalDistribution, period_outcomes
from aoi_solvers.symmetric.model import Contention, Cycle, SlotSize
from aoi_solvers.symmetric.slot import (
    FREE,
    Pricing,
    SlotMeans,
    best_slot,
    greedy_costs,
    make_relative,
    priced_slot,
    pricing_error,
    rounding_error,
    slot_work,
)

OLDEST = 100_000  # start age worth a grid point, unless the cost's table goes further
UNLIKELY = 40  # a run of misses with a chance below exp(-40) is lost in floating point, so needs no point
NEARLY_CERTAIN = 1e-9  # keeps the chance of a miss off 0 and 1, where its logarithm is of no use
NEWTON_STEPS = 50  # for `slope`, which is a true lower bound wherever they stop
PHASE_WORK = 1e-4  # the interpreter's work for one phase of a plan
LEAST_WEIGHT = 1e-200  # stands in for a discount that has underflowed


class EvaluatedPolicy(NamedTuple):
    """A policy, as the costs to go in each of its states, and the distribution of ages under it."""

    costs_to_go: NDArray  # [state, deliveries]
    points: NDArray | None  # its grid of start ages; None if its state is (phase, number waiting)
    ages: PeriodDistribution
    spent: float  # the named cost in a slot
    pricing: Pricing = FREE


class Plan(NamedTuple):
    """The best policies of (phase, number waiting, side state) for one period, one for each row of costs.

    Those who wait share a slot's named cost equally, so that the mean over users pays for all of it.
    """

    outcomes: NDArray  # [row, outcome]: its chance
    spent: NDArray  # by row: the tagged user's share of the named cost over the period, times the users
    costs_to_go: NDArray  # [phase, waiting, deliveries] for the first row, in units of the mean over users
    error: float  # how far each row's cost may lie above the least


class _PlannedSlot(NamedTuple):
    """One slot of a plan, given that the tagged user still waits. Indices are [row, number, deliveries]."""

    numbers: NDArray  # of users who can be waiting
    tagged_chance: NDArray  # that the tagged user is among those delivered; the same for all rows
    left: NDArray  # the number still waiting afterwards; the same for all rows
    deliveries: NDArray  # the chance of that many
    spent: NDArray  # [row, number], as in `Plan`


def _waiting_numbers(cycle: Cycle, max_deliveries: int) -> list[NDArray]:
    """By phase: how many users can be waiting, if any are."""
    fewest = (max(cycle.users - phase * max_deliveries, 1) for phase in range(cycle.period))
    return [np.arange(number, cycle.users + 1) for number in fewest]


def plan_work(cycle: Cycle, size: SlotSize) -> float:
    """The work for one row of `Problem.plan`."""
    by_phase = _waiting_numbers(cycle, size.max_deliveries)
    return sum(slot_work(size, len(numbers), (numbers[0] + numbers[-1]) / 2) for numbers in by_phase)


def value_flat_from(cost: AgeCost) -> float:
    """A value is the cost of the ages *after* each coming slot, so it is flat one age before the cost is."""
    return max(cost.flat_from - 1, 1)


def likely_start_ages(cycle: Cycle, cost: AgeCost, discount: float, miss: float) -> NDArray:
    """The start ages that the cost tells apart, as far as they are likely under this chance of a `miss`."""
    misses = UNLIKELY / -np.log(np.clip(miss, NEARLY_CERTAIN, 1 - NEARLY_CERTAIN))
    likely = cycle.period * (2 + misses)  # a period for the restart, and one to spare
    last, flat = int(max(min(likely, OLDEST), cost.concave_from + cycle.period)), value_flat_from(cost)
    ages = cycle.start_ages(last, discount < 1)
    return ages if flat > last else np.append(ages[ages < flat], int(flat))


def count_kept(ages: NDArray, cost: AgeCost) -> int:
    """How many of the first `ages` every grid must keep, since the value is not concave among them."""
    return min(int(ages.searchsorted(cost.concave_from - 1)) + 1, len(ages))


class Problem:
    """The model, its objective and the resources that are left. `discount` is 1 for the long-run average.

    `budget` limits the long-run mean of the named cost. It is positive, and takes no discount.
    """

    def __init__(
        self,
        cycle: Cycle,
        contention: Contention,
        cost: AgeCost,
        discount: float,
        resources: Resources,
        budget: float = np.inf,
    ) -> None:
        self.cycle, self.contention, self.cost, self.discount = cycle, contention, cost, discount
        self.resources, self.budget = resources, budget
        self.price = 0.0  # of the named cost in the relaxations; the search within a budget moves it
        self.limit = ""  # what ruled out a finer grid
        self.rounding = 0.0  # what the last lower bound gave away to floating point
        self.period_discount = discount**cycle.period
        self.phase_discounts = discount ** np.arange(float(cycle.period))
        self.delivered_costs = cycle.delivered_costs(cost, discount)
        self.plan_work = plan_work(cycle, contention.size)
        self._numbers = _waiting_numbers(cycle, contention.max_deliveries)

    def objective(self, ages: PeriodDistribution) -> float:
        """The mean cost in a slot, or with a discount the discounted sum."""
        mean = float(ages.mean_costs(self.cost)[0])
        return mean if self.discount == 1 else mean / (1 - self.discount)

    def lower_bound(self, start: float, rises: NDArray, error: float) -> tuple[float, float]:
        """The lower bound from one period's backup, and how far further backups could raise it.

        `start` is the backed-up value of the first state, `rises` is how much each value rose, and `error`
        bounds the backup's own error. These are Odoni's bound, and with a discount MacQueen's.
        """
        least, span = float(rises.min()) - error, max(float(np.ptp(rises)) - error, 0.0)
        if self.discount == 1:
            self.rounding = error / self.cycle.period
            return least / self.cycle.period, span / self.cycle.period
        self.rounding = error / (1 - self.period_discount)
        later_periods = self.period_discount / (1 - self.period_discount)
        first_slot = self.cost.table[0]
        return first_slot + self.discount * (start - error + later_periods * least), later_periods * span

    def plan(self, costs: NDArray | None = None, price: float = 0.0) -> Plan:
        """For each row of `costs` by outcome, the policy that is best for the tagged user in one period.

        Without `costs`, the policy with the most deliveries in each slot.
        """
        slots, costs_to_go, error = self._backward_induction(costs, price)
        outcomes, spent = self._tagged_outcomes(slots)
        self.resources.work -= len(outcomes) * self.plan_work + PHASE_WORK * self.cycle.period
        return Plan(outcomes, spent, costs_to_go, error)

    def _backward_induction(
        self, costs: NDArray | None, price: float
    ) -> tuple[list[_PlannedSlot], NDArray, float]:
        users, counts = self.cycle.users, np.arange(self.contention.max_deliveries + 1)
        rows = 1 if costs is None else len(costs)
        values = np.zeros((rows, users + 1))  # by the number waiting, the tagged user among them
        if costs is not None:
            values += costs[:, -1:]
        # The policy is greedy in states that cannot be reached.
        table = np.tile(greedy_costs(users + 1, len(counts)), (self.cycle.period, 1, 1))
        slots, error = [], 0.0
        for phase in reversed(range(self.cycle.period)):
            numbers = self._numbers[phase]
            tagged_chance = np.minimum(counts / numbers[:, None], 1)
            left = np.maximum(numbers[:, None] - counts, 0)
            if costs is None:
                to_go = -tagged_chance[None]
            else:
                to_go = tagged_chance * costs[:, phase, None, None] + (1 - tagged_chance) * values[:, left]
            relative = to_go.reshape(-1, len(counts)).copy()
            error += make_relative(relative) + rounding_error(to_go, users)
            error += pricing_error(self.contention, price * users)
            paid = users / numbers  # the tagged user's share of the named cost, as in `Plan`
            slot = best_slot(self.contention, relative, np.tile(numbers, rows), np.tile(price * paid, rows))
            best, spent = slot.deliveries.reshape(to_go.shape), slot.spent.reshape(rows, -1) * paid
            values[:, numbers] = np.einsum("rnk,rnk->rn", best, to_go) + price * spent
            mean_over_users = relative[: len(numbers)] * numbers[:, None] / users
            table[phase, numbers] = mean_over_users / max(self.phase_discounts[phase], LEAST_WEIGHT)
            slots.append(_PlannedSlot(numbers, tagged_chance, left, best, spent))
        return slots[::-1], table, error

    def _tagged_outcomes(self, slots: list[_PlannedSlot]) -> tuple[NDArray, NDArray]:
        rows, users = len(slots[0].deliveries), self.cycle.users
        outcomes, spent = np.zeros((rows, self.cycle.period + 1)), np.zeros(rows)
        waiting = np.zeros((rows, users + 1))  # P(so many wait, the tagged user among them)
        waiting[:, users] = 1
        for phase, slot in enumerate(slots):
            flows = waiting[:, slot.numbers, None] * slot.deliveries
            outcomes[:, phase] = np.einsum("rnk,nk->r", flows, slot.tagged_chance)
            spent += (waiting[:, slot.numbers] * slot.spent).sum(1)
            waiting = np.zeros_like(waiting)
            np.add.at(waiting.T, slot.left, (flows * (1 - slot.tagged_chance)).transpose(1, 2, 0))
        outcomes[:, -1] = waiting.sum(1)
        return outcomes, spent

    def as_policy(self, plan: Plan) -> EvaluatedPolicy:
        """The first row of `plan`, as an age-independent policy for everyone."""
        ages = RenewalDistribution(self.cycle, plan.outcomes[0], self.discount)
        costs_to_go = plan.costs_to_go.reshape(-1, plan.costs_to_go.shape[2])
        return EvaluatedPolicy(costs_to_go, None, ages, float(plan.spent[0]) / self.cycle.period)

    def follow(self, costs_to_go: NDArray, pricing: Pricing) -> EvaluatedPolicy:
        """The age-independent policy with the `costs_to_go` of `as_policy`, at another price."""

        def slot(phase: int, numbers: NDArray) -> SlotMeans:
            rows = phase * (self.cycle.users + 1) + numbers
            return priced_slot(self.contention, costs_to_go[rows], numbers, pricing)

        outcomes, spent = period_outcomes(self.cycle, slot)
        self.resources.work -= self.plan_work + PHASE_WORK * self.cycle.period
        ages = RenewalDistribution(self.cycle, outcomes, self.discount)
        return EvaluatedPolicy(costs_to_go, None, ages, spent, pricing)

    @cached_property
    def greedy(self) -> EvaluatedPolicy:
        return self.as_policy(self.plan())

    @property
    def greedy_miss(self) -> float:
        """A user's chance of a miss under the greedy policy, times the discount over a period.

        That policy is used in only as many periods as the budget pays for.
        """
        miss = self.greedy.ages.outcomes[-1]
        if self.greedy.spent > self.budget:
            miss = 1 - (1 - miss) * self.budget / self.greedy.spent
        return self.period_discount * miss

    @cached_property
    def slope(self) -> float:
        """The least rise of one user's value for each further slot of start age, under any policy.

        It is the cost's final slope times the fewest expected slots to a delivery: a fixed point of a concave
        map, found by Newton's method, then scaled down until concavity proves it to be below the fixed point.
        """
        if not self.cost.slope:
            return 0.0
        waits = np.append(0, self.phase_discounts.cumsum())  # by outcome: the discounted slots in this period
        outcomes, slots = self.greedy.ages.outcomes, np.inf
        for _ in range(NEWTON_STEPS):
            ending = 1 - self.period_discount + self.period_discount * outcomes[:-1].sum()
            previous, slots = slots, outcomes @ waits / ending
            costs = np.append(waits[:-1], waits[-1] + self.period_discount * slots)
            plan = self.plan(costs[None])
            outcomes = plan.outcomes[0]
            shortfall = max(slots - outcomes @ costs, 0) + plan.error  # of the map's value, below `slots`
            if shortfall <= 2 * plan.error or slots >= previous:
                break
        plan = self.plan(waits[None])
        at_zero = max(plan.outcomes[0] @ waits - plan.error, 0)  # the map's value if a miss costs no more
        return self.cost.slope * slots * at_zero / (at_zero + shortfall)

    @cached_property
    def ages(self) -> NDArray:
        """The start ages from which grids are chosen."""
        return likely_start_ages(self.cycle, self.cost, self.discount, self.greedy_miss)

    @cached_property
    def kept(self) -> int:
        """How many of the first `ages` every grid holds."""
        return count_kept(self.ages, self.cost)

    def is_exact(self, points: NDArray) -> bool:
        """Whether a grid on these points loses nothing."""
        return len(points) == len(self.ages) and points[-1] == value_flat_from(self.cost)
