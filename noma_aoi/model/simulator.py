"""Simulates a model on its tables."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller, Lotteries
from aoi_solvers.ages.grid import holding_cells, split_position
from aoi_solvers.ages.lookup import DecisionTable, decision_at
from aoi_solvers.ages.slot import deliver, draw_outcome, move_ages, pick
from aoi_solvers.ages.tables import AgeTables, Outcomes
from aoi_solvers.ages.tracking import Tracker
from aoi_solvers.decomposition.greedy import Savings, greatest_saving
from aoi_solvers.jit import inlined, jit
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.policies import GreedyPolicy, ModelPolicy, TablePolicy

DELIVERY, ROUNDING = range(2)  # what each user's uniform draws in a slot are for
LOTTERY, OUTCOME = range(2)  # and the slot's own
SIDE, PHASE, ACTION = range(3)
REMEMBERED_DECISIONS = 2**18


class Lookup(NamedTuple):
    """A `Controller` for compiled code."""

    table: DecisionTable
    lotteries: Lotteries
    tracker: Tracker


class RunState(NamedTuple):
    place: NDArray  # the side state, the phase of the controller's clock, and the latest state-action
    ages: NDArray
    cells: NDArray  # the ages as the controller tracks them
    side_counts: NDArray
    action_counts: NDArray


class ModelRun:
    """Tables and greedy policies run wholly in compiled code; other policies are called slot by slot."""

    draws_for_each_user = 2

    def __init__(self, policy: ModelPolicy, rng: np.random.Generator) -> None:
        self.policy, self.model, self._rng = policy, policy.model, rng
        tables, self._history = self.model.tables, 0
        sizes = 3, tables.users, tables.users, tables.sides, tables.state_actions
        self.state = RunState(*(np.zeros(size, np.int64) for size in sizes))
        self.state.ages[:] = 1
        self._outcomes, self._side_occupancy = tables.outcomes, self.state.side_counts
        self._action_occupancy, self._actions = self.state.action_counts, np.zeros(0, np.int64)
        self._savings = policy.savings() if isinstance(policy, GreedyPolicy) else None
        self._lookup = _lookup(policy.controller, tables) if isinstance(policy, TablePolicy) else None
        self._has_chance = tables.has_random_outcomes or bool(
            self._lookup and len(self._lookup.lotteries.actions)
        )
        history = self.model.history
        self._history_after = None
        if policy.reads_history and history.size > 1:
            self._history_after = lru_cache(REMEMBERED_DECISIONS)(lambda *step: int(history.after(*step)))
        may_be_random = isinstance(policy, FunctionPolicy)
        self._decide = (
            policy.decide_one if may_be_random else lru_cache(REMEMBERED_DECISIONS)(policy.decide_one)
        )

    @property
    def tables(self) -> AgeTables:
        return self.model.tables

    @property
    def action_counts(self) -> NDArray:
        return self.state.action_counts

    @property
    def rng(self) -> np.random.Generator:
        return self._rng

    def simulate_from(
        self, side: int, ages: NDArray, slots: int, outcomes: Outcomes
    ) -> tuple[NDArray, NDArray, int]:
        """The ages after each slot, each slot's state-action and the last side state, under `outcomes`."""
        state = self.state
        if isinstance(self.policy, TablePolicy):  # the counters of unchanged ages keep their cells
            cells = np.ravel(holding_cells(self.policy.controller.tracked_grid, list(ages[:, None])))
            state.cells[:] = np.where(ages == state.ages, state.cells, cells)
        state.place[SIDE], state.ages[:], self._outcomes = side, ages, outcomes
        trace = self.advance(slots)
        self._outcomes = self.tables.outcomes
        return trace, self._actions, int(state.place[SIDE])

    def set_occupancy(self, action_occupancy: NDArray) -> None:
        """Make `details` and `costs` report these long-run fractions of time in each state-action."""
        self._action_occupancy = action_occupancy
        self._side_occupancy = np.add.reduceat(action_occupancy, self.tables.choices.set_start[:-1])

    def advance(self, slots: int) -> NDArray:
        users = self.model.tables.users
        user_draws = self._rng.random((slots, self.draws_for_each_user, users))
        slot_draws = self._rng.random((slots, 2)) if self._has_chance else np.zeros((slots, 2))
        trace, self._actions = np.empty((slots, users), np.int64), np.empty(slots, np.int64)
        if self._lookup or self._savings:
            self.run_compiled(self._lookup, self._savings, slot_draws, user_draws, trace)
        else:
            self._call_policy(slot_draws, user_draws, trace)
        return trace

    def run_compiled(
        self,
        lookup: Lookup | None,
        savings: Savings | None,
        slot_draws: NDArray,
        user_draws: NDArray,
        trace: NDArray,
    ) -> None:
        _run(self._outcomes, lookup, savings, self.state, slot_draws, user_draws, trace, self._actions)

    def channels(self, user_draws: NDArray) -> NDArray:
        """By slot, what `success` needs of the draws."""
        return user_draws

    def success(self, action: int, outcome: int, channel: NDArray) -> NDArray:
        """Each user's chance of delivery in one slot."""
        return self.model.tables.outcomes.success[outcome]

    def _call_policy(self, slot_draws: NDArray, user_draws: NDArray, trace: NDArray) -> None:
        state, outcomes = self.state, self._outcomes
        side, ages, sides, actions = int(state.place[SIDE]), state.ages, [], []
        for slot, (draws, channel) in enumerate(
            zip(user_draws[:, DELIVERY], self.channels(user_draws), strict=True)
        ):
            outcome = action = self._decide(side, self._history, tuple(ages.tolist()))
            if self._has_chance:
                outcome = draw_outcome(outcomes, action, slot_draws[slot, OUTCOME])
            if self._history_after:
                self._history = self._history_after(self._history, action)
            success = self.success(action, outcome, channel)
            move_ages(outcomes.fresh_ages, outcomes.fresh_row.item(outcome), success, ages, draws)
            side, trace[slot] = outcomes.next_side.item(outcome), ages
            sides.append(side)
            actions.append(action)
        state.place[SIDE], self._actions[:] = side, actions
        np.add.at(state.side_counts, sides, 1)
        np.add.at(state.action_counts, actions, 1)

    def details(self) -> Mapping[str, Any]:
        return self.model.details(self._side_occupancy)

    def costs(self) -> Mapping[str, float]:
        if not self.model.cost_names:  # the product below would still copy every count
            return {}
        counts = self._action_occupancy
        return self.model.named_costs(counts @ self.model.tables.action_costs / counts.sum())


