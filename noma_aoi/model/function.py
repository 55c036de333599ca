"""A user's own function as a policy, with every action checked."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.batch import capped
from noma_aoi.core.errors import InputError, UnknownState
from noma_aoi.core.sojourns import draw_index
from noma_aoi.core.starvation import ProbeState, Starvation, StarvationProbe, Transition
from noma_aoi.model.compiled import CompiledModel
from noma_aoi.model.policies import ModelPolicy


class FunctionPolicy(ModelPolicy):
    """A user's function from a state to an action."""

    reads_history = True
    max_edges = 5e6
    simulated_slots = 300_000

    def __init__(self, model: CompiledModel, function: Callable[[Any], Any]) -> None:
        super().__init__(model)
        self.function = function

    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        states = zip(sides.tolist(), histories.tolist(), ages.tolist(), strict=True)
        return np.array([self.decide_one(*state) for state in states])

    def decide_one(self, side: int, history: int, ages: Sequence[int]) -> int:
        state = self.model.state(side, history, capped(ages, self.net.age_cap))
        try:
            action = self.function(state)
        except UnknownState as error:
            if error.net == self.net:  # the function made up a state
                raise
            raise InputError(
                f"The policy has no action for {state}, a state of {self.net!r}. It was made for another "
                f"model: {error} Solve this one, or write a function that maps such states to known ones."
            ) from None
        return self.model.state_action(action, side, ages)

    def find_starvation(self) -> Starvation | None:
        return _TableProbe(self).find_starvation()


class _TableProbe(StarvationProbe):
    """A context is a side state and a history."""

    def __init__(self, policy: FunctionPolicy) -> None:
        super().__init__(ProbeState((0, 0), np.ones(policy.net.users, np.int64)))
        self._policy, self._outcomes = policy, policy.model.tables.outcomes

    def _decide(self, context: tuple[int, int], ages: NDArray) -> tuple[slice, int]:
        """The outcomes of the function's action, and the next history."""
        action, start = self._policy.decide_one(*context, ages.tolist()), self._outcomes.start
        return slice(start[action], start[action + 1]), int(
            self._policy.model.history.after(context[1], action)
        )

    def simulate_slot(self, state: ProbeState, failing_users: list[int]) -> Transition:
        outcomes, (rows, history) = self._outcomes, self._decide(*state)
        weights = outcomes.chance[rows] * (1 - outcomes.success[rows][:, failing_users]).prod(1)
        outcome = rows.start + (draw_index(self.rng, weights) if len(weights) > 1 and weights.any() else 0)
        is_delivered = self.rng.random(len(state.ages)) < outcomes.success[outcome]
        is_delivered[failing_users] = False
        ages = np.where(is_delivered, outcomes.fresh_ages[outcomes.fresh_row[outcome]], state.ages + 1)
        successor = ProbeState((int(outcomes.next_side[outcome]), history), ages)
        return Transition(
            successor, outcomes.chance[rows] @ outcomes.success[rows], float(weights.sum()), is_delivered
        )

    def find_deliverable_users(self, state: ProbeState) -> NDArray:
        is_deliverable, pending, visited = np.zeros(len(state.ages), bool), [state.context], {state.context}
        while pending:
            context = pending.pop()
            ages = np.maximum(state.ages, self._policy.model.tables.choices.delivered_age[context[0]])
            rows, history = self._decide(context, ages)
            is_deliverable |= self._outcomes.success[rows].any(0)
            successors = {(side, history) for side in self._outcomes.next_side[rows].tolist()} - visited
            visited |= successors
            pending += successors
        return is_deliverable
