"""Evaluates a controller's table of decisions on the true ages, where that chain fits."""

from dataclasses import replace
from functools import reduce

import numpy as np

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.evaluation import Evaluated
from aoi_solvers.ages.grid import AgeGrid, holding_points
from aoi_solvers.ages.problem import Problem

SMALL_CHAIN_EDGES = 5e6  # a chain that is built and solved in about half a second
FEW_USERS = 3  # for more, a larger chain would take many times as long as the rest of a solve


def select_table(problem: Problem, evaluated: Evaluated) -> Controller | None:
    """The evaluated controller's table, or None if its chain on the true ages would be too large.

    The lower bound needs far older ages than a policy does. So a large table ends where the counters end.
    """
    controller = evaluated.controller
    if (
        _estimate_growth(evaluated, controller.grid) * len(evaluated.reachable.chain.targets)
        > SMALL_CHAIN_EDGES
    ):
        controller = _truncate_table(controller)
    return controller if fits_true_ages(problem, evaluated, controller.grid) else None


def fits_true_ages(problem: Problem, evaluated: Evaluated, grid: AgeGrid, chain_count: int = 1) -> bool:
    """Whether `chain_count` chains like the evaluated one fit the resources with every age of `grid`."""
    growth, resources = _estimate_growth(evaluated, grid), problem.resources
    is_small = chain_count * growth * len(evaluated.reachable.chain.targets) <= SMALL_CHAIN_EDGES
    is_affordable = (
        problem.tables.users <= FEW_USERS and chain_count * growth * evaluated.work <= resources.work
    )
    return (is_small or is_affordable) and growth * evaluated.reachable.memory <= resources.memory


def _estimate_growth(evaluated: Evaluated, grid: AgeGrid) -> float:
    """The factor by which the chain grows if each tracked cell is split into its ages within `grid`."""
    controller, tracked = evaluated.controller, evaluated.controller.tracked_grid
    widths = [
        np.diff(np.minimum(starts, end), append=end).astype(float)
        for starts, end in zip(tracked.starts, (starts[-1] + 1 for starts in grid.starts), strict=True)
    ]
    volumes = reduce(np.multiply.outer, widths).ravel()
    return float(volumes[evaluated.reachable.points].mean()) / controller.phases


def _truncate_table(controller: Controller) -> Controller:
    assert controller.values is not None
    pairs = zip(controller.grid.starts, controller.tracked_grid.starts, strict=True)
    grid = AgeGrid(tuple(starts[: starts.searchsorted(tracked[-1]) + 1] for starts, tracked in pairs))
    points = holding_points(controller.grid, grid.starts)
    return replace(
        controller,
        grid=grid,
        decisions=controller.decisions.take(points, 1),
        values=controller.values.take(points, 1),
    )
