"""Acts greedily on a sum of values, one for each user's age. Max-weight and the index policy both do.

A state-action's *saving* is how much lower the mean of that sum is after it than if nobody were delivered.
It is linear in the values that the ages would have one slot later, which are the *columns*. A state-action
touches few columns, and neighbours that touch the same ones form a *block*, which is passed over as a
whole when it cannot beat the best so far. Runs return to the same states, so decisions are remembered.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controllability import find_preparatory_actions
from aoi_solvers.ages.cost import CostArrays, UserCosts, user_cost
from aoi_solvers.ages.reachable import GOLDEN_RATIO_BITS
from aoi_solvers.ages.tables import MAX_BITS, AgeTables, Choices, starts_of, undelivered_users
from aoi_solvers.jit import U, inlined, jit

MEMO_BITS = 17  # of a place in the memo, which then fits a processor's cache
AT_ONCE = 2**14  # outcomes whose offsets are summed together, for the same reason
TIE_BREAK = 1e-9  # the probability of delivery that max-weight credits to the best preparatory action


class Columns(NamedTuple):
    """Each is a weight times a function of one user's age, and is never negative."""

    users: NDArray[np.int64]
    weights: NDArray
    functions: CostArrays
    older: NDArray  # scratch space for their values one slot later


class Blocks(NamedTuple):
    set_start: NDArray[np.int64]  # by action set, its first block
    action_start: NDArray[np.int64]  # by block, as are the next three
    factor_start: NDArray[np.int64]
    greatest_offset: NDArray
    column_start: NDArray[np.int64]
    columns: NDArray[np.int64]
    greatest_factors: NDArray  # beside `columns`


class Memo(NamedTuple):
    """Recent decisions. An entry has the bits of a side state, of each age, and of the state-action taken.

    It is read and written as one number, so threads can share a memo.
    """

    entries: NDArray[np.int64]
    age_bits: int  # a state with an older age is not remembered
    action_bits: int


class Savings(NamedTuple):
    """A state-action's saving is its offset, plus its factors times the columns of its block."""

    choices: Choices
    columns: Columns
    blocks: Blocks
    offsets: NDArray
    factors: NDArray
    memo: Memo


def savings_of(tables: AgeTables, columns: Columns, offsets: NDArray, factors: NDArray) -> Savings:
    """`factors` is (state-actions, columns). Only those that are not 0 are kept."""
    touched, set_start = factors != 0, tables.choices.set_start
    begins = np.zeros(len(touched) + 1, bool)
    begins[set_start] = begins[np.flatnonzero(touched[1:] != touched[:-1]) // touched.shape[1] + 1] = True
    action_start = np.flatnonzero(begins)
    firsts = action_start[:-1]
    by_block = touched[firsts]
    widths = by_block.sum(1)
    blocks = Blocks(
        action_start.searchsorted(set_start),
        action_start,
        starts_of(widths * np.diff(action_start)),
        np.maximum.reduceat(offsets, firsts),
        starts_of(widths),
        by_block.nonzero()[1].copy(),
        np.maximum.reduceat(factors, firsts)[by_block],
    )
    kept = factors.ravel() if touched.all() else factors[touched]  # the first takes no memory
    action_bits = tables.state_actions.bit_length()
    age_bits = (MAX_BITS - action_bits - tables.sides.bit_length()) // tables.users
    memo = Memo(np.zeros(2**MEMO_BITS, np.int64), age_bits, action_bits)
    return Savings(tables.choices, columns, blocks, offsets, kept, memo)


def max_weight_savings(tables: AgeTables, costs: UserCosts) -> Savings:
    """The values are the weighted costs of the ages themselves. Ties go to preparatory actions."""
    outcomes, users = tables.outcomes, tables.users
    fresh_costs = costs(outcomes.fresh_ages) * tables.weights
    offsets = np.zeros(len(outcomes.chance))
    for first in range(0, len(offsets), AT_ONCE):
        part = slice(first, first + AT_ONCE)
        for by_user in (outcomes.success[part] * fresh_costs.take(outcomes.fresh_row[part], 0)).T:
            offsets[part] -= by_user
    columns = Columns(np.arange(users), tables.weights, costs.arrays, np.empty(users))
    factors, is_preparatory = tables.delivery_chances, find_preparatory_actions(tables)
    if is_preparatory is not None:
        factors = factors + TIE_BREAK * is_preparatory
    return savings_of(tables, columns, tables.expected(offsets), factors)


def greatest_savings(savings: Savings, sides: NDArray, ages: NDArray) -> NDArray[np.int64]:
    """The greedy state-action in each of a batch of states."""
    actions = np.empty(len(sides), np.int64)
    _decide(savings, np.ascontiguousarray(sides, np.int64), np.ascontiguousarray(ages, np.int64), actions)
    return actions


@jit(allocates=False)
def _decide(savings: Savings, sides: NDArray, ages: NDArray, actions: NDArray) -> None:
    for row in range(len(sides)):
        actions[row] = greatest_saving(savings, sides[row], ages[row])


@inlined
def greatest_saving(savings: Savings, side: int, ages: NDArray) -> int:
    """The first state-action with the greatest saving."""
    (entries, age_bits, action_bits), state, too_old = savings.memo, np.int64(side), 0
    for user in range(len(ages)):
        state = state << age_bits | ages[user]
        too_old |= ages[user] >> age_bits
    place = U(state) * U(GOLDEN_RATIO_BITS) >> U(64 - MEMO_BITS)
    entry = entries[place]
    if not too_old and entry >> action_bits == state:
        return entry - (state << action_bits)
    action = _search(savings, side, ages)
    if not too_old:
        entries[place] = state << action_bits | action
    return action


@inlined
def _search(savings: Savings, side: int, ages: NDArray) -> int:
    choices, (users, weights, functions, older), blocks, offsets, factors, _ = savings
    for column in range(len(older)):
        older[column] = weights[column] * user_cost(functions, column, ages[U(users[column])] + 1)
    undelivered, most, best = undelivered_users(choices.delivered_age[side], ages), -np.inf, 0
    for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
        if choices.offer_needs[offer] & ~undelivered:
            continue
        own = choices.offer_set[offer]
        for block in range(U(blocks.set_start[own]), U(blocks.set_start[own + 1])):
            places = range(U(blocks.column_start[block]), U(blocks.column_start[block + U(1)]))
            at_best = blocks.greatest_offset[block]
            for place in places:
                at_best += blocks.greatest_factors[place] * older[U(blocks.columns[place])]
            if at_best <= most:
                continue
            factor = U(blocks.factor_start[block])
            for action in range(blocks.action_start[block], blocks.action_start[block + U(1)]):
                saving = offsets[U(action)]
                for place in places:
                    saving += factors[factor] * older[U(blocks.columns[place])]
                    factor += U(1)
                if saving > most:
                    most, best = saving, action
    return best
