"""Evaluates a policy that is any function of the ages, by calling it only in the states that are likely."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NEGLIGIBLE, VANISHING, NotExactlySolvable
from aoi_solvers.symmetric.bernstein import TINY
from aoi_solvers.symmetric.distribution import period_outcomes
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.model import Contention, Cycle
from aoi_solvers.symmetric.slot import BATCH, SlotMeans, best_slot, deliveries, greedy_costs, spending
from aoi_solvers.symmetric.states import SymmetricStates
from aoi_solvers.symmetric.tracked import TrackedDistribution

SMALL = 1e5  # pairs of state and side state, up to which the policy is cheap to call in all
MAX_ENTRIES = 6e6  # states times users: about a gigabyte
STATE_ENTRIES = 4  # what a state takes even with fewer users, in the same unit
MAX_GRIDS = 8  # each is sized from the last one's tail, so a policy that needs more is giving up on users
MIN_GROWTH = 8  # each grid is longer than the last by at least one part in this many
OLDEST = 1e6  # start age on any grid
MISS_RANGE = (1e-20, 1 - 1e-4)  # keeps the chance of a miss off 0 and 1, where its logarithm is of no use
THRESHOLD_STEP = 3  # by which the least share of time that is worth a call falls, until enough is covered
TOO_MANY_CALLS = "the policy meets too many states to be called in each"

Decide = Callable[[NDArray, NDArray, NDArray], NDArray]  # phases, ages, side states -> probabilities


class FunctionEvaluation(NamedTuple):
    ages: TrackedDistribution
    spent: float  # the named cost in a slot
    neglected: float  # the share of time in which the true policy may act otherwise


def evaluate_function(
    cycle: Cycle, contention: Contention, decide: Decide, discount: float, cap: float, max_calls: float
) -> FunctionEvaluation:
    """Raise the oldest age shown to `decide`, up to `cap`, until it is almost never reached.

    The side states must be in order of falling chance. Raises `NotExactlySolvable` for too many states.
    """
    users, period = cycle.users, cycle.period
    costs = greedy_costs(users + 1, contention.max_deliveries + 1)
    greedy = best_slot(contention, costs, np.arange(users + 1))  # by the number waiting
    miss = discount**period * period_outcomes(cycle, lambda phase, waiting: greedy.at(waiting))[0][-1]
    oldest = 0
    for _ in range(MAX_GRIDS):
        goal = VANISHING
        grid = _long_enough(cycle, discount, cap, miss, oldest, goal)
        if sum(grid.sizes(users)) > SMALL / len(contention.chances):
            goal = NEGLIGIBLE
            grid = _long_enough(cycle, discount, cap, miss, oldest, goal)
        if sum(grid.sizes(users)) > MAX_ENTRIES / max(users, STATE_ENTRIES):
            break
        states = SymmetricStates(grid, users)
        ages, spent, unknown = _evaluate_on(states, contention, decide, greedy, discount, goal, max_calls)
        oldest = int(grid.points[-1])
        at_oldest = states.members[: states.sizes[0], -1] == len(grid.points) - 1
        beyond = 0.0 if oldest >= cap else float(ages.occupancy[0] @ at_oldest)
        if beyond <= goal:
            return FunctionEvaluation(ages, spent, unknown + beyond)
        miss_in_tail = (beyond / users) ** (period / max(oldest - period, 1))
        miss = max(discount**period * ages.outcomes[-1], miss_in_tail)
    raise NotExactlySolvable("the ages range too widely to list the states")


def _long_enough(
    cycle: Cycle, discount: float, cap: float, miss: float, oldest: int, goal: float
) -> StartGrid:
    """Every start age, to well past `oldest` and so far that half of `goal` lies beyond at this `miss`."""
    periods = np.log(0.5 * goal / cycle.users) / np.log(np.clip(miss, *MISS_RANGE))
    least = oldest + cycle.period * (1 + oldest // cycle.period // MIN_GROWTH)
    last = max(int(cycle.period * (np.ceil(periods) + 1)), least)
    ages = cycle.start_ages(int(min(last, cap, OLDEST)), discount < 1)
    return StartGrid(cycle, ages if last < cap else np.union1d(ages, int(cap)))


def _evaluate_on(
    states: SymmetricStates, contention: Contention, decide: Decide, greedy: SlotMeans,
    discount: float, goal: float, max_calls: float,
) -> FunctionEvaluation:  # fmt: skip
    """The evaluation on one grid, in which the policy is unknown for a share of time of at most `goal`.

    `greedy` stands in where it is unknown. Each round calls the policy where most time is spent. A row is
    a state in a phase; its side states are called in order, so a count says which are known.
    """
    chances, sizes = contention.chances, states.sizes[:-1]
    chance_from = np.append(chances[::-1].cumsum()[::-1], 0)  # of the side states from each on
    phases, numbers = np.repeat(np.arange(len(sizes)), sizes), states.in_every_phase()
    waiting = states.waiting[numbers]
    called = np.where(waiting > 0, 0, len(chances))
    known = np.zeros((len(waiting), contention.max_deliveries + 1))  # P(a called side state, k deliveries)
    known[waiting == 0, 0] = 1
    spent = np.zeros(len(waiting))  # in the called side states
    while True:
        mixed = known + chance_from[called, None] * greedy.deliveries[waiting]
        ages = TrackedDistribution(states, states.by_phase(mixed), discount)
        time = ages.time
        if (unknown := float(time @ chance_from[called])) <= goal:
            return FunctionEvaluation(ages, float(time @ spent), unknown)
        if len(waiting) * len(chances) <= SMALL:
            wanted = np.where(time > 0, len(chances), called)
        else:
            wanted, least = called, goal
            while time @ chance_from[wanted] > goal / 2:  # half, since the answers will shift the time
                above_least = (-chances).searchsorted(-least / np.maximum(time, TINY))
                wanted, least = np.maximum(called, above_least), least / THRESHOLD_STEP
        counts = wanted - called
        max_calls -= counts.sum()
        if max_calls < 0:
            raise NotExactlySolvable(TOO_MANY_CALLS)
        all_rows = np.repeat(np.arange(len(waiting)), counts)
        all_sides = np.arange(len(all_rows)) - (counts.cumsum() - wanted)[all_rows]  # `called` to `wanted`
        for first in range(0, len(all_rows), BATCH):
            rows, sides = all_rows[first : first + BATCH], all_sides[first : first + BATCH]
            p = decide(phases[rows], states.grid.ages(phases[rows], states.members[numbers[rows]]), sides)
            found = deliveries(contention.tables, sides, p, waiting[rows])
            np.add.at(known, rows, chances[sides, None] * found)
            np.add.at(spent, rows, chances[sides] * spending(contention.costs, sides, p, waiting[rows]))
        called = wanted
