"""A policy view: all that validation, thresholds, tables and maps need to know of a policy and its system.

In a view, a state is a row of ages and a *side state*, one whole number that stands for everything else that
the policy sees. An action is one number too. `System.view` makes the view, and so `solve` never imports this.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from noma_aoi.core.coverage import Coverage
from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import whole
from noma_aoi.core.policy_checks import forget, memory_of
from noma_aoi.core.report import Report
from noma_aoi.core.results import Solution
from noma_aoi.core.system import Policy
from noma_aoi.core.trends import Quantity, Trends, trends_of
from noma_aoi.core.visits import Visits, first_rows

MAX_AGES = 10**8  # slots times users, in a run that is kept whole
USUAL_AGES = MAX_AGES // 10  # the same by default
RUN_DIVISOR = 3  # shares of time need a shorter run than the AoI that `evaluate` simulates
FEWEST_SLOTS = 1000  # a few for each of the copies that run side by side
ROUNDING_ULPS = 8  # the rounding error of an action value, in units of its type's machine epsilon
MIN_RELATIVE_TIE = 1e-12  # of the optimum; a linear solve in double precision is no more accurate


class Region(NamedTuple):
    """How a map shows an action. Actions with the same region share a colour."""

    name: str
    group: int = 0  # a heavy line runs between different groups
    is_random: bool = False
    number: int = 0  # which suggests its colour and orders the legend; the same in every map of the model


class SideAxis(NamedTuple):
    """The side state, or a field of it, as an axis of a map."""

    label: str
    values: list[Any]  # in the order drawn
    names: list[str]  # of those values
    places: NDArray  # by side state: the place of its value
    fields: frozenset[str]  # that vary along it


class MeanMap(NamedTuple):
    """A map of the mean action over two whole-numbered figures of the state."""

    table: pd.DataFrame  # indexed by those figures; its columns are the share of time and the mean
    labels: tuple[str, str]


class Finding(NamedTuple):
    """The result of a search that only some systems have."""

    name: str  # its key in JSON
    sentence: str
    report: Report


class PolicyView(ABC):
    """One policy, seen against the optimum `best` of its network if there is one."""

    threshold_quantity: str | None = None  # the one whose trends decide `is_threshold`
    threshold_rule = ""  # what `is_threshold` then says, as the start of a sentence
    no_threshold_note = "No part of the action here could follow a threshold, so is_threshold does not apply."
    none_compared_note = "The run met no thresholds to compare."
    is_randomised = False  # whether it draws among actions with known chances, which is no memory

    shown: tuple[str, ...] = ("action",)  # what a map can show; the first is the default
    mean_shown: str | None = None  # the one of those that `mean_map` makes
    ignores_ages = False  # so that a map over ages would be flat, and the mean map is the default
    shade_label: str | None = None  # the action's name, if it is a real number that maps show as a shade
    heavy_line_label = ""
    age_labels = ("Age of user {} (slots)",) * 2  # of a map's two axes

    def __init__(self, policy: Policy, best: Solution | None) -> None:
        self.policy, self.net, self.best = policy, policy.net, best
        self.solved: Any = best and best.policy
        self.users = self.net.users
        # The users whose ages may be a map's axes. One of these choices is taken.
        self.map_users = list(combinations(range(self.users), min(self.users, 2)))
        self.has_memory = memory_of(policy) is not None  # or is a random function; `visits` may find out
        self.share_of_one_slot = 1 - (best and best.discount or 0)  # of the objective

    @property
    def value_dtype(self) -> np.dtype:
        """The type in which the optimum's values are stored."""
        return np.dtype(np.float64)

    @cached_property
    def tie(self) -> float:
        """A policy that loses at most this in each slot is within the bounds' width, up to rounding."""
        if not self.best:
            return 0.0
        rounding = max(ROUNDING_ULPS * float(np.finfo(self.value_dtype).eps), MIN_RELATIVE_TIE)
        return (self.best.upper - self.best.lower) * self.share_of_one_slot + rounding * self.best.upper

    # States and actions

    @abstractmethod
    def state(self, side: int, ages: Any) -> Any:
        """The state that a user's function would see."""

    @abstractmethod
    def locate(self, state: Any) -> tuple[int, NDArray]:
        """The inverse of `state`."""

    @abstractmethod
    def action(self, action: Any) -> Any:
        """The action that a user's function would return."""

    @abstractmethod
    def action_columns(self, actions: NDArray) -> dict[str, NDArray]:
        """Actions as the columns of a table."""

    @abstractmethod
    def decide(self, sides: NDArray, ages: NDArray) -> NDArray:
        """The policy's action in each state. Nothing is drawn at random."""

    @abstractmethod
    def table(self, max_age: int | None) -> Iterator[pd.DataFrame]:
        """Every state that the policy can reach, with its action, a part at a time."""

    # A run

    def visits(self, slots: int | None = None, seed: int = 0) -> Visits:
        """The states of a simulated run, with their true ages."""
        usual = min(self.policy.simulated_slots // RUN_DIVISOR, USUAL_AGES // self.users)
        self.slots = whole(FEWEST_SLOTS, MAX_AGES // self.users)("slots", usual if slots is None else slots)
        forget(self.policy)
        visits = self._visited = self._visits(self.slots, np.random.default_rng(whole(0)("seed", seed)))
        some_state_had_two_actions = visits.states().max() + 1 < len(visits.actions)
        if some_state_had_two_actions and not self.is_randomised:
            self.has_memory = True
        return visits

    @abstractmethod
    def _visits(self, slots: int, rng: np.random.Generator) -> Visits: ...

    def usual_actions(self, sides: NDArray, ages: NDArray) -> NDArray:
        """For a policy with memory, which cannot be called out of turn: what it did in the run of `visits`.

        That is its most frequent action in each state, or else in the visited state with the nearest ages.
        """
        visited = self._visited.take(first_rows(self._visited.states()))
        actions = np.empty(len(sides), visited.actions.dtype)
        for side in np.unique(sides):
            wanted, known = sides == side, visited.take(visited.sides == side)
            if not len(known.actions):
                raise InputError(
                    "This policy has a memory or is random, so it is known only in the states of its run, "
                    f"and that never came near {self.state(side, ages[wanted][0])}."
                )
            _, nearest = KDTree(known.ages).query(ages[wanted])
            actions[wanted] = known.actions[nearest]
        return actions

    # Against the optimum

    @property
    @abstractmethod
    def has_values(self) -> bool:
        """Whether action values can be had."""

    @abstractmethod
    def losses(self, visits: Visits) -> tuple[NDArray, NDArray]:
        """The solved policy's action in each state, and how much more the one taken costs."""

    def trends(self, visits: Visits) -> Trends:
        """How the action moves with the state. A view whose actions have no order overrides this."""
        return trends_of(self.quantities(visits), visits, self.state)

    def measure_coverage(self, visits: Visits) -> Coverage:
        """The states behind `trends`, by default those of the run.

        The time in states visited once estimates the time in states that the run missed (Good-Turing).
        """
        singleton_fraction = visits.shares[np.rint(visits.shares * self.slots) <= 1].sum()
        return Coverage(False, None, max(1 - float(singleton_fraction), 0.0), None)

    def describe_limits(self, visits: Visits) -> str:
        """What a reader of `thresholds` and `compared` must know beyond the coverage, if anything."""
        return ""

    def measure_table_coverage(self, visits: Visits, table: pd.DataFrame) -> float:
        """The fraction of the run's time in which a threshold applies that the rows of `compared` cover."""
        return 1.0

    def quantities(self, visits: Visits) -> Iterator[Quantity]:
        """The parts of the action that are numbers, along each line of states."""
        return iter(())

    def search(self, name: str) -> Finding:
        """Run one of the `searches` in the system's vocabulary. A system that lists any must give this."""
        raise NotImplementedError

    @abstractmethod
    def thresholds(self, visits: Visits) -> pd.DataFrame:
        """A summary of the policy's rule where it spends its time."""

    @abstractmethod
    def compared(self, visits: Visits) -> pd.DataFrame:
        """That summary beside the optimum's, with a column `matches`."""

    # Maps

    def mark_reachable(self, sides: NDArray, ages: NDArray) -> NDArray | None:
        """Whether some sequence of actions leads from the start to each state. None if that is unknown."""
        return None

    @abstractmethod
    def youngest(self, side: int) -> NDArray:
        """The age from which a map runs, for each user."""

    @abstractmethod
    def plane_visits(self, visits: Visits, side: int, ages: NDArray, users: tuple[int, ...]) -> Visits:
        """The visits that count as time spent on a map of the ages of `users` through this state."""

    @abstractmethod
    def variety(self, actions: NDArray, weights: NDArray) -> float:
        """How much there is to see in a map of these actions."""

    @abstractmethod
    def caption(self, side: int, ages: NDArray, users: tuple[int, ...], fields: frozenset[str]) -> str:
        """In words, all of the state but the ages of `users` and these `fields` of the side state."""

    @property
    def side_axes(self) -> Mapping[str, SideAxis]:
        """By name: each field of the side state that varies, and "side" for the whole of it."""
        return {}

    def name_actions(self, names: Mapping[Any, str]) -> None:
        """Take the user's own names for some actions, for the regions of maps."""
        raise InputError("This map shades a number, so it has no actions to name: leave out action_names.")

    def region(self, action: Any, show: str) -> Region:
        """The region of a map that holds `action`. Not used if there is a `shade_label`."""
        return Region(str(self.action(action)))

    def mean_map(self, visits: Visits, actions: NDArray) -> MeanMap:
        """The map of mean actions, which a view with a `mean_shown` must give."""
        raise NotImplementedError
