"""A user's own model, compiled, as a system."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.distribution import weighted
from aoi_solvers.ages.mixing import uniform_controller
from aoi_solvers.ages.refinement import Bounds
from noma_aoi.core.errors import InputError, UnknownState
from noma_aoi.core.messages import listed
from noma_aoi.core.origin import same_network
from noma_aoi.core.results import Solution
from noma_aoi.core.system import NO_COSTS, AnyPolicy, Goal, Network, Policy, Solved
from noma_aoi.model.batch import LearnedPolicy
from noma_aoi.model.compiled import CompiledModel
from noma_aoi.model.compiler import SMALLER, Labelled, compile_model
from noma_aoi.model.dynamics import Dynamics, Label, ModelState
from noma_aoi.model.label_types import encode_label
from noma_aoi.model.labels import find_index, shown, to_json
from noma_aoi.model.own_coding import OwnCoding
from noma_aoi.model.policies import TablePolicy
from noma_aoi.model.system import ModelSystem

ACTIONS_LISTED = 12
SIDES_LISTED = 5  # in a message; enough to show their form
IGNORES_AGES = "The best policy that was found ignores the ages."


class OwnModel(CompiledModel):
    """`sides` and `actions` are the user's labels, by number."""

    state_class = ModelState
    smaller = SMALLER

    def __init__(self, net: Network, labelled: Labelled) -> None:
        super().__init__(net)
        self.tables, self.sides, self.actions, self.action_numbers, self.cost_names = labelled
        self.action_count = len(self.actions)
        self._side_numbers = {side: number for number, side in enumerate(self.sides)}
        self._offered: dict[int, dict[Label, int]] = {}

    def action(self, number: int) -> Label:
        return self.actions[number]

    def state(self, side: int, history: int, ages: Iterable[int]) -> ModelState:
        return ModelState(tuple(ages), self.sides[side])

    def locate(self, state: ModelState) -> tuple[int, int, NDArray[np.int64]]:
        if not isinstance(state, ModelState):
            raise InputError(f"A state of {self.net.name} is a ModelState(ages, side), not {shown(state)}.")
        try:
            is_omitted = state.side is None and len(self.sides) == 1
            side = 0 if is_omitted else find_index(self._side_numbers, state.side)
        except (KeyError, TypeError):
            known = listed([shown(each) for each in self.sides], SIDES_LISTED)
            error = UnknownState(
                f"{self.net!r} never reaches the side state {shown(state.side)}, only {known}."
            )
            error.net = self.net
            raise error from None
        return side, 0, self.checked_ages(state.ages, side)

    def offered(self, side: int) -> dict[Label, int]:
        """A side state's actions, and their state-actions."""
        if side not in self._offered:
            self._offered[side] = {
                self.actions[self.action_numbers[each]]: each for each in self.tables.offered(side).tolist()
            }
        return self._offered[side]

    def state_action(self, action: Label, side: int, ages: Sequence[int]) -> int:
        try:
            return find_index(self.offered(side), action)
        except (KeyError, TypeError):
            allowed = list(map(shown, self.offered(side)))
            raise InputError(
                f"The policy returned {shown(action)} in side state {shown(self.sides[side])}, "
                f"where the actions are {listed(allowed, ACTIONS_LISTED)}."
            ) from None

    def numbers_alike(self, other: CompiledModel) -> bool:
        return (
            isinstance(other, OwnModel)
            and (other.tables.users, other.sides, other.actions)
            == (self.tables.users, self.sides, self.actions)
            and np.array_equal(other.action_numbers, self.action_numbers)
            and np.array_equal(other.tables.choices.set_start, self.tables.choices.set_start)
        )

    @cached_property
    def arrays(self) -> dict[str, NDArray]:
        """All that `model.saved` needs to stand in for the user's code."""
        labels = {
            "sides": list(map(to_json, self.sides)),
            "actions": list(map(to_json, self.actions)),
            "costs": self.cost_names,
        }
        outcomes = self.tables.outcomes
        return {  # `digest` depends on this order
            "model_labels": np.frombuffer(json.dumps(labels).encode(), np.uint8),
            "model_action_start": self.tables.choices.set_start,
            "model_action_numbers": self.action_numbers,
            "model_action_costs": self.tables.action_costs,
            "model_outcome_start": outcomes.start,
            "model_outcome_chance": outcomes.chance,
            "model_outcome_next_side": outcomes.next_side,
            "model_outcome_success": outcomes.success,
            "model_outcome_fresh_row": outcomes.fresh_row,
            "model_outcome_fresh_ages": outcomes.fresh_ages,
        }

    @cached_property
    def typed_label_arrays(self) -> dict[str, NDArray]:
        """The labels with their classes, if any has one. Classes change no result, so `digest` omits them."""
        labels = {
            "sides": list(map(encode_label, self.sides)),
            "actions": list(map(encode_label, self.actions)),
        }
        if labels.items() <= json.loads(self.arrays["model_labels"].tobytes()).items():
            return {}
        return {"model_typed_labels": np.frombuffer(json.dumps(labels).encode(), np.uint8)}

    @cached_property
    def digest(self) -> str:
        """Of the tables and labels: it changes with any edit to the model that could change a result."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.arrays.values())).hexdigest()[:32]


class OwnSystem(ModelSystem):
    model: OwnModel

    def __init__(self, net: Network, dynamics: Dynamics, weights: tuple[float, ...] | None) -> None:
        super().__init__(net, weights)
        self._dynamics = dynamics

    def compile(self, memory: float) -> OwnModel:
        return OwnModel(self.net, compile_model(self._dynamics, self.weights))

    @cached_property
    def coding(self) -> OwnCoding:
        return OwnCoding(self.model, self.model.sides, self.model.actions)

    def policy(self, policy: AnyPolicy, at_most: Mapping[str, float] = NO_COSTS) -> Policy:
        rule = super().policy(policy, at_most)
        return rule if same_network(rule.net, self.net) else self.adopt(rule)

    def adopt(self, function: Callable[[Any], Any]) -> Policy:
        if isinstance(function, LearnedPolicy) and isinstance(function.coding, OwnCoding):
            coding = OwnCoding(self.model, self.model.sides, self.model.actions, learned_on=function.coding)
            return LearnedPolicy(coding, function.rule, function.observer)
        if not isinstance(function, Policy):
            self._dynamics._check_label_classes()
        return super().adopt(function)

    def view(self, policy: Any, best: Solution | None) -> Any:
        from noma_aoi.model.own_view import OwnView  # pandas is slow to import

        return OwnView(policy, best)

    def optimise(self, goal: Goal) -> Bounds[Solved]:
        if goal.discount < 1:
            return super().optimise(goal)
        self._check_all_are_served()
        found = super().optimise(goal)
        return self._serving_all(found, goal) if found.upper == np.inf else found

    def _serving_all(self, found: Bounds[Solved], goal: Goal) -> Bounds[Solved]:
        """On a grid too coarse to tell who has waited longest, someone starves. Drawing lots is better."""
        try:
            policy = self.baseline("randomized", goal.at_most)
        except InputError:
            if goal.at_most:
                return found
            policy = TablePolicy(self.model, uniform_controller(self.model.tables))
        analysis = self.analyse(policy, goal.discount)._replace(note=IGNORES_AGES)
        upper = weighted(self.weights, analysis.ages.user_costs(self.model.age_costs))
        solved = Solved(policy, analysis, found.policy.prices)
        return replace(found, upper=upper, policy=solved) if upper < np.inf else found

    def _check_all_are_served(self) -> None:
        """Refuse a model in which every policy may starve a user whose cost keeps rising."""
        from aoi_solvers.ages.routing import ComponentGraph  # its scipy is slow to import

        graph = ComponentGraph(self.model.tables)
        is_starved = graph.find_starved_users(self.model.age_costs)
        if graph.select_safe_actions(is_starved.sum(1) == 0)[graph.action_sides == 0].any():
            return
        user = is_starved.sum(0).argmax()
        if is_starved.any(1).all():
            raise InputError(
                f"User {user + 1} is never delivered in the long run, "
                "so the AoI is unbounded under every policy."
            )
        side = self.model.sides[np.argmax(graph.side_nodes == is_starved[:, user].argmax())]
        raise InputError(
            f"Under every policy the model may end in side states such as {shown(side)}, in which user "
            f"{user + 1} is never delivered, so the AoI is unbounded. Add a transition out of them, or give "
            "a discount."
        )
