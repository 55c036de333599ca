"""The states of a simulated run, with the share of time spent in each."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


class Visits(NamedTuple):
    """Distinct states, the action taken there, and the share of time; the most visited come first."""

    sides: NDArray
    ages: NDArray
    actions: NDArray
    shares: NDArray

    def take(self, rows: Any) -> "Visits":
        return Visits(*(part[rows] for part in self))

    def states(self) -> NDArray:
        """A number for each state. A state in which two actions were taken has two rows."""
        return group_numbers(self.sides, *self.ages.T)

    def lines(self, *users: int) -> NDArray:
        """A number for each set of states that differ only in the ages of `users`."""
        return group_numbers(self.sides, *np.delete(self.ages, users, 1).T)

    def merged(self, groups: NDArray) -> "Visits":
        """The most visited row of each group, with the whole group's share of time, busiest first."""
        time = np.bincount(groups, self.shares)
        return self.take(first_rows(groups))._replace(shares=time).take(np.argsort(-time, kind="stable"))


def concatenate_visits(parts: Iterable[Visits]) -> Visits:
    return Visits(*map(np.concatenate, zip(*parts, strict=True)))


def tally(sides: NDArray, ages: NDArray, actions: NDArray, weights: ArrayLike = 1.0) -> Visits:
    """Merge the equal rows of a run."""
    run = Visits(sides, ages, actions, np.broadcast_to(weights, sides.shape))
    visits = run.merged(group_numbers(sides, *ages.T, actions))
    return visits._replace(shares=visits.shares / visits.shares.sum())


def group_numbers(*columns: NDArray) -> NDArray:
    """One number for each distinct row, counted in order of appearance."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), sort=False).ngroup().to_numpy()


def first_rows(groups: NDArray) -> NDArray:
    """The first row of each of `group_numbers`."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))
