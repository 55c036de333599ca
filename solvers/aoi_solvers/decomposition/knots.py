"""Where to put a user's knots.

Values that are straight over a cell of w ages cost the bound about (w - 1) / 2 slots of age while the user
is there. The least loss for a number of knots has widths in inverse proportion to the root of the density.
"""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.decomposition.users import UserMDP

RATIO = 1.3  # of neighbouring knots, at the coarsest
FIRST_REACH = 8  # in waits for a delivery
FURTHER_REACH = 8  # times the last knot, if too much time is spent there
OLDEST = 10**9
RARE, COMMON = 1e-5, 1e-3  # shares of time past an age, at which it needs no knots, or many more
DENSITIES = 1.5 ** np.arange(60)  # the factors that are tried, from the coarsest knots to every age


def first_knots(users: list[UserMDP]) -> list[NDArray[np.int64]]:
    """Coarse knots, far past the waits of users who are served one at a time."""
    chances = np.array([max(user.success.sum(1).max(), 1 / OLDEST) for user in users])
    slots = 1 / np.sqrt(chances)
    return [_coarse(user, FIRST_REACH * own * slots.sum()) for user, own in zip(users, slots, strict=True)]


def _coarse(user: UserMDP, reach: float) -> NDArray[np.int64]:
    """With every age at which something begins or ends: a round, the cost's table or its last convex bend."""
    cost, youngest = user.cost, int(user.youngest.max())
    needed = [*range(1, youngest + 2), user.arrival_age.max(), len(cost.table), cost.concave_from]
    last = max(*needed, min(reach, cost.flat_from, OLDEST) if user.weight else 1)
    geometric = np.geomspace(1, last, int(np.log(last) / np.log(RATIO)) + 2).round()
    return np.union1d(needed, geometric).astype(np.int64)


def finer_knots(
    users: list[UserMDP], knots: list[NDArray], shares: list[NDArray], loss: float, max_rows: float
) -> tuple[list[NDArray[np.int64]], bool]:
    """The fewest knots that should cost the bound at most `loss`, or else the most within `max_rows`.

    Also returns whether they promise a better bound than `knots`, near which the `shares` of time were spent.
    """
    cells = [_Cells(*each) for each in zip(users, knots, shares, strict=True)]

    def loss_on(tried: list[NDArray]) -> float:
        return sum(each.loss(own) for each, own in zip(cells, tried, strict=True))

    chosen, heaviest = [each.coarse for each in cells], max(each.weighted_density.max() for each in cells)
    for factor in DENSITIES / (heaviest**0.5 or 1.0) / max(each[-1] for each in knots):
        tried = [each.knots(factor) for each in cells]
        if rows(users, tried) > max_rows:
            break
        chosen = tried
        if loss_on(tried) <= loss:
            break
    too_short = any(new[-1] > old[-1] for new, old in zip(chosen, knots, strict=True))
    return chosen, too_short or loss_on(knots) > 2 * max(loss_on(chosen), loss)


def rows(users: list[UserMDP], knots: list[NDArray]) -> int:
    """Of the users' part of the programme. A cell of several ages has a row at each end."""
    ages = (np.diff(own).clip(1, 2).sum() for own in knots)
    return int(sum(user.offered[user.anchors].sum() * count for user, count in zip(users, ages, strict=True)))


class _Cells:
    """The cells between a user's last knots, and the time that it spent in them."""

    def __init__(self, user: UserMDP, knots: NDArray, shares: NDArray) -> None:
        self.edges, self.widths = knots, np.diff(knots)
        rises = user.weight * np.diff(user.cost(knots)) / self.widths
        rises = np.maximum.accumulate(rises[::-1])[::-1]  # ages matter before a deadline, though free there
        self.weighted_density = rises * np.maximum(shares[:-1], shares[1:]) / self.widths
        is_rare = shares[::-1].cumsum()[::-1] < RARE
        reach = knots[is_rare].min(initial=knots[-1])
        self.coarse = _coarse(user, FURTHER_REACH * reach if shares[-1] > COMMON else reach)

    def knots(self, factor: float) -> NDArray[np.int64]:
        counts = np.append(0, np.cumsum(self.widths * np.minimum(factor * np.sqrt(self.weighted_density), 1)))
        spread = np.interp(np.arange(counts[-1]), counts, self.edges).round().astype(np.int64)
        return np.union1d(self.coarse, spread[spread < self.coarse[-1]])

    def loss(self, knots: NDArray) -> float:
        widths, middles = np.diff(knots), (knots[1:] + knots[:-1]) / 2
        density = np.append(self.weighted_density, 0)[self.edges.searchsorted(middles) - 1]
        return float(density @ (widths * (widths - 1.0)) / 2)
