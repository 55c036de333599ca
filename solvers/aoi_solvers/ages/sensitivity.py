"""How much each user's ages matter to a policy, from which the error of any grid is estimated.

Rounding an age with variance v loses v/2 times the curvature of the value there. Past a grid's last age, each
slot loses what the value's slope has over the least slope. Both count as often as the policy is there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.evaluation import Evaluated
from aoi_solvers.ages.grid import AgeGrid, holding_cells, holding_points
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.tables import AgeTables

TINY = 1e-200  # in place of 0, so that logarithms exist and an unvisited user's cells are refined in the end
# Past the grid, estimates fall at a share of the rate that its last cells show, since a tail that is too
# short costs far more than one that is too long. They never fall faster than a power of the age.
CAUTION, FASTEST_FALL = 0.75, 12


class Sensitivity(NamedTuple):
    """Of one user, at some ascending `ages`. Both measures fall with the age."""

    ages: NDArray
    curvature: NDArray  # of the value, times the chance of that age
    tail: NDArray  # the slope's excess, times the chance of that age or an older one
    decay: float  # the rate at which the chance of age falls past the last
    typical_age: float = 1.0

    def at(self, ages: NDArray) -> "Sensitivity":
        beyond = np.maximum(ages, self.ages[-1])
        fall = np.maximum(
            np.exp(-self.decay * (beyond - self.ages[-1])), (self.ages[-1] / beyond) ** FASTEST_FALL
        )

        def resampled(measure: NDArray) -> NDArray:
            return np.exp(np.interp(ages, self.ages, np.log(measure))) * fall

        return self._replace(ages=ages, curvature=resampled(self.curvature), tail=resampled(self.tail))


def sensitivities(
    problem: Problem, tables: AgeTables, values_grid: AgeGrid, values: NDArray, evaluated: Evaluated
) -> list[Sensitivity]:
    """Each user's, under an evaluated policy, at the ages that both it and the values tell apart.

    The policy runs on the model's `tables`, while the values are those of the `problem`.
    """
    holding = holding_cells(values_grid, evaluated.controller.tracked_grid.starts)
    grid = AgeGrid(tuple(np.unique(own[kept]) for own, kept in zip(values_grid.starts, holding, strict=True)))
    is_visited = np.bincount(evaluated.reachable.sides) > 0
    rows = problem.rows_of(np.flatnonzero(is_visited))
    least_slopes = problem.slopes[rows]
    values = values[np.ix_(rows, holding_points(values_grid, grid.starts))].reshape(-1)
    states, failures = _failures(tables, evaluated, grid, is_visited.cumsum() - 1)
    sides, result, stride = states // grid.size, [], grid.size
    for user, (starts, widths) in enumerate(zip(grid.starts, grid.widths, strict=True)):
        cells, stride = len(starts), stride // len(starts)
        cell, here = states // stride % cells, values[states]
        before = (here - values[states - stride * (cell > 0)]) / widths[cell - 1]
        after = (values[states + stride * (cell < cells - 1)] - here) / widths[cell]
        shares, bends, excess = (
            np.bincount(cell, failures[user] * each, cells) + TINY
            for each in (1, np.abs(before - after), np.abs(before - least_slopes[sides, user]))
        )
        entered = evaluated.controller.tracked_grid.starts[user][np.diff(holding[user], prepend=-1) > 0]
        result.append(_from_cells(starts, widths, entered, shares, bends, excess))
    return result


def _failures(
    tables: AgeTables, evaluated: Evaluated, grid: AgeGrid, rows: NDArray
) -> tuple[NDArray, NDArray]:
    """The visited states, numbered by their side states' `rows` and points on `grid`, and by user the share
    of slots in which it is not delivered there. Only then is its age rounded.
    """
    reachable, tracked = evaluated.reachable, evaluated.controller.tracked_grid
    points = holding_points(grid, tracked.starts)[reachable.points]
    nodes, actions, shares = reachable.action_shares(evaluated.ages.occupancy.clip(0))
    places = (rows[reachable.sides] * grid.size + points)[nodes]
    states = np.flatnonzero(np.bincount(places))
    failing = (shares * (1 - own[actions]).clip(0) for own in tables.delivery_chances.T)
    return states, np.array([np.bincount(places, own)[states] for own in failing])


def _from_cells(
    ages: NDArray, widths: NDArray, entered: NDArray, shares: NDArray, bends: NDArray, excess: NDArray
) -> Sensitivity:
    """From sums over each cell: of time, and of time times the slope's fall and its excess.

    The policy counts time towards a cell from the age at which it is `entered`.
    """
    # The first cell shows no bend. An age spends half of a cell's width in it, and half in the next one.
    first, second = np.diff(entered, append=entered[-1] + 1)[:2]
    crowding = max(shares[0] / (1 + first) / (shares[1] / (first + second)), 1)
    typical_age = float(shares @ entered / shares.sum())
    ages, shares, bends, excess = ages[1:], shares[1:], bends[1:], excess[1:]
    spans = (widths[:-1] + widths[1:]) / 2  # the ages that each start stands for
    tail = np.cumsum(excess[::-1])[::-1]
    least_decay = 1 / ages[-1]  # a policy that gives a user up shows none, yet a longer grid would cure it
    if len(ages) == 1:
        return Sensitivity(ages, tail, tail, least_decay)
    decay = max(CAUTION * float(np.log1p(shares[-2] / shares[-1]) / spans[-2]), least_decay)
    curvature = bends / spans**2
    curvature[-1] = curvature[-2] * shares[-1] / (shares[-2] + shares[-1]) + TINY  # the last cell has no bend
    curvature = np.maximum.accumulate(curvature[::-1])[::-1]
    curvature, tail = np.append(crowding * curvature[0], curvature), np.append(tail[0], tail)
    return Sensitivity(np.append(1, ages), curvature, tail, decay, typical_age)
