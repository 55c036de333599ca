"""The downlink's policy view: its labels, and its thresholds for sending a packet again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.columns import numbered
from noma_aoi.core.results import Solution
from noma_aoi.core.trends import Quantity, Trends, tie_range, trends_of
from noma_aoi.core.view import Finding, Region
from noma_aoi.core.visits import Visits, concatenate_visits
from noma_aoi.core.vocabulary import FEW_USERS, bracketed, users_in_words
from noma_aoi.harq.model import HarqModel
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.retransmission import retransmission_limit
from noma_aoi.model.lines import Lines, LineView
from noma_aoi.model.policies import ModelPolicy
from noma_aoi.model.view import capped_entropy

LINES = 50  # for each user, in a table of thresholds
MAX_ACTION_VALUE_COUNT = 2e9  # reachable states times actions; above it, only the run's states are judged
RETRANSMISSION_WEIGHT = 3  # in a map's variety, against 1 for the whole action: thresholds are what is sought


def _by_user(values: Sequence[int]) -> str:
    """A vector in brackets. One of many users that is mostly 0 names the rest: (user 4: 5, user 5: 15)."""
    named = [f"user {user}: {value}" for user, value in enumerate(values, 1) if value]
    if len(values) <= FEW_USERS or 2 * len(named) > len(values):
        return bracketed(values)
    return f"({', '.join(named) or 'all 0'})"


class HarqView(LineView):
    net: HarqParameters
    model: HarqModel
    threshold_quantity = "retransmit"
    threshold_rule = "Retransmission follows a threshold in the user's own age"
    no_threshold_note = "This network has no retransmissions, so is_threshold does not apply."
    none_compared_note = (
        "The run had no packet that could be sent again, so there are no thresholds to compare."
    )
    shown = ("action", "retransmit", "power")
    heavy_line_label = "retransmission threshold"

    def __init__(self, policy: ModelPolicy, best: Solution | None) -> None:
        super().__init__(policy, best)
        self.repeats, vectors = self.model.split_action(np.arange(self.model.action_count))
        self.parts = {  # of each action, by user
            "retransmit": self.model.patterns[self.repeats].astype(np.int64),
            "power": self.model.powers.levels[vectors],
        }

    def rounds(self, sides: Any) -> NDArray:
        return self.tables.choices.delivered_age[sides // self.histories]

    def side_columns(self, sides: NDArray) -> dict[str, NDArray]:
        columns, base = numbered("round", self.rounds(sides).T), self.model.history.base
        for back in range(1, self.net.max_rounds):
            vectors = sides % self.histories // base ** (back - 1) % base
            columns |= numbered(f"power_{back}_back", self.model.powers.levels[vectors].T)
        return columns

    def label_columns(self, actions: NDArray) -> dict[str, NDArray]:
        powers, repeats = self.parts["power"][actions], self.parts["retransmit"][actions]
        return numbered("power", powers.T) | numbered("retransmit", repeats.T)

    def label_region(self, action: int, show: str) -> Region:
        powers, repeats = self.model.action(action)
        power, group = f"{self._power_words} {_by_user(powers)}", int(self.repeats[action])
        vector = self.model.split_action(int(action))[1]
        if show == "power":
            return Region(power, number=vector)
        packets = f"retransmit to {users_in_words(repeats)}" if any(repeats) else "no retransmission"
        if show == "retransmit":
            return Region(packets, group, number=group)
        return Region(f"{power}, {packets}" if self.net.max_rounds > 1 else power, group, number=int(action))

    @property
    def _power_words(self) -> str:
        return "power level" if self.users == 1 else "power levels"

    def variety(self, actions: NDArray, weights: NDArray) -> float:
        of_repeats = capped_entropy(self.repeats[self.likeliest[actions]], weights, 2)
        return super().variety(actions, weights) + RETRANSMISSION_WEIGHT * of_repeats

    def caption(self, side: int, ages: NDArray, users: tuple[int, ...], fields: frozenset[str]) -> str:
        state = self.state(side, ages)
        lines = [", ".join(filter(None, (f"SNR = {self.net.snr_db:g} dB", self.other_ages(ages, users))))]
        if state.history:
            rounds, past = _by_user(state.rounds), " then ".join(map(_by_user, state.history))
            lines.append(
                f"after {'round' if self.users == 1 else 'rounds'} {rounds} at {self._power_words} {past}"
            )
        return "\n".join(lines)

    def _ranges(self, states: Visits, wanted: list[tuple[str, int]]) -> NDArray:
        """For each wanted part and user: the value taken, and the least and greatest that tie with it."""
        actions, likeliest = states.actions, self.likeliest[states.actions]
        result = np.array([[self.parts[name][likeliest, user]] * 3 for name, user in wanted])
        for rows, is_near in self.mark_near_optimal(states):
            for ranges, (name, user) in zip(result, wanted, strict=True):
                levels, level_of = np.unique(self.parts[name][:, user], return_inverse=True)
                is_worse = np.stack(
                    [~is_near[:, level_of == level].any(1) for level in range(len(levels))], 1
                )
                ranges[1:, rows] = tie_range(levels, is_worse, ranges[0, rows], 0)
        for lottery in np.unique(actions[actions != likeliest]):  # its actions tie with each other
            drawn, members = actions == lottery, list(self.lottery(lottery).actions)
            for (_, low, high), (name, user) in zip(result, wanted, strict=True):
                low[drawn] = np.minimum(low[drawn], self.parts[name][members, user].min())
                high[drawn] = np.maximum(high[drawn], self.parts[name][members, user].max())
        return result

    def are_lines_searched(self, visits: Visits) -> bool:
        if self.net.max_rounds == 1 or self.has_memory:
            return False
        reachable = self.get_line_search(visits).reachable
        return bool(reachable and reachable.mask.sum() * self.model.action_count <= MAX_ACTION_VALUE_COUNT)

    def describe_limits(self, visits: Visits) -> str:
        return super().describe_limits(visits) if self.net.max_rounds > 1 else ""

    def trends(self, visits: Visits) -> Trends:
        """Power is judged in the run's states, and retransmission also in those that the search adds."""
        parts = [visits]
        if self.are_lines_searched(visits):
            parts += map(self._select_decisive_states, self.get_line_search(visits).lines)
        states = concatenate_visits(parts)
        states = states.merged(states.states())
        return trends_of(self.quantities(states), states, self.state)

    def _select_decisive_states(self, lines: Lines) -> Visits:
        """The lines on which retransmission ever stops, and both ends of those on which it starts."""
        retransmits, changes = self.parts["retransmit"][self.likeliest, lines.user], lines.change_indices
        steps = retransmits[lines.actions[changes]] - retransmits[lines.actions[changes - 1]]
        falling, rising = (np.unique(lines.line_indices[changes[steps == step]]) for step in (-1, 1))
        ends = np.concatenate([lines.starts[rising], lines.starts[rising + 1] - 1])
        return concatenate_visits([lines.select_lines(falling).get_states(), lines.get_states(ends)])

    def quantities(self, visits: Visits) -> Iterator[Quantity]:
        """`visits` has one row for each state."""
        rows_by_part = {"retransmit": np.arange(len(visits.shares))} if self.net.max_rounds > 1 else {}
        for name, rows in (rows_by_part | {"power": np.flatnonzero(visits.shares)}).items():
            states = visits.take(rows)
            ranges = self._ranges(states, [(name, user) for user in range(self.users)])
            for user, (taken, low, high) in enumerate(ranges):
                lines, ages = states.lines(user), states.ages[:, user]
                yield Quantity(name, "age", user + 1, rows, lines, ages, taken, low, high, states.shares)

    def search(self, name: str) -> Finding:
        limit = retransmission_limit(self.net)
        return Finding("retransmission_limit", limit.sentence, limit)

    def _select_repeatable(self, visits: Visits, user: int) -> Visits:
        """The visits in which the packet of `user` can be sent again."""
        rounds = self.rounds(visits.sides)[:, user]
        return visits.take((rounds > 0) & (rounds < self.net.max_rounds))

    def _scan_busiest_lines(self, visits: Visits) -> Iterator[Lines]:
        for user in range(self.users):
            repeatable = self._select_repeatable(visits, user)
            if len(repeatable.shares):
                anchors = repeatable.merged(repeatable.lines(user)).take(slice(LINES))
                yield self.get_line_search(visits).scan_lines(user, anchors)

    def thresholds(self, visits: Visits) -> pd.DataFrame:
        return self._tabulate_thresholds(self._scan_busiest_lines(visits))

    def _tabulate_thresholds(self, lines_by_user: Iterable[Lines]) -> pd.DataFrame:
        """By line: the first retransmission, the first that ties and the first that is clear, and whether
        no new packet clearly follows that."""
        records = []
        for lines in lines_by_user:
            user, (ranges,) = lines.user, self._ranges(lines.get_states(), [("retransmit", lines.user)])
            for (side, ages, _, share), (start, end) in zip(
                zip(*lines.anchors, strict=True), pairwise(lines.starts), strict=True
            ):
                state, (taken, low, high) = self.state(side, ages), ranges[:, start:end]
                other_ages = (*state.ages[:user], None, *state.ages[user + 1 :])
                first_ages = (
                    np.where(part, lines.ages[start:end], np.inf).min() for part in (taken, high, low)
                )
                holds = (np.maximum.accumulate(low) <= high).all()
                records.append((user + 1, state.rounds, state.history, other_ages, share, *first_ages, holds))
        names = ["user", "rounds", "history", "ages", "share", "threshold", "earliest", "latest", "holds"]
        return pd.DataFrame(records, columns=names)

    def compared(self, visits: Visits) -> pd.DataFrame:
        lines_by_user, solved_view = list(self._scan_busiest_lines(visits)), HarqView(self.solved, self.best)
        table = self._tabulate_thresholds(lines_by_user)
        optimal = solved_view._tabulate_thresholds(
            replace(lines, actions=solved_view._optimal_actions(*lines.get_states()[:2]))
            for lines in lines_by_user
        )
        within = table.threshold.between(optimal.earliest, optimal.latest)
        return table.drop(columns=["earliest", "latest", "holds"]).assign(
            optimal=optimal.threshold,
            earliest=optimal.earliest,
            latest=optimal.latest,
            matches=within & (table.holds | ~optimal.holds),
        )

    def measure_table_coverage(self, visits: Visits, table: pd.DataFrame) -> float:
        total = sum(self._select_repeatable(visits, user).shares.sum() for user in range(self.users))
        return float(table.share.sum() / total)
