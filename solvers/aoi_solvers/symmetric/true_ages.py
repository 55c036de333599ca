"""Evaluates a grid's policy as a table on the true ages, which reads the nearest grid ages."""

import numpy as np

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.refinement import Bounds
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.problem import EvaluatedPolicy, Problem
from aoi_solvers.symmetric.slot import priced_slot
from aoi_solvers.symmetric.states import SymmetricStates
from aoi_solvers.symmetric.tracked import TrackedDistribution

MAX_STATE_COUNT = 2e5  # over all phases: the evaluation then takes a fraction of a second
MAX_DECISION_COUNT = 2e6  # states times side states, each of which `evaluate` and the CSV table visit


def certify_table(problem: Problem, bounds: Bounds[EvaluatedPolicy], tol: float) -> Bounds[EvaluatedPolicy]:
    """`bounds` with the table in place of the policy that rounds the ages at random, where possible.

    The table's chain must be small, and the table must keep the budget and meet `tol` or be no worse.
    """
    try:
        table = _evaluate_table(problem, bounds.policy)
        if table is None or table.spent > problem.budget:
            return bounds
        cost = problem.objective(table.ages)
    except NotExactlySolvable:
        return bounds
    meets_tol = cost - bounds.lower <= tol * bounds.lower
    if not meets_tol and cost > bounds.upper:
        return bounds
    return Bounds(min(bounds.lower, cost), cost, table, None if meets_tol else bounds.limit)


def _evaluate_table(problem: Problem, policy: EvaluatedPolicy) -> EvaluatedPolicy | None:
    """The table on a grid of every start age up to the last, past which its action is constant.

    None if `policy` already acts on the true ages, or if that grid has too many states.
    """
    if policy.points is None or (grid := StartGrid(problem.cycle, policy.points)).tracks_true_ages:
        return None
    cycle, contention = problem.cycle, problem.contention
    every_age = cycle.start_ages(int(grid.points[-1]), problem.discount < 1)
    full_grid = StartGrid(cycle, np.union1d(every_age, grid.points))
    state_count = sum(full_grid.sizes(cycle.users)[:-1])
    if state_count > min(MAX_STATE_COUNT, MAX_DECISION_COUNT / len(contention.chances)):
        return None
    states = SymmetricStates(full_grid, cycle.users)
    indices, phases = states.in_every_phase(), np.arange(cycle.period).repeat(states.sizes[:-1])
    rows = grid.nearest(phases, full_grid.ages(phases, states.members[indices]))
    distinct_rows, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    waiting = states.waiting[indices[first]]
    slots = priced_slot(contention, policy.costs_to_go[distinct_rows], waiting, policy.pricing).at(inverse)
    ages = TrackedDistribution(states, states.by_phase(slots.deliveries), problem.discount)
    spent = float(ages.time @ slots.spent)
    return EvaluatedPolicy(policy.costs_to_go[rows], full_grid.points, ages, spent, policy.pricing)
