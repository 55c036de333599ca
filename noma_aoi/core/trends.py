"""Whether a part of the action moves one way along lines of states. Ties count for either way."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.visits import Visits

VIOLATIONS_LISTED = 100  # for each trend
TREND_COLUMNS = ["quantity", "against", "user", "direction", "mostly", "violations", "share"]
VIOLATION_COLUMNS = ["quantity", "against", "user", "state", "later_state", "value", "later_value", "share"]


class Quantity(NamedTuple):
    """A number in each of some states. The states of one line differ only in their `positions`."""

    name: str
    against: str
    user: int | None  # counted from 1
    rows: NDArray  # of the visits that stand for the states
    lines: NDArray
    positions: NDArray
    values: NDArray
    low: NDArray  # the least value that ties with the one taken
    high: NDArray
    shares: NDArray


class Trend(NamedTuple):
    """`direction` is "rises", "falls", "constant" or "mixed"; only the last has any `earlier` and `later`."""

    direction: str
    mostly: str
    earlier: NDArray  # of each pair of states that goes against the trend
    later: NDArray
    shares: NDArray  # of the rarer state of each pair


class Trends(NamedTuple):
    """A table with a row for each quantity, and one of the pairs of states that go against its trend."""

    trends: pd.DataFrame
    violations: pd.DataFrame


class Verdict(NamedTuple):
    """A row of the table of trends, and the pairs of states that go against it."""

    label: tuple[str, str, int | None]  # the quantity, what it is set against, and the user
    direction: str
    mostly: str
    shares: NDArray  # of each pair
    pair: Callable[[int], tuple]  # from its number to its two states and their two values


def tabulated(verdicts: Iterable[Verdict]) -> Trends:
    """The values stay as they are: pandas would turn the action None among numbers into NaN."""
    trends, violations = [], []
    for label, direction, mostly, shares, pair in verdicts:
        trends.append((*label, direction, mostly, len(shares), shares.sum()))
        worst = np.argsort(-shares, kind="stable")[:VIOLATIONS_LISTED]
        violations += [(*label, *pair(number), shares[number]) for number in worst]
    listed = pd.DataFrame(violations, columns=VIOLATION_COLUMNS, dtype=object)
    typed = listed.drop(columns=["value", "later_value"]).infer_objects()
    return Trends(pd.DataFrame(trends, columns=TREND_COLUMNS), listed.assign(**typed))


def trends_of(quantities: Iterable[Quantity], visits: Visits, state: Callable[[int, NDArray], Any]) -> Trends:
    """The trends of numbers. `state` turns a side state and ages into what users see."""

    def verdict(quantity: Quantity) -> Verdict:
        found = trend(quantity)

        def pair(number: int) -> tuple:
            ends = [found.earlier[number], found.later[number]]
            both = visits.take(quantity.rows[ends])
            return *map(state, both.sides, both.ages), *quantity.values[ends].tolist()

        label = quantity.name, quantity.against, quantity.user
        return Verdict(label, found.direction, found.mostly, found.shares, pair)

    trends, violations = tabulated(map(verdict, quantities))
    return Trends(trends, violations.infer_objects())


def tie_range(
    values: NDArray, by_value: NDArray, taken: NDArray, tie: float | NDArray
) -> tuple[NDArray, NDArray]:
    """The least and greatest of ascending `values` that tie with those `taken`.

    `by_value` holds the best action value for each of `values`, by state. A value that is clearly
    worse than the best ties with nothing.
    """
    near = by_value <= by_value.min(1, keepdims=True) + tie
    low, high = values[near.argmax(1)], values[::-1][near[:, ::-1].argmax(1)]
    place = np.abs(values - taken[:, None]).argmin(1)
    tied = near[np.arange(len(taken)), place]
    return np.where(tied, np.minimum(low, taken), taken), np.where(tied, np.maximum(high, taken), taken)


def trend(quantity: Quantity) -> Trend:
    order = np.lexsort((quantity.positions, quantity.lines))
    falls = _drops(order, quantity.lines, quantity.low, quantity.high, quantity.shares)
    rises = _drops(order, quantity.lines, -quantity.high, -quantity.low, quantity.shares)
    up, down = ((shares.sum(), len(shares)) for _, _, shares in (rises, falls))  # unvisited pairs count too
    mostly = "constant" if not any(up + down) else "rises" if up >= down else "falls"
    return Trend("mixed" if any(up) and any(down) else mostly, mostly, *(falls if up >= down else rises))


def _drops(
    order: NDArray, lines: NDArray, low: NDArray, high: NDArray, shares: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Each state that lies wholly below an earlier one of its line, with the nearest such peak."""
    peak = pd.Series(low[order]).groupby(lines[order]).cummax().to_numpy()
    holder = np.maximum.accumulate(np.where(low[order] == peak, np.arange(len(order)), 0))
    dropped = high[order] < peak
    earlier, later = order[holder[dropped]], order[dropped]
    return earlier, later, np.minimum(shares[earlier], shares[later])
