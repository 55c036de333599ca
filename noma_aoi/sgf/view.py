"""The uplink's policy view. Its side state is a phase and a set of ladders; an action is a probability."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.columns import DEFAULT_AGES, check_rows, merged_ages, numbered
from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import several, whole
from noma_aoi.core.results import Solution
from noma_aoi.core.sampling import warm_up
from noma_aoi.core.trends import Quantity, tie_range
from noma_aoi.core.view import MeanMap, PolicyView
from noma_aoi.core.visits import Visits, first_rows, group_numbers, tally
from noma_aoi.core.vocabulary import bracketed
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import Ladders, SgfParameters, SgfState
from noma_aoi.sgf.policies import (
    AgeIndependentPolicy,
    FunctionPolicy,
    SgfPolicy,
    checked,
    count_waiting,
)
from noma_aoi.sgf.solved import GridPolicy, SolvedPolicy

TRIED = np.linspace(0, 1, 51)  # the probabilities among which ties are sought
CELL = ["phase", "waiting", "levels"]
MEAN_LABELS = {"levels": "Number of levels", "phase": "Phase (slots since the last update)"}
MEAN_DIGITS = 9  # of a mean probability, so that rounding makes no trend
AGES_LISTED = 8  # in a map's title


class _Recorder(FunctionPolicy):
    """A function that notes each slot's state and action."""

    def __init__(self, model: AccessModel, function: Callable[[SgfState], float]) -> None:
        super().__init__(model, function)
        self.slots: list[tuple[int, tuple[int, ...], Ladders | None, float]] = []

    def probability(self, phase: int, ages: tuple[int, ...], ladders: Ladders | None) -> float:
        action = super().probability(phase, ages, ladders)
        self.slots.append((phase, ages, ladders, action))
        return action


