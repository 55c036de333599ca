"""What an age costs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.jit import inlined

TABLE_ROUNDING = 1e-13  # relative to an entry; a smaller convex bend is the noise of computing the table


@register_jitable
def cost_of_age(table: NDArray, slope: float, age: Any) -> Any:
    """The cost of one age in compiled code, or of an array of ages in numpy."""
    within = np.minimum(age, len(table))
    return table[within - 1] + slope * (age - within)


@dataclass(frozen=True)
class AgeCost:
    """A non-decreasing cost: `table[a - 1]` at age a, rising by `slope` a slot past the table.

    The default is the age itself. A cap C is the table 1..C with slope 0.
    """

    table: tuple[float, ...] = (1.0,)
    slope: float = 1.0

    def __call__(self, ages: ArrayLike) -> NDArray[np.float64]:
        return cost_of_age(np.asarray(self.table, float), self.slope, np.asarray(ages, np.int64))

    @property
    def _steps(self) -> NDArray:
        return np.append(np.diff(self.table), self.slope)

    @cached_property
    def concave_from(self) -> int:
        """The least age from which the cost is concave, so that chords lie below it, up to its rounding."""
        convex = np.flatnonzero(np.diff(self._steps) > TABLE_ROUNDING * np.abs(self.table[1:]))
        return int(convex[-1]) + 2 if convex.size else 1

    @property
    def concavity_error(self) -> float:
        """How far the cost lies below one that is exactly concave from there. A lower bound loses this."""
        steps = self._steps[self.concave_from - 1 :]
        return float((np.maximum.accumulate(steps[::-1])[::-1] - steps).sum())

    @property
    def kept_to(self) -> int:
        """A grid keeps every age up to this: one past the last convex bend, so that it sees that rise."""
        return min(self.concave_from + 1, len(self.table))

    @property
    def flat_from(self) -> float:
        """The age past which nothing changes; infinite if the cost keeps rising."""
        return len(self.table) if self.slope == 0 else np.inf

    def geometric_mean(self, success: NDArray, fresh: int = 1) -> NDArray:
        """The long-run mean cost, if the age becomes `fresh` with chance `success` in every slot."""
        costs = self(np.arange(fresh, max(len(self.table), fresh) + 1))
        mean, older = np.full(np.shape(success), costs[0]), 1 - success
        for rise in np.diff(costs):  # each rise counts with the chance of passing it
            mean += rise * older
            older = older * (1 - success)
        return mean + self.slope * older / np.maximum(success, 1e-250)


class CostArrays(NamedTuple):
    """`UserCosts` for compiled code. Users who are alike share a single row."""

    tables: NDArray
    slopes: NDArray


@inlined
def user_cost(costs: CostArrays, user: int, age: int) -> float:
    row = min(user, len(costs.slopes) - 1)
    return cost_of_age(costs.tables[row], costs.slopes[row], age)


@dataclass(frozen=True)
class UserCosts:
    """An `AgeCost` for each user."""

    each: tuple[AgeCost, ...]

    def __getitem__(self, user: int) -> AgeCost:
        return self.each[user]

    def __call__(self, ages: NDArray) -> NDArray[np.float64]:
        """The unweighted costs of `ages`, whose last axis is the users."""
        return np.stack([cost(ages[..., user]) for user, cost in enumerate(self.each)], -1)

    @cached_property
    def slopes(self) -> NDArray:
        return np.array([cost.slope for cost in self.each])

    @cached_property
    def flat_from(self) -> NDArray:
        return np.array([cost.flat_from for cost in self.each], float)

    @cached_property
    def are_alike(self) -> bool:
        return all(cost == self.each[0] for cost in self.each)

    def least(self, weights: NDArray) -> float:
        """The weighted cost when every age is 1, which no policy can beat."""
        return self.weighted_sum(weights, lambda cost: cost.table[0])

    def weighted_sum(self, weights: NDArray, figure: Callable[[AgeCost], float]) -> float:
        """The weighted sum of some figure of each user's cost. A user of weight 0 counts for nothing."""
        if self.are_alike:
            return float(weights.sum() * figure(self.each[0]))
        return float(
            sum(weight * figure(cost) for weight, cost in zip(weights, self.each, strict=True) if weight)
        )

    @cached_property
    def arrays(self) -> CostArrays:
        rows = self.each[:1] if self.are_alike else self.each
        ages = np.arange(1, max(len(cost.table) for cost in rows) + 1)
        return CostArrays(np.array([cost(ages) for cost in rows]), self.slopes[: len(rows)].astype(float))
