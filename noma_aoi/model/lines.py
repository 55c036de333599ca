"""Queries a policy along *lines*: sets of reachable states that differ only in one user's age."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import starts_of
from noma_aoi.core.coverage import Coverage
from noma_aoi.core.visits import Visits, concatenate_visits
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.policies import TablePolicy
from noma_aoi.model.view import ModelView

MAX_TABLE_LOOKUPS = 40_000_000  # divided among the users
MAX_POLICY_CALLS = 400_000  # likewise, if the policy is not a table
MIN_MAX_AGE = 16  # so that a threshold is found even where a run's ages stay low
MIN_AGE_LIMIT = 64  # an age of the run that is at most this is always searched
MIN_LINE_COUNT = 500  # of the most visited lines, for which the age limit leaves enough calls
BATCH_SIZE = 2**20  # states
UNKNOWN_REACHABILITY = "The model is too large to compute its reachable states, so lines may include others."


@dataclass(frozen=True, eq=False)
class Lines:
    """One user's lines. The states are numbered line by line, in ascending order of age."""

    user: int
    anchors: Visits  # a state of each line, with the whole line's fraction of time
    starts: NDArray  # by line: the index of its first state, as in a CSR matrix
    ages: NDArray  # by state: the age of `user`
    actions: NDArray  # by state

    @cached_property
    def line_indices(self) -> NDArray:
        """By state."""
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))

    @cached_property
    def change_indices(self) -> NDArray:
        """The states whose action differs from that of the previous state of their line."""
        return np.setdiff1d(np.flatnonzero(np.diff(self.actions)) + 1, self.starts, assume_unique=True)

    def get_states(self, indices: Any = slice(None)) -> Visits:
        """The states at `indices`, with their actions and with fractions of time of 0."""
        lines = self.line_indices[indices]
        ages = self.anchors.ages[lines]
        ages[:, self.user] = self.ages[indices]
        return Visits(self.anchors.sides[lines], ages, self.actions[indices], np.zeros(len(lines)))

    def select_lines(self, lines: NDArray) -> "Lines":
        lengths = np.diff(self.starts)[lines]
        starts = starts_of(lengths)
        indices = np.arange(starts[-1]) + (self.starts[lines] - starts[:-1]).repeat(lengths)
        return Lines(self.user, self.anchors.take(lines), starts, self.ages[indices], self.actions[indices])


