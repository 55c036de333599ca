"""A user's own model as a learner's observations and numbered actions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.core.batch import View
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.model.batch import Coding, write_age_features
from noma_aoi.model.compiled import CompiledModel
from noma_aoi.model.dynamics import Label
from noma_aoi.model.features import SideEncoder
from noma_aoi.model.labels import shown

MAX_ENTRIES = 1e8  # of the table over side states and actions
AGE_STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # a column rises from each to the next, so thresholds are sharp
AGE_FEATURES = 2 + len(AGE_STEPS) - 1  # for each user


class OwnCoding(Coding):
    """An action that is not allowed becomes the first that the side state lists.

    `sides` and `actions` are the model's labels. With `learned_on`, they are read as that coding read its
    own, so that an agent can act on a model with other parameters.
    """

    encoder: SideEncoder
    actions: Sequence[Label]

    def __init__(
        self,
        model: CompiledModel,
        sides: Sequence[Label],
        actions: Sequence[Label],
        learned_on: "OwnCoding | None" = None,
    ) -> None:
        super().__init__(model)
        users = model.tables.users
        if learned_on is None:
            self.encoder, self.actions = SideEncoder(sides), actions
        elif learned_on.model.tables.users != users:
            raise InputError(f"This agent learned on {learned_on.model.tables.users} users, not {users}.")
        else:
            self.encoder, self.actions = learned_on.encoder, learned_on.actions
            self.age_cap = min(self.age_cap, learned_on.age_cap)
        self.action_count = len(self.actions)
        if len(sides) * self.action_count > MAX_ENTRIES:
            raise TooLarge(
                f"{self.action_count:,} actions in {len(sides):,} side states are too many to learn. "
                "Let the side states share their actions, or reduce them."
            )
        self._side_features = self.encoder.encode(sides)
        self.feature_count = AGE_FEATURES * users + self._side_features.shape[1]
        self._allowed, self._state_actions = self._action_tables(sides, actions)

    def _action_tables(self, sides: Sequence[Label], actions: Sequence[Label]) -> tuple[NDArray, NDArray]:
        """By side state and the learner's action: whether it is allowed, and the state-action taken."""
        starts = self.model.tables.choices.set_start
        known = {action: number for number, action in enumerate(self.actions)}
        numbers = np.array([known.get(action, -1) for action in actions])[self.model.action_numbers]
        usable = np.flatnonzero(numbers >= 0)
        entries = starts.searchsorted(usable, "right") - 1, numbers[usable]
        allowed = np.zeros((len(sides), self.action_count), bool)
        allowed[entries] = True
        for side in np.flatnonzero(~allowed.any(1))[:1]:
            raise InputError(f"The agent knows none of the actions in side state {shown(sides[side])}.")
        taken = starts[:-1, None].astype(np.int32).repeat(self.action_count, 1)
        taken[entries] = usable
        return allowed, taken

    def view(self, sides: NDArray, ages: NDArray) -> View:
        features = _observe(self._side_features, self.age_cap, sides, ages)
        return {"features": features, "allowed": self._allowed.take(sides, 0)}

    def masks(self, view: View) -> NDArray:
        return view["allowed"]

    def state_actions(self, sides: NDArray, ages: NDArray, actions: NDArray) -> NDArray:
        return self._state_actions[sides, actions].astype(np.int64)

    def describe(self, action: int) -> Label:
        return self.actions[action]


@jit
def _observe(side_features: NDArray, cap: int, sides: NDArray, ages: NDArray) -> NDArray:
    count, users = ages.shape
    features = np.empty((count, AGE_FEATURES * users + side_features.shape[1]), np.float32)
    for row, side in enumerate(sides):
        write_age_features(ages, cap, row, features)
        for step in range(len(AGE_STEPS) - 1):
            low, high = AGE_STEPS[step], AGE_STEPS[step + 1]
            for user in range(users):
                risen = (min(ages[row, user], cap) - low) / (high - low)
                features[row, (2 + step) * users + user] = min(max(risen, 0.0), 1.0)
        for column in range(side_features.shape[1]):
            features[row, AGE_FEATURES * users + column] = side_features[side, column]
    return features
