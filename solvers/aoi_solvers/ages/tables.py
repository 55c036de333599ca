"""An MDP with side states and ages, as the tables that the solver, the evaluator and the simulators read.

A *side state* is everything but the ages. Runs begin in side state 0, with all ages at 1. A *state-action*
is an action as it is taken in a side state. It leads to one of its *outcomes*, which fixes the next side
state. Each user is then delivered independently, and its age becomes a *fresh* age or else grows by one.
Every array named `*start` slices the next level, as in a CSR matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from math import isfinite
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import inlined, jit
from aoi_solvers.tabular.errors import ModelError

MAX_JOINT_USERS = 12  # whose ages can be followed jointly: a slot has 2^12 ends, and a chain keeps 16 bits
MAX_BITS = 63  # users in a set that is kept as one whole number, such as an offer's needs
MAX_FRESH_ROWS = 2**16  # a chain keeps the row of fresh ages in 16 bits
ROUNDING = 1e-12  # allowed in a sum of chances
JOINED_ROWS = 64  # numpy reduces long rows many times as fast as short ones

Derived = TypeVar("Derived")


class Choices(NamedTuple):
    """What may be done in each side state.

    State-actions come in *action sets*, which a side state *offers*. Side states that offer the same set
    share its rows, and its work in a backup. An offer may need some users' packets to be undelivered:
    their ages must exceed the side state's `delivered_age`. A side state's first offer needs nothing.
    """

    offer_start: NDArray[np.int64]  # by side state
    offer_set: NDArray[np.int64]
    offer_needs: NDArray[np.int64]  # a bit for each user
    set_start: NDArray[np.int64]  # by action set
    delivered_age: NDArray[np.int64]  # (side states, users); no age is lower there. 0 if it says nothing

    @classmethod
    def unshared(cls, counts: NDArray, users: int) -> "Choices":
        """Side state s has the next `counts[s]` state-actions to itself."""
        sides = np.arange(len(counts))
        return cls(
            starts_of(np.ones_like(sides)),
            sides,
            np.zeros_like(sides),
            starts_of(counts),
            np.zeros((len(sides), users), np.int64),
        )


class Outcomes(NamedTuple):
    """What may follow each state-action."""

    start: NDArray[np.int32]  # by state-action
    chance: NDArray[np.float64]
    next_side: NDArray[np.int32]
    success: NDArray[np.float64]  # (outcomes, users)
    fresh_row: NDArray[np.uint16]  # of `fresh_ages`
    fresh_ages: NDArray[np.int64]  # (rows, users)

    def terms(self) -> NDArray:
        """For each outcome, the number of sets of users who may be those delivered."""
        return 2.0 ** ((self.success > 0) & (self.success < 1)).sum(1)

    def split_by_delivery(self) -> tuple[NDArray, NDArray, NDArray]:
        """For each of those terms: its outcome, a bit for each delivered user, and its probability."""
        probabilities = self.chance
        outcomes, delivered = np.arange(len(probabilities)), np.zeros(len(probabilities), np.int64)
        for user in range(self.success.shape[1]):
            success = self.success[outcomes, user]
            can_fail, can_succeed = success < 1, success > 0
            outcomes = np.append(outcomes[can_fail], outcomes[can_succeed])
            delivered = np.append(delivered[can_fail], delivered[can_succeed] | 1 << user)
            probabilities = np.append(
                (probabilities * (1 - success))[can_fail], (probabilities * success)[can_succeed]
            )
        return outcomes, delivered, probabilities


def starts_of(lengths: NDArray | list[int]) -> NDArray[np.int64]:
    """The `*start` array of consecutive slices with these lengths."""
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


@dataclass(frozen=True, eq=False)
class AgeTables:
    """The whole problem but the cost of an age. Kernels do not check their indices, so this class does.

    `group_start` may slice the action sets into *groups*, which a faster backup serves. Each state-action
    must then have one outcome, whose fresh ages are the `delivered_age` of its next side state, and the
    sets of a group must lead to the same side states in the same order.

    Raises:
        ModelError: the arrays do not fit together.
    """

    weights: NDArray[np.float64]  # by user
    choices: Choices
    outcomes: Outcomes
    action_costs: NDArray[np.float64]  # (state-actions, named costs)
    group_start: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        self._check_choices()
        self._check_outcomes()
        if self.group_start is not None:
            self._check_groups(self.group_start)
        _require(self.group_start is not None or not self.choices.offer_needs.any(), "needs without groups")

    @property
    def users(self) -> int:
        return len(self.weights)

    @property
    def sides(self) -> int:
        return len(self.choices.delivered_age)

    @property
    def state_actions(self) -> int:
        return len(self.action_costs)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.choices, *self.outcomes, self.action_costs))

    @property
    def has_random_outcomes(self) -> bool:
        return len(self.outcomes.chance) > self.state_actions

    def expected(self, by_outcome: NDArray) -> NDArray:
        """For each state-action, the mean of its outcomes' rows."""
        if not self.has_random_outcomes:
            return by_outcome
        return np.add.reduceat((by_outcome.T * self.outcomes.chance).T, self.outcomes.start[:-1])

    def least(self, by_state_action: NDArray) -> NDArray:
        """For each side state, the least of the rows of the state-actions that it offers."""
        by_set = np.minimum.reduceat(by_state_action, self.choices.set_start[:-1])
        return np.minimum.reduceat(by_set[self.choices.offer_set], self.choices.offer_start[:-1])

    @cached_property
    def delivery_chances(self) -> NDArray:
        """The chance that each user is delivered, as (state-actions, users)."""
        return self.expected(self.outcomes.success)

    @cached_property
    def best_chances(self) -> NDArray:
        """Each user's greatest chance of delivery."""
        chances = self.delivery_chances
        whole = len(chances) - len(chances) % JOINED_ROWS
        joined = chances[:whole].reshape(-1, JOINED_ROWS * self.users).max(0, initial=0)
        return np.concatenate([joined.reshape(-1, self.users), chances[whole:]]).max(0)

    def offered(self, side: int) -> NDArray[np.int64]:
        """The state-actions that a side state offers, whatever they need."""
        offer_start, offer_set, _, set_start, _ = self.choices
        sets = offer_set[offer_start[side] : offer_start[side + 1]]
        return np.concatenate([np.arange(set_start[each], set_start[each + 1]) for each in sets])

    def _check_choices(self) -> None:
        offer_start, offer_set, offer_needs, set_start, delivered_age = self.choices
        _check_array("weights", self.weights, np.float64, (self.weights.size,), 0, np.inf)
        _require(self.users >= 1, "no users")
        _check_array("delivered_age", delivered_age, np.int64, (self.sides, self.users), 0, np.inf)
        _check_starts("offer_start", offer_start, np.int64, self.sides, len(offer_set))
        _check_starts("set_start", set_start, np.int64, len(set_start) - 1, self.state_actions)
        _check_array("offer_set", offer_set, np.int64, (len(offer_set),), 0, len(set_start) - 2)
        _check_array(
            "offer_needs", offer_needs, np.int64, offer_set.shape, 0, 2 ** min(self.users, MAX_BITS) - 1
        )
        _require(not offer_needs[offer_start[:-1]].any(), "a first offer that is not always open")
        costs = self.action_costs
        _check_array("action_costs", costs, np.float64, (len(costs), costs.shape[-1]), -np.inf, np.inf)

    def _check_outcomes(self) -> None:
        start, chance, next_side, success, fresh_row, fresh_ages = self.outcomes
        count = len(chance)
        _check_starts("the outcomes' start", start, np.int32, self.state_actions, count)
        _check_array("chance", chance, np.float64, (count,), 0, 1)
        _check_array("next_side", next_side, np.int32, (count,), 0, self.sides - 1)
        _check_array("success", success, np.float64, (count, self.users), 0, 1)
        _check_array("fresh_row", fresh_row, np.uint16, (count,), 0, len(fresh_ages) - 1)
        _check_array("fresh_ages", fresh_ages, np.int64, (len(fresh_ages), self.users), 1, np.inf)
        totals = np.add.reduceat(chance, start[:-1]) if self.has_random_outcomes else chance
        _require(
            1 - ROUNDING <= totals.min() and totals.max() <= 1 + ROUNDING, "chances that do not sum to 1"
        )

    def _check_groups(self, group_start: NDArray) -> None:
        sets = len(self.choices.set_start) - 1
        _check_starts("group_start", group_start, np.int64, len(group_start) - 1, sets)
        fits = not self.has_random_outcomes and _groups_fit(self.choices, self.outcomes, group_start)
        _require(fits, "groups whose action sets do not move alike")


