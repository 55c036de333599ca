"""Simulates one sojourn in a regime of side states, with its exits integrated out.

The run is conditioned on staying in the regime, and each slot is weighted by the probability of having
stayed. The *head* of the sojourn is simulated slot by slot. Its *tail*, however long, is represented by
one window of slots. Both are *stages*, which `stratification` joins into a semi-Markov chain.
"""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.conditioning import condition_on_failure, condition_outcomes
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.tables import AgeTables, Outcomes

MIN_DELIVERIES = 4  # expected in the second half of a head, for a user's age to be stationary in the tail
OLD_ENTRY_FRACTION = 0.05  # of a stage's length; an older entry age gets a run of its own
FIRST_CHUNK = 64  # slots of that run, doubled until its weight is negligible
NEGLIGIBLE_WEIGHT = 1e-12
MAX_SKIPPED_SLOTS = 2**40
MIN_RATE = 1e-24  # stands for a probability of 0 in each slot
SCENARIO_COUNT = 3  # estimates of a slow user's delivery rate in a tail; the last gives the point estimate


@runtime_checkable
class TableRun(Protocol):
    """A run on `AgeTables` that can be continued from any state."""

    @property
    def tables(self) -> AgeTables: ...

    @property
    def action_counts(self) -> NDArray:
        """How often each state-action has been taken."""

    @property
    def rng(self) -> np.random.Generator: ...

    def simulate_from(
        self, side: int, ages: NDArray, slots: int, outcomes: Outcomes
    ) -> tuple[NDArray, NDArray, int]:
        """The ages after each slot, each slot's state-action and the last side state, under `outcomes`."""

    def set_occupancy(self, action_occupancy: NDArray) -> None:
        """Make `details` and `costs` report these long-run fractions of time in each state-action."""


class State(NamedTuple):
    side: int
    ages: NDArray


class Totals(NamedTuple):
    """Expectations over one visit to a stage. A *destination* is a regime, or lastly the own regime's tail.

    A visit to a tail is one slot. The age at entry *persists* until the user's first delivery.
    """

    duration: NDArray
    flow: NDArray  # by destination, the probability of going there
    entry_ages: NDArray  # by user, as are the next two
    ages: NDArray  # summed over the slots
    persistence: NDArray  # the slots for which the entry age persists
    exit_ages: NDArray  # (users, destinations), times the probability
    exit_persistence: NDArray  # (users, destinations): the probability of going there undelivered
    delivery_rates: NDArray  # (scenarios, users): the probability that the entry age ends in this visit
    nonlinear_costs: NDArray  # (scenarios, users): the costs, less their final slope times the age
    named_costs: NDArray


class Stage(NamedTuple):
    totals: Totals
    exits: dict[int, State]  # for each destination regime, a draw of the state in which it is entered
    actions: NDArray  # by slot, as are the next two
    weights: NDArray
    ages: NDArray  # before the slot


class Sojourn(NamedTuple):
    head: Stage
    tail: Stage
    is_slow: NDArray  # by user: its age is not stationary within the head, and is extrapolated in the tail
    exit_rate: float  # in each slot of the tail
    end_ages: NDArray  # of the head


