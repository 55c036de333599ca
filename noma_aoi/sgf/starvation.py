"""Single slots of the uplink under a user's function, for `core.starvation`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.symmetric.slot import deliveries
from noma_aoi.core.sojourns import draw_index
from noma_aoi.core.starvation import ProbeState, StarvationProbe, Transition
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import AGES
from noma_aoi.sgf.step import GENERATION, HOLD

Decide = Callable[[NDArray, NDArray, NDArray | None], NDArray]  # as `SgfPolicy.decide`


class UplinkProbe(StarvationProbe):
    """A context is the phase. The waiting users are equally likely to be among those delivered."""

    def __init__(self, model: AccessModel, decide: Decide) -> None:
        super().__init__(ProbeState(0, np.ones(model.net.users, np.int64)))
        self._model, self._decide, self._age_rule = model, decide, AGES.index(model.net.age)

    def list_distinct_users(self) -> list[int]:
        return [0]

    def _compute_deliveries(self, state: ProbeState, sides: NDArray) -> NDArray:
        """The distribution of the number of deliveries in each of `sides`."""
        (phase, ages), model, count = state, self._model, len(sides)
        visible_ages = np.tile(np.sort(ages).clip(1, model.net.age_cap), (count, 1))
        probabilities = self._decide(np.full(count, phase), visible_ages, model.seen(sides))
        return deliveries(model.contention.tables, sides, probabilities, np.full(count, (ages > phase).sum()))

    def simulate_slot(self, state: ProbeState, failing_users: list[int]) -> Transition:
        (phase, ages), side = state, draw_index(self.rng, self._model.contention.chances)
        is_waiting, distribution = ages > phase, self._compute_deliveries(state, np.array([side]))[0].clip(0)
        candidates = np.setdiff1d(np.flatnonzero(is_waiting), failing_users)
        counts, waiting_count = np.arange(len(distribution)), is_waiting.sum()
        # The probability that a given number of deliveries all go to `candidates`.
        factors = (len(candidates) - counts[:-1]).clip(0) / (waiting_count - counts[:-1]).clip(1)
        weights = distribution * np.append(1, factors.cumprod())
        is_delivered = np.zeros(len(ages), bool)
        if weights.any():
            is_delivered[self.rng.permutation(candidates)[: draw_index(self.rng, weights)]] = True
        fresh_age = phase + 1 if self._age_rule == GENERATION else 1
        next_ages = np.where(is_delivered, fresh_age, ages + (is_waiting | (self._age_rule != HOLD)))
        successor = ProbeState((phase + 1) % self._model.net.period, next_ages)
        probabilities = is_waiting * (distribution @ counts) / max(waiting_count, 1)
        return Transition(successor, probabilities, float(weights.sum()), is_delivered)

    def find_deliverable_users(self, state: ProbeState) -> NDArray:
        sides, phases = np.arange(len(self._model.contention.chances)), range(self._model.net.period)
        states = (ProbeState(phase, state.ages) for phase in phases)
        return np.full(
            len(state.ages), any(self._compute_deliveries(each, sides)[:, 1:].any() for each in states)
        )