class LineSearch:
    """Searches every reachable line, or else the most visited within `max_state_count` for each user."""

    def __init__(self, view: ModelView, visits: Visits) -> None:
        self.view, self.visits, policy = view, visits, view.policy
        self.cell_starts = policy.controller.grid.starts if isinstance(policy, TablePolicy) else None
        self.max_state_count = (MAX_TABLE_LOOKUPS if self.cell_starts else MAX_POLICY_CALLS) // view.users
        self.max_ages = np.array([self._choose_max_age(user) for user in range(view.users)])
        # Whether the action at a user's max age is also that at every older age.
        self.covers_all_ages = all(
            age == view.net.age_cap or bool(self.cell_starts and age >= self.cell_starts[user][-1])
            for user, age in enumerate(self.max_ages)
        )
        self.reachable = view.find_reachable_set(self.max_ages + (not self.covers_all_ages))

    def _choose_max_age(self, user: int) -> int:
        view, visits = self.view, self.visits
        line_count = min(visits.lines(user).max() + 1, MIN_LINE_COUNT)
        max_age = max(MIN_MAX_AGE, 2 * view.tables.choices.delivered_age.max())
        if self.cell_starts:
            age_limit = self.max_state_count // max(line_count, view.tables.sides)
            max_age = max(max_age, min(self.cell_starts[user][-1], age_limit))
        age_limit = max(0 if self.cell_starts else self.max_state_count // line_count, MIN_AGE_LIMIT)
        max_age = max(max_age, min(visits.ages[:, user].max(), age_limit))
        return int(min(max_age, view.net.age_cap or max_age))

    @property
    def lines(self) -> list[Lines]:
        """By user."""
        return [lines for lines, _ in self._results]

    @property
    def coverage(self) -> Coverage:
        fractions = [fraction for _, fraction in self._results]
        state_fraction = None if None in fractions else min(filter(None, fractions), default=0.0)
        max_ages = tuple(self.max_ages.tolist())
        if state_fraction == 1 and self.covers_all_ages:
            return Coverage(True, 1.0, 1.0, max_ages)
        # A line that was sampled for its only visit stands for the lines that the run missed.
        min_visit_count = 0 if state_fraction == 1 else 2
        time_fraction = min(
            shares[np.rint(shares * self.view.slots) >= min_visit_count].sum()
            for shares in (lines.anchors.shares for lines in self.lines)
        )
        if not self.covers_all_ages:
            time_fraction -= self.visits.shares[(self.visits.ages > self.max_ages).any(1)].sum()
        return Coverage(False, state_fraction, float(np.clip(time_fraction, 0, 1)), max_ages)

    @cached_property
    def _results(self) -> list[tuple[Lines, float | None]]:
        return [self._search_user(user) for user in range(self.view.users)]

    def _search_user(self, user: int) -> tuple[Lines, float | None]:
        """The searched lines, and their fraction of the reachable states if that is known."""
        view, (pending, is_exhaustive) = self.view, self._list_lines(user)
        parts: list[Lines] = []
        remaining_count = max(self.max_state_count // self.max_ages[user], 1)
        # A function need not be defined in side states to which its own actions never lead.
        is_restricted = isinstance(view.policy, FunctionPolicy) or view.has_memory
        allowed_sides = set((self.visits if is_restricted else pending).sides.tolist())
        if not view.has_memory:
            allowed_sides.add(0)
        while len(rows := np.flatnonzero(np.isin(pending.sides, list(allowed_sides)))[:remaining_count]):
            parts.append(self.scan_lines(user, pending.take(rows)))
            pending = pending.take(np.delete(np.arange(len(pending.sides)), rows))
            remaining_count -= len(rows)
            if is_restricted and not view.has_memory:
                states = parts[-1].get_states()
                for side in np.unique(states.sides).tolist():
                    allowed_sides |= view.find_next_sides(side, states.actions[states.sides == side])
        lines = _concatenate_lines(parts)
        if is_exhaustive and not len(pending.sides):
            return lines, 1.0
        return lines, len(lines.ages) / int(self._reachable_mask.sum()) if self.reachable else None

    @property
    def _reachable_mask(self) -> NDArray:
        assert self.reachable
        return self.reachable.mask[:, *map(slice, self.max_ages)]

    def _list_lines(self, user: int) -> tuple[Visits, bool]:
        """The candidate lines, the most visited first, and whether they include every reachable line.

        If reachability is unknown, a table has a line for each cell of the other users' ages. If those are
        too many, the candidates are the run's lines and one for each side state.
        """
        view, visits = self.view, self.visits
        visited_ages, is_exhaustive = np.minimum(visits.ages, self.max_ages), True
        axes = [
            np.ones(1, np.int64) if index == user else axis
            for index, axis in enumerate(self.cell_starts or ())
        ]
        cell_state_count = view.tables.sides * prod(map(len, axes)) * int(self.max_ages[user])
        if self.reachable:
            rows, *age_indices = np.nonzero(self._reachable_mask.any(user + 1, keepdims=True))
            sides, ages = self.reachable.sides[rows], np.stack(age_indices, 1) + 1
        elif axes and cell_state_count <= self.max_state_count:
            cells = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, view.users)
            sides, ages = (
                np.arange(view.tables.sides).repeat(len(cells)),
                np.tile(cells, (view.tables.sides, 1)),
            )
            visited_ages = np.stack(
                [
                    axis[axis.searchsorted(column, "right") - 1]
                    for axis, column in zip(axes, visited_ages.T, strict=True)
                ],
                1,
            )
        else:
            sides, is_exhaustive = np.setdiff1d(np.arange(view.tables.sides), visits.sides), False
            ages = np.tile(visited_ages[0], (len(sides), 1))
        sides = view.add_histories(sides, visits)
        listed = Visits(sides, ages, np.zeros(len(sides), np.int64), np.zeros(len(sides)))
        candidates = concatenate_visits([visits._replace(ages=visited_ages), listed])
        return candidates.merged(candidates.lines(user)), is_exhaustive

    def scan_lines(self, user: int, anchors: Visits) -> Lines:
        """The reachable states of the lines through `anchors`, with their actions, less any empty line."""
        view, axis, parts = self.view, np.arange(1, self.max_ages[user] + 1), []
        batch_count = ceil(len(anchors.sides) * len(axis) / BATCH_SIZE)
        for rows in np.array_split(np.arange(len(anchors.sides)), min(batch_count, len(anchors.sides))):
            sides, ages = anchors.sides[rows].repeat(len(axis)), anchors.ages[rows].repeat(len(axis), 0)
            ages[:, user] = np.tile(axis, len(rows))
            if self.reachable:
                is_kept = self.reachable.contains(view.drop_histories(sides), ages)
            else:
                is_kept = np.asarray((ages >= view.youngest(sides)).all(1))
            lengths = is_kept.reshape(len(rows), -1).sum(1)
            actions = np.array(view.decide(sides[is_kept], ages[is_kept]) if is_kept.any() else [], np.int32)
            starts = starts_of(lengths[lengths > 0])
            parts.append(
                Lines(
                    user,
                    anchors.take(rows[lengths > 0]),
                    starts,
                    ages[is_kept, user].astype(np.int32),
                    actions,
                )
            )
        return _concatenate_lines(parts)


class LineView(ModelView):
    """A view whose thresholds lie along lines."""

    _line_search: LineSearch | None = None

    def get_line_search(self, visits: Visits) -> LineSearch:
        """The search around a run, which is cached."""
        if self._line_search is None or self._line_search.visits is not visits:
            self._line_search = LineSearch(self, visits)
        return self._line_search

    def are_lines_searched(self, visits: Visits) -> bool:
        """Whether the verdict rests on the line search, and not only on the states of the run."""
        return not self.has_memory

    def measure_coverage(self, visits: Visits) -> Coverage:
        if self.are_lines_searched(visits):
            return self.get_line_search(visits).coverage
        return super().measure_coverage(visits)

    def describe_limits(self, visits: Visits) -> str:
        return "" if self.get_line_search(visits).reachable else UNKNOWN_REACHABILITY


def _concatenate_lines(parts: list[Lines]) -> Lines:
    return Lines(
        parts[0].user,
        concatenate_visits(part.anchors for part in parts),
        starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
        np.concatenate([part.ages for part in parts]),
        np.concatenate([part.actions for part in parts]),
    )
