"""The policy view of a user's own model, whose actions have no order: a threshold is any change of action."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, permutations
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.messages import sentences, shortened
from noma_aoi.core.trends import Trends, Verdict, tabulated
from noma_aoi.core.view import Region, SideAxis
from noma_aoi.core.visits import Visits
from noma_aoi.core.vocabulary import users_in_words
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.label_columns import axis_of, columns_of, field_label, in_words
from noma_aoi.model.lines import BATCH_SIZE, Lines, LineView

MAX_ROW_COUNT = 20_000  # of a table of thresholds, for each user
LONGEST_CAPTION = 120  # characters, or two lines above a map
TRUNCATED_TABLE = (
    f"The table of thresholds lists {MAX_ROW_COUNT:,} lines for a user: "
    "those with a violation first, then the most visited."
)


class OwnView(LineView):
    threshold_quantity = "action"
    threshold_rule = "The action follows thresholds in each age"

    @cached_property
    def _side_labels(self) -> list[Any]:
        return [self.state(side, ()).side for side in range(self.tables.sides)]

    @property
    def _reserved_names(self) -> set[str]:
        """Of the columns that tables and maps have besides."""
        ages = {f"age_{user}{end}" for user in range(1, self.users + 1) for end in ("", "_to")}
        return {"chance", "share", *ages}

    @cached_property
    def _side_fields(self) -> dict[str, NDArray]:
        if self._side_labels == [None]:
            return {}
        return columns_of(self._side_labels, "side", {"action", *self._reserved_names})

    @cached_property
    def _action_fields(self) -> dict[str, NDArray]:
        labels = list(map(self.model.action, range(self.model.action_count)))
        return columns_of(labels, "action", {"side", *self._reserved_names, *self._side_fields})

    def side_columns(self, sides: NDArray) -> dict[str, NDArray]:
        return {name: column[sides] for name, column in self._side_fields.items()}

    def label_columns(self, actions: NDArray) -> dict[str, NDArray]:
        return {name: column[actions] for name, column in self._action_fields.items()}

    def label_region(self, action: int, show: str) -> Region:
        label = self.model.action(action)
        parts = label if isinstance(label, tuple) else (label,)
        speaks_for_itself = hasattr(label, "_fields") or any(isinstance(part, str) for part in parts)
        return Region(in_words(label) if speaks_for_itself else self._effects[action], number=int(action))

    @cached_property
    def _effects(self) -> list[str]:
        """A bare number tells a reader nothing, so an action is named by whom it can deliver to.

        Where that is the same for two actions, the label stands beside it.
        """
        serves = np.zeros((self.model.action_count, self.users), bool)
        np.logical_or.at(serves, self.model.action_numbers, self.tables.delivery_chances > 0)
        if self.users == 1:
            effects = ["transmit" if served else "do not transmit" for (served,) in serves]
        else:
            effects = [f"serve {users_in_words(served)}" for served in serves.tolist()]
        counts = Counter(effects)
        return [
            effect if counts[effect] == 1 else f"{effect} with action {in_words(self.model.action(number))}"
            for number, effect in enumerate(effects)
        ]

    @cached_property
    def side_axes(self) -> Mapping[str, SideAxis]:
        axes = {
            name: axis_of(field_label(name), column.tolist(), [name])
            for name, column in self._side_fields.items()
        }
        if "side" in axes and len(axes) > 1:  # some side states are tuples, and this field holds the others
            axes["side_label"] = axes.pop("side")
        axes["side"] = axis_of("Side state", self._side_labels, self._side_fields)
        return {name: axis for name, axis in axes.items() if len(axis.values) > 1}

    def caption(self, side: int, ages: NDArray, users: tuple[int, ...], fields: frozenset[str]) -> str:
        fixed = {name: column[side] for name, column in self._side_fields.items() if name not in fields}
        parts = [f"{name.replace('_', ' ')} = {in_words(value)}" for name, value in fixed.items()]
        if fixed and not fields and not hasattr(self._side_labels[side], "_fields"):
            parts = [f"side state {in_words(self._side_labels[side])}"]
        text = ", ".join([self.net.name, *parts])
        text = shortened(text, LONGEST_CAPTION)
        return "\n".join(filter(None, (text, self.other_ages(ages, users))))

    def first_sides(self) -> Iterable[int]:
        """All of them, unless the policy is a function, which need not know those that it never reaches."""
        return [0] if isinstance(self.policy, FunctionPolicy) or self.has_memory else range(self.tables.sides)

    @cached_property
    def _violations(self) -> dict[Lines, dict[int, NDArray]]:
        """The cache of `_find_violations`."""
        return {}

    def _find_violations(self, lines: Lines) -> dict[int, NDArray]:
        """By line on which an action clearly returns: the states in which it is given up and taken again."""
        if lines in self._violations:
            return self._violations[lines]
        run_starts = np.union1d(lines.starts[:-1], lines.change_indices)
        runs = pd.DataFrame({"line": lines.line_indices[run_starts], "action": lines.actions[run_starts]})
        suspects = runs.line[runs.duplicated() | (runs.action >= self.model.action_count)].unique()
        batch_size = max(BATCH_SIZE // (int(lines.ages.max()) * self.model.action_count), 1)
        violations = self._violations[lines] = {}
        for first in range(0, len(suspects), batch_size):
            numbers = suspects[first : first + batch_size]
            batch = lines.select_lines(numbers)
            taken, tied = self.likeliest[batch.actions], self._mark_ties(batch.get_states())
            for line, (start, end) in zip(numbers.tolist(), pairwise(batch.starts), strict=True):
                if offsets := first_return(taken[start:end], tied[start:end]):
                    violations[line] = lines.starts[line] + np.array(offsets)
        return violations

    def _mark_ties(self, states: Visits) -> NDArray:
        """By state and action, whether it is as good as the one taken. A clear loser ties with nothing."""
        tied, taken = (
            np.zeros((len(states.sides), self.model.action_count), bool),
            self.likeliest[states.actions],
        )
        for rows, is_near in self.mark_near_optimal(states):
            tied[rows] = is_near & np.take_along_axis(is_near, taken[rows, None], 1)
        tied[np.arange(len(taken)), taken] = True
        for row in np.flatnonzero(states.actions != taken):
            tied[row, self.lottery(states.actions[row]).actions] = True
        return tied

    def trends(self, visits: Visits) -> Trends:
        states = visits.merged(visits.states())
        time_in = dict(
            zip(zip(states.sides, map(tuple, states.ages), strict=True), states.shares, strict=True)
        )

        def judge_lines(lines: Lines) -> Verdict:
            pairs = [lines.get_states(indices) for indices in self._find_violations(lines).values()]
            shares = [
                min(time_in.get((pair.sides[0], tuple(ages)), 0.0) for ages in pair.ages) for pair in pairs
            ]

            def describe_pair(index: int) -> tuple:
                pair = pairs[index]
                return *map(self.state, pair.sides, pair.ages), *map(self.action, pair.actions)

            mostly = "threshold" if len(lines.change_indices) else "constant"
            label, direction = ("action", "age", lines.user + 1), "mixed" if pairs else mostly
            return Verdict(label, direction, mostly, np.array(shares), describe_pair)

        return tabulated(map(judge_lines, self.get_line_search(visits).lines))

    def describe_limits(self, visits: Visits) -> str:
        is_truncated = any(
            len(lines.anchors.sides) > MAX_ROW_COUNT for lines in self.get_line_search(visits).lines
        )
        return sentences(super().describe_limits(visits), TRUNCATED_TABLE * is_truncated)

    def _select_listed_lines(self, visits: Visits) -> Iterator[tuple[Lines, NDArray]]:
        """For each user, the lines of the table in order of side state and ages, and whether each holds."""
        side_ranks = axis_of("", self._side_labels, ()).places
        for lines in self.get_line_search(visits).lines:
            holds = np.ones(len(lines.anchors.sides), bool)
            holds[list(self._find_violations(lines))] = False
            listed = np.lexsort((-lines.anchors.shares, holds))[:MAX_ROW_COUNT]
            anchors = lines.anchors.take(listed)
            other_ages = np.delete(anchors.ages, lines.user, 1)
            listed = listed[np.lexsort((*other_ages.T[::-1], side_ranks[anchors.sides]))]
            yield lines.select_lines(listed), holds[listed]

    def thresholds(self, visits: Visits) -> pd.DataFrame:
        tables = []
        for lines, holds in self._select_listed_lines(visits):
            earliest, latest = self._find_threshold_ranges(lines)
            tables.append(
                self._tabulate_lines(lines).assign(
                    holds=holds,
                    earliest=_group_by_line(lines, earliest),
                    latest=_group_by_line(lines, latest),
                    min_age=lines.ages[lines.starts[:-1]].astype(int),
                )
            )
        return pd.concat(tables, ignore_index=True)

    def _tabulate_lines(self, lines: Lines) -> pd.DataFrame:
        """The labels have the type object, since pandas would turn None among numbers into NaN."""
        user, anchors = lines.user, lines.anchors
        columns = {
            "user": user + 1,
            "side": pd.Series([self._side_labels[side] for side in anchors.sides], dtype=object),
            "ages": [(*ages[:user], None, *ages[user + 1 :]) for ages in anchors.ages.tolist()],
            "share": anchors.shares,
        }
        return pd.DataFrame(columns | self._list_rules(lines))

    def _list_rules(self, lines: Lines) -> dict[str, list[tuple]]:
        """By line: its actions in order, and the age at which each after the first begins."""
        labels = {action: self.action(action) for action in np.unique(lines.actions).tolist()}
        first_actions = lines.actions[lines.starts[:-1]].tolist()
        later_actions = _group_by_line(lines, lines.actions[lines.change_indices].tolist())
        return {
            "actions": [
                tuple(labels[action] for action in (first, *later))
                for first, later in zip(first_actions, later_actions, strict=True)
            ],
            "thresholds": _group_by_line(lines, lines.ages[lines.change_indices].tolist()),
        }

    def _find_threshold_ranges(self, lines: Lines) -> tuple[list, list]:
        """By change of action: the earliest and the latest age to which ties let it move.

        The latest is infinite if the previous action ties up to the line's last searched age.
        """
        changes = lines.change_indices
        starts, ends = (lines.starts[lines.line_indices[changes] + offset] for offset in (0, 1))
        earliest = self._skip_ties(lines, lines.actions[changes], changes - 1, starts - 1, -1) + 1
        latest = self._skip_ties(lines, lines.actions[changes - 1], changes, ends, 1)
        return lines.ages[earliest].tolist(), [
            int(lines.ages[index]) if index < end else inf for index, end in zip(latest, ends, strict=True)
        ]

    def _skip_ties(
        self, lines: Lines, actions: NDArray, indices: NDArray, stops: NDArray, step: int
    ) -> NDArray:
        """Advance each of `indices` by `step` until its one of `actions` no longer ties, or to its stop."""
        indices, active = indices.copy(), np.arange(len(indices))
        while len(active := active[indices[active] != stops[active]]):
            tied, candidates = self._mark_ties(lines.get_states(indices[active])), actions[active]
            is_tied = tied[np.arange(len(active)), self.likeliest[candidates]]
            for row in np.flatnonzero(candidates >= self.model.action_count):
                is_tied[row] = tied[row, self.lottery(candidates[row]).actions].all()
            active = active[is_tied]
            indices[active] += step
        return indices

    def compared(self, visits: Visits) -> pd.DataFrame:
        """A line matches if no action on it clearly loses against the optimum's."""
        tables = []
        for lines, _ in self._select_listed_lines(visits):
            states = lines.get_states()
            optimal = self._optimal_actions(states.sides, states.ages)
            indices = np.flatnonzero(optimal != lines.actions)
            differing, matches = states.take(indices), np.ones(len(optimal), bool)
            _, losses = self.losses(differing)
            for rows, values in self.action_values(differing.sides, differing.ages):
                tolerances = self.compute_tolerances(differing.sides[rows], differing.ages[rows], values)
                taken = self.likeliest[differing.actions[rows]]
                matches[indices[rows]] = losses[rows] <= tolerances[np.arange(len(taken)), taken]
            rules = self._list_rules(replace(lines, actions=optimal))
            tables.append(
                self._tabulate_lines(lines).assign(
                    optimal_actions=rules["actions"],
                    optimal_thresholds=rules["thresholds"],
                    matches=np.logical_and.reduceat(matches, lines.starts[:-1]),
                )
            )
        return pd.concat(tables, ignore_index=True)

    def measure_table_coverage(self, visits: Visits, table: pd.DataFrame) -> float:
        return float(table.share.sum() / self.users)


def _group_by_line(lines: Lines, by_change: list) -> list[tuple]:
    """Split a list with an item for each change of action into a tuple for each line."""
    bounds = lines.change_indices.searchsorted(lines.starts).tolist()
    return [tuple(by_change[start:end]) for start, end in pairwise(bounds)]


def first_return(taken: NDArray, tied: NDArray) -> tuple[int, int] | None:
    """Where, along a line, an action is clearly given up for another and then clearly taken again.

    `tied` says, by place and action, whether that action is as good as the one `taken` there.
    """
    for action, other in permutations(np.unique(taken), 2):
        ends = np.flatnonzero((taken == action) & ~tied[:, other])
        between = np.flatnonzero((taken == other) & ~tied[:, action])
        if len(ends) and len(inside := between[(ends[0] < between) & (between < ends[-1])]):
            return int(inside[0]), int(ends[ends > inside[0]][0])
    return None
