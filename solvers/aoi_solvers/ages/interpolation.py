"""States a table model on a grid of ages without a clock as an `InterpolatedMDP`."""

from functools import reduce
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, kron

from aoi_solvers.ages.grid import AgeGrid, positions
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.subtables import NO_ACTION, ActionTable
from aoi_solvers.ages.tables import AgeTables, starts_of
from aoi_solvers.interpolated import InterpolatedMDP


def count_non_zeros(tables: AgeTables, grid: AgeGrid) -> float:
    """An upper bound for `build_interpolated_mdp`, if side states share no action sets."""
    corner_count = prod(1 if len(starts) == starts[-1] else 2 for starts in grid.starts)
    return float(tables.outcomes.terms().sum()) * grid.size * corner_count


def order_states(side_state_count: int, grid: AgeGrid) -> NDArray:
    """The flat indices of (side states, points), sorted by the age with the most cells."""
    indices = np.arange(side_state_count * grid.size).reshape(side_state_count, *grid.shape)
    return np.moveaxis(indices, [1 + np.argmax(grid.shape), 0], [0, -1]).ravel()


def build_interpolated_mdp(problem: Problem, grid: AgeGrid, action_costs: NDArray) -> InterpolatedMDP:
    """The points are in the order of `order_states`, and the columns are those of the `ActionTable`.

    Past the last age of the grid, the value rises by the problem's slopes, which is charged as a cost.
    """
    tables, order = problem.tables, order_states(problem.tables.sides, grid)
    sides, points = np.divmod(order, grid.size)
    ages = np.stack(np.meshgrid(*grid.starts, indexing="ij"), -1).reshape(grid.size, -1)
    state_actions, precondition_masks = (table[sides] for table in ActionTable.from_tables(tables))
    undelivered = (ages[points] > tables.choices.delivered_age[sides]) @ (1 << np.arange(tables.users))
    allowed = (state_actions != NO_ACTION) & (precondition_masks & ~undelivered[:, None] == 0)
    rows = state_actions * grid.size + points[:, None]
    transitions = _build_transitions(tables, grid)[rows[allowed]]
    transitions.indices = np.argsort(order).astype(transitions.indices.dtype)[transitions.indices]

    outcomes, last_ages = tables.outcomes, ages[-1]
    next_slopes = problem.discount * problem.slopes[outcomes.next_side]
    fresh_excess = np.maximum(outcomes.fresh_ages - last_ages, 0)[outcomes.fresh_row]
    after_delivery = tables.expected((outcomes.success * next_slopes * fresh_excess).sum(1))
    after_failure = tables.expected((1 - outcomes.success) * next_slopes) @ (ages == last_ages).T
    costs = (action_costs + after_delivery)[:, None] + after_failure + problem.costs(ages) @ tables.weights
    return InterpolatedMDP(allowed, transitions, costs.ravel()[rows])


def _build_transitions(tables: AgeTables, grid: AgeGrid) -> csr_array:
    """The row of a state-action at a grid point has the index state-action * `grid.size` + point."""
    outcomes = tables.outcomes
    term_outcomes, delivered, probabilities = outcomes.split_by_delivery()
    state_actions = outcomes.start.searchsorted(term_outcomes, "right") - 1
    is_delivered = delivered[:, None] >> np.arange(tables.users) & 1
    fresh_ages = outcomes.fresh_ages[outcomes.fresh_row[term_outcomes]] * is_delivered  # 0 after a failure
    age_moves, move_indices = np.unique(fresh_ages, axis=0, return_inverse=True)
    order, move_start = np.argsort(move_indices.ravel()), starts_of(np.bincount(move_indices.ravel()))
    blocks = []
    for move, terms in zip(age_moves, np.split(order, move_start[1:-1]), strict=True):
        side_transitions = coo_array(
            (probabilities[terms], (state_actions[terms], outcomes.next_side[term_outcomes[terms]])),
            (tables.state_actions, tables.sides),
        )
        age_transitions = map(_build_age_transitions, grid.starts, move)
        blocks.append(reduce(lambda left, right: kron(left, right, "coo"), age_transitions, side_transitions))
    data, rows, columns = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("data", "row", "col")
    )
    return csr_array((data, (rows, columns)), blocks[0].shape)


def _build_age_transitions(grid_ages: NDArray, fresh_age: int) -> coo_array:
    """One user's interpolation weights after a delivery at `fresh_age` or, if that is 0, after a failure."""
    cell_count = len(grid_ages)
    next_ages = np.full(cell_count, fresh_age) if fresh_age else grid_ages + 1
    fractions, cells = np.modf(np.minimum(positions(next_ages, grid_ages), cell_count - 1))
    weights, columns = np.append(1 - fractions, fractions), np.append(cells, cells + 1).astype(np.int64)
    rows, is_used = np.tile(np.arange(cell_count), 2), weights > 0
    return coo_array((weights[is_used], (rows[is_used], columns[is_used])), (cell_count, cell_count))