class SojournSimulator:
    def __init__(self, run: TableRun, regimes: NDArray, age_costs: UserCosts) -> None:
        tables, outcomes = run.tables, run.tables.outcomes
        self._run, self._tables, self.regime_count = run, tables, int(regimes.max()) + 1
        self._nonlinear_costs = UserCosts(tuple(map(_remove_slope, age_costs.each)))
        self._slow_users: dict[int, NDArray] = {}
        self.action_regimes = regimes.repeat(np.diff(tables.choices.set_start))
        self._outcome_actions = actions = np.arange(tables.state_actions).repeat(np.diff(outcomes.start))
        stays = regimes[outcomes.next_side] == self.action_regimes[actions]
        self._stays = stays
        self._destinations = np.where(stays, self.regime_count, regimes[outcomes.next_side])
        self._conditioned, stay_probabilities = condition_outcomes(tables, stays)
        # 1 - `stay_probabilities` would lose tiny rates to rounding.
        self._exit_rates = np.where(stay_probabilities > 0, tables.expected(1.0 - stays).clip(max=1), 1)
        shape = self.regime_count + 1, len(actions)
        self._by_destination = csr_array(
            (outcomes.chance, (self._destinations, np.arange(len(actions)))), shape
        )
        self._action_flows = csr_array((outcomes.chance, (self._destinations, actions))).toarray()

    def simulate_sojourn(self, regime: int, entry: State, mean_length: int) -> Sojourn:
        """Lengths are random, so that a periodic run is not always cut in the same phase."""
        rng, deliveries = self._run.rng, self._tables.delivery_chances
        head_length, tail_length = rng.integers(mean_length // 2, mean_length * 3 // 2 + 1, 2)
        ages, actions, end = self._simulate(entry, head_length)
        head = self._summarise_head(ages, actions, end)
        for user in np.flatnonzero(entry.ages > OLD_ENTRY_FRACTION * mean_length).tolist():
            self._integrate_persistence(head.totals, entry, user, head_length)
        head.totals.delivery_rates[:] = np.maximum(1 - head.totals.exit_persistence.sum(1), 0)
        late_actions = actions[head_length // 2 :]
        head_rates = deliveries[late_actions].mean(0)
        is_slow = self._slow_users.setdefault(regime, head_rates * len(late_actions) < MIN_DELIVERIES)
        # The window starts at a random time of the tail, so that the policy sees the ages that occur there.
        rates = np.maximum(head_rates + self._exit_rates[late_actions].mean(), MIN_RATE)
        skipped = np.minimum(rng.exponential() / rates, MAX_SKIPPED_SLOTS).astype(np.int64) * is_slow
        ages, actions, _ = self._simulate(State(end.side, end.ages + skipped), tail_length)
        exit_rate = max(float(self._exit_rates[actions].mean()), MIN_RATE)
        weights, shape = np.full(tail_length, 1 / tail_length), ages.shape
        tail = self._summarise(ages, actions, weights, ages * ~is_slow, np.broadcast_to(is_slow, shape))
        # These agree if a slow user's deliveries do not depend on its age, and bracket the truth otherwise.
        tail_rates = deliveries[actions]
        rates = np.array([head_rates, tail_rates.mean(0), np.average(tail_rates, 0, ages)])
        tail.totals.delivery_rates[:] = np.where(is_slow, rates, 1)
        for user in np.flatnonzero(is_slow).tolist():
            cost, total_rates = self._nonlinear_costs[user], rates[:, user] + exit_rate
            first, later = (cost.geometric_mean(total_rates.clip(max=1), age) for age in (end.ages[user], 1))
            tail.totals.nonlinear_costs[:, user] = later + (first - later) * exit_rate / total_rates
        if not head.totals.flow[-1]:  # the window lies outside the regime, and is never reached
            tail = tail._replace(
                totals=Totals(*(0 * each for each in tail.totals)), exits={}, weights=0 * weights
            )
        return Sojourn(head, tail, is_slow, exit_rate, end.ages)

    def _simulate(self, start: State, slots: int) -> tuple[NDArray, NDArray, State]:
        """The ages before each slot, the state-actions, and the state after the last slot."""
        ages, actions, side = self._run.simulate_from(*start, int(slots), self._conditioned)
        return np.vstack([start.ages, ages[:-1]]), actions, State(side, ages[-1].copy())

    def _summarise_head(self, ages: NDArray, actions: NDArray, end: State) -> Stage:
        survival = np.append(1, np.cumprod(1 - self._exit_rates[actions]))
        persists = np.logical_and.accumulate(
            np.vstack([ages, end.ages]) == ages[0] + np.arange(len(ages) + 1)[:, None]
        )
        stage = self._summarise(ages, actions, survival[:-1], ages, persists[:-1])
        totals = stage.totals
        totals.entry_ages[:], totals.flow[-1] = ages[0], survival[-1]
        totals.exit_ages[:, -1], totals.exit_persistence[:, -1] = survival[-1] * np.array(
            [end.ages, persists[-1]]
        )
        return stage

    def _integrate_persistence(self, totals: Totals, entry: State, user: int, slots: int) -> None:
        """Replace the effect of `user`'s entry age on a head by that in a run conditioned on its failures.

        A few sojourns may never show that a very old age survives a short one, although that matters.
        """
        outcomes, stay_probabilities = condition_on_failure(self._tables, [user], self._stays)
        action_weights, weight, state, length = np.zeros(self._tables.state_actions), 1.0, entry, FIRST_CHUNK
        while slots and weight > NEGLIGIBLE_WEIGHT:
            ages, actions, side = self._run.simulate_from(*state, min(length, slots), outcomes)
            weights = weight * np.append(1, np.cumprod(stay_probabilities[actions]))
            np.add.at(action_weights, actions, weights[:-1])
            weight, state, slots, length = weights[-1], State(side, ages[-1]), slots - len(ages), 2 * length
        failure = 1 - self._tables.outcomes.success[:, user]
        exit_persistence = self._by_destination @ (failure * action_weights[self._outcome_actions])
        exit_persistence[-1] = 0 if slots else weight
        totals.ages[user] += entry.ages[user] * (action_weights.sum() - totals.persistence[user])
        totals.exit_ages[user] += entry.ages[user] * (exit_persistence - totals.exit_persistence[user])
        totals.persistence[user], totals.exit_persistence[user] = action_weights.sum(), exit_persistence

    def _summarise(
        self, ages: NDArray, actions: NDArray, weights: NDArray, counted_ages: NDArray, persists: NDArray
    ) -> Stage:
        tables, outcomes, outcome_actions = self._tables, self._tables.outcomes, self._outcome_actions
        action_weights, failure = np.bincount(actions, weights, tables.state_actions), 1 - outcomes.success

        def sum_over_failures(values: NDArray) -> NDArray:
            """From (slots, users) to (outcomes, users)."""
            sums = [np.bincount(actions, weights * column, tables.state_actions) for column in values.T]
            return failure * np.transpose(sums)[outcome_actions]

        outcome_weights = action_weights[outcome_actions]
        exit_ages = sum_over_failures(counted_ages + 1)
        exit_ages += outcomes.success * outcomes.fresh_ages[outcomes.fresh_row] * outcome_weights[:, None]
        totals = Totals(
            duration=np.array(weights.sum()),
            flow=self._by_destination @ outcome_weights,
            entry_ages=np.zeros(tables.users),
            ages=weights @ counted_ages,
            persistence=weights @ persists,
            exit_ages=(self._by_destination @ exit_ages).T,
            exit_persistence=(self._by_destination @ sum_over_failures(persists)).T,
            delivery_rates=np.zeros((SCENARIO_COUNT, tables.users)),
            nonlinear_costs=np.tile(weights @ self._nonlinear_costs(ages), (SCENARIO_COUNT, 1)),
            named_costs=action_weights @ tables.action_costs,
        )
        destinations = np.flatnonzero(totals.flow[:-1] > np.finfo(float).tiny).tolist()
        exits = {regime: self._draw_exit(regime, ages, actions, weights) for regime in destinations}
        return Stage(totals, exits, actions, weights, ages)

    def _draw_exit(self, regime: int, ages: NDArray, actions: NDArray, weights: NDArray) -> State:
        rng, outcomes = self._run.rng, self._tables.outcomes
        slot = draw_index(rng, weights * self._action_flows[regime, actions])
        first, end = outcomes.start[actions[slot] : actions[slot] + 2]
        outcome = first + draw_index(
            rng, outcomes.chance[first:end] * (self._destinations[first:end] == regime)
        )
        is_delivered = rng.random(self._tables.users) < outcomes.success[outcome]
        fresh_ages = outcomes.fresh_ages[outcomes.fresh_row[outcome]]
        return State(int(outcomes.next_side[outcome]), np.where(is_delivered, fresh_ages, ages[slot] + 1))


def draw_index(rng: np.random.Generator, weights: NDArray) -> int:
    """An index with a probability in proportion to its weight."""
    cumulative = weights.cumsum()
    return int((cumulative / cumulative[-1]).searchsorted(rng.random(), "right"))


def _remove_slope(cost: AgeCost) -> AgeCost:
    """`cost` less its final slope times the age, which is bounded."""
    return AgeCost(tuple(value - cost.slope * age for age, value in enumerate(cost.table, 1)), 0.0)
