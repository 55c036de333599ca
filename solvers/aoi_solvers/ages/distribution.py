"""The exact distribution of unbounded ages under a policy with finitely many internal states."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NEVER, AgeChain, edges_of, find_rarest_exit, solve_flow
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.recurrence import closed_classes
from aoi_solvers.jit import U, jit
from aoi_solvers.threads import run_together, thread_limit

THREADED_EDGES = 200_000  # from which users are shared out among threads
MOST_THREADS = 4  # each holds its own iterates
MAX_EDGE_VISITS = 2e11  # in one linear system, unless told otherwise: about two minutes
SAFE_CANCELLATION = 100  # a difference of terms this many times its size is still accurate
FADED_COST, FADED_CHANCE = 1e-12, 1e-8  # relative remainders from which older ages no longer count
NO_MASS = 1e-60  # a chance of age from which all older ages are taken as 0


class AgeDistribution(ABC):
    """The long-run distribution of each user's age."""

    @property
    @abstractmethod
    def means(self) -> NDArray:
        """Each user's mean age; infinite for one who is starved."""

    @property
    @abstractmethod
    def peaks(self) -> NDArray:
        """Each user's mean age in the slot before a delivery: a success that keeps the age from growing."""

    @abstractmethod
    def distribution(self, last: int) -> NDArray:
        """P(age = 1), ..., P(age = last), as (users, last)."""

    def user_costs(self, costs: UserCosts) -> NDArray:
        """Each user's mean of its own cost."""
        if costs.are_alike:
            return self.mean_costs(costs[0])
        return np.array([self.mean_costs(cost)[user] for user, cost in enumerate(costs.each)])

    def mean_costs(self, cost: AgeCost) -> NDArray:
        """Each user's mean cost, accurate in relative terms even if it comes from very rare ages.

        The cost of the ages past a horizon follows from what the others leave of the total and of the mean.
        Where that difference would drown in rounding, the horizon moves out until nothing is left.
        """
        horizon, farthest = len(cost.table) - 1, 8 * len(cost.table) + 4096
        while True:
            ages, chances = np.arange(1, horizon + 1), self.distribution(horizon)
            terms, rest, edge = chances * cost(ages), np.maximum(1 - chances.sum(1), 0), cost(horizon + 1)
            within, beyond, scale = terms.sum(1), edge * rest, edge
            if cost.slope:
                slots_beyond = np.maximum(self.means - chances @ ages - (horizon + 1) * rest, 0)
                beyond = beyond + cost.slope * slots_beyond
                scale = edge + cost.slope * (horizon + self.means)
            last_quarter = terms[:, -horizon // 4 :].sum(1)
            faded = (
                (horizon > 2 * len(cost.table))
                & (last_quarter <= FADED_COST * within)
                & (rest < FADED_CHANCE)
            )
            if (faded | (scale <= SAFE_CANCELLATION * (within + beyond))).all() or horizon > farthest:
                return within + np.where(faded, 0, beyond)
            horizon = 2 * horizon + 32


def weighted(weights: NDArray, costs: NDArray) -> float:
    """The weighted sum, in which a user of weight 0 counts for nothing even if starved."""
    return float(weights[weights > 0] @ costs[weights > 0])


def horizon(discount: float) -> float:
    """The factor from a mean cost for one slot to the objective, which may be a discounted sum."""
    return 1.0 if discount == 1 else 1 / (1 - discount)


class Moments(NamedTuple):
    """Of one user."""

    age: float
    age_at_success: float  # the mean of the age, times the chance of a success in the coming slot
    successes: float  # in a slot
    sweeps: int


class ChainDistribution(AgeDistribution):
    """The distribution on an `AgeChain`. With a discount, slot t after the start weighs discount**t."""

    def __init__(self, chain: AgeChain, discount: float = 1.0, max_visits: float = MAX_EDGE_VISITS) -> None:
        self.chain, self.discount, self._users = chain, discount, chain.fresh_ages.shape[1]
        self._max_sweeps = max_visits / chain.sweep_visits  # for each linear system
        self.sweeps = 0  # passes over the edges so far, as a count of work

    @cached_property
    def classes(self) -> NDArray:
        """The number of each node's closed class, or -1 for a transient node."""
        return closed_classes(self.chain)

    @cached_property
    def _rarest_exit(self) -> float:
        return find_rarest_exit(self.chain)

    @cached_property
    def occupancy(self) -> NDArray:
        """The share of time spent in each node; 0 in one that is no slot."""
        source = np.zeros(len(self.chain.edge_start) - 1)
        source[0] = 1
        classes = self.classes if self.discount == 1 else None
        visits, sweeps = solve_flow(
            self.chain, source, 0, self.discount, self._max_sweeps, self._rarest_exit, classes
        )
        self.sweeps += sweeps
        visits *= self.chain.is_slot if classes is None else self.chain.is_slot & (classes >= 0)
        return visits / visits.sum()

    def _user_moments(self, user: int) -> Moments:
        # E[age; node] is what failures carry over, plus 1 for the slot, plus the rest of a fresh age.
        source, success = self.occupancy.copy(), np.zeros_like(self.occupancy)
        _add_successes(self.chain, user, self.occupancy, self.discount, success, source)
        successes = float(np.einsum("i,i", self.occupancy, success))
        if self.discount == 1 and np.bincount(self.classes + 1, success)[1:].min() == 0:
            return Moments(np.inf, np.inf, successes, 0)
        ages, sweeps = solve_flow(
            self.chain, source, 1 << user, self.discount, self._max_sweeps, self._rarest_exit
        )
        age, age_at_success = ages.sum(where=self.chain.is_slot), np.einsum("i,i", ages, success)
        return Moments(age, age_at_success, successes, sweeps)

    @cached_property
    def _moments(self) -> list[Moments]:
        _ = self.occupancy  # before the threads need it
        threads = min(thread_limit(), self._users, MOST_THREADS)
        shares = np.array_split(
            range(self._users), threads if len(self.chain.targets) > THREADED_EDGES else 1
        )
        parts = run_together(lambda users: [self._user_moments(user) for user in users.tolist()], shares)
        moments = [each for part in parts for each in part]
        self.sweeps += sum(each.sweeps for each in moments) // 2  # work is counted for two cores
        return moments

    @cached_property
    def means(self) -> NDArray:
        return np.array([each.age for each in self._moments])

    @cached_property
    def peaks(self) -> NDArray:
        _, ages, successes, _ = np.array(self._moments).T
        stale = self._by_age(int(self.chain.fresh_ages.max()))[1]
        stale_ages = stale @ np.arange(1, stale.shape[1] + 1)
        return (ages - stale_ages) / np.maximum(successes - stale.sum(1), NEVER)

    def distribution(self, last: int) -> NDArray:
        return self._by_age(last)[0]

    def _by_age(self, last: int) -> NDArray:
        """The chance of each age, and of that age with a success that brings nothing fresher."""
        found = np.zeros((2, self._users, last))
        for user in range(self._users if last else 0):
            masses, oldest_fresh = np.zeros((2, len(self.occupancy))), self.chain.fresh_ages[:, user].max()
            _follow_ages(
                self.chain, user, oldest_fresh, self.occupancy, self.discount, *masses, *found[:, user]
            )
        return found


@jit(allocates=False)
def _add_successes(
    chain: AgeChain, user: int, mass: NDArray, discount: float, success: NDArray, arrivals: NDArray
) -> None:
    """Add a user's chance of `success` from each node, and the fresh age less 1 that arrives in each."""
    _, targets, _, (chances, delivered, fresh_row), _, fresh_ages, _ = chain
    for node in range(len(mass)):
        edge, label, count = edges_of(chain, node)
        for k in range(count):
            if delivered[label + k] >> user & 1:
                chance, fresh = chances[label + k], fresh_ages[fresh_row[label + k], user]
                success[node] += chance
                arrivals[U(targets[edge + k])] += discount * chance * mass[node] * (fresh - 1)


@jit(allocates=False)
def _follow_ages(
    chain: AgeChain, user: int, oldest_fresh: int, occupancy: NDArray, discount: float,
    mass: NDArray, older: NDArray, by_age: NDArray, stale: NDArray,
) -> None:  # fmt: skip
    """Follow a user's `mass` in each node from its fresh ages along failures, one age at a time."""
    _, targets, _, (chances, delivered, fresh_row), is_slot, fresh_ages, _ = chain
    mass[0] = 1 - discount
    for age in range(1, len(by_age) + 1):
        for node in range(len(mass) if age <= oldest_fresh else 0):
            edge, label, count = edges_of(chain, node)
            for k in range(count):
                if delivered[label + k] >> user & 1 and fresh_ages[fresh_row[label + k], user] == age:
                    mass[U(targets[edge + k])] += discount * chances[label + k] * occupancy[node]
        for node in range(len(mass)):
            if mass[node] != 0 and not is_slot[node]:
                edge, label, count = edges_of(chain, node)
                for k in range(count):
                    mass[U(targets[edge + k])] += chances[label + k] * mass[node]
                mass[node] = 0.0
        total = 0.0
        for node in range(len(mass)):
            if mass[node] != 0:
                edge, label, count = edges_of(chain, node)
                for k in range(count):
                    if not delivered[label + k] >> user & 1:
                        older[U(targets[edge + k])] += discount * chances[label + k] * mass[node]
                    elif age < oldest_fresh and age < fresh_ages[fresh_row[label + k], user]:
                        stale[age - 1] += chances[label + k] * mass[node]
                total, mass[node] = total + mass[node], 0.0
        by_age[age - 1], mass, older = total, older, mass
        if age >= oldest_fresh and total < NO_MASS:
            break
