"""Decides how many points the next grid gets, from the work and memory that it would take.

The estimates are rough. They steer the refinement, and no bound depends on them.
"""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.symmetric.bernstein import TINY
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.problem import Problem
from aoi_solvers.symmetric.slot import slot_work
from aoi_solvers.symmetric.spacing import PointChooser

# Work, in the units of a `Resources`. A *pass* takes values through one period under a fixed policy.
ENTRIES_PER_WORK = 8e8  # of sparse matrices, multiplied in a pass
PRODUCT_WORK = 2e-5  # the interpreter's work for one sparse product
BACKUPS = 4  # that a grid usually needs
PASSES = 60  # that a grid usually needs, to find its policy and the distribution of its states
PASSES_PER_SYMBOL = 25  # and to follow a tagged user, for each symbol that it can have in a state

PRICES = 5  # under a budget, a grid takes about this many times the work

# Bytes, with the copies that are alive at the peak.
BYTES_PER_ENTRY = 30  # of a sparse matrix
BYTES_PER_COST = 48  # for a state and a number of deliveries, in every phase
BYTES_PER_MEMBER = 8  # for a user in a state
BYTES_PER_WORKING_COST = 40  # as `BYTES_PER_COST`, in the phase that is being backed up
BYTES_PER_TAGGED = 180  # for a state with one of its symbols tagged
POLICIES = 2  # under a budget, so many times the policies are held at once
MAX_SIZE = 10**18  # states: beyond any resources, but still a float

FIRST_WORK = 0.3  # the aim for the first grid: small enough to go unnoticed
FIRST_POINTS = 40  # and its most points, even if more are cheap
MIN_POINTS = 3  # fewer hardly do better than the tagged user's bound
MAX_WORK_GROWTH = 8  # from grid to grid, so that the last overshoots the goal by little
MAX_POINT_GROWTH = 3  # the most points added, for each that is free to move
WIDTH_EXPONENT = 0.4  # chords err as 1 / points**2, and a little less with well-placed points
GOAL_MARGIN = 0.7  # aim below the goal, since a near miss costs a whole further grid
SLOWEST = 1e-4  # chance of delivery in a period, below which the chain of states would not settle


class Requirements:
    """What a grid will take, known before it is built."""

    def __init__(self, problem: Problem, grid: StartGrid) -> None:
        users, period, points = problem.cycle.users, problem.cycle.period, len(grid.points)
        counts = problem.contention.max_deliveries + 1
        # Before each slot and after the last: the states, and the mean users and distinct symbols waiting.
        states = np.array([min(size, MAX_SIZE) for size in grid.sizes(users)], float)
        symbols = np.array(grid.alphabets)
        waiting, distinct = users * points / symbols, users * points / (users + symbols)

        targets = np.where(grid.after_delivery.weight > 0, 2, 1)  # a rounded age has two
        delivery_entries = states[1:] @ (distinct[1:] * targets + 1)
        renewal_factors = np.count_nonzero(grid.after_miss.weight) + 1
        renewal_entries = states[-1] * renewal_factors * (1 + users / symbols[-1])

        size = problem.contention.size
        self.backup_work = sum(slot_work(size, states[phase], waiting[phase]) for phase in range(period))
        multiplied = delivery_entries * counts + renewal_entries
        self.pass_work = multiplied / ENTRIES_PER_WORK + PRODUCT_WORK * period * (counts + 1)
        self.work = BACKUPS * self.backup_work + (PASSES + PASSES_PER_SYMBOL * distinct[-1]) * self.pass_work
        if problem.budget < np.inf:
            self.work *= PRICES

        matrices = BYTES_PER_ENTRY * (delivery_entries + renewal_entries)
        costs = BYTES_PER_COST * (counts + 1) * states[:-1].sum()
        if problem.budget < np.inf:
            costs *= POLICIES
        by_state = (
            BYTES_PER_MEMBER * users + BYTES_PER_WORKING_COST * counts + BYTES_PER_TAGGED * distinct[-1]
        )
        self.memory = matrices + costs + by_state * states[-1]


def first_grid(problem: Problem, chooser: PointChooser, width: float) -> NDArray | None:
    """The first grid's indices into `problem.ages`. If there is none, `problem.limit` says why."""
    return _largest_grid(problem, chooser, width, 0, FIRST_POINTS, FIRST_WORK)


def finer_grid(
    problem: Problem, chooser: PointChooser, grid: StartGrid, width: float, goal: float
) -> NDArray | None:
    """As `first_grid`, for one that should cut the `width` that `grid` left to `goal`."""
    count, aim = len(grid.points), max(GOAL_MARGIN * goal, TINY)
    movable = count - problem.kept + 1
    wanted = count + movable * min((width / aim) ** WIDTH_EXPONENT - 1, MAX_POINT_GROWTH) + 1
    work = max(MAX_WORK_GROWTH * Requirements(problem, grid).work, FIRST_WORK)
    return _largest_grid(problem, chooser, width, count, int(wanted), work)


def _largest_grid(
    problem: Problem, chooser: PointChooser, width: float, present: int, wanted: int, work: float
) -> NDArray | None:
    """A grid with more than the `present` points, and up to `wanted` if that takes no more than `work`."""

    def requirements(count: int) -> Requirements:
        return Requirements(problem, StartGrid(problem.cycle, problem.ages[chooser.places(count)]))

    def affordable(needs: Requirements) -> bool:
        return needs.work <= problem.resources.work and needs.memory <= problem.resources.memory

    if present == len(problem.ages) or width < 2 * problem.rounding:
        problem.limit = "precision"
        return None
    if problem.slope and problem.greedy_miss > 1 - SLOWEST:
        problem.limit = "mixing"
        return None
    low = min(max(present + 1, problem.kept, MIN_POINTS), len(problem.ages))
    if not affordable(needs := requirements(low)):
        problem.limit = "memory" if needs.memory > problem.resources.memory else "work"
        return None
    count = high = min(wanted, len(problem.ages))
    while low < high:  # bisection, which tries the top first
        needs = requirements(count)
        if affordable(needs) and needs.work <= work:
            low = count
        else:
            high = count - 1
        count = (low + high + 1) // 2
    return chooser.places(low)
