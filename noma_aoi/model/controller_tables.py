"""A table model's controller as two tables: its counters' transitions, and its actions."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller
from noma_aoi.core.columns import age_rows, merged_ages
from noma_aoi.core.controller_columns import CLOCK_PHASE, PROBABILITY, check_row_count, list_transitions


class ControllerTables:
    """`view` is the policy's `ModelView`, which names the columns and numbers side states with histories."""

    def __init__(self, controller: Controller, view: Any) -> None:
        self._controller, self._view, self._model = controller, view, view.model
        self._fresh_ages = view.tables.outcomes.fresh_ages
        self._tracker = controller.tracker(self._fresh_ages)

    def _compute_table_ages(self, user: int) -> NDArray:
        """[phase, counter]: the first age of the cell in which the action table is read."""
        grid, (shape, _, offsets) = self._controller.grid, self._tracker
        return grid.starts[user][offsets[:, user, : shape[user]] // prod(grid.shape[user + 1 :])]

    def list_counter_rows(self) -> Iterator[pd.DataFrame]:
        shape, landings, _ = self._tracker
        for user, counter_count in enumerate(shape):
            fresh_ages, fresh_rows = np.unique(self._fresh_ages[:, user], return_index=True)
            table_ages = self._compute_table_ages(user)
            check_row_count(table_ages.size * (1 + len(fresh_ages)))
            phases, counters, events = np.indices((*table_ages.shape, 1 + len(fresh_ages))).reshape(3, -1)
            delivered = events > 0
            positions = np.where(
                delivered,
                landings.fresh[phases, fresh_rows[events - 1], user],
                landings.older[phases, user, counters],
            )
            columns = {
                "user": user + 1,
                CLOCK_PHASE: phases,
                "counter": counters,
                "table_age": table_ages[phases, counters],
                "delivered": delivered.astype(int),
                "fresh_age": pd.arrays.IntegerArray(fresh_ages[events - 1].astype(np.int64), ~delivered),
            }
            fractions, next_counters = np.modf(np.minimum(positions, counter_count - 1))
            yield list_transitions(pd.DataFrame(columns), next_counters, next_counters + 1, fractions)

    def list_action_rows(self) -> Iterator[pd.DataFrame]:
        """For each side state that the controller can reach, at every combination of table ages.

        A table age is an estimate, so it may be below the least true age of the side state.
        """
        view, grid = self._view, self._controller.grid
        starts = [np.union1d(self._compute_table_ages(user), 1) for user in range(len(grid.shape))]
        check_row_count(prod(map(len, starts)))
        ages, table = age_rows(starts), self._controller.table(view.tables.choices)
        points, queue = grid.locate(ages), list(view.first_sides())
        seen, row_count = set(queue), 0
        for side in queue:
            decisions = table.at(np.full(len(points), side // view.histories), points)
            kept, ranges = merged_ages(starts, ages, decisions)
            rows, phases, state_actions, probabilities = self._expand_decisions(decisions[kept])
            check_row_count(row_count := row_count + len(rows))
            successors = self._find_successors(side, np.unique(state_actions)) - seen
            seen |= successors
            queue += sorted(successors)
            yield pd.DataFrame(
                _prefix_reserved_names(view.side_columns(np.full(len(rows), side)), "side")
                | {name: column[rows] for name, column in ranges.items()}
                | {CLOCK_PHASE: pd.arrays.IntegerArray(phases, phases < 0)}
                | _prefix_reserved_names(
                    view.label_columns(self._model.action_numbers[state_actions]), "action"
                )
                | {PROBABILITY: probabilities}
            )

    def _expand_decisions(self, decisions: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """For each possible action: its index in `decisions`, phase, state-action and probability.

        The phase is -1 where the probabilities are the same in all phases.
        """
        lotteries, indices = self._controller.lotteries, np.flatnonzero(decisions >= 0)
        parts = [(indices, np.full(len(indices), -1), decisions[indices], np.ones(len(indices)))]
        for index in np.flatnonzero(decisions < 0):
            by_phase = lotteries.chances[~decisions[index]]
            is_constant = (by_phase == by_phase[0]).all()
            phases, alternatives = np.nonzero(by_phase[:1] if is_constant else by_phase)
            state_actions = lotteries.actions[~decisions[index], alternatives]
            listed_phases = np.where(is_constant, -1, phases)
            parts.append(
                (np.full(len(phases), index), listed_phases, state_actions, by_phase[phases, alternatives])
            )
        rows, phases, state_actions, probabilities = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        return rows[order], phases[order], state_actions[order], probabilities[order]

    def _find_successors(self, side: int, state_actions: NDArray) -> set[int]:
        outcomes, history_count = self._model.tables.outcomes, self._view.histories
        return {
            next_side * history_count + int(self._model.history.after(side % history_count, action))
            for action in state_actions
            for next_side in outcomes.next_side[outcomes.start[action] : outcomes.start[action + 1]].tolist()
        }


def _prefix_reserved_names(columns: dict[str, NDArray], prefix: str) -> dict[str, NDArray]:
    """A user's field may have the name of a column that the controller's table adds."""
    result = {}
    for name, column in columns.items():
        title = name
        while title in (CLOCK_PHASE, PROBABILITY) or (title != name and title in columns):
            title = f"{prefix}_{title}"
        result[title] = column
    return result
