"""Chooses the finest labels that are affordable, refines the users' knots, and proves the bound."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.cost import UserCosts
from aoi_solvers.ages.tables import AgeTables
from aoi_solvers.decomposition.certificate import certified_bound
from aoi_solvers.decomposition.index import Index, backed_up_sides, index_of
from aoi_solvers.decomposition.knots import finer_knots, first_knots, rows
from aoi_solvers.decomposition.programme import Solved, solve_programme
from aoi_solvers.decomposition.sides import labels_of, merge_alike_sides, merge_all_sides, own_labels
from aoi_solvers.decomposition.users import UserMDP, user_mdp

LOSS = 1e-5  # the share of the bound that the knots may cost
FIRST_ACCURACY, ACCURACY = 1e-3, 1e-6  # of a programme; the first only shows where the users' ages lie
MAX_PASSES = 4
MAX_ROWS = 100_000  # that knots may bring to a programme, which then takes some seconds
ROWS_PER_USER = 3000  # that finer knots may bring; few users seldom gain from more
MAX_ENTRIES = 5e7  # outcomes times users
MAX_UNKNOWNS = 2500  # that may all be tied to each other; a step of the programme then takes a few seconds
MAX_OWN_OPERATIONS = 4e9  # to eliminate the users' own unknowns in one step
USUAL_KNOTS = 30
FEW_OFFERS, TIED_SHARE = 4, 0.25  # of side states with so few, and no chance, this share ends up tied
# At the peak: the index policy, the programme's rows by state-action, and its other rows and factors.
BYTES_PER_ENTRY, BYTES_PER_STATE_ACTION, OTHER_BYTES = 50, 500, 1e8


class TooManyMoves(ValueError):
    """Even the coarsest view of the model is too large."""


@dataclass(frozen=True)
class Decomposed:
    lower: float
    index: Index
    states: int  # of all the users' MDPs together


def needed_memory(tables: AgeTables) -> float:
    """About the bytes that `decompose` takes, beside the tables."""
    entries = tables.outcomes.success.size
    return BYTES_PER_ENTRY * entries + BYTES_PER_STATE_ACTION * tables.state_actions + OTHER_BYTES


def decompose(tables: AgeTables, costs: UserCosts) -> Decomposed:
    """A proven lower bound on the long-run cost for unbounded ages, and the index policy that goes with it.

    Raises:
        TooManyMoves: the model has too many state-actions that differ for its users.
    """
    if (entries := tables.outcomes.success.size) > MAX_ENTRIES:
        raise TooManyMoves(
            f"its outcomes times its users are {entries:,}, and the limit is {MAX_ENTRIES:,.0f}"
        )
    merged, numbers = merge_alike_sides(tables)
    labels, users = _finest_users(merged, costs)
    if _prices(users) + _tied_sides(merged) <= MAX_UNKNOWNS:
        lower, solved = best_bound(merged, users)
        side_values = backed_up_sides(merged, users, solved)[numbers]
    else:
        lower, solved = best_bound(merge_all_sides(merged), users)
        side_values = np.zeros(tables.sides)
    least = costs.least(tables.weights)
    index = index_of(users, solved, labels[numbers], side_values)
    return Decomposed(max(least, lower), index, sum(each.at_knots.size for each in solved.values))


def best_bound(tables: AgeTables, users: list[UserMDP]) -> tuple[float, Solved]:
    """Solve the programme on finer and finer knots. Returns the best proven bound, and its values."""
    knots, found = first_knots(users), list[tuple[float, Solved]]()
    most_rows = min(ROWS_PER_USER * len(users), MAX_ROWS)
    for _ in range(MAX_PASSES):
        solved = solve_programme(tables, users, knots, ACCURACY if found else FIRST_ACCURACY)
        lower = certified_bound(tables, users, solved.values, solved.side_values)
        found.append((lower, solved))
        knots, would_gain = finer_knots(users, knots, solved.shares, LOSS * abs(lower), most_rows)
        if len(found) > 1 and not (would_gain and lower - found[-2][0] > LOSS * abs(lower)):
            break
    return max(found, key=lambda each: each[0])


def _finest_users(tables: AgeTables, costs: UserCosts) -> tuple[NDArray, list[UserMDP]]:
    """The finest labels whose programme is affordable, and the users' MDPs under them."""
    for labels in _labellings(tables):
        own_unknowns = USUAL_KNOTS * (labels.max(0) + 1.0)
        if (own_unknowns**3).sum() > MAX_OWN_OPERATIONS:
            continue
        users = [user_mdp(tables, user, costs[user], labels[:, user]) for user in range(tables.users)]
        is_small = rows(users, first_knots(users)) <= MAX_ROWS or not labels.any()
        if is_small and _prices(users) <= MAX_UNKNOWNS:
            return labels, users
    raise TooManyMoves(f"its users need {_prices(users):,} prices, and the limit is {MAX_UNKNOWNS:,}")


def _labellings(tables: AgeTables) -> Iterator[NDArray[np.int64]]:
    """A user sees the whole side state, its own part, its `delivered_age`, or nothing."""
    blind = np.zeros((tables.sides, tables.users), np.int64)
    if tables.sides > 1:
        yield blind + np.arange(tables.sides)[:, None]
        yield own_labels(tables)
        yield labels_of(tables.choices.delivered_age[:, :, None])
    yield blind


def _prices(users: list[UserMDP]) -> int:
    return sum(len(user.anchors) - 1 for user in users)


def _tied_sides(tables: AgeTables) -> float:
    """About how many side states' values end up tied to each other when the rest are eliminated."""
    is_sparse = not tables.has_random_outcomes and len(tables.choices.offer_set) <= FEW_OFFERS * tables.sides
    return tables.sides * (TIED_SHARE if is_sparse else 1)
