"""The policy view of any table model. A subclass gives the labels, and says what a threshold is."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr

from aoi_solvers.ages.action_values import action_values, state_values
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.reachable import History
from aoi_solvers.ages.reachable_set import ReachableSet, find_reachable_set
from aoi_solvers.ages.refined_values import refine_values
from aoi_solvers.ages.slot import step_copies
from noma_aoi.core.columns import DEFAULT_AGES, age_rows, check_rows, merged_ages
from noma_aoi.core.errors import InputError
from noma_aoi.core.results import Solution
from noma_aoi.core.view import ROUNDING_ULPS, PolicyView, Region
from noma_aoi.core.visits import Visits, first_rows, group_numbers, tally
from noma_aoi.core.vocabulary import FEW_USERS, bracketed
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.labels import shown
from noma_aoi.model.policies import ModelPolicy, TablePolicy

COPIES = 64  # of the network, run side by side so that the policy decides in batches
WARM_UP_DIVISOR = 5  # a run this many times shorter comes first, to forget the start
CHUNK = 2**21  # action values held at once
PART_ROWS = 100_000  # of a table, built at once
ENOUGH_ACTIONS = 3  # in a map; more are clutter, and add nothing to its variety
ERROR_FACTOR = 2  # times the change of a loss under refined values, which are not exact either
REFINEMENT_TOLERANCE = 0.01  # the residual span of refined values, relative to `tie`


@dataclass(frozen=True)
class Lottery:
    """What a randomised policy does in a state: it takes one of `actions`, with these `chances`."""

    actions: tuple[Any, ...]
    chances: tuple[float, ...]


class ModelView(PolicyView):
    """A side state here is the model's, with the history. An action is its number in the model.

    The policy's and the optimum's `lotteries`, of action numbers, follow on from the model's last action.
    """

    policy: ModelPolicy

    def __init__(self, policy: ModelPolicy, best: Solution | None) -> None:
        super().__init__(policy, best)
        self.model, self.tables = policy.model, policy.model.tables
        self.histories = self.model.history.size
        self.is_randomised = _is_randomised(policy)
        self._names: dict[int, str] = {}  # that the user gave to actions
        if self.users == 1:
            self.age_labels = ("Age (slots)",) * 2
        self.lotteries: dict[Lottery, int] = {}
        self._lottery_numbers = {
            each: self._number_lotteries(each) for each in (policy, self.solved) if _is_randomised(each)
        }
        self.likeliest = np.array(  # by action or lottery
            [
                *range(self.model.action_count),
                *(each.actions[np.argmax(each.chances)] for each in self.lotteries),
            ]
        )

    def _number_lotteries(self, policy: TablePolicy) -> NDArray:
        """The number of each of the policy's lotteries; that of an action, if it leaves no choice."""
        numbers, lotteries = [], policy.controller.lotteries
        for state_actions, chances in zip(lotteries.actions, lotteries.mean_chances, strict=True):
            actions, places = np.unique(
                self.model.action_numbers[state_actions[chances > 0]], return_inverse=True
            )
            lottery = Lottery(
                tuple(actions.tolist()), tuple(np.bincount(places, chances[chances > 0]).tolist())
            )
            if len(actions) == 1:
                numbers.append(actions[0])
            else:
                numbers.append(
                    self.lotteries.setdefault(lottery, self.model.action_count + len(self.lotteries))
                )
        return np.array(numbers)

    @cached_property
    def _lotteries_in_order(self) -> list[Lottery]:
        return list(self.lotteries)

    def lottery(self, action: int) -> Lottery:
        """An action or a lottery, as a lottery of action numbers."""
        if action < self.model.action_count:
            return Lottery((int(action),), (1.0,))
        return self._lotteries_in_order[action - self.model.action_count]

    def state(self, side: int, ages: Any) -> Any:
        return self.model.state(*divmod(int(side), self.histories), map(int, ages))

    def locate(self, state: Any) -> tuple[int, NDArray]:
        side, history, ages = self.model.locate(state)
        return side * self.histories + history, ages

    def action(self, action: int) -> Any:
        lottery = self.lottery(action)
        actions = tuple(map(self.model.action, lottery.actions))
        return Lottery(actions, lottery.chances) if len(actions) > 1 else actions[0]

    def action_columns(self, actions: NDArray) -> dict[str, NDArray]:
        """A lottery gives its likeliest action, with that one's chance."""
        columns = self.label_columns(self.likeliest[actions])
        if self.lotteries:
            chances = [1.0] * self.model.action_count + [max(each.chances) for each in self.lotteries]
            columns["chance"] = np.array(chances)[actions]
        return columns

    @abstractmethod
    def label_columns(self, actions: NDArray) -> dict[str, NDArray]:
        """Actions, none of them a lottery, as the columns of a table."""

    @abstractmethod
    def side_columns(self, sides: NDArray) -> dict[str, NDArray]:
        """Side states as the columns of a table."""

    def decide(self, sides: NDArray, ages: NDArray) -> NDArray:
        if self.has_memory:
            return self.usual_actions(sides, ages)
        return self._actions_of(self.policy, sides, ages)

    def _actions_of(self, policy: ModelPolicy, sides: NDArray, ages: NDArray) -> NDArray:
        if isinstance(policy, TablePolicy) and policy.controller.is_randomised:
            decisions = policy.decisions(sides // self.histories, ages)
            actions, drawn = (
                self.model.action_numbers[np.maximum(decisions, 0)].astype(np.int64),
                decisions < 0,
            )
            actions[drawn] = self._lottery_numbers[policy][~decisions[drawn]]
            return actions
        return self.model.action_numbers[policy.decide(*np.divmod(sides, self.histories), ages)]

    def _visits(self, slots: int, rng: np.random.Generator) -> Visits:
        copies = 1 if isinstance(self.policy, FunctionPolicy) else COPIES  # a function may keep a memory
        steps = slots // copies
        now = np.zeros(copies, np.int64), np.zeros(copies, np.int64), np.ones((copies, self.users), np.int64)
        self._run(steps // WARM_UP_DIVISOR, rng, *now)
        sides, histories, ages, state_actions = self._run(steps, rng, *now)
        if not self.policy.reads_history:  # one history stands for all those of a side state
            groups = group_numbers(sides)
            histories = histories[first_rows(groups)][groups]
        return tally(sides * self.histories + histories, ages, self.model.action_numbers[state_actions])

    def _run(
        self, steps: int, rng: np.random.Generator, sides: NDArray, histories: NDArray, ages: NDArray
    ) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Move the copies on in place. Returns their side states, histories, ages and state-actions."""
        copies, policy = len(sides), self.policy
        if isinstance(policy, TablePolicy):
            policy = TablePolicy(self.model, policy.controller)  # the user's own keeps its random numbers
            policy.rng = rng
        seen_sides, seen_histories, taken = np.empty((3, steps, copies), np.int64)
        seen_ages, delivered = np.empty((steps, *ages.shape), np.int64), np.empty(copies, np.int64)
        user_draws = rng.random(seen_ages.shape)
        outcome_draws = rng.random(taken.shape) if self.tables.has_random_outcomes else np.zeros(taken.shape)
        for step in range(steps):
            seen_sides[step], seen_histories[step], seen_ages[step] = sides, histories, ages
            taken[step] = policy.decide(sides, histories, ages)
            step_copies(
                self.tables.outcomes,
                taken[step],
                outcome_draws[step],
                user_draws[step],
                sides,
                ages,
                delivered,
            )
            if self.histories > 1:
                histories[:] = self.model.history.after(histories, taken[step])
            if self.net.age_cap:
                np.minimum(ages, self.net.age_cap, out=ages)
        return seen_sides.ravel(), seen_histories.ravel(), seen_ages.reshape(-1, self.users), taken.ravel()

    @property
    def has_values(self) -> bool:
        solved = self.solved
        return isinstance(solved, TablePolicy) and solved.controller.grid.size > 1 and bool(solved.unmerged)

    @property
    def value_dtype(self) -> np.dtype:
        values = self.solved.controller.values if isinstance(self.solved, TablePolicy) else None
        return super().value_dtype if values is None else values.dtype

    def action_values(self, sides: NDArray, ages: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """Some rows at a time, with a value for each action number."""
        size = max(CHUNK // self.model.action_count, 1)
        for first in range(0, len(ages), size):
            rows = slice(first, first + size)
            yield rows, self._look_ahead(self.solved.unmerged.controller, sides[rows], ages[rows])

    def _look_ahead(self, controller: Controller, sides: NDArray, ages: NDArray) -> NDArray:
        numbers, count = self.model.action_numbers, self.model.action_count
        return action_values(self.tables, controller, numbers, count, sides // self.histories, ages)

    @cached_property
    def _refined_controller(self) -> Controller | None:
        tolerance = REFINEMENT_TOLERANCE * self.tie / self.share_of_one_slot
        return refine_values(self.tables, self.model.age_costs, self.solved.unmerged.controller, tolerance)

    def compute_tolerances(self, sides: NDArray, ages: NDArray, values: NDArray) -> NDArray:
        """By state and action, the largest loss against the best of the action `values` that is a tie.

        It is `tie` plus the estimated error of the loss: rounding, the state's Bellman residual, and the
        change under refined values, which reveals errors that come from later states or the grid's edge.
        """
        assert self.best
        priced_budgets = sum(self.best.prices[name] * limit for name, limit in self.best.at_most.items())
        cost_of_one_slot = self.best.lower * self.share_of_one_slot + priced_budgets
        backed_up = self.model.age_costs(ages) @ self.tables.weights + values.min(1)
        stored = state_values(self.solved.unmerged.controller, sides // self.histories, ages)
        rounding = ROUNDING_ULPS * np.finfo(self.value_dtype).eps * np.abs(stored)
        tolerances = (self.tie + rounding + np.abs(backed_up - cost_of_one_slot - stored))[:, None]
        if self._refined_controller is None:
            return np.broadcast_to(tolerances, values.shape)
        refined_losses = _subtract_min(self._look_ahead(self._refined_controller, sides, ages))
        changes = np.subtract(
            refined_losses, _subtract_min(values), out=np.zeros_like(values), where=np.isfinite(values)
        )
        return tolerances + ERROR_FACTOR * np.abs(changes)

    def mark_near_optimal(self, states: Visits) -> Iterator[tuple[slice, NDArray]]:
        """Some rows at a time: by state and action, whether it ties with the best. Nothing without values.

        Where the solved policy and its values disagree, the disagreement counts as an error of the values.
        """
        for rows, values in self.action_values(states.sides, states.ages) if self.has_values else ():
            losses = _subtract_min(values)
            tolerances = self.compute_tolerances(states.sides[rows], states.ages[rows], values)
            if self.policy is self.solved:
                taken = self.likeliest[states.actions[rows], None]
                tolerances = np.maximum(tolerances, np.take_along_axis(losses, taken, 1))
            yield rows, (losses <= tolerances) & np.isfinite(losses)

    def losses(self, visits: Visits) -> tuple[NDArray, NDArray]:
        """A lottery counts as its likeliest action. Any action in the optimum's lottery loses nothing."""
        optimal, taken = self._optimal_actions(visits.sides, visits.ages), self.likeliest[visits.actions]
        losses = np.empty(len(optimal))
        for rows, values in self.action_values(visits.sides, visits.ages):
            each = np.arange(len(values))
            losses[rows] = values[each, taken[rows]] - values[each, self.likeliest[optimal[rows]]]
        for row in np.flatnonzero(optimal >= self.model.action_count):
            if taken[row] in self.lottery(optimal[row]).actions:
                losses[row] = 0.0
        return optimal, losses

    def _optimal_actions(self, sides: NDArray, ages: NDArray) -> NDArray:
        """The solved policy's, but for the side states that it never meets and so has merged."""
        actions, rows = self._actions_of(self.solved, sides, ages), self.solved.controller.rows
        is_merged = np.bincount(rows)[rows[sides // self.histories]] > 1
        if is_merged.any():
            actions[is_merged] = self._actions_of(self.solved.unmerged, sides[is_merged], ages[is_merged])
        return actions

    def find_reachable_set(self, max_ages: NDArray) -> ReachableSet | None:
        """Its side states are those of `drop_histories`. None if it is too large to compute."""
        history = self.model.history if self.policy.reads_history else History.none(self.tables)
        max_ages = np.maximum(max_ages, self.tables.choices.delivered_age.max(0) + 1)
        return find_reachable_set(self.tables, history, max_ages.clip(1, self.net.age_cap))

    def drop_histories(self, sides: NDArray) -> NDArray:
        """Side states without their histories, unless the policy reads those."""
        return sides if self.policy.reads_history else sides // self.histories

    def add_histories(self, sides: NDArray, visits: Visits) -> NDArray:
        """The inverse of `drop_histories`. A side state of the run gets the history that it has there."""
        if self.policy.reads_history or self.histories == 1:
            return sides
        histories = np.zeros(self.tables.sides, np.int64)
        for side, history in self.model.histories():
            histories[side] = history
        histories[visits.sides // self.histories] = visits.sides % self.histories
        return sides * self.histories + histories[sides]

    def mark_reachable(self, sides: NDArray, ages: NDArray) -> NDArray | None:
        reachable = self.find_reachable_set(ages.max(0) + 1)
        return reachable.contains(self.drop_histories(sides), ages) if reachable else None

    def youngest(self, side: Any) -> NDArray:
        return np.maximum(self.tables.choices.delivered_age[side // self.histories], 1)

    def plane_visits(self, visits: Visits, side: int, ages: NDArray, users: tuple[int, ...]) -> Visits:
        return visits.take(visits.sides // self.histories == side // self.histories)

    def variety(self, actions: NDArray, weights: NDArray) -> float:
        return capped_entropy(actions, weights, ENOUGH_ACTIONS)

    def name_actions(self, names: Mapping[Any, str]) -> None:
        numbers = {self.model.action(number): number for number in range(self.model.action_count)}
        for action in names.keys() - numbers.keys():
            raise InputError(
                f"action_names has {shown(action)}, which is no action. "
                f"The first is {shown(self.model.action(0))}."
            )
        self._names = {numbers[action]: str(name) for action, name in names.items()}

    def region(self, action: int, show: str) -> Region:
        regions = list(dict.fromkeys(self._named_region(each, show) for each in self.lottery(action).actions))
        if len(regions) == 1:
            return regions[0]
        name = f"at random: {' or '.join(each.name for each in regions)}"
        return Region(name, regions[0].group, is_random=True, number=self.model.action_count)

    def _named_region(self, action: int, show: str) -> Region:
        region = self.label_region(action, show)
        return region._replace(name=self._names.get(action, region.name)) if show == "action" else region

    @abstractmethod
    def label_region(self, action: int, show: str) -> Region:
        """The region of an action that is no lottery."""

    def other_ages(self, ages: NDArray, users: tuple[int, ...]) -> str:
        """In words, the ages of all but `users`."""
        if self.users > FEW_USERS:
            return f"the other users at ages {bracketed(np.delete(ages, users))}"
        return ", ".join(
            f"user {user + 1} at age {age}" for user, age in enumerate(ages) if user not in users
        )

    def first_sides(self) -> Iterable[int]:
        """The side states from which a table is followed."""
        return [0]

    def table(self, max_age: int | None) -> Iterator[pd.DataFrame]:
        starts = [np.arange(1, (max_age or self.net.age_cap or DEFAULT_AGES) + 1)] * self.users
        if isinstance(self.policy, TablePolicy) and max_age is None:
            starts = list(self.policy.controller.grid.starts)
        cells = age_rows(starts)
        decided = self._decide_all(starts, cells)  # before any is written, so that too many are refused early
        sides, together = list(decided), max(PART_ROWS // len(cells), 1)
        for first in range(0, len(sides), together):
            part = sides[first : first + together]
            own_sides = np.repeat(part, [len(decided[side]) for side in part])
            ages = np.concatenate([self._possible(side, starts, cells) for side in part])
            decisions = np.concatenate([decided[side] for side in part])
            kept, ranges = merged_ages(starts, ages, own_sides, decisions)
            rows, actions, chances = self._spread(decisions[kept])
            columns = self.side_columns(own_sides[kept][rows])
            columns |= {name: column[rows] for name, column in ranges.items()}
            columns |= self.label_columns(actions)
            yield pd.DataFrame(columns | {"chance": chances} if self.is_randomised else columns)

    def _decide_all(self, starts: list[NDArray], cells: NDArray) -> dict[int, NDArray]:
        """For each side state that the policy can reach, its action in each possible cell."""
        queue = list(self.first_sides())
        check_rows(len(queue) * len(self._possible(queue[0], starts, cells)))
        seen, decided, count = set(queue), {}, 0
        for side in queue:
            ages = np.maximum(self._possible(side, starts, cells), self.youngest(side))
            count += len(ages)
            check_rows(count)
            decided[side] = self._actions_of(self.policy, np.full(len(ages), side), ages).astype(np.int32)
            if len(seen) < self.tables.sides * self.histories:
                following = self.find_next_sides(side, decided[side]) - seen
                seen |= following
                queue += sorted(following)
        return decided

    def _possible(self, side: int, starts: list[NDArray], cells: NDArray) -> NDArray:
        """The cells that hold ages no younger than the side state allows."""
        return cells[(cells >= np.minimum(self.youngest(side), [each[-1] for each in starts])).all(1)]

    def find_next_sides(self, side: int, actions: NDArray) -> set[int]:
        """The side states to which these actions may lead."""
        (own_side, history), outcomes = divmod(side, self.histories), self.tables.outcomes
        offered, (_, taken, _) = self.tables.offered(own_side), self._spread(np.unique(actions))
        return {
            after * self.histories + int(self.model.history.after(history, each))
            for each in offered[np.isin(self.model.action_numbers[offered], taken)]
            for after in outcomes.next_side[outcomes.start[each] : outcomes.start[each + 1]].tolist()
        }

    def _spread(self, actions: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """A row for each action of each lottery: its place in `actions`, the action and its chance."""
        drawn = np.flatnonzero(actions >= self.model.action_count)
        lotteries, counts = list(map(self.lottery, actions[drawn])), np.ones(len(actions), np.int64)
        counts[drawn] = [len(each.actions) for each in lotteries]
        rows = np.arange(len(actions)).repeat(counts)
        taken, chances, is_drawn = actions[rows], np.ones(len(rows)), counts[rows] > 1
        taken[is_drawn] = [action for each in lotteries for action in each.actions]
        chances[is_drawn] = [chance for each in lotteries for chance in each.chances]
        return rows, taken, chances


def _subtract_min(values: NDArray) -> NDArray:
    return values - values.min(1, keepdims=True)


def _is_randomised(policy: object) -> TypeGuard[TablePolicy]:
    return isinstance(policy, TablePolicy) and policy.controller.is_randomised


def capped_entropy(kinds: NDArray, weights: NDArray, enough: int) -> float:
    """The entropy of the weighted `kinds`, up to that of `enough` equally common ones."""
    return float(min(entr(np.bincount(kinds, weights / weights.sum())).sum(), np.log(enough)))
