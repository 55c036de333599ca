"""Splits a table model into an MDP for each user.

A user sees its own age and a *label* of the side state. Any labels give a true bound, and finer ones a
tighter bound for more work. A *move* is what a state-action does to the user, together with the labels at
which that state-action is offered.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.cost import AgeCost
from aoi_solvers.ages.tables import AgeTables
from aoi_solvers.decomposition.sides import distinct_rows

DECIMALS = 14  # to which chances are rounded, so that equal sums of them make one move
ALL_ANCHORS = 1000  # shared among the users, since each is an unknown that ties them together
FEWEST_ANCHORS, MOST_ANCHORS = 4, 24  # among moves that differ only in their chance of delivery


class UserMDP(NamedTuple):
    """One user's moves. A delivery is an *arrival* at a label with a fresh age.

    Each move is a mixture of *anchors*, which are the moves that get a price of their own.
    """

    weight: float
    cost: AgeCost
    youngest: NDArray[np.int64]  # by label: no age is lower there
    move_of: NDArray[np.int64]  # by state-action
    offered: NDArray[np.bool_]  # (moves, labels)
    failure: csr_array  # (moves, labels): the chance of no delivery, with this next label
    success: csr_array  # (moves, arrivals)
    arrival_label: NDArray[np.int64]
    arrival_age: NDArray[np.int64]
    anchors: NDArray[np.int64]
    mixtures: csr_array  # (moves, anchors)

    @property
    def labels(self) -> int:
        return len(self.youngest)

    @property
    def moves(self) -> int:
        return len(self.offered)


def user_mdp(tables: AgeTables, user: int, cost: AgeCost, labels: NDArray[np.int64]) -> UserMDP:
    """The MDP of a user who sees these `labels` of the side states."""
    outcomes, choices, count = tables.outcomes, tables.choices, int(labels.max()) + 1
    next_label, chance = labels[outcomes.next_side], outcomes.success[:, user]
    fresh = outcomes.fresh_ages[outcomes.fresh_row, user]
    ends = np.where(chance > 0, fresh * count + next_label, count)
    first_end, arrival = distinct_rows(ends[:, None])
    arrival_age, arrival_label = np.divmod(ends[first_end], count)
    failure = by_state_action(tables, 1 - chance, next_label, count)
    success = by_state_action(tables, chance, arrival, len(first_end))

    set_offered = np.zeros((len(choices.set_start) - 1, count), bool)
    set_offered[choices.offer_set, labels.repeat(np.diff(choices.offer_start))] = True
    action_set = np.arange(len(set_offered)).repeat(np.diff(choices.set_start))
    where = distinct_rows(set_offered)[1][action_set]
    first, move_of = distinct_rows(np.column_stack([where, _packed(failure), _packed(success)]))

    youngest = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(youngest, labels, choices.delivered_age[:, user].clip(1))
    return UserMDP(
        float(tables.weights[user]),
        cost,
        youngest,
        move_of,
        set_offered[action_set[first]],
        failure[first],
        success[first],
        arrival_label,
        arrival_age,
        *_anchors(where[first], failure[first], success[first], ALL_ANCHORS // tables.users),
    )


def by_state_action(tables: AgeTables, shares: NDArray, columns: NDArray, count: int) -> csr_array:
    """For each state-action and column, the sum of these shares of its outcomes' chances."""
    outcomes = tables.outcomes
    entries = outcomes.chance * shares, columns, outcomes.start
    matrix = csr_array(entries, (tables.state_actions, count), copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _packed(matrix: csr_array) -> NDArray:
    """Each row's columns and its entries, to `DECIMALS`, as a row of a dense array."""
    lengths = np.diff(matrix.indptr)
    rows = np.arange(len(lengths)).repeat(lengths)
    packed = np.zeros((len(lengths), max(lengths.max(), 1), 2))
    places = np.arange(matrix.nnz) - matrix.indptr[rows]
    packed[rows, places] = np.stack([matrix.indices, matrix.data.round(DECIMALS)], 1)
    return packed.reshape(len(lengths), -1)


def _anchors(
    where: NDArray, failure: csr_array, success: csr_array, allowed: int
) -> tuple[NDArray, csr_array]:
    """Of moves that differ only in their chance of delivery, keep a few. The rest lie between two of them.

    Moves that are offered at the same labels have the same number in `where`.
    """
    chances, moves = success.sum(1), np.arange(len(where))
    plain = np.flatnonzero((np.diff(failure.indptr) == 1) & (np.diff(success.indptr) == 1))
    ends = where[plain], failure.indices[failure.indptr[plain]], success.indices[success.indptr[plain]]
    kinds = distinct_rows(np.stack(ends, 1))[1]
    most = min(max(allowed // (kinds.max(initial=0) + 1), FEWEST_ANCHORS), MOST_ANCHORS)
    below, above, share_above = moves.copy(), moves.copy(), np.zeros(len(moves))
    for kind in np.flatnonzero(np.bincount(kinds) > most):
        members = plain[kinds == kind]
        members = members[np.argsort(chances[members])]
        own = chances[members]
        kept = np.unique(own.searchsorted(np.linspace(own[0], own[-1], most)))
        position = np.interp(own, own[kept], np.arange(len(kept)))
        below[members] = members[kept[np.floor(position).astype(np.int64)]]
        above[members] = members[kept[np.ceil(position).astype(np.int64)]]
        share_above[members] = position % 1
    anchors, columns = np.unique(np.append(below, above), return_inverse=True)
    mixtures = csr_array((np.append(1 - share_above, share_above), (np.tile(moves, 2), columns)))
    return anchors, mixtures
