"""The long-run optimum of a model whose side states have several end components.

Each component has a gain of its own, which the solver bounds. The optimum is the least expected gain of the
component in which a policy ends, so the same route through the lower bounds gives a lower bound.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.budgets import Budgets
from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.controller import Controller, Lotteries
from aoi_solvers.ages.evaluation import Evaluated, Evaluator
from aoi_solvers.ages.grid import AgeGrid, holding_points
from aoi_solvers.ages.problem import Problem, bytes_per_state
from aoi_solvers.ages.refinement import Bounds, Infeasible, Progress, Starved, Step
from aoi_solvers.ages.resampling import resampled
from aoi_solvers.ages.restriction import select_subtables
from aoi_solvers.ages.routing import ComponentGraph, Route
from aoi_solvers.ages.tables import AgeTables

SCREENING_TOL = 0.05  # to which a component is solved first, in case another is clearly better
ROUTE_ROUNDING = 1e-11  # relative; gains that differ by less are equal
GAIN_WEIGHT = 1e9  # slots for which a difference in gain counts in the values, so that action values show it
MAX_GAIN_RATIO = 1e9  # stands for an infinite gain in the values

Solver = Callable[[Problem, float, Mapping[int, float], Progress | None], Bounds[Evaluated]]


class ComponentSolution(NamedTuple):
    """Of an end component, together with the transient side states that can be sure to reach it."""

    tables: AgeTables
    is_allowed: NDArray  # by state-action of the full tables
    controller: Controller
    limit: str | None


def optimise_by_components(
    solve: Solver, problem: Problem, tol: float, at_most: Mapping[int, float],
    progress: Progress | None,
) -> Bounds[Evaluated]:  # fmt: skip
    """`solve` takes a problem with one end component. The budgets hold in each component that is used."""
    graph = ComponentGraph(problem.tables)
    lower, upper, solutions = _solve_components(solve, problem, graph, tol, at_most)
    route = graph.find_route(lower)
    optimum = graph.bound_optimal_gain(lower, route)
    if (best_route := graph.find_route(upper)).gains[graph.side_nodes[0]] < np.inf:
        route = best_route
    used = {index: solutions[index] for index in graph.find_final_components(route).tolist()}
    evaluator = Evaluator(problem)
    cost = evaluator.cost(_join_controllers(problem, graph, route, used), problem.resources.memory)
    assert evaluator.last is not None
    if at_most and not Budgets(problem, at_most).are_kept(evaluator.last):
        raise NotExactlySolvable("no policy was found that keeps the budgets in every end component", "work")
    limit = next((solution.limit for solution in solutions.values() if solution.limit), "precision")
    result = Bounds.create(optimum, cost, evaluator.last, None if cost - optimum <= tol * optimum else limit)
    if progress:
        progress(Step(result.lower, cost, evaluator.last.controller.decisions.size))
    return result


def _solve_components(
    solve: Solver, problem: Problem, graph: ComponentGraph, tol: float, at_most: Mapping[int, float]
) -> tuple[NDArray, NDArray, dict[int, ComponentSolution]]:
    """Solve the components that the route through the lower bounds ends in, until that route stays the same.

    Returns each component's lower and upper bound, and the solutions.
    """
    is_starved = graph.find_starved_users(problem.costs)
    lower = np.where(is_starved.any(1), np.inf, problem.costs.least(problem.tables.weights))
    upper, tols = np.full((2, graph.component_count), np.inf)
    solutions: dict[int, ComponentSolution] = {}
    errors: list[Infeasible] = []
    while (route := graph.find_route(lower)).gains[graph.side_nodes[0]] < np.inf:
        pending = [index for index in graph.find_final_components(route).tolist() if tols[index] > tol]
        if not pending:
            return lower, upper, solutions
        for index in pending:
            is_target = np.arange(graph.component_count) == index
            is_allowed = graph.select_safe_actions(is_target, ~is_target)
            tables = select_subtables(
                problem.tables, np.bincount(graph.action_sides, is_allowed) > 0, is_allowed
            )
            has_alternatives = tols[index] == np.inf and np.isfinite(lower).sum() > 1
            tols[index] = max(tol, SCREENING_TOL) if has_alternatives else tol
            try:
                result = solve(
                    Problem(tables, problem.costs, 1.0, problem.resources), tols[index], at_most, None
                )
            except Starved:
                lower[index] = np.inf
            except Infeasible as error:
                lower[index] = np.inf
                errors.append(error)
            else:
                lower[index], upper[index] = max(lower[index], result.lower), result.upper
                solutions[index] = ComponentSolution(
                    tables, is_allowed, result.policy.controller, result.limit
                )
                tols[index] = tol if result.is_within(tol) else tols[index]
    raise min(errors, key=lambda error: error.least, default=Starved(int(is_starved.sum(0).argmax())))


def _join_controllers(
    problem: Problem, graph: ComponentGraph, route: Route, solutions: Mapping[int, ComponentSolution]
) -> Controller:
    """Acts as a component's controller wherever heading for that component is best, and else as the route."""
    controllers = [solution.controller for solution in solutions.values()]
    grid, gains = _merge_grids([controller.grid for controller in controllers]), route.gains[graph.side_nodes]
    if (state_count := len(gains) * grid.size) * bytes_per_state(8) > problem.resources.memory:
        raise NotExactlySolvable(f"the joint table of the end components has {state_count:,} states")
    decisions = graph.choose_actions(route).astype(np.int32)[:, None].repeat(grid.size, 1)
    values, slopes = np.zeros(decisions.shape), np.zeros_like(problem.slopes)
    distributions: list[Lotteries] = []
    for index, (tables, is_allowed, controller, _) in solutions.items():
        assert controller.values is not None and controller.slopes is not None
        sides = np.unique(graph.action_sides[is_allowed])
        rows = np.flatnonzero(gains[sides] >= route.gains[index] * (1 - ROUTE_ROUNDING))
        points, actions = (
            holding_points(controller.grid, grid.starts),
            np.flatnonzero(is_allowed).astype(np.int32),
        )
        local = controller.table(tables.choices).at(rows.repeat(grid.size), np.tile(points, len(rows)))
        offset = sum(len(distribution.actions) for distribution in distributions)
        decisions[sides[rows]] = np.where(local < 0, local - offset, actions[local.clip(0)]).reshape(
            len(rows), -1
        )
        distributions.append(controller.lotteries._replace(actions=actions[controller.lotteries.actions]))
        slopes[sides[rows]] = local_slopes = controller.slopes[controller.rows[rows]]
        values[sides[rows]] = resampled(
            controller.values[controller.rows[rows]], local_slopes, controller.grid, grid, np.float64
        )
    values += (
        GAIN_WEIGHT
        * (np.minimum(gains, MAX_GAIN_RATIO * (gains[0] + problem.typical_cost)) - gains[0])[:, None]
    )
    lotteries, prices = _stack_distributions(distributions, grid.phases), controllers[0].prices
    joined = Controller(grid, decisions, values, slopes, lotteries=lotteries, prices=prices)
    if not any(controller.counters for controller in controllers):
        return joined
    if all(controller.tracks_true_ages for controller in controllers):
        return joined.with_true_ages()
    return replace(joined, counters=_merge_grids([controller.tracked_grid for controller in controllers]))


def _merge_grids(grids: list[AgeGrid]) -> AgeGrid:
    starts = zip(*(grid.starts for grid in grids), strict=True)
    return AgeGrid(
        tuple(np.unique(np.concatenate(axes)) for axes in starts), max(grid.period for grid in grids)
    )


def _stack_distributions(parts: list[Lotteries], phase_count: int) -> Lotteries:
    """One set of rows. A part with fewer alternatives repeats its last action, with probability 0."""
    width, stacked = max(part.actions.shape[1] for part in parts), []
    for actions, by_phase, means in parts:
        if by_phase.shape[1] != phase_count:
            by_phase = means[:, None].repeat(phase_count, 1)
        padding = (0, 0), (0, width - actions.shape[1])
        actions = actions[:, np.minimum(np.arange(width), actions.shape[1] - 1)].astype(np.int32)
        stacked.append((actions, np.pad(by_phase, ((0, 0), *padding)), np.pad(means, padding)))
    return Lotteries(*(np.ascontiguousarray(np.concatenate(arrays)) for arrays in zip(*stacked, strict=True)))
