"""The access layer as a batch of environments. An action a in [-1, 1] is the probability (a + 1) / 2."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.slot import deliveries
from noma_aoi.core.batch import NO_CAP, Batch, Rule, View, capped, log_age
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import Observer
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.ladders import longest_first
from noma_aoi.sgf.parameters import OUTAGE, SgfState
from noma_aoi.sgf.policies import SgfPolicy
from noma_aoi.sgf.receiver import DELIVERED
from noma_aoi.sgf.step import Access, access_step, make_access

MAX_AGE_RATIO = 10.0  # of an age to the mean, which keeps that feature in range however many users there are
SLOT_FEATURES = 5  # the phase, whether it is the last, the number waiting in two scales, and the levels


def probabilities(actions: NDArray) -> NDArray:
    unlimited = (np.asarray(actions, float)[:, -1] + 1) / 2
    return np.minimum(np.maximum(unlimited, 0.0), 1.0)  # `clip` takes longer than the rest of a slot


def access_state(model: AccessModel, phase: int, ages: Sequence[int], ladders: list[int]) -> SgfState:
    """The state as users see it, from one row of a batch."""
    ages = capped(ages, model.net.age_cap)
    seen = model.as_given(tuple(ladders)) if model.net.sees_levels else None
    return SgfState(tuple(ages), phase, len(ages) - bisect_right(ages, phase), seen)


def access_view(
    model: AccessModel, observer: Observer | None, phases: NDArray, ages: NDArray, ladders: NDArray
) -> View:
    """`ages` ascend and `ladders` descend along each row, so that the order of users says nothing."""
    if observer:
        states = map(partial(access_state, model), phases.tolist(), ages.tolist(), ladders.tolist())
        return {"features": observer(states)}
    net = model.net
    seen = ladders if net.sees_levels else ladders[:, :0]
    return {"features": _observe(net.period, net.age_cap or NO_CAP, phases, ages, np.ascontiguousarray(seen))}


class AccessBatch(Batch):
    """Each slot's ladders come from the network's distribution."""

    def __init__(self, model: AccessModel, count: int, rng: np.random.Generator) -> None:
        self.model, self.net, users = model, model.net, model.net.users
        super().__init__(np.full(users, 1 / users), self.net.age_costs(users), count, rng)
        distribution, self._access = model.distribution, make_access(model)
        self._kinds, self._cumulative = (
            longest_first(distribution.ladders),
            distribution.chances.cumsum()[:-1],
        )
        self.phases, self.ladders = np.zeros(count, np.int64), self._kinds[[0] * count]
        self.delivered = np.zeros(self.ages.shape, bool)  # in the order of the ages before the slot
        self.outage = np.zeros(count)  # of the last slot
        self.feature_count = AccessBatch.view(self)["features"].shape[1]

    def reset(self) -> None:
        self.ages[:], self.phases[:], self.outage[:] = 1, 0, 0
        self._draw()

    def _draw(self) -> None:
        """What the next slot brings."""
        kinds = self._cumulative.searchsorted(self.rng.random(self.count), "right")
        self._kinds.take(kinds, 0, self.ladders)

    def view(self) -> View:
        return access_view(self.model, self.observer, self.phases, self.ages, self.ladders)

    def play(self, actions: NDArray) -> None:
        p, draws = probabilities(actions), self.rng.random(self.ages.shape)
        self._last = self.ladders.copy(), p, self._advance(p, draws)
        self._draw()

    def _advance(self, p: NDArray, draws: NDArray) -> NDArray:
        """Play the slot. Returns how many were waiting in each copy."""
        waiting = np.empty(self.count, np.int64)
        copies = self.phases, self.ages, self.delivered, self.outage, waiting
        _step(*self._access, self.net.period, self.ladders, p, draws, *copies)
        return waiting

    def named_costs(self) -> dict[str, NDArray]:
        return {OUTAGE: self.outage.copy()}

    def control_variates(self) -> NDArray:
        ladders, p, waiting = self._last
        chances = deliveries(*self.model.tables_for(ladders, self.count), p, waiting)
        each = chances @ np.arange(chances.shape[1]) / np.maximum(waiting, 1)
        waited = np.arange(self.net.users, 0, -1) <= waiting[:, None]
        return (self.delivered - waited * each[:, None]).astype(np.float32)

    def arrays(self) -> dict[str, NDArray]:
        return {"ages": self.ages, "phases": self.phases, "ladders": self.ladders}

    def named_state(self, arrays: dict[str, NDArray], copy: int) -> SgfState:
        ages, ladders = arrays["ages"][copy].tolist(), arrays["ladders"][copy].tolist()
        return access_state(self.model, arrays["phases"].item(copy), ages, ladders)


class LearnedAccessPolicy(SgfPolicy):
    """`rule` gives the environment's action for each row of a view."""

    def __init__(self, model: AccessModel, rule: Rule, observer: Observer | None) -> None:
        net = model.net
        super().__init__(net)
        self.model, self.rule, self.observer = model, rule, observer
        self._width = net.grant_users if net.ladders is None else max(map(len, net.given_ladders))

    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        seen = np.zeros((len(ages), self._width), np.int64)
        if ladders is not None:
            if (ladders > 0).sum(1).max() > self._width:
                raise InputError(f"This policy learned on {self._width} ladders, and cannot read more.")
            seen[:, : ladders.shape[1]] = longest_first(ladders)[:, : self._width]
        phases, ages = np.ascontiguousarray(phases, np.int64), np.ascontiguousarray(ages, np.int64)
        return probabilities(self.rule(access_view(self.model, self.observer, phases, ages, seen)))


