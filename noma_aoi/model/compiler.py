"""Searches a user's model for its side states, checks it, and writes it as tables."""

from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import MAX_FRESH_ROWS, AgeTables, Choices, Outcomes
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.objective import MAX_TABLE_AGE
from noma_aoi.model.dynamics import Dynamics, Label, Outcome
from noma_aoi.model.labels import KINDS, fault_in, shown

# A model that grows without end meets one of these within seconds.
MAX_SIDE_STATES = 100_000
MAX_STATE_ACTIONS = 500_000
MAX_OUTCOMES = 2_000_000
MAX_SUCCESSES = 24_000_000  # outcomes times users
SUM_TOLERANCE = 1e-6  # chances that sum to 1 within this are rescaled
ROUNDING = 1e-12  # by which a chance such as 1 - p - q may lie outside 0 to 1
SMALLER = "Reduce the side states, the outcomes or the number of users"


class Labelled(NamedTuple):
    """Tables, and what their numbers stand for."""

    tables: AgeTables
    sides: list[Label]
    actions: list[Label]
    action_numbers: NDArray  # by state-action
    cost_names: tuple[str, ...]


def compile_model(model: Dynamics, weights: NDArray) -> Labelled:
    """Side states and actions are numbered in the order in which a breadth-first search meets them."""
    search = _Search(model, len(weights))
    search.run()
    cost_names, action_costs = search.cost_table()
    choices = Choices.unshared(np.bincount(search.action_sides), len(weights))
    tables = AgeTables(weights, choices, search.outcome_table(), action_costs)
    return Labelled(tables, search.sides, list(search.actions), np.array(search.action_numbers), cost_names)