def once_per_tables(function: Callable[[AgeTables], Derived]) -> Callable[[AgeTables], Derived]:
    """Remember what `function` derives from some tables, for as long as those exist."""
    known: WeakKeyDictionary[AgeTables, Derived] = WeakKeyDictionary()

    @wraps(function)
    def remembered(tables: AgeTables) -> Derived:
        if tables not in known:
            known[tables] = function(tables)
        return known[tables]

    return remembered


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ModelError(f"the tables have {fault}")


def _check_array(name: str, array: NDArray, dtype: type, shape: tuple, least: float, most: float) -> None:
    _require(array.dtype == dtype and array.flags.c_contiguous, f"{name} of the wrong type")
    _require(array.shape == shape, f"{name} of shape {array.shape}, not {shape}")
    if array.size:
        low, high = array.min(), array.max()
        _require(least <= low and high <= most and isfinite(low) and isfinite(high), f"{name} out of range")


def _check_starts(name: str, starts: NDArray, dtype: type, count: int, total: int) -> None:
    _check_array(name, starts, dtype, (count + 1,), 0, total)
    rises = count > 0 and starts[0] == 0 and starts[-1] == total and (starts[1:] > starts[:-1]).all()
    _require(rises, f"{name} with an empty or misplaced slice")


@jit(allocates=False)
def _groups_fit(choices: Choices, outcomes: Outcomes, group_start: NDArray) -> bool:
    set_start, next_side = choices.set_start, outcomes.next_side
    for group in range(len(group_start) - 1):
        first, end = set_start[group_start[group]], set_start[group_start[group] + 1]
        for member in range(group_start[group], group_start[group + 1]):
            if set_start[member + 1] - set_start[member] != end - first:
                return False
            for place in range(end - first):
                action = set_start[member] + place
                if next_side[action] != next_side[first + place]:
                    return False
                for user in range(outcomes.success.shape[1]):
                    fresh = outcomes.fresh_ages[outcomes.fresh_row[action], user]
                    if fresh != max(choices.delivered_age[next_side[action], user], 1):
                        return False
    return True


@inlined
def undelivered_users(delivered_age: NDArray, ages: NDArray) -> int:
    """A bit for each user who is older than its `delivered_age`. An offer's needs must lie within these."""
    bits = 0
    for user in range(min(len(ages), MAX_BITS)):
        if ages[user] > delivered_age[user]:
            bits |= 1 << user
    return bits