def _lookup(controller: Controller, tables: AgeTables) -> Lookup:
    tracker = controller.tracker(tables.outcomes.fresh_ages)
    return Lookup(controller.table(tables.choices), controller.lotteries, tracker)


@jit(allocates=False)
def _run(
    outcomes: Outcomes, lookup: Lookup | None, savings: Savings | None, state: RunState,
    slot_draws: NDArray, user_draws: NDArray, trace: NDArray, actions: NDArray,
) -> None:  # fmt: skip
    for slot in range(len(trace)):
        outcome = begin_slot(outcomes, lookup, savings, state, slot_draws[slot])
        actions[slot] = state.place[ACTION]
        end_slot(outcomes, lookup, state, outcome, outcomes.success[outcome], user_draws[slot], trace[slot])


@inlined
def begin_slot(
    outcomes: Outcomes, lookup: Lookup | None, savings: Savings | None, state: RunState, draws: NDArray
) -> int:
    """Take the controller's action, or else the greedy one. Returns its outcome."""
    side, action = state.place[SIDE], 0
    if savings is not None:
        action = greatest_saving(savings, side, state.ages)
    if lookup is not None:
        point = 0
        for user in range(len(state.cells)):
            point += lookup.tracker.offsets[state.place[PHASE], user, state.cells[user]]
        action = decision_at(lookup.table, side, point)
        if action < 0:
            chances = lookup.lotteries.chances[~action, state.place[PHASE]]
            action = lookup.lotteries.actions[~action, pick(chances, 0, len(chances), draws[LOTTERY])]
    state.action_counts[action] += 1
    state.place[ACTION] = action
    return draw_outcome(outcomes, action, draws[OUTCOME])


@inlined
def end_slot(
    outcomes: Outcomes,
    lookup: Lookup | None,
    state: RunState,
    outcome: int,
    success: NDArray,
    draws: NDArray,
    ages_after: NDArray,
) -> None:
    """Draw the deliveries, and track the ages as a controller does when it is evaluated."""
    delivered = deliver(outcomes, outcome, success, state.ages, draws[DELIVERY])
    state.place[SIDE] = outcomes.next_side[outcome]
    state.side_counts[state.place[SIDE]] += 1
    for user in range(len(ages_after)):
        ages_after[user] = state.ages[user]
    if lookup is not None:
        phase, (shape, landings, _) = state.place[PHASE], lookup.tracker
        older, fresh = landings.older[phase], landings.fresh[phase, outcomes.fresh_row[outcome]]
        for user in range(len(ages_after)):
            after_failure, after_delivery = older[user, state.cells[user]], fresh[user]
            position = after_delivery if delivered >> user & 1 else after_failure
            cell, up, _ = split_position(position, shape[user])
            state.cells[user] = cell + (draws[ROUNDING, user] < up)
        state.place[PHASE] = phase + 1 if phase + 1 < len(landings.older) else 0