class _Search:
    """Numbers are only collected here, and checked afterwards as arrays, which is many times faster."""

    def __init__(self, model: Dynamics, users: int) -> None:
        self.model, self.users = model, users
        self.sides: list[Label] = []
        self.side_numbers: dict[Label, int] = {}
        self.actions: dict[Label, int] = {}
        self.action_sides: list[int] = []  # by state-action, as are the next three
        self.action_numbers: list[int] = []
        self.costs: list[Mapping[str, float]] = []
        self.outcome_start = [0]
        self.chances: list[float] = []  # by outcome, as are the next three
        self.next_sides: list[int] = []
        self.successes: list[tuple[float, ...]] = []
        self.fresh_rows: list[int] = []
        self.fresh_numbers: dict[Any, int] = {}
        self.yielded, self.max_outcomes = 0, min(MAX_OUTCOMES, MAX_SUCCESSES // users)

    def run(self) -> None:
        place: tuple = ()
        try:
            self._number(self.model.start())
            for number, side in enumerate(self.sides):
                place = (side,)
                for action in self._actions_in(side):
                    place = (side, action)
                    self._add(number, side, action)
        except TooLarge:
            raise
        except InputError as error:
            raise InputError(f"{_where(*place)}: {error}") from None
        except Exception as error:
            raise InputError(
                f"{_where(*place)}: the model's code raised {type(error).__name__}: {error}"
            ) from error

    def _number(self, side: Label) -> int:
        """Number a side state that is met for the first time."""
        if fault := fault_in(side):
            raise InputError(f"the side state {shown(side)} {fault}.")
        if len(self.sides) == MAX_SIDE_STATES:
            raise self._too_many(f"{MAX_SIDE_STATES:,} side states")
        self.side_numbers[side] = len(self.sides)
        self.sides.append(side)
        return len(self.sides) - 1

    def _too_many(self, limit: str) -> TooLarge:
        return TooLarge(
            f"The model passes the limit of {limit}. The latest side state is {shown(self.sides[-1])}. "
            f"If a part of it grows without end, bound it; ages do not belong in it. {SMALLER}."
        )

    def _actions_in(self, side: Label) -> list[Label]:
        offered = self.model.actions(side)
        if offered is None or isinstance(offered, str):
            raise InputError(f"actions() must return a list of actions, not {offered!r}.")
        actions = list(islice(offered, MAX_STATE_ACTIONS + 1))
        if len(self.action_sides) + len(actions) > MAX_STATE_ACTIONS:
            raise self._too_many(f"{MAX_STATE_ACTIONS:,} pairs of side state and action")
        if not actions:
            raise InputError("there is no action. Give one that only waits.")
        try:
            known = all(action in self.actions for action in actions)
        except TypeError:
            known = False
        for action in () if known else actions:
            if fault := fault_in(action):
                raise InputError(f"the action {shown(action)} {fault}.")
        distinct = list(dict.fromkeys(actions))
        return sorted(distinct, key=repr) if isinstance(offered, set | frozenset) else distinct

    def _add(self, number: int, side: Label, action: Label) -> None:
        outcomes = self.model.outcomes(side, action)
        if outcomes is None:
            raise InputError("outcomes() gave nothing: yield each Outcome, or return a list of them.")
        for outcome in [outcomes] if isinstance(outcomes, Outcome) else outcomes:
            self.yielded += 1
            if self.yielded > self.max_outcomes:
                raise self._too_many(f"{self.max_outcomes:,} outcomes")
            if not isinstance(outcome, Outcome):
                raise InputError(
                    f"outcomes() must yield Outcome(chance, side, success), not {shown(outcome)}."
                )
            if outcome.chance != 0:
                self._add_outcome(*outcome)
        self.action_sides.append(number)
        self.action_numbers.append(self.actions.setdefault(action, len(self.actions)))
        self.outcome_start.append(len(self.chances))
        costs = self.model.costs(side, action)
        if not isinstance(costs, dict | Mapping | None):
            raise InputError(
                f'costs() must return named costs, such as {{"energy": 1.0}}, not {shown(costs)}.'
            )
        self.costs.append(dict(costs or {}))

    def _add_outcome(self, chance: float, side: Label, success: Any, fresh: Any) -> None:
        try:
            next_side = self.side_numbers.get(side)
        except TypeError:
            raise InputError(f"the side state {shown(side)} is unhashable. It must be {KINDS}.") from None
        self.next_sides.append(self._number(side) if next_side is None else next_side)
        self.chances.append(chance)
        self.successes.append(self._by_user("success", success))
        key = fresh if type(fresh) is int or isinstance(fresh, Real) else self._by_user("fresh", fresh)
        self.fresh_rows.append(self.fresh_numbers.setdefault(key, len(self.fresh_numbers)))

    def _by_user(self, name: str, values: Any) -> tuple:
        try:
            own = tuple(values)  # a copy, since the model may change its list later
        except TypeError:
            own = (values,)
        if len(own) != self.users or isinstance(values, dict | set):
            raise InputError(
                f"{name} has the wrong length: it needs a list with a value for each user, and users is "
                f"{self.users}, but it is {shown(values)}."
            )
        return own

    def _refuse(self, state_action: int, fault: str) -> InputError:
        action = list(self.actions)[self.action_numbers[state_action]]
        return InputError(f"{_where(self.sides[self.action_sides[state_action]], action)}: {fault}")

    def _refuse_outcome(self, outcome: int, fault: str) -> InputError:
        return self._refuse(int(np.searchsorted(self.outcome_start, outcome, "right")) - 1, fault)

    def _chances(self, name: str, values: list) -> NDArray:
        """Numbers from 0 to 1 as an array, with a row for each outcome."""
        array = _numbers(values)
        valid = (array >= -ROUNDING) & (array <= 1 + ROUNDING)
        for outcome in np.nonzero(~valid)[0][:1]:
            raise self._refuse_outcome(outcome, f"{name} must lie from 0 to 1, not {shown(values[outcome])}.")
        return array.clip(0, 1)

    def outcome_table(self) -> Outcomes:
        start, chance = np.array(self.outcome_start, np.int32), self._chances("a chance", self.chances)
        counts = np.diff(start)
        totals = np.bincount(np.arange(len(counts)).repeat(counts), chance, len(counts))
        for action in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
            raise self._refuse(action, f"the chances of the outcomes sum to {totals[action]:.9g}, not 1.")
        exact = np.abs(totals - 1) <= np.minimum(counts * np.finfo(float).eps, ROUNDING / 2)
        chance /= np.where(exact, 1, totals).repeat(counts)
        success = self._chances("each success", self.successes)
        return Outcomes(
            start, chance, np.array(self.next_sides, np.int32), success, *self._fresh_table(success)
        )

    def _fresh_table(self, success: NDArray) -> tuple[NDArray, NDArray]:
        """Each outcome's row of fresh ages, and those rows. A user who cannot succeed gets age 1."""
        given = [each if isinstance(each, tuple) else (each,) * self.users for each in self.fresh_numbers]
        given_rows = np.array(self.fresh_rows, np.uint32)
        keys = np.hstack([given_rows[:, None].view(np.uint8), np.packbits(success > 0, 1)])
        _, first, kind_of = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
        ages = np.where(success[first] > 0, _numbers(given)[given_rows[first]], 1)
        for kind in np.nonzero(~((ages >= 1) & (ages <= MAX_TABLE_AGE) & (ages == ages.round())))[0][:1]:
            fresh = list(self.fresh_numbers)[given_rows[first[kind]]]
            raise self._refuse_outcome(
                first[kind], f"fresh must be a whole age from 1 to {MAX_TABLE_AGE:,}, not {fresh!r}."
            )
        rows, row_of = np.unique(ages.astype(np.int64), axis=0, return_inverse=True)
        if len(rows) > MAX_FRESH_ROWS:
            raise TooLarge(
                f"The model has {len(rows):,} different sets of fresh ages; the limit is {MAX_FRESH_ROWS:,}."
            )
        return row_of.ravel()[kind_of].astype(np.uint16), np.ascontiguousarray(rows)

    def cost_table(self) -> tuple[tuple[str, ...], NDArray]:
        """The names of the costs, and their table. A cost that is not named is 0."""
        names = tuple(dict.fromkeys(name for costs in self.costs for name in costs))
        table = np.zeros((len(self.costs), len(names)))
        for column, name in enumerate(names):
            table[:, column] = _numbers([costs.get(name, 0.0) for costs in self.costs])
            is_word = isinstance(name, str) and name.replace("-", "_").replace(" ", "_").isidentifier()
            for action, costs in enumerate(() if is_word else self.costs):
                if name in costs:
                    raise self._refuse(action, f'a cost needs a name such as "energy", not {name!r}.')
        for action, column in np.argwhere(~np.isfinite(table))[:1]:
            name = names[column]
            raise self._refuse(
                action, f"the cost {name!r} must be a finite number, not {shown(self.costs[action][name])}."
            )
        return names, table


def _numbers(values: list) -> NDArray:
    """Numbers, or equally long tuples of them, as an array. Anything else becomes NaN."""
    try:
        array = np.array(values)
        if array.dtype.kind in "biuf" and array.ndim == 1 + isinstance(values[0] if values else 0, tuple):
            return array.astype(float)
    except ValueError:
        pass
    if isinstance(values[0], tuple):
        return np.array([list(map(_number_or_nan, row)) for row in values])
    return np.array(list(map(_number_or_nan, values)))


def _number_or_nan(value: Any) -> float:
    try:
        return np.nan if isinstance(value, str) else float(value)
    except (TypeError, ValueError):
        return np.nan


def _where(*place: Label) -> str:
    if not place:
        return "In start()"
    return f"In side state {shown(place[0])}" + (f", with action {shown(place[1])}" if len(place) > 1 else "")
