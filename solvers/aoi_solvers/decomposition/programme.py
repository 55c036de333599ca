"""The linear programme whose solution gives the best bound on given knots.

It maximises g + the sum of the users' g_i, over the users' values V_i, their prices P_i by move, values h by
side state and U by action set, such that:

    g_i + P_i(move) + V_i(label, age) <= weight * cost(age) + the mean V_i after the move
    U(set) <= the sum of the users' P_i + the mean h afterwards, for each state-action of the set
    g + h(side state) <= U(set), for each offer

The multipliers of the first kind of row are the long-run shares of time at each move and age.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, block_diag, csr_array, hstack, kron

from aoi_solvers.ages.tables import AgeTables, starts_of
from aoi_solvers.decomposition.interior_point import maximise
from aoi_solvers.decomposition.users import UserMDP
from aoi_solvers.decomposition.values import UserValues, ends_of_pieces, interpolation, least_slopes


class Solved(NamedTuple):
    values: list[UserValues]
    side_values: NDArray
    shares: list[NDArray]  # by user: the share of time near each knot


class _UserRows(NamedTuple):
    """Its columns are g_i, V_i and P_i."""

    matrix: csr_array
    limits: NDArray
    prices: csr_array  # (state-actions, columns): gives the price of each
    ages: NDArray  # by row
    slopes: NDArray


def solve_programme(tables: AgeTables, users: list[UserMDP], knots: list[NDArray], accuracy: float) -> Solved:
    choices, outcomes = tables.choices, tables.outcomes
    blocks = [_user_rows(*each) for each in zip(users, knots, strict=True)]
    sets, offers = len(choices.set_start) - 1, len(choices.offer_set)
    action_sets = _picks(np.arange(sets).repeat(np.diff(choices.set_start)), sets)
    offer_sides = _picks(np.arange(tables.sides).repeat(np.diff(choices.offer_start)), tables.sides)
    next_sides = csr_array(
        (outcomes.chance, outcomes.next_side, outcomes.start), (tables.state_actions, tables.sides)
    )
    matrix = block_array(
        [
            [block_diag([each.matrix for each in blocks]), None, None, None],
            [-hstack([each.prices for each in blocks]), -next_sides, action_sets, None],
            [None, offer_sides, -_picks(choices.offer_set, sets), np.ones((offers, 1))],
        ],
        format="csr",
    )
    limits = np.concatenate([*(each.limits for each in blocks), np.zeros(tables.state_actions + offers)])
    first_columns = starts_of([each.matrix.shape[1] for each in blocks])
    first_rows = starts_of([len(each.limits) for each in blocks])
    objective = np.zeros(matrix.shape[1])
    objective[first_columns[:-1]] = objective[-1] = 1

    solution, multipliers = maximise(objective, matrix, limits, accuracy)
    values, shares = [], []
    for user, block, own, column, row in zip(users, blocks, knots, first_columns, first_rows, strict=False):
        at_knots = solution[column + 1 :][: user.labels * len(own)].reshape(user.labels, -1)
        values.append(UserValues(own, at_knots, block.slopes))
        shares.append(multipliers[row:][: len(block.ages)] @ interpolation(own, block.ages))
    return Solved(values, solution[first_columns[-1] :][: tables.sides], shares)


def _user_rows(user: UserMDP, knots: NDArray) -> _UserRows:
    """A row for each anchor, with each label and age at which it can be taken.

    Another move costs the mixture of its anchors' prices, which meets its rows since they are mixtures too.
    """
    anchors, labels = user.offered[user.anchors].nonzero()
    failure, success = user.failure[user.anchors[anchors]], user.success[user.anchors[anchors]]
    ages, slopes = ends_of_pieces(user, knots), least_slopes(user)
    every_age = np.ones((len(ages), 1))
    arrivals = kron(_picks(user.arrival_label, user.labels), np.ones((1, len(knots))), "csr").multiply(
        hstack([interpolation(knots, user.arrival_age)] * user.labels)
    )
    values = (
        kron(_picks(labels, user.labels), interpolation(knots, ages), "csr")
        - kron(failure, interpolation(knots, ages + 1), "csr")
        - kron(success @ arrivals, every_age, "csr")
    )
    # The commonest anchor is free, as g_i can stand for its price. That leaves few prices in a state-action.
    commonest = (np.bincount(user.move_of) @ user.mixtures).argmax()
    priced = np.delete(np.arange(len(user.anchors)), commonest)
    prices = kron(_picks(anchors, len(user.anchors))[:, priced], every_age, "csr")
    matrix = hstack([np.ones((values.shape[0], 1)), values, prices], "csr")
    limits = user.weight * user.cost(ages) + np.outer(failure @ slopes, ages == knots[-1])
    possible = np.flatnonzero(ages >= user.youngest[labels, None])
    by_move = hstack([csr_array((user.moves, 1 + values.shape[1])), user.mixtures[:, priced]], "csr")
    row_ages = np.tile(ages, len(anchors))[possible]
    return _UserRows(matrix[possible], limits.ravel()[possible], by_move[user.move_of], row_ages, slopes)


def _picks(columns: NDArray, count: int) -> csr_array:
    """A row for each of `columns`, with a 1 there."""
    return csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), count))
