"""The index policy: the values on which it is greedy, in a form that is quick to read and can be saved."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack

from aoi_solvers.ages.cost import CostArrays
from aoi_solvers.ages.tables import AgeTables, starts_of
from aoi_solvers.decomposition.certificate import move_prices
from aoi_solvers.decomposition.greedy import Columns, Savings, savings_of
from aoi_solvers.decomposition.programme import Solved
from aoi_solvers.decomposition.users import UserMDP, by_state_action
from aoi_solvers.decomposition.values import UserValues

MAX_VALUES = 2**22  # that an index lists; older ages are read off its slopes
QUEUEING = 0.5  # of a user's mean age; from 0.2 to 1 the policy is about as good
OVERDUE = 3  # times a user's mean age
SIDE_PASSES = 50  # a packet's rounds, or a way out of a start, take far fewer slots
BACKED_UP_AGES = 1000  # for each user; each takes a step in Python


class Index(NamedTuple):
    """A state's value is its side state's, plus for each user that of its age at its label.

    The rows of `by_age` and `slopes` are the first user's labels, then the second's, and so on.
    """

    labels: NDArray[np.int64]  # (side states, users)
    side_values: NDArray
    by_age: NDArray  # (rows, ages from 1), never negative
    slopes: NDArray  # past those ages

    def savings(self, tables: AgeTables) -> Savings:
        """Against a slot that delivers nobody and leaves every user at its label 0."""
        outcomes, first_rows = tables.outcomes, starts_of(self.labels.max(0) + 1)
        after, factors = self.side_values[outcomes.next_side], []
        for user, count in enumerate(np.diff(first_rows)):
            labels, success = self.labels[outcomes.next_side, user], outcomes.success[:, user]
            fresh, rows = outcomes.fresh_ages[outcomes.fresh_row, user], first_rows[user] + labels
            within = np.minimum(fresh, self.by_age.shape[1])
            after = after + success * (self.by_age[rows, within - 1] + self.slopes[rows] * (fresh - within))
            at_label_0 = by_state_action(tables, np.where(labels, 1, success), np.zeros_like(labels), count)
            factors.append(
                at_label_0 - by_state_action(tables, np.where(labels, 1 - success, 0), labels, count)
            )
        users = np.arange(tables.users).repeat(np.diff(first_rows))
        functions = CostArrays(self.by_age, self.slopes)
        columns = Columns(users, np.ones(len(users)), functions, np.empty(len(users)))
        return savings_of(tables, columns, -tables.expected(after), hstack(factors, "csr").toarray())

    def arrays(self) -> dict[str, NDArray]:
        return {
            "index_labels": self.labels,
            "index_side_values": self.side_values,
            "index_by_age": self.by_age,
            "index_slopes": self.slopes,
        }

    @classmethod
    def restore(cls, tables: AgeTables, arrays: Mapping[str, NDArray]) -> "Index":
        """The inverse of `arrays`. Compiled code trusts the result, so a misfit raises `ValueError`."""
        labels = arrays["index_labels"].astype(np.int64)
        side_values, by_age, slopes = (
            np.ascontiguousarray(arrays[key], float)
            for key in ("index_side_values", "index_by_age", "index_slopes")
        )
        if labels.shape != (tables.sides, tables.users) or side_values.shape != (tables.sides,):
            raise ValueError("its tables have the wrong shape")
        rows = (labels.max(0) + 1).sum()
        if (
            labels.min() < 0
            or by_age.ndim != 2
            or not by_age.size
            or not slopes.shape == (len(by_age),) == (rows,)
        ):
            raise ValueError("its tables have the wrong shape")
        if not all(np.isfinite(each).all() for each in (side_values, by_age, slopes)):
            raise ValueError("its values are not finite")
        return cls(labels, side_values, by_age, slopes)


def index_of(users: list[UserMDP], solved: Solved, labels: NDArray, side_values: NDArray) -> Index:
    """The programme's values, made steeper at old ages.

    In the programme an overdue user is served at once, so its value rises slowly with its age. In a run it
    has to queue. So each rise of its cost is charged for a share of its mean age at least, unless the cost
    has levelled off by then, as after a deadline.
    """
    rows = sum(user.labels for user in users)
    oldest = min(max(each.knots[-1] for each in solved.values), MAX_VALUES // rows)
    by_age, slopes = [], []
    for user, values, shares in zip(users, solved.values, solved.shares, strict=True):
        mean_age, own = shares @ values.knots, _backed_up(user, values, oldest)
        queueing, overdue = user.weight * QUEUEING * mean_age, int(OVERDUE * mean_age) + 1
        steps = np.diff(user.cost(np.arange(1, oldest + 1))).clip(
            max=user.cost(overdue + 1) - user.cost(overdue)
        )
        rises = _lifted(np.diff(own), queueing * steps)
        own = np.hstack([own[:, :1], rises]).cumsum(1)
        by_age.append(own - own.min())
        slopes.append(_lifted(values.slopes, queueing * user.cost.slope))
    return Index(labels, side_values, np.vstack(by_age), np.concatenate(slopes))


def _lifted(by_label: NDArray, least: NDArray | float) -> NDArray:
    """Raised to at least `least`, by the same amount at every label, so that labels keep their order."""
    return by_label + np.maximum(least - by_label.min(0), 0)


def backed_up_sides(tables: AgeTables, users: list[UserMDP], solved: Solved) -> NDArray:
    """The side states' values, after some passes of their Bellman equation under the users' prices.

    The programme leaves them too low where its solution never goes, which would lure a policy there.
    """
    prices = sum(move_prices(user, own)[user.move_of] for user, own in zip(users, solved.values, strict=True))
    values = solved.side_values
    for _ in range(SIDE_PASSES):
        rises = tables.least(prices + tables.expected(values[tables.outcomes.next_side])) - values
        values = values + rises - rises.min()
    return values


def _backed_up(user: UserMDP, values: UserValues, oldest: int) -> NDArray:
    """The values of the ages up to `oldest`, after one pass of the user's Bellman equation from old to young.

    The programme leaves the values loose in states that its solution never visits, but a run does visit them.
    """
    ages, (anchors, labels) = np.arange(1, oldest + 2), user.offered[user.anchors].nonzero()
    by_age, costs, moves = values(ages), user.weight * user.cost(ages), user.anchors[anchors]
    failure = user.failure[moves].toarray()
    unless_failed = (user.success @ values.at_arrivals(user) - move_prices(user, values))[moves]
    for place in reversed(range(min(oldest, values.knots[-1], BACKED_UP_AGES))):
        least = np.full(user.labels, np.inf)
        np.minimum.at(least, labels, unless_failed + failure @ by_age[:, place + 1])
        by_age[:, place] = costs[place] + least
    return by_age[:, :oldest]
