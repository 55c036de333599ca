"""Any table model as a batch of environments, and a rule learned there as a policy."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.reachable import History, history_after
from aoi_solvers.ages.slot import step_copies
from aoi_solvers.ages.tables import Outcomes
from aoi_solvers.jit import jit
from noma_aoi.core.batch import NO_CAP, Batch, Rule, View, capped, log_age
from noma_aoi.core.observing import Observer
from noma_aoi.model.compiled import CompiledModel
from noma_aoi.model.policies import ModelPolicy


class Coding(ABC):
    """Translates a model's states into a learner's features, and its numbered actions into state-actions."""

    feature_count: int
    action_count: int

    def __init__(self, model: CompiledModel) -> None:
        self.model, self.age_cap = model, model.net.age_cap or NO_CAP

    @abstractmethod
    def view(self, sides: NDArray, ages: NDArray) -> View:
        """The features start with those of `write_age_features`."""

    @abstractmethod
    def masks(self, view: View) -> NDArray:
        """Whether each action is allowed, as (states, actions)."""

    @abstractmethod
    def state_actions(self, sides: NDArray, ages: NDArray, actions: NDArray) -> NDArray:
        """The state-action for each action. One that is not allowed is replaced by one that is."""

    def observed(self, observer: Observer | None, sides: NDArray, histories: NDArray, ages: NDArray) -> View:
        """The `view`, in which an observer's features take the place of the coding's own."""
        view = self.view(sides, ages)
        if observer:
            seen = np.minimum(ages, self.age_cap)
            view["features"] = observer(
                map(self.model.state, sides.tolist(), histories.tolist(), seen.tolist())
            )
        return view

    def describe(self, action: int) -> Any:
        """The action, as users see it, that a number stands for."""
        return self.model.action(int(action))


@jit(inline="always")
def write_age_features(ages: NDArray, cap: int, row: int, features: NDArray) -> None:
    """Fill a row's first columns with each user's log age, and then each one's age over the mean."""
    users, total = ages.shape[1], 0.0
    for user in range(users):
        total += min(ages[row, user], cap)
    for user in range(users):
        age = min(ages[row, user], cap)
        features[row, user] = log_age(age) - 1
        features[row, users + user] = age * (users / total) - 1


class ModelBatch(Batch):
    """Copies of a table model, whose observations and actions are those of `coding`."""

    def __init__(self, coding: Coding, count: int, rng: np.random.Generator) -> None:
        self.coding, self.model = coding, coding.model
        super().__init__(self.model.tables.weights, self.model.age_costs, count, rng)
        self.feature_count, self.action_count = coding.feature_count, coding.action_count
        self.sides, self.histories = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._taken = np.zeros(count, np.int64)  # the state-actions of the last slot
        self._delivered = np.zeros(count, np.int64)  # and a bit for each of its deliveries
        self._no_draws = np.zeros(count)
        self._has_stepped = False

    def reset(self) -> None:
        self.ages[:], self.sides[:], self.histories[:], self._has_stepped = 1, 0, 0, False

    def view(self) -> View:
        return self.coding.observed(self.observer, self.sides.copy(), self.histories, self.ages)

    def actions(self) -> list[Any]:
        return list(map(self.coding.describe, range(self.coding.action_count)))

    def masks(self, view: View) -> NDArray:
        return self.coding.masks(view)

    def play(self, actions: NDArray) -> None:
        tables = self.model.tables
        self._taken, self._has_stepped = self.coding.state_actions(self.sides, self.ages, actions), True
        outcome_draws = self.rng.random(self.count) if tables.has_random_outcomes else self._no_draws
        _step(
            *tables.outcomes, *self.model.history, self._taken, outcome_draws,
            self.rng.random(self.ages.shape), self.sides, self.histories, self.ages, self._delivered,
        )  # fmt: skip

    def control_variates(self) -> NDArray:
        delivered = self._delivered[:, None] >> np.arange(len(self.weights)) & 1
        return (delivered - self.model.tables.delivery_chances[self._taken]).astype(np.float32)

    def named_costs(self) -> dict[str, NDArray]:
        names, costs = self.model.cost_names, self.model.tables.action_costs
        if not self._has_stepped:
            return {name: np.zeros(self.count) for name in names}
        return {name: costs[self._taken, column] for column, name in enumerate(names)}

    def arrays(self) -> dict[str, NDArray]:
        return {"ages": self.ages, "sides": self.sides, "histories": self.histories}

    def named_state(self, arrays: dict[str, NDArray], copy: int) -> Any:
        ages = capped(arrays["ages"][copy].tolist(), self.model.net.age_cap)
        return self.model.state(arrays["sides"].item(copy), arrays["histories"].item(copy), ages)


@jit
def _step(
    start: NDArray, chance: NDArray, next_side: NDArray, success: NDArray, fresh_row: NDArray,
    fresh_ages: NDArray, labels: NDArray, base: int, size: int, taken: NDArray, outcome_draws: NDArray,
    user_draws: NDArray, sides: NDArray, histories: NDArray, ages: NDArray, delivered: NDArray,
) -> None:  # fmt: skip
    """The named tuples come in parts, since numba is slow to take them from Python."""
    outcomes = Outcomes(start, chance, next_side, success, fresh_row, fresh_ages)
    step_copies(outcomes, taken, outcome_draws, user_draws, sides, ages, delivered)
    history = History(labels, base, size)
    for copy in range(len(taken)):
        histories[copy] = history_after(history, histories[copy], taken[copy])


class LearnedPolicy(ModelPolicy):
    """`rule` gives the environment's action for each row of a view."""

    def __init__(self, coding: Coding, rule: Rule, observer: Observer | None) -> None:
        super().__init__(coding.model)
        self.coding, self.rule, self.observer = coding, rule, observer
        self.reads_history = observer is not None

    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        sides, ages = np.ascontiguousarray(sides, np.int64), np.ascontiguousarray(ages, np.int64)
        view = self.coding.observed(self.observer, sides, histories, ages)
        return self.coding.state_actions(sides, ages, self.rule(view))
