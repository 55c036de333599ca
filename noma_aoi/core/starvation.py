"""Finds users whom a function abandons at ages that are too rare for an evaluation to meet.

The function is first called at a very old age. If it no longer serves a user there, paths on which all that
user's deliveries fail show whether the age can be reached, and how long that takes on average.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from math import floor, inf, log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

PROBE_AGES = (
    100_000,
    1000,
    100,
)  # a younger one is used only if the function raises an error at an older one
IDLE_SLOTS = 500  # without a possible delivery, before a user is suspected of starving
IDLE_INTERVALS = 10  # the same in mean times between deliveries, before it counts as starved
WARM_UP_SLOTS = 100
AGE_GROWTH, GROWTH_INTERVAL = 1.1, 10  # an idle user's age then grows by this factor in that many slots
MAX_PATHS, MAX_PATH_SLOTS = 50, 5000  # the slots are for all paths together; the first is always completed


class ProbeState(NamedTuple):
    context: Any  # all of the state but the ages
    ages: NDArray


class Transition(NamedTuple):
    state: ProbeState
    delivery_probabilities: NDArray  # by user, without the condition
    failure_probability: float  # of the condition
    is_delivered: NDArray  # by user


class Starvation(NamedTuple):
    users: tuple[int, ...]  # counted from 1
    age: int  # from which a user is no longer served
    log_mean_slots: float  # until the first user starves; the natural logarithm, as it may exceed any float

    def format_mean_slots(self) -> str:
        exponent = floor(self.log_mean_slots / log(10))
        return f"{10 ** (self.log_mean_slots / log(10) - exponent):.1f}e{exponent}"


class StarvationProbe(ABC):
    """A system implements single slots under the function."""

    def __init__(self, start: ProbeState) -> None:
        self.start, self.rng = start, np.random.default_rng(0)

    @abstractmethod
    def simulate_slot(self, state: ProbeState, failing_users: list[int]) -> Transition:
        """One slot, conditioned on none of `failing_users` being delivered."""

    @abstractmethod
    def find_deliverable_users(self, state: ProbeState) -> NDArray:
        """A mask of the users who can be delivered in any context that follows `state`, at the same ages."""

    def list_distinct_users(self) -> list[int]:
        """One user for each group of interchangeable users. The groups must be of equal size."""
        return list(range(len(self.start.ages)))

    def find_starvation(self) -> Starvation | None:
        state, users = self.start, list(range(len(self.start.ages)))
        with suppress(Exception):  # a random function may reach a state in which it fails
            for _ in range(WARM_UP_SLOTS):
                state = self.simulate_slot(state, []).state
        found = [each for user in self.list_distinct_users() if (each := self._probe_users(state, [user]))]
        if not found:
            return self._probe_users(state, users) if len(users) > 1 else None
        multiplicity = len(users) / len(self.list_distinct_users())
        starved = sorted({user for each in found for user in each.users})
        log_rate = logsumexp([-each.log_mean_slots for each in found]) + log(multiplicity)
        return Starvation(tuple(starved), min(found, key=lambda each: each.log_mean_slots).age, -log_rate)

    def _probe_users(self, state: ProbeState, old_users: list[int]) -> Starvation | None:
        """The starvation that follows when all of `old_users` are old."""
        for probe_age in PROBE_AGES:
            # The function need not be defined at ages that it never meets, as when it indexes a table.
            with suppress(Exception), np.errstate(all="ignore"):
                old_state = ProbeState(state.context, state.ages.copy())
                old_state.ages[old_users] = probe_age
                if not self._find_idle_users(old_state, old_users, IDLE_SLOTS):
                    return None
                return self._estimate_starvation(state, old_state, old_users)
        return None

    def _find_idle_users(self, state: ProbeState, old_users: list[int], slots: int) -> tuple[int, ...]:
        """The users, from 1, who are no longer served after `slots`. Empty if one of `old_users` ever is."""
        is_idle = np.ones(len(state.ages), bool)
        for slot in range(2 * slots):
            state, probabilities, *_ = self.simulate_slot(state, [])
            if probabilities[old_users].any():
                return ()
            is_idle &= (probabilities == 0) | (slot < slots)
        is_idle &= ~self.find_deliverable_users(state)
        return tuple((np.flatnonzero(is_idle) + 1).tolist()) if is_idle[old_users].all() else ()

    def _estimate_starvation(
        self, state: ProbeState, old_state: ProbeState, users: list[int]
    ) -> Starvation | None:
        """The rate of starving is that of deliveries, times the probability that all later attempts fail."""
        log_probabilities: list[float] = []
        final_ages, delivery_probabilities, slot_count = [], [], 0
        end_age = probe_age = int(old_state.ages[users].min())
        while len(log_probabilities) < MAX_PATHS and slot_count < MAX_PATH_SLOTS:
            delivery_probabilities.append(1 - self.simulate_slot(state, users).failure_probability)
            state, *_, is_delivered = self.simulate_slot(state, [])
            slot_count += 1
            if is_delivered[users].any():
                log_probability, final_age, length = self._follow_failures(state, users, end_age)
                log_probabilities.append(log_probability)
                slot_count += length
                if log_probability > -inf:
                    final_ages.append(final_age)
                    end_age = min(2 * max(final_ages) + WARM_UP_SLOTS, probe_age)
        # A random function that seldom serves anyone must stay idle for longer to count as starving.
        delivery_interval = len(delivery_probabilities) / max(len(log_probabilities), 1)
        idle_slots = max(IDLE_SLOTS, int(IDLE_INTERVALS * delivery_interval))
        if not final_ages or not (starved := self._find_idle_users(old_state, users, idle_slots)):
            return None
        log_rate = log(np.mean(delivery_probabilities) / len(log_probabilities)) + logsumexp(
            log_probabilities
        )
        return Starvation(starved, max(final_ages), -log_rate)

    def _follow_failures(self, state: ProbeState, users: list[int], end_age: int) -> tuple[float, int, int]:
        """The log-probability that `users` fail until `end_age`, the age of abandonment, and slots."""
        log_probability, final_age, idle_count, slot_count = 0.0, 1, 0, 0
        while state.ages[users].min() < end_age:
            state, probabilities, failure_probability, _ = self.simulate_slot(state, users)
            slot_count, idle_count = slot_count + 1, idle_count + 1
            if failure_probability <= 0:
                return -inf, final_age, slot_count
            log_probability += log(failure_probability)
            if probabilities[users].any():
                final_age, idle_count = int(state.ages[users].min()), 0
            elif idle_count > IDLE_SLOTS and idle_count % GROWTH_INTERVAL == 0:
                state.ages[users] = state.ages[users] * AGE_GROWTH
        return log_probability, final_age, slot_count
