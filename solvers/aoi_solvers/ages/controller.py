"""A policy with finitely many internal states: it tracks the ages on a grid, and looks its action up."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.lookup import DecisionTable, offer_alike
from aoi_solvers.ages.tables import ROUNDING, AgeTables, Choices
from aoi_solvers.ages.tracking import Tracker, counting_tracker, tracker_on
from aoi_solvers.jit import jit

MAX_SAVED_PERIOD, MAX_SAVED_AGE = 4096, 2**50
MAX_COUNTED_AGE = 2**21  # twice a default run's length; older ages are rounded to the grid, to bound memory
MAX_SAVED_LANDINGS = 10**8  # cells of one user, times phases


class Lotteries(NamedTuple):
    """The randomised decisions. A decision d below 0 stands for the lottery in row ~d, which is -1 - d."""

    actions: NDArray[np.int32] = np.zeros((0, 1), np.int32)  # (rows, alternatives)
    chances: NDArray = np.zeros((0, 1, 1))  # (rows, phases of the grid's clock, alternatives)
    mean_chances: NDArray = np.zeros((0, 1))  # over the phases, by the time spent in each


@dataclass(frozen=True, eq=False)
class Controller:
    """`values` are those from which the decisions were taken; None for a policy that was not solved for.

    Its arrays have a row for each side state, unless some have `shared_rows`, as `lookup` describes.
    """

    grid: AgeGrid
    decisions: NDArray[np.int32]  # (rows, points): a state-action, or a lottery
    values: NDArray | None = None  # relative values at the cells' starts, (rows, points)
    slopes: NDArray | None = None  # of the values past the grid, (rows, users)
    discount: float = 1.0
    lotteries: Lotteries = Lotteries()
    prices: NDArray = field(default_factory=lambda: np.zeros(0))  # of the named costs in the values, if any
    counters: AgeGrid | None = None  # the cells in which it follows the ages, if not those of `grid`
    shared_rows: NDArray[np.int64] | None = None  # by side state

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """By side state."""
        return np.arange(len(self.decisions)) if self.shared_rows is None else self.shared_rows

    @cached_property
    def first_sides(self) -> NDArray[np.int64]:
        """By row."""
        return self.rows if self.shared_rows is None else np.unique(self.rows, return_index=True)[1]

    def table(self, choices: Choices) -> DecisionTable:
        return DecisionTable.of(choices, self.decisions, self.rows, self.first_sides)

    @property
    def tracked_grid(self) -> AgeGrid:
        return self.counters or self.grid

    @property
    def phases(self) -> int:
        return self.counters.period if self.counters else self.grid.phases

    @property
    def tracks_true_ages(self) -> bool:
        """Whether a run takes the action that `decisions` has for the true ages, in every slot."""
        if self.counters is None:
            has_phases = self.is_randomised and self.grid.period > 0
            return not has_phases and all(len(starts) == starts[-1] for starts in self.grid.starts)
        pairs = zip(self.counters.starts, self.grid.starts, strict=True)
        return all(len(tracked) == tracked[-1] > starts[-1] for tracked, starts in pairs)

    def with_true_ages(self) -> "Controller":
        """The same table, with a counter for every age up to one past its last cell."""
        every_age = tuple(
            np.union1d(np.arange(1, min(starts[-1] + 1, MAX_COUNTED_AGE) + 1), starts)
            for starts in self.grid.starts
        )
        lotteries = self.lotteries._replace(chances=self.lotteries.mean_chances[:, None].copy())
        return replace(self, counters=AgeGrid(every_age, period=1), lotteries=lotteries)

    def tracker(self, fresh_ages: NDArray) -> Tracker:
        if self.counters is None:
            return tracker_on(self.grid, fresh_ages)
        return counting_tracker(self.counters, self.grid, fresh_ages)

    @classmethod
    def ignoring_ages(cls, users: int, decisions: NDArray) -> "Controller":
        """One state-action for each side state."""
        return cls(AgeGrid.full([1] * users), decisions.astype(np.int32)[:, None])

    @classmethod
    def fixed_mixture(cls, users: int, actions: NDArray, chances: NDArray) -> "Controller":
        """The same lottery in every slot of a model with one side state."""
        lotteries = Lotteries(actions.astype(np.int32)[None], chances[None, None], chances[None])
        return cls(AgeGrid.full([1] * users), np.full((1, 1), ~0, np.int32), lotteries=lotteries)

    @property
    def is_randomised(self) -> bool:
        return len(self.lotteries.actions) > 0

    def arrays(self) -> dict[str, NDArray]:
        grid, rows = self.grid, len(self.decisions)
        arrays = {
            "cell_starts": np.concatenate(grid.starts),
            "clock_period": np.array(grid.period),
            "decisions": self.decisions,
            "values": np.zeros(self.decisions.shape) if self.values is None else self.values,
            "slopes": np.zeros((rows, len(grid.shape))) if self.slopes is None else self.slopes,
            "discount": np.array(self.discount),
        }
        if self.counters:
            arrays["counter_starts"] = np.concatenate(self.counters.starts)
            arrays["counter_period"] = np.array(self.counters.period)
        if self.shared_rows is not None:
            arrays["shared_rows"] = self.shared_rows
        if self.is_randomised:
            arrays["lottery_actions"] = self.lotteries.actions
            arrays["lottery_chances"] = self.lotteries.chances
            arrays["lottery_mean_chances"] = self.lotteries.mean_chances
        return arrays | ({"prices": self.prices} if self.prices.size else {})

    @classmethod
    def restore(cls, tables: AgeTables, arrays: Mapping[str, NDArray]) -> "Controller":
        """The inverse of `arrays`. Compiled code trusts the result, so a misfit raises `ValueError`."""
        grid = _restore_grid(arrays["cell_starts"], arrays["clock_period"], tables.users)
        decisions = np.ascontiguousarray(arrays["decisions"], np.int32)
        values, slopes, prices = arrays["values"], arrays["slopes"], arrays.get("prices", np.zeros(0))
        shared_rows = _restore_rows(tables, arrays) if "shared_rows" in arrays else None
        rows = tables.sides if shared_rows is None else shared_rows.max() + 1
        if (
            not decisions.shape == values.shape == (rows, grid.size)
            or slopes.shape != (rows, tables.users)
            or prices.shape not in ((0,), tables.action_costs.shape[1:])
        ):
            raise ValueError("its tables have the wrong shape")
        lotteries = _restore_lotteries(arrays, grid.phases) if "lottery_actions" in arrays else Lotteries()
        result = cls(grid, decisions, lotteries=lotteries, shared_rows=shared_rows)
        if not _all_offered(
            result.table(tables.choices), lotteries.actions, np.full(tables.state_actions, -1, np.int32)
        ):
            raise ValueError("it holds an action that is not allowed")
        counters = _restore_counters(tables, arrays) if "counter_starts" in arrays else None
        if grid.size == 1:  # it was not solved for, and its values are placeholders
            return result
        discount = float(arrays["discount"])
        return replace(
            result, values=values, slopes=slopes, discount=discount, prices=prices, counters=counters
        )


def _restore_rows(tables: AgeTables, arrays: Mapping[str, NDArray]) -> NDArray:
    """Each row must have a side state. Lotteries and needs hold only in their own side states."""
    rows = np.ascontiguousarray(arrays["shared_rows"], np.int64)
    is_numbered = rows.shape == (tables.sides,) and 0 <= rows.min() and rows.max() < tables.sides
    if (
        not is_numbered
        or not np.bincount(rows).all()
        or "lottery_actions" in arrays
        or tables.choices.offer_needs.any()
    ):
        raise ValueError("its rows of decisions are not valid")
    return rows


def _restore_grid(all_starts: NDArray, period: NDArray, users: int) -> AgeGrid:
    if 0 <= period <= MAX_SAVED_PERIOD and all_starts.ndim == 1 and all_starts[:1].tolist() == [1]:
        ages = all_starts.astype(np.int64)
        grid = AgeGrid(tuple(np.split(ages, np.flatnonzero(ages == 1)[1:])), int(period))
        ascends = min(map(min, grid.widths)) >= 1 and ages.max() <= MAX_SAVED_AGE
        if ascends and len(grid.shape) == users and max(grid.shape) * grid.phases <= MAX_SAVED_LANDINGS:
            return grid
    raise ValueError("its grid of ages is not valid")


def _restore_counters(tables: AgeTables, arrays: Mapping[str, NDArray]) -> AgeGrid:
    """They must tell who has been delivered, if that may forbid actions."""
    counters = _restore_grid(arrays["counter_starts"], arrays["counter_period"], tables.users)
    exact = list(range(1, tables.choices.delivered_age.max() + 2)) if tables.choices.offer_needs.any() else []
    keeps_exact_ages = all(own[: len(exact)].tolist() == exact for own in counters.starts)
    if not keeps_exact_ages or counters.period == 0 or "lottery_actions" in arrays:
        raise ValueError("its counters of ages are not valid")
    return counters


def _restore_lotteries(arrays: Mapping[str, NDArray], phases: int) -> Lotteries:
    actions = np.ascontiguousarray(arrays["lottery_actions"], np.int32)
    chances, means = (
        np.ascontiguousarray(arrays[key], float) for key in ("lottery_chances", "lottery_mean_chances")
    )
    if (
        actions.ndim != 2
        or means.shape != actions.shape
        or chances.shape != (len(actions), phases, actions.shape[1])
    ):
        raise ValueError("its tables have the wrong shape")
    if not all((each >= 0).all() and (abs(each.sum(-1) - 1) <= ROUNDING).all() for each in (chances, means)):
        raise ValueError("its chances do not sum to 1")
    return Lotteries(actions, chances, means)


@jit(allocates=False)
def _all_offered(table: DecisionTable, lottery_actions: NDArray, offered_in: NDArray) -> bool:
    """Whether each side state offers every state-action that it may take. `offered_in` is scratch space."""
    for side in range(len(table.rows)):
        first_side = table.first_sides[table.rows[side]]
        if side != first_side:
            if not offer_alike(table, side, first_side):
                return False
            continue
        for offer in range(table.offer_start[side], table.offer_start[side + 1]):
            own = table.offer_set[offer]
            for action in range(table.set_start[own], table.set_start[own + 1]):
                offered_in[action] = side
        for decision in table.entries[table.rows[side]]:
            if ~decision >= len(lottery_actions):
                return False
            for alternative in range(lottery_actions.shape[1] if decision < 0 else 1):
                action = lottery_actions[~decision, alternative] if decision < 0 else decision
                if not 0 <= action < len(offered_in) or offered_in[action] != side:
                    return False
    return True
