"""The optimum of a table model, with bounds: selects the grids, and certifies the policy that users get."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from math import inf

import numpy as np

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.evaluation import Evaluated, Evaluator
from aoi_solvers.ages.fixed_point import FixedPointSweeps
from aoi_solvers.ages.full_grid import EXACT_BUDGET_TOL, EXACT_TOL, FullGridRelaxation
from aoi_solvers.ages.merging.problem import MergedProblem, coarsest_merging
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Bounds, Progress, Step, refine
from aoi_solvers.ages.relaxation import GridRelaxation
from aoi_solvers.ages.side_states import end_components
from aoi_solvers.ages.true_ages import select_table

RETRY_TOL_FACTORS = (1 / 4, 1 / 16)  # of `tol` for the counters, until the table on true ages meets `tol`

Limits = Mapping[int, float]
Method = Callable[[Problem, float, Limits, Progress | None], Bounds[Evaluated] | None]


def optimise(
    problem: Problem, tol: float, at_most: Limits | None = None, progress: Progress | None = None
) -> Bounds[Evaluated]:
    """Bounds on the least cost for unbounded ages, and the controller whose exact cost is the upper one.

    Args:
        tol: the width, relative to the lower bound, at which to stop.
        at_most: a limit on the long-run mean of some columns of the tables' `action_costs`.

    Raises:
        Infeasible: no policy keeps those limits.
        Starved: none that keeps them has a finite cost.
        NotExactlySolvable: no policy could be evaluated with the problem's resources.
    """
    if at_most and problem.discount < 1:
        raise ValueError("budgets bound long-run means, so they take no discount")
    if problem.discount == 1 and problem.tables.group_start is None and problem.tables.sides > 1:
        components = end_components(problem.tables)
        if np.ptp(components[components >= 0]):
            from aoi_solvers.ages.components import optimise_by_components  # its scipy is slow to import

            return optimise_by_components(_try_methods, problem, tol, at_most or {}, progress)
    return _try_methods(problem, tol, at_most or {}, progress)


def _try_methods(
    problem: Problem, tol: float, at_most: Limits, progress: Progress | None
) -> Bounds[Evaluated]:
    """The best bounds of the `METHODS`, which run in turn until the interval is within `tol`."""
    best: Bounds[Evaluated] | None = None
    error = NotExactlySolvable("no grid of ages fits the memory")
    progress = progress and _track_best_bounds(progress)
    for method in METHODS:
        try:
            result = method(problem, tol, at_most, progress)
        except NotExactlySolvable as latest_error:
            result, error = None, latest_error
        if result is not None:
            best = _intersect_bounds(best, result) if best else result
        if best and best.is_within(tol):
            return replace(best, limit=None)
        if best and best.limit == "precision":  # no other grid would do better
            return best
        if best and problem.resources.work <= 0:
            return replace(best, limit="work")
    if best is None:
        raise error
    return best


def solve_on_full_grids(
    problem: Problem, tol: float, at_most: Limits, progress: Progress | None
) -> Bounds[Evaluated] | None:
    """Ends on the optimal actions at any `tol`. None if the problem is too large for that."""
    relaxation = FullGridRelaxation.create(problem, Evaluator(problem), tol, has_budgets=bool(at_most))
    if relaxation is None:
        return None
    if problem.tables.users == 1 and not at_most:
        relaxation = relaxation.extend_to_last_threshold()
    return _run_refinement(relaxation, tol, at_most, progress, EXACT_BUDGET_TOL if at_most else EXACT_TOL)


def solve_on_sliding_grids(
    problem: Problem, tol: float, at_most: Limits, progress: Progress | None
) -> Bounds[Evaluated]:
    """Value iteration on graded grids with a clock, which reaches the largest problems."""
    merging = None if at_most else coarsest_merging(problem.tables)
    bounded = MergedProblem(problem, merging) if merging else problem

    def create_relaxation(inner_tol: float) -> GridRelaxation:
        return GridRelaxation.first(bounded, Evaluator(problem), None if at_most else inner_tol)

    return _refine_table(problem, create_relaxation, tol, at_most, progress)


def solve_on_fixed_grids(
    problem: Problem, tol: float, at_most: Limits, progress: Progress | None
) -> Bounds[Evaluated] | None:
    """Policy iteration on graded grids without a clock, for side states that mix too slowly for sweeps."""
    if not problem.tables.has_random_outcomes:
        return None
    unclocked = copy(problem)
    unclocked.grading = replace(problem.grading, has_clock=False)

    def create_relaxation(inner_tol: float) -> GridRelaxation:
        return GridRelaxation.first(unclocked, Evaluator(problem), sweeps=FixedPointSweeps(last_resort=True))

    return _refine_table(problem, create_relaxation, tol, at_most, progress)


METHODS: tuple[Method, ...] = solve_on_full_grids, solve_on_sliding_grids, solve_on_fixed_grids


def _run_refinement(
    relaxation: GridRelaxation,
    tol: float,
    at_most: Limits,
    progress: Progress | None,
    target_tol: float = inf,
) -> Bounds[Evaluated]:
    """A `target_tol` below `tol` is sought as far as the relaxation goes. The last policy then wins a tie."""
    resources, evaluator, width = relaxation.problem.resources, relaxation.evaluator, min(tol, target_tol)
    if at_most:
        from aoi_solvers.ages.budgets import BudgetedRelaxation, Budgets  # scipy.optimize is slow to import

        budgeted = BudgetedRelaxation(relaxation, Budgets(relaxation.problem, at_most), tol)
        result = refine(budgeted, width, resources, progress, prefer_last=True)  # it has the best prices
    else:
        result = refine(relaxation, width, resources, progress, prefer_last=target_tol < inf)
    return Bounds(result.lower, result.upper, evaluator.recall(result.policy), result.limit)


def _refine_table(
    problem: Problem, create_relaxation: Callable[[float], GridRelaxation], tol: float, at_most: Limits,
    progress: Progress | None,
) -> Bounds[Evaluated]:  # fmt: skip
    """Refine with coarse counters, and then certify the table on the true ages if its chain fits."""
    result = _run_refinement(create_relaxation(tol), tol, at_most, progress)
    if at_most:  # the search for prices tracks the true ages itself
        return result
    certified = _certify_table(problem, result)
    for retry_tol in (factor * tol for factor in RETRY_TOL_FACTORS):
        if certified is None or certified.is_within(tol) or result.limit:
            break
        with suppress(NotExactlySolvable):
            result = _intersect_bounds(
                result, _run_refinement(create_relaxation(retry_tol), retry_tol, {}, progress)
            )
            certified = _certify_table(problem, result)
    if certified is None:
        return result
    is_acceptable = not result.is_within(tol) and certified.upper <= result.upper * (1 + tol)
    return certified if certified.is_within(tol) or is_acceptable else result


def _certify_table(problem: Problem, result: Bounds[Evaluated]) -> Bounds[Evaluated] | None:
    """The bounds with the exact cost of the policy's table on the true ages, if that chain fits."""
    if result.policy.controller.tracks_true_ages:
        return result
    evaluator, memory = Evaluator(problem), problem.resources.memory - result.policy.reachable.memory
    with suppress(NotExactlySolvable):
        if table := select_table(problem, result.policy):
            cost = evaluator.cost(table.with_true_ages(), memory)
            assert evaluator.last is not None
            return Bounds.create(result.lower, cost, evaluator.last, result.limit)
    return None


def _intersect_bounds(earlier: Bounds[Evaluated], later: Bounds[Evaluated]) -> Bounds[Evaluated]:
    better = earlier if earlier.upper <= later.upper else later
    return Bounds.create(max(earlier.lower, later.lower), better.upper, better.policy, later.limit)


def _track_best_bounds(progress: Progress) -> Progress:
    """Report the best bounds of all methods so far."""
    lower, upper = 0.0, inf

    def report(step: Step) -> None:
        nonlocal lower, upper
        lower, upper = max(lower, step.lower), min(upper, step.upper)
        progress(Step(min(lower, upper), upper, step.states))

    return report
