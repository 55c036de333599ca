"""The distribution of the ages, from one user's start age and outcome in a period."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.distribution import AgeDistribution
from aoi_solvers.symmetric.model import Cycle
from aoi_solvers.symmetric.slot import SlotMeans

NEVER = 1e-280  # a chance of delivery so small that the mean age could overflow


class PeriodDistribution(AgeDistribution):
    """The same for every user. With a discount below 1, slot t after the start weighs discount**t."""

    outcomes: NDArray  # the chance of each outcome

    def __init__(self, cycle: Cycle, discount: float) -> None:
        self.cycle, self.discount = cycle, discount
        self.period_discount = discount**cycle.period
        self.phase_shares = discount ** np.arange(cycle.period, dtype=float)
        self.phase_shares /= self.phase_shares.sum()

    @property
    @abstractmethod
    def moments(self) -> NDArray:
        """E[start age; outcome], or infinite throughout."""

    @abstractmethod
    def joint(self, last: int) -> NDArray:
        """P(start age, outcome) for start ages 1 to `last`."""

    @property
    def delivery_rate(self) -> float:
        """Updates delivered in a slot, over all users."""
        return float(self.cycle.users * self.phase_shares @ self.outcomes[:-1])

    @cached_property
    def _delivered(self) -> NDArray:
        """By age from 0: the share of time at that age with the update delivered."""
        ages = self.cycle.after[:, :-1]
        shares = np.outer(self.outcomes[:-1], self.phase_shares[1:]) * (ages > 0)
        return np.bincount(ages.ravel(), shares.ravel())

    @property
    def means(self) -> NDArray:
        if np.isinf(self.moments[0]):
            return np.full(self.cycle.users, np.inf)
        waiting = _still_waiting(self.moments) + np.arange(self.cycle.period) * _still_waiting(self.outcomes)
        mean = self.phase_shares @ waiting + self._delivered @ np.arange(len(self._delivered))
        return np.full(self.cycle.users, mean)

    @property
    def peaks(self) -> NDArray:
        if np.isinf(self.moments[0]) or self.delivery_rate == 0:
            return np.full(self.cycle.users, np.inf)
        ages = self.moments[:-1] + np.arange(self.cycle.period) * self.outcomes[:-1]
        return np.full(self.cycle.users, self.cycle.users * self.phase_shares @ ages / self.delivery_rate)

    def distribution(self, last: int) -> NDArray:
        result = np.zeros(last)
        if last:
            waiting = _still_waiting(self.joint(last)) * self.phase_shares
            for phase in range(min(self.cycle.period, last)):
                result[phase:] += waiting[: last - phase, phase]
            delivered = self._delivered[1 : last + 1]
            result[: len(delivered)] += delivered
        return np.broadcast_to(result, (self.cycle.users, last))


def _still_waiting(by_outcome: NDArray) -> NDArray:
    """By phase: the sum over the outcomes that are no earlier."""
    return by_outcome[..., ::-1].cumsum(-1)[..., :0:-1]


class RenewalDistribution(PeriodDistribution):
    """The distribution under an age-independent policy, for which periods are independent."""

    def __init__(self, cycle: Cycle, outcomes: NDArray, discount: float) -> None:
        super().__init__(cycle, discount)
        self.outcomes = outcomes
        # By start age from 0: the share of periods that follow a delivery, or the start.
        self._entering = self.period_discount * np.bincount(cycle.restarts, outcomes[:-1])
        self._entering[1] += 1 - self.period_discount

    @cached_property
    def moments(self) -> NDArray:
        leaving = self._entering.sum()
        if leaving < NEVER:
            return np.full(len(self.outcomes), np.inf)
        carried = self.period_discount * self.outcomes[-1] * self.cycle.period
        return self.outcomes * (self._entering @ np.arange(len(self._entering)) + carried) / leaving

    def joint(self, last: int) -> NDArray:
        misses = np.arange(math.ceil(last / self.cycle.period))
        first = np.bincount(np.arange(len(self._entering) - 1), self._entering[1:], self.cycle.period)
        starts = np.outer((self.period_discount * self.outcomes[-1]) ** misses, first).ravel()
        return np.outer(starts[:last], self.outcomes)


def period_outcomes(cycle: Cycle, slot: Callable[[int, NDArray], SlotMeans]) -> tuple[NDArray, float]:
    """The chance of each outcome under an age-independent policy, and its named cost in a slot.

    `slot(phase, numbers)` gives what the policy brings for each of some numbers of users waiting.
    """
    outcomes, spent = np.zeros(cycle.period + 1), 0.0
    waiting = np.zeros(cycle.users + 1)  # the chance of each number
    waiting[-1] = 1
    for phase in range(cycle.period):
        numbers = np.flatnonzero(waiting[1:]) + 1
        if not numbers.size:
            break
        means = slot(phase, numbers)
        flows = waiting[numbers, None] * means.deliveries
        spent += float(waiting[numbers] @ means.spent)
        counts = np.arange(flows.shape[1])
        outcomes[phase] = flows.sum(0) @ counts
        waiting[1:] = 0
        np.add.at(waiting, np.maximum(numbers[:, None] - counts, 0), flows)
    outcomes[-1] = waiting @ np.arange(cycle.users + 1)
    return outcomes / cycle.users, spent / cycle.period
