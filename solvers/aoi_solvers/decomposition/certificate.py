"""The lower bound that any values prove, however they were found.

Let V be the sum of the users' values and the side state's. No policy has a long-run cost below the least,
over all states and actions, of the cost plus the mean rise of V in a slot. That sum is least where each
user's term is least, so the ages are searched one user at a time.
"""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import AgeTables
from aoi_solvers.decomposition.users import DECIMALS, UserMDP
from aoi_solvers.decomposition.values import UserValues, ends_of_pieces

ERROR = 2 * 10.0**-DECIMALS  # of each chance in a move; it also covers the rounding of its product
AT_ONCE = 2**20  # moves times ages


def certified_bound(
    tables: AgeTables, users: list[UserMDP], values: list[UserValues], side_values: NDArray
) -> float:
    """A proven lower bound on the long-run cost, for unbounded ages."""
    by_state_action = tables.expected(side_values[tables.outcomes.next_side])
    size = np.abs(side_values).max() * np.diff(tables.outcomes.start).max()
    for user, own in zip(users, values, strict=True):
        prices = move_prices(user, own)
        by_state_action += prices[user.move_of]
        size += np.abs(prices[np.isfinite(prices)]).max() * tables.users
    return float((tables.least(by_state_action) - side_values).min() - ERROR * size)


def move_prices(user: UserMDP, values: UserValues) -> NDArray:
    """For each move, a lower bound over all ages on the user's cost plus the mean rise of its values."""
    error = ERROR * (user.labels + len(user.arrival_age))
    values = _with_safe_slopes(user, values, error)
    ages, prices = _ages_to_search(user, values.knots), np.full(user.moves, np.inf)
    arrivals, (moves, labels) = values.at_arrivals(user), user.offered.nonzero()
    delivered = (user.success @ arrivals)[:, None]
    for part in np.array_split(ages, min(len(moves) * len(ages) // AT_ONCE + 1, len(ages))):
        now, older, costs = values(part), values(part + 1), user.weight * user.cost(part)
        terms = costs + (delivered + user.failure @ older)[moves] - now[labels]
        terms -= error * (costs + np.abs(now).max(0) + np.abs(older).max(0) + np.abs(arrivals).max())
        possible = part >= user.youngest[labels, None]
        np.minimum.at(prices, moves, terms.min(1, initial=np.inf, where=possible))
    return prices


def _ages_to_search(user: UserMDP, knots: NDArray) -> NDArray[np.int64]:
    """A term is concave in the age between these, and does not fall past the last."""
    steps = np.append(np.diff(user.cost.table), user.cost.slope)
    convex_bends = np.flatnonzero(steps[1:] > steps[:-1]) + 2
    return np.unique(np.concatenate([ends_of_pieces(user, knots), convex_bends, [len(user.cost.table)]]))


def _with_safe_slopes(user: UserMDP, values: UserValues, error: float) -> UserValues:
    """Flatten the values past the last knot until, under every move, the cost rises as fast as they fall."""
    slopes, rise = values.slopes, user.weight * user.cost.slope
    moves, labels = user.offered.nonzero()
    fall = (slopes[labels] - (user.failure @ slopes)[moves]).max() + error * np.abs(slopes).max()
    return values._replace(slopes=slopes * (rise / fall)) if fall > rise else values
