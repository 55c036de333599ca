"""Iterates on the few side states and actions that a good policy uses, and on all of them only to certify.

Any values give a lower bound, however they were found. So values that have settled on the restricted tables
need only one or two sweeps of the full ones. The best actions after those sweeps give the next restriction.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.subtables import outcomes_of
from aoi_solvers.ages.tables import AgeTables, Choices, starts_of

RESTRICTING_WORK = 6e-4  # of a backup, from which it pays to look for a restriction
MOST_SHARE = 0.4  # of the side states; a restriction to more saves too little
FIRST_WAIT = 2  # sweeps with a new restriction, before the next is looked for
STALE_GAP = 0.01  # relative to the bound; a sweep that falls so far short shows that actions are missing
# Settling ends when the restricted optimum is known to within an *accuracy*, in the units of the bound.
LOOSEST_ACCURACY = 1e-3  # relative to the bound
NEXT_ACCURACY = 1 / 5  # of the slack that the last sweep left
STEADY = 0.8  # a slack that shrinks by this factor in a sweep lets the bound's further rise be forecast
SETTLING_SWEEPS, SETTLING_BACKUPS = 4, 100  # of the full tables; settling may take the work of both together
CATCHING_UP = 4  # backups, within which the other side states mostly lead back to the restriction


class Reach(NamedTuple):
    """What a policy may meet."""

    is_reached: NDArray  # by side state
    is_taken: NDArray  # by state-action


class Restriction(NamedTuple):
    """Side states and state-actions that lead only to each other, and tables of just those."""

    sides: NDArray  # their numbers in the full tables; the start is among them
    is_kept: NDArray  # by state-action of the full tables
    tables: AgeTables


class RestrictedSweeps:
    """The sweeps on one grid. Before the first, and after each change, values settle on the `restriction`."""

    is_short_of_memory = False  # so that the tables are not those that the sweeps call for

    def __init__(self, restriction: Restriction | None = None, accuracy: float = inf) -> None:
        self.restriction, self._accuracy = restriction, accuracy
        self._restricted_optimum: float | None = None  # known once the values have settled
        self._best_lower = -inf  # on this grid, at the present prices
        self._sweeps = 0  # since the last decisions
        self._wait = FIRST_WAIT if restriction else 1  # from those to the next

    def forget_bounds(self) -> None:
        """For when the costs have changed."""
        self._restricted_optimum, self._best_lower = None, -inf

    def sweep(self, iteration: ValueIteration) -> tuple[float, float]:
        """As `iteration.sweep`. The restricted optimum may show that less of the slack can be gained."""
        if self._should_decide(iteration):
            self.decide(iteration)
        self._sweeps += 1
        if self.restriction is None:
            return self._sweep_all(iteration)
        is_first = self._restricted_optimum is None
        if self._restricted_optimum is None:
            self._restricted_optimum = settle(iteration, self.restriction, self._accuracy)
            if self._restricted_optimum - self._best_lower <= self._trusted(self._best_lower):
                return self._best_lower, self._reduced(inf, 0.0, self._best_lower)
        lower, slack = self._sweep_all(iteration)
        gap = self._restricted_optimum - lower
        if is_first and gap > STALE_GAP * abs(lower):
            self._wait = 1
        return lower, self._reduced(slack, gap, lower)

    def _sweep_all(self, iteration: ValueIteration) -> tuple[float, float]:
        lower, slack = iteration.sweep()
        self._best_lower = max(self._best_lower, lower)
        return lower, slack

    def _trusted(self, lower: float) -> float:
        """The accuracy to which values settle."""
        return min(self._accuracy, LOOSEST_ACCURACY * max(lower, 0))

    def _reduced(self, slack: float, estimate: float, lower: float) -> float:
        """The `slack`, or an `estimate` of what can be gained, as far as the present accuracy trusts it."""
        slack = min(slack, max(estimate, self._trusted(abs(lower))))
        if slack > 0:
            self._accuracy = min(self._accuracy, NEXT_ACCURACY * slack)
        return slack

    def _should_decide(self, iteration: ValueIteration) -> bool:
        return self._sweeps >= self._wait and iteration.backup_work > RESTRICTING_WORK

    def decide(self, iteration: ValueIteration) -> NDArray:
        """The best actions. They also give the next restriction."""
        decisions, tables = iteration.decide(), iteration.problem.tables
        if iteration.backup_work > RESTRICTING_WORK:
            self._restrict(restriction_to(tables, decisions))
        return decisions

    def _restrict(self, found: Restriction | None) -> None:
        """If the restriction is not new, the wait for the next one doubles."""
        known = self.restriction
        self._sweeps, self._wait = 0, 2 * self._wait
        if found is None:
            self.restriction = None
        elif known is None or (found.is_kept & ~known.is_kept).any():
            self.restriction, self._wait = found, FIRST_WAIT
            self._restricted_optimum = None

    def policy(self, iteration: ValueIteration) -> tuple[NDArray, NDArray | None]:
        """The `decisions` and `shared_rows` of a controller."""
        return self.decide(iteration), None

    def on_next_grid(self, accuracy: float) -> "RestrictedSweeps":
        return RestrictedSweeps(self.restriction, accuracy)


def reach_of(
    tables: AgeTables, decisions: NDArray, most_share: float = 1.0, starts: Sequence[int] = (0,)
) -> Reach:
    """What a policy can reach from the side states `starts`, whatever the ages.

    `decisions` is (side states, points). The search ends early past `most_share` of the side states.
    """
    outcomes = tables.outcomes
    is_reached, is_taken = np.zeros(tables.sides, bool), np.zeros(tables.state_actions, bool)
    new_sides = np.array(starts)
    while len(new_sides):
        is_reached[new_sides] = True
        if is_reached.mean() > most_share:
            break
        for side in new_sides:
            is_taken[decisions[side]] = True
        after = outcomes.next_side[is_taken.repeat(np.diff(outcomes.start))]
        new_sides = np.unique(after[~is_reached[after]])
    return Reach(is_reached, is_taken)


def restriction_to(tables: AgeTables, decisions: NDArray) -> Restriction | None:
    """What the `decisions` can reach from the start; None if that is most side states."""
    is_reached, is_taken = reach_of(tables, decisions, MOST_SHARE)
    if is_reached.mean() > MOST_SHARE:
        return None
    is_kept = is_taken if tables.group_start is None else _whole_groups(tables, tables.group_start, is_taken)
    return Restriction(np.flatnonzero(is_reached), is_kept, select_subtables(tables, is_reached, is_kept))


def _whole_groups(tables: AgeTables, group_start: NDArray, is_taken: NDArray) -> NDArray:
    """The action sets of a group must stay alike, so each that is used keeps every place that any uses."""
    set_start, is_kept = tables.choices.set_start, np.zeros_like(is_taken)
    used_sets = np.unique(set_start.searchsorted(np.flatnonzero(is_taken), "right") - 1)
    for group in np.unique(group_start.searchsorted(used_sets, "right") - 1):
        first, end = group_start[group : group + 2]
        actions = slice(set_start[first], set_start[end])
        taken = is_taken[actions].reshape(end - first, -1)
        is_kept[actions] = np.outer(taken.any(1), taken.any(0)).ravel()
    return is_kept


def select_subtables(tables: AgeTables, has_side: NDArray, has_action: NDArray) -> AgeTables:
    offer_start, offer_set, offer_needs, set_start, delivered_age = tables.choices
    set_sizes = np.add.reduceat(has_action, set_start[:-1], dtype=np.int64)
    has_set, offer_side = set_sizes > 0, np.arange(tables.sides).repeat(np.diff(offer_start))
    offers = np.flatnonzero(has_side[offer_side] & has_set[offer_set])
    offers = offers[np.lexsort((offer_needs[offers] > 0, offer_side[offers]))]  # the first needs nothing
    choices = Choices(
        starts_of(np.bincount(offer_side[offers], minlength=tables.sides)[has_side]),
        _new_numbers(has_set)[offer_set[offers]],
        offer_needs[offers],
        starts_of(set_sizes[has_set]),
        delivered_age[has_side],
    )

    outcomes = outcomes_of(tables.outcomes, np.flatnonzero(has_action))
    outcomes = outcomes._replace(next_side=_new_numbers(has_side)[outcomes.next_side].astype(np.int32))
    group_start = None if tables.group_start is None else np.unique(starts_of(has_set)[tables.group_start])
    return AgeTables(tables.weights, choices, outcomes, tables.action_costs[has_action], group_start)


def _new_numbers(is_kept: NDArray) -> NDArray[np.int64]:
    return is_kept.cumsum() - 1


def settle(full: ValueIteration, restriction: Restriction, accuracy: float) -> float:
    """Improve `full.values` by sweeps of the restricted tables, until their optimum is within `accuracy`.

    Returns an estimate of that optimum on this grid. The full tables' optimum is no higher.
    """
    problem, sides = full.problem, restriction.sides
    part = ValueIteration(
        problem.restricted(restriction.tables, sides), full.grid, full.values[sides], full.steps
    )
    part.set_prices(full.prices)
    most_work = (SETTLING_SWEEPS * len(full.steps) + SETTLING_BACKUPS) * full.backup_work
    lower, slack = part.sweep()
    to_come = slack
    while to_come > min(accuracy, LOOSEST_ACCURACY * abs(lower)) and part.work < most_work:
        earlier, (lower, slack) = (lower, slack), part.sweep()
        to_come = rise_to_come(earlier, (lower, slack))

    # The other side states move as the start did, and then catch up in the last backups of a sweep.
    part.back_up(full.steps[:-CATCHING_UP])
    full.values += part.values[0] - full.values[0]
    full.values[sides] = part.values
    full.back_up(full.steps[-CATCHING_UP:])
    full.restart()
    full.work += part.work
    return lower + to_come


def rise_to_come(earlier: tuple[float, float], last: tuple[float, float]) -> float:
    """How far a bound should yet rise, from the bounds and slacks of two sweeps.

    Its rises shrink as the slack does, but are far smaller: most of the slack lies in rare states.
    """
    rise, slack = last[0] - earlier[0], last[1]
    if not (0 <= rise < inf and slack < STEADY * earlier[1]):
        return slack
    return min(slack, rise * slack / (earlier[1] - slack))
