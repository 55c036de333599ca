"""The model: a period of slots, and what happens when some users try."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.cost import AgeCost


class SlotSize(NamedTuple):
    """As much of a `Contention` as decides the work and memory of a solve."""

    side_states: int
    max_deliveries: int


class Contention(NamedTuple):
    """Each slot has a *side state*, drawn independently and seen before the probability is chosen.

    Those delivered are a uniform subset of those waiting.
    """

    tables: NDArray  # [side state, m, k]: the chance of k deliveries when m users try
    chances: NDArray  # by side state
    costs: (
        NDArray  # [side state, m]: the mean of the *named cost* when m users try; at least 0, and 0 for none
    )

    @property
    def max_deliveries(self) -> int:
        """The most deliveries in one slot."""
        return self.tables.shape[2] - 1

    @property
    def size(self) -> SlotSize:
        return SlotSize(len(self.chances), self.max_deliveries)


@dataclass(frozen=True, eq=False)
class Cycle:
    """All users wait from phase 0 until delivered. Their ages at phase 0 are their *start ages*.

    A user's *outcome* in a period is the phase of its delivery, or `period` if there is none: a *miss*.
    """

    users: int
    fresh: NDArray  # by phase: the age after a delivery
    growth: int  # of a delivered user's age in each later slot of the period: 1 or 0

    @property
    def period(self) -> int:
        return len(self.fresh)

    def _slots_since(self) -> NDArray:
        """[outcome, phase]: the slots since the delivery; negative before it."""
        return np.arange(self.period) - np.arange(self.period)[:, None]

    @cached_property
    def after(self) -> NDArray:
        """[outcome, phase]: a delivered user's age after the slot, or 0 before its delivery."""
        since = self._slots_since()
        return np.where(since >= 0, self.fresh[:, None] + self.growth * since, 0)

    @property
    def restarts(self) -> NDArray:
        """By outcome: a delivered user's next start age."""
        return self.after[:, -1]

    def delivered_costs(self, cost: AgeCost, discount: float) -> NDArray:
        """By outcome: the cost of the ages from the delivery to the period's end, discounted to the first."""
        costs = np.where(self.after > 0, cost(np.maximum(self.after, 1)), 0.0)
        return (costs * discount ** np.maximum(self._slots_since(), 0)).sum(1)

    def start_ages(self, last: int, transient: bool) -> NDArray:
        """The start ages up to `last` that can occur.

        `transient` adds those before a user's first delivery, which do not count in the long run.
        """
        youngest = np.unique(np.append(self.restarts, 1) if transient else self.restarts)
        ages = np.add.outer(np.arange(0, last, self.period), youngest).ravel()
        return np.unique(ages[ages <= last])
