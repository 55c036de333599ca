"""A batch of environments: many copies of a network, stepped together. It needs no Gymnasium."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.cost import AgeCost, CostArrays, UserCosts, user_cost
from aoi_solvers.jit import jit
from noma_aoi.core.observing import Observe, Observer

View = dict[str, Any]  # named arrays or tensors, a row for each copy; "features" is the observation
Rule = Callable[[View], NDArray]  # the environment's action for each row
ROWS = 512  # in one pass through a neural network, which keeps the pass in the cache and bounds its memory
LOG_AGES = np.log(np.arange(1, 1025), dtype=np.float32)
FEATURE_LIMIT = 50.0  # above the logarithm of any age
EXAMPLE_SLOTS = 64  # of a random run, on whose states a user's own encoding is tried
NO_CAP = 2**62  # an age that is never reached


class Batch(ABC):
    """`count` independent runs of one network, drawing from `rng`.

    An action is a number below `action_count` or, where that is None, `action_size` reals from -1 to 1.
    """

    feature_count: int
    action_count: int | None = None
    action_size = 1
    observer: Observer | None = None  # if there is one, it makes the features

    def __init__(self, weights: NDArray, age_costs: UserCosts, count: int, rng: np.random.Generator) -> None:
        self.weights, self.count, self.rng = np.asarray(weights, float), count, rng
        self.ages = np.ones((count, len(weights)), np.int64)
        self._age_costs = age_costs.arrays
        self._typical_rise = age_costs.weighted_sum(self.weights, _mean_rise)

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def view(self) -> View:
        """What a policy sees."""

    @abstractmethod
    def play(self, actions: NDArray) -> None:
        """Move on by one slot."""

    def rewards(self, measures: dict[str, NDArray]) -> NDArray:
        """Those of the slot that had these `measures`."""
        return -measures["aoi"]

    def step(self, actions: NDArray) -> NDArray:
        """Move on by one slot. Returns the rewards."""
        self.play(actions)
        return self.rewards(self.measures())

    @abstractmethod
    def control_variates(self) -> NDArray:
        """Each user's delivery in the last slot, 0 or 1, less the model's chance of it. The mean is zero."""

    @abstractmethod
    def arrays(self) -> dict[str, NDArray]:
        """The live arrays that, with `rng`, fix the future."""

    def state_arrays(self) -> dict[str, NDArray]:
        """Those of the `arrays` that `named_state` reads."""
        return self.arrays()

    @abstractmethod
    def named_state(self, arrays: dict[str, NDArray], copy: int) -> Any:
        """One copy's state as a user's policy sees it, given the `state_arrays` of some slot."""

    def observe_with(self, observer: Observer | None) -> None:
        if observer:
            self.observer, self.feature_count = observer, observer.size

    def example_states(self) -> dict[str, NDArray]:
        """The `state_arrays` of the first copy along a short run of random actions, a row for each slot."""
        self.reset()
        slots = []
        for _ in range(EXAMPLE_SLOTS):
            slots.append({name: rows[0].copy() for name, rows in self.state_arrays().items()})
            self.play(self.random_actions())
        return {name: np.array([slot[name] for slot in slots]) for name in slots[0]}

    def observer_for(self, observe: Observe, states: dict[str, NDArray]) -> Observer:
        """`observe`, once it has been tried on some `example_states`."""
        return Observer.tried_on(observe, [self.named_state(states, row) for row in range(EXAMPLE_SLOTS)])

    def actions(self) -> list[Any] | None:
        """What each action's number stands for. None if actions are real."""
        return None

    def masks(self, view: View) -> NDArray | None:
        """Whether each numbered action is allowed, as (copies, actions). None if actions are real."""
        return None

    def random_actions(self) -> NDArray:
        """An allowed action for each copy, drawn uniformly."""
        allowed = self.masks(self.view())
        if allowed is None:
            return self.rng.uniform(-1, 1, (self.count, self.action_size))
        return np.where(allowed, 1 + self.rng.random(allowed.shape, np.float32), 0).argmax(1)

    def measures(self) -> dict[str, NDArray]:
        """The last slot's figures, one for each copy."""
        return {"aoi": self.cost_of_ages()}

    def named_costs(self) -> dict[str, NDArray]:
        """Those of the last slot, one for each copy; 0 after a reset."""
        return {}

    def cost_of_ages(self, ages: NDArray | None = None) -> NDArray:
        """The weighted cost of each row of `ages`, by default the present ones."""
        return _cost_of_ages(self.ages if ages is None else ages, self.weights, *self._age_costs)

    def user_costs(self, ages: NDArray) -> NDArray:
        """Each user's part of `cost_of_ages`."""
        return _user_costs(ages, self.weights, *self._age_costs)

    def value_scales(self, ages: NDArray | None = None, margin: float = 1.0) -> NDArray:
        """Each state's cost, about `margin` slots on. Values are learned in this unit, to suit any age."""
        return (self.cost_of_ages(ages) + margin * self._typical_rise).astype(np.float32)


def _mean_rise(cost: AgeCost) -> float:
    """Of the cost from one age to the next; 1 if it never rises, so that a value scale is never 0."""
    rise = cost.table[-1] + cost.slope - cost.table[0]
    return rise / len(cost.table) if rise else 1.0


def capped(ages: Sequence[int], cap: int | None) -> Sequence[int]:
    return [min(age, cap) for age in ages] if cap else ages


def in_pieces(rule: Rule, view: View) -> NDArray:
    """`rule(view)`, a few rows at a time."""
    firsts = range(0, len(view["features"]), ROWS)
    return np.concatenate(
        [rule({name: rows[at : at + ROWS] for name, rows in view.items()}) for at in firsts]
    )


@jit(inline="always")
def log_age(age: int) -> np.float32:
    return LOG_AGES[age - 1] if age <= len(LOG_AGES) else np.float32(np.log(age))


@jit
def _cost_of_ages(ages: NDArray, weights: NDArray, tables: NDArray, slopes: NDArray) -> NDArray:
    costs = np.zeros(len(ages))
    _add_costs(ages, weights, CostArrays(tables, slopes), costs)
    return costs


@jit
def _user_costs(ages: NDArray, weights: NDArray, tables: NDArray, slopes: NDArray) -> NDArray:
    costs, age_costs = np.empty(ages.shape), CostArrays(tables, slopes)
    for copy in range(len(ages)):
        for user in range(len(weights)):
            costs[copy, user] = weights[user] * user_cost(age_costs, user, ages[copy, user])
    return costs


@jit(allocates=False)
def _add_costs(ages: NDArray, weights: NDArray, age_costs: CostArrays, costs: NDArray) -> None:
    for copy in range(len(ages)):
        for user in range(len(weights)):
            costs[copy] += weights[user] * user_cost(age_costs, user, ages[copy, user])