class SgfView(PolicyView):
    policy: SgfPolicy
    net: SgfParameters
    shown = ("action", "waiting")
    mean_shown = "waiting"
    shade_label = "Access probability"
    age_labels = ("Age of one waiting user (slots)", "Age of another waiting user (slots)")

    def __init__(self, access: AccessModel, policy: SgfPolicy, best: Solution | None) -> None:
        super().__init__(policy, best)
        self.access, self.ladder_sets = access, len(access.contention.chances)
        self.ignores_ages = isinstance(policy, AgeIndependentPolicy)
        self.map_users = self.map_users[-1:]  # users are alike, so the oldest two stand for any

    @property
    def has_values(self) -> bool:
        return isinstance(self.solved, SolvedPolicy)

    def _unpack(self, sides: NDArray, ages: NDArray) -> tuple[NDArray, NDArray, NDArray | None]:
        """The arguments of `SgfPolicy.decide`."""
        phases, ladder_sets = np.divmod(sides, self.ladder_sets)
        return phases, np.sort(ages, 1), self.access.seen(ladder_sets)

    def state(self, side: int, ages: NDArray) -> SgfState:
        phases, rows, seen = self._unpack(np.array([side]), np.array([ages]))
        ladders = None if seen is None else tuple(seen[0].tolist())
        return SgfState(tuple(rows[0].tolist()), int(phases[0]), int(count_waiting(phases, rows)[0]), ladders)

    def locate(self, state: SgfState) -> tuple[int, NDArray]:
        self.policy(state)  # checks it
        ladder_set = 0
        if self.net.sees_levels:
            known, ladders = self.access.distribution.ladders, several(whole(0))("ladders", state.ladders)
            sets = [sorted(filter(None, row)) for row in known.tolist()]
            if sorted(filter(None, ladders)) not in sets:
                raise InputError(f"This network never has the ladders {ladders}.")
            ladder_set = sets.index(sorted(filter(None, ladders)))
        return state.phase * self.ladder_sets + ladder_set, np.sort(state.ages)

    def action(self, action: float) -> float:
        return float(action)

    def action_columns(self, actions: NDArray) -> dict[str, NDArray]:
        return {"probability": actions}

    def _visits(self, slots: int, rng: np.random.Generator) -> Visits:
        is_function = isinstance(self.policy, FunctionPolicy)
        visits = self._recorded_run(slots, rng) if is_function else self._compiled_run(slots, rng)
        cells = self.cells(visits)
        matters = ((cells.waiting > 0) & (cells.levels > 0)).to_numpy()
        visits = visits.take(matters) if matters.any() else visits
        if is_function:
            return visits
        return visits._replace(actions=self.decide(visits.sides, visits.ages))

    def _compiled_run(self, slots: int, rng: np.random.Generator) -> Visits:
        """States without actions. Ladders do not depend on the ages before them, so they are drawn afresh."""
        run = self.net.system.run(self.policy, rng, False)
        skipped = warm_up(run, slots, self.users)
        ages = np.sort(np.minimum(run.advance(slots), self.net.age_cap or 2**62), 1)
        phases = (skipped + np.arange(1, slots + 1)) % self.net.period
        sides = phases * self.ladder_sets + rng.choice(
            self.ladder_sets, slots, p=self.access.contention.chances
        )
        return tally(sides, ages, np.zeros(slots))

    def _recorded_run(self, slots: int, rng: np.random.Generator) -> Visits:
        """States with the actions really taken: a function that is called again may answer otherwise."""
        recorder = _Recorder(self.access, self.policy.function)  # type: ignore[attr-defined]
        run = self.net.system.run(recorder, rng, False)
        warm_up(run, slots, self.users)
        run.advance(slots)
        phases, ages, ladders, actions = zip(*recorder.slots[-slots:], strict=True)
        sets = np.array([0 if seen is None else self.access.side_states[seen] for seen in ladders])
        return tally(np.array(phases) * self.ladder_sets + sets, np.array(ages), np.array(actions))

    def cells(self, visits: Visits) -> pd.DataFrame:
        phases, ages, ladders = self._unpack(visits.sides, visits.ages)
        levels = self.access.distribution.mean_levels if ladders is None else ladders.sum(1)
        return pd.DataFrame({"phase": phases, "waiting": count_waiting(phases, ages), "levels": levels})

    def decide(self, sides: NDArray, ages: NDArray) -> NDArray:
        if self.has_memory:
            return self.usual_actions(sides, np.sort(ages, 1))
        return checked(self.policy.decide(*self._unpack(sides, ages)), len(ages))

    def losses(self, visits: Visits) -> tuple[NDArray, NDArray]:
        states = self._unpack(visits.sides, visits.ages)
        optimal = self.solved.decide(*states)
        return optimal, self.solved.action_values(*states, np.stack([visits.actions, optimal], 1)) @ [1, -1]

    def quantities(self, visits: Visits) -> Iterator[Quantity]:
        taken = low = high = visits.actions
        if self.has_values:
            values = self.solved.action_values(*self._unpack(visits.sides, visits.ages), TRIED)
            low, high = tie_range(TRIED, values, taken, self.tie)
        lines, oldest = visits.lines(self.users - 1), visits.ages[:, -1]
        yield Quantity(
            "probability", "age", None, np.arange(len(taken)), lines, oldest, taken, low, high, visits.shares
        )
        cells = self.cells(visits).assign(ladder_set=visits.sides % self.ladder_sets)
        for against in CELL if self.net.sees_levels else CELL[:-1]:  # on means over the ages
            keys = cells[CELL if against == "levels" else ["phase", "waiting", "ladder_set"]]
            groups = group_numbers(*keys.to_numpy().T)
            rows, time = first_rows(groups), np.bincount(groups, visits.shares)
            mean, least, most = (
                (np.bincount(groups, visits.shares * p) / time).round(MEAN_DIGITS) for p in (taken, low, high)
            )
            lines, positions = (
                group_numbers(*keys.drop(columns=against).to_numpy()[rows].T),
                keys[against].to_numpy(),
            )
            yield Quantity(
                "probability", against, None, rows, lines, positions[rows], mean, least, most, time
            )

    def means(self, visits: Visits, by: list[str], **columns: NDArray) -> pd.DataFrame:
        """By some columns of `cells`: the share of time, and each column's mean."""
        weighted = {name: values * visits.shares for name, values in columns.items()}
        sums = (
            self.cells(visits).assign(share=visits.shares, **weighted).groupby(by)[["share", *columns]].sum()
        )
        return sums.assign(**{name: sums[name] / sums.share for name in columns})

    def thresholds(self, visits: Visits) -> pd.DataFrame:
        ends = self.cells(visits).assign(p=visits.actions).groupby(CELL).p.agg(least="min", most="max")
        return self.means(visits, CELL, probability=visits.actions).join(ends).reset_index()

    def compared(self, visits: Visits) -> pd.DataFrame:
        optimal, losses = self.losses(visits)
        means = self.means(visits, CELL, probability=visits.actions, optimal=optimal, loss=losses)
        return means.assign(matches=means.loss <= self.tie).reset_index()

    def mean_map(self, visits: Visits, actions: NDArray) -> MeanMap:
        """By the number waiting and the levels, or the phase if the levels never change."""
        second = "levels" if self.cells(visits).levels.nunique() > 1 else "phase"
        means = self.means(visits, ["waiting", second], probability=actions)
        return MeanMap(means, ("Number of users waiting", MEAN_LABELS[second]))

    def youngest(self, side: int) -> NDArray:
        return np.full(self.users, side // self.ladder_sets + 1)

    def plane_visits(self, visits: Visits, side: int, ages: NDArray, users: tuple[int, ...]) -> Visits:
        """Those with the plane's phase and number waiting, with the two oldest users either way round."""
        cells, phase = self.cells(visits), side // self.ladder_sets
        waiting = (np.delete(ages, users) > phase).sum() + len(users)
        there = visits.take(((cells.phase == phase) & (cells.waiting == waiting)).to_numpy())
        both = there.take(np.tile(np.arange(len(there.shares)), 2))
        oldest = there.ages[:, -len(users) :]
        both.ages[:, users] = np.concatenate([oldest, oldest[:, ::-1]])
        return both._replace(shares=both.shares / 2)

    def variety(self, actions: NDArray, weights: NDArray) -> float:
        """The spread of the probability, in hundredths."""
        return 100 * float(
            np.average(np.abs(actions - np.average(actions, weights=weights)), weights=weights)
        )

    def caption(self, side: int, ages: NDArray, users: tuple[int, ...], fields: frozenset[str]) -> str:
        state, others = self.state(side, ages), np.sort(np.delete(ages, users))
        waiting = (others > state.phase).sum() + len(users)
        text = f"Phase {state.phase}, {waiting} {'user' if waiting == 1 else 'users'} waiting"
        text += f", ladder lengths {bracketed(state.ladders)}" if state.ladders else ""
        if len(others) > AGES_LISTED:
            return f"{text}\nother users at ages {others[0]} to {others[-1]}"
        whose = "other user at age" if len(others) == 1 else "other users at ages"
        return f"{text}\n{whose} {bracketed(others)}" if len(others) else text

    def table(self, max_age: int | None) -> Iterator[pd.DataFrame]:
        phases, ignores_ages = range(self.net.period), self.ignores_ages
        starts = [np.zeros(2) if ignores_ages else self._starts(phase, max_age) for phase in phases]
        check_rows(self.ladder_sets * sum(comb(len(each) + self.users - 1, self.users) for each in starts))
        for phase in phases:
            firsts = np.array([phase, phase + 1]) if ignores_ages else starts[phase]
            ages = np.array(list(combinations_with_replacement(firsts.tolist(), self.users)))
            ages = ages[ages[:, -1] > phase]
            waiting = (ages > phase).sum(1)
            for ladder_set in range(self.ladder_sets):
                ladders = numbered(
                    "ladder", self.access.distribution.ladders[ladder_set] if self.net.sees_levels else ()
                )
                taken = self.decide(np.full(len(ages), phase * self.ladder_sets + ladder_set), ages)
                kept, ranges = merged_ages([firsts] * self.users, ages, waiting, taken)
                state = {"waiting": waiting[kept]} | ({} if ignores_ages else ranges)
                yield pd.DataFrame({"phase": phase} | ladders | state | self.action_columns(taken[kept]))

    def _starts(self, phase: int, max_age: int | None) -> NDArray:
        """The first age of each cell. A solved policy reads the nearest of its grid's ages."""
        if isinstance(self.policy, GridPolicy) and max_age is None:
            return self.policy.grid.compute_cell_starts(phase)
        return np.arange(1, max(max_age or self.net.age_cap or DEFAULT_AGES, phase + 1) + 1)