@jit
def _observe(period: int, cap: int, phases: NDArray, ages: NDArray, ladders: NDArray) -> NDArray:
    """Each user's log age, and its age over the mean while it waits; then the slot, and each ladder."""
    count, users = ages.shape
    features = np.empty((count, 2 * users + SLOT_FEATURES + ladders.shape[1]), np.float32)
    for row in range(count):
        phase, total, waiting, levels = phases[row], 0.0, 0, 0
        for user in range(users):
            total += min(ages[row, user], cap)
        for user in range(users):
            age = min(ages[row, user], cap)
            features[row, user] = log_age(age) - 1
            features[row, users + user] = min(age * (users / total), MAX_AGE_RATIO) * (age > phase)
            waiting += age > phase
        for beam in range(ladders.shape[1]):
            features[row, 2 * users + SLOT_FEATURES + beam] = log_age(ladders[row, beam] + 1) - 1
            levels += ladders[row, beam]
        slot = features[row, 2 * users :]
        slot[0], slot[1], slot[2] = 2 * phase / period - 1, phase == period - 1, 2 * waiting / users - 1
        slot[3], slot[4] = 2 * log_age(waiting + 1) - log_age(users + 1), 2 * log_age(levels + 1) - 3
    return features


@jit(allocates=False)
def _step(
    collisions: int, rule: int, affordable: NDArray, picks: NDArray, load: NDArray, common: NDArray,
    tables: NDArray, outages: NDArray, period: int, ladders: NDArray, p: NDArray, draws: NDArray,
    phases: NDArray, ages: NDArray, delivered: NDArray, outage: NDArray, waiting: NDArray,
) -> None:  # fmt: skip
    """The arguments start with the fields of an `Access`, which numba takes faster than the tuple."""
    access = Access(collisions, rule, affordable, picks, load, common, tables, outages)
    for copy in range(len(ages)):
        waiting[copy] = count_above(ages[copy], phases[copy])
        _, outage[copy] = access_step(access, ladders[copy], p[copy], phases[copy], ages[copy], draws[copy])
        end_slot(copy, period, picks, phases, ages, delivered)


@jit(inline="always")
def count_above(ages: NDArray, phase: int) -> int:
    count = 0
    for age in ages:
        count += age > phase
    return count


@jit(inline="always")
def end_slot(
    copy: int, period: int, picks: NDArray, phases: NDArray, ages: NDArray, delivered: NDArray
) -> None:
    """Move one copy to its next phase, note who was delivered, and sort its ages."""
    own = ages[copy]
    phases[copy] = phases[copy] + 1 if phases[copy] + 1 < period else 0
    for user in range(len(own)):
        delivered[copy, user] = picks[user] == DELIVERED
        while user and own[user - 1] > own[user]:
            own[user - 1], own[user] = own[user], own[user - 1]
            user -= 1
