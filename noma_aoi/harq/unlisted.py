"""Simulates a user's function on a downlink whose states and actions are too many to list.

The model's chance of success is a mean over fades. Drawing those fades afresh in each slot, for all of a
packet's rounds, delivers the packet with just that chance, so no table of means is needed.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.slot import move_ages
from aoi_solvers.jit import jit
from noma_aoi.core.batch import capped
from noma_aoi.core.system import Policy
from noma_aoi.harq.actions import allowed_form, as_action, check_after_nack
from noma_aoi.harq.channel import fading_of
from noma_aoi.harq.link_level import Link, make_link, receive
from noma_aoi.harq.model import round_shares
from noma_aoi.harq.parameters import HarqAction, HarqParameters, HarqState
from noma_aoi.harq.powers import first_vector, weaker_and_stronger
from noma_aoi.link.decoding import interference
from noma_aoi.model.function import FunctionPolicy

REMEMBERED_ACTIONS = 2**14  # that need not be checked again


class UnlistedPolicy(Policy):
    """A user's function from a state to an action."""

    net: HarqParameters
    simulated_slots = FunctionPolicy.simulated_slots

    def __init__(self, net: HarqParameters, function: Callable[[Any], Any]) -> None:
        self.net, self.function = net, function

    def __call__(self, state: HarqState) -> HarqAction:
        return allowed_form(self.net, as_action(self.function(state)), state.rounds)


class UnlistedRun:
    """The rows of the link's arrays are the last `max_rounds` power vectors, oldest first."""

    def __init__(self, policy: UnlistedPolicy, rng: np.random.Generator, link_level: bool) -> None:
        net, first = policy.net, first_vector(policy.net)
        self._net, self._function, self._rng, self._fading = net, policy.function, rng, fading_of(net)
        self._checked = lru_cache(REMEMBERED_ACTIONS)(partial(_checked, net))
        self._link = make_link(net, np.tile(first, (net.max_rounds, 1)))
        self._history = (first,) * (net.max_rounds - 1)
        self._rounds, self._ages = np.sign(first), np.ones(net.users, np.int64)
        self._round_counts, self._spent, self._slots = np.zeros(net.max_rounds + 1), 0, 0
        # The link keeps its earlier fades. Joint decoding shares each of a user's fades among the messages.
        shares_fades = link_level or net.decoding == "joint"
        self._fades = 1 if link_level else net.max_rounds, net.users, 1 if shares_fades else net.users

    def advance(self, slots: int) -> NDArray:
        net, trace = self._net, np.empty((slots, self._net.users), np.int64)
        for slot, draws in enumerate(self._rng.random(trace.shape)):
            ages = capped(self._ages.tolist(), net.age_cap)
            state = HarqState(tuple(ages), tuple(self._rounds.tolist()), self._history)
            action, sent = self._checked(as_action(self._function(state)), state.rounds)
            if net.scheme == "after-nack":
                check_after_nack(action, state.rounds, state.ages)
            gains = self._fading.sample(self._rng, self._fades)
            _step(self._link, sent, gains, draws, self._rounds, self._ages, self._round_counts)
            self._history, trace[slot] = (*self._history, action.powers)[1:], self._ages
            self._spent += sum(action.powers)
        self._slots += slots
        return trace

    def details(self) -> Mapping[str, Any]:
        return round_shares(self._round_counts)

    def costs(self) -> Mapping[str, float]:
        return {"power": self._spent / self._slots / self._net.power_levels} if self._net.total_levels else {}


def _checked(net: HarqParameters, action: HarqAction, rounds: tuple[int, ...]) -> tuple[HarqAction, NDArray]:
    """The allowed form, and by user its level, the power that disturbs it, and whether it is repeated."""
    action = allowed_form(net, action, rounds)
    (disturbing,) = interference(*weaker_and_stronger(net, np.array([action.powers])), net.sic_residual)
    return action, np.array([action.powers, disturbing, action.retransmit], float)


@jit
def _step(
    link: Link, sent: NDArray, gains: NDArray, draws: NDArray,
    rounds: NDArray, ages: NDArray, round_counts: NDArray,
) -> None:  # fmt: skip
    """Send one slot, receive the last `len(gains)` slots with these gains, and move the ages on."""
    last, users = len(link.levels) - 1, len(ages)
    success, rounds_then = np.empty(users), np.empty(users, np.int64)
    for user in range(users):
        for row in range(last):
            link.levels[row, user] = link.levels[row + 1, user]
            link.disturbing[row, user] = link.disturbing[row + 1, user]
        link.levels[last, user], link.disturbing[last, user] = sent[0, user], sent[1, user]
        rounds[user] = rounds[user] + 1 if sent[2, user] else int(sent[0, user] > 0)
        round_counts[rounds[user]] += 1
    for back in range(len(gains) - 1, -1, -1):
        for user in range(users):
            rounds_then[user] = max(rounds[user] - back, 0)
        receive(link, last - back, rounds_then, gains[back], success)
    move_ages(rounds.reshape(1, users), 0, success, ages, draws)  # a packet is as old as its round
