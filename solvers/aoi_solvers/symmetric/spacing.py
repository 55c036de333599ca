"""Chooses the start ages of a grid for all users, from the tagged user's solution."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.symmetric.problem import Problem
from aoi_solvers.symmetric.slot import LEAST_SCALE

LEAST_SHARE = 1e-18  # given to every age, so that unvisited ones still get points once the rest have them
VALUE_NOISE = 1e-9  # of the values: a bend below this is rounding, and is not scaled up
ADJUSTMENTS = 3  # rounds in which each point is moved
ADJUSTED_BELOW = 30  # points; with more, one point's place hardly matters


class PointChooser:
    """Places points where chords of the tagged user's value, weighted by time spent, err the most.

    `values` and `shares` of time belong to the tagged user's `points`. A *place* is an index into
    `problem.ages`.
    """

    def __init__(self, problem: Problem, points: NDArray, values: NDArray, shares: NDArray) -> None:
        self.ages, self.kept = problem.ages.astype(float), problem.kept
        self.values = np.interp(self.ages, points, values)
        ages_per_point = np.gradient(problem.ages.searchsorted(points)) if len(points) > 1 else 1
        mass = np.interp(self.ages, points, shares / ages_per_point) + LEAST_SHARE
        bend = self.values - problem.slope * self.ages
        bend = (bend - bend[0]) / (np.ptp(bend) + VALUE_NOISE * np.abs(self.values).max() + LEAST_SCALE)
        # The value of all users bends where the tagged user's may not, so a gentle bend is added everywhere.
        mean_age = mass @ self.ages
        self._bend = bend - mean_age / (self.ages + mean_age)
        terms = np.stack([mass, mass * self.ages, mass * self._bend])
        self._sums_from = np.pad(terms[:, ::-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1)))  # each place, onwards

    def _error(self, first: NDArray, end: NDArray) -> NDArray:
        """The weighted gap between the bend and its chord. An `end` past the last place means a flat line."""
        mass, age_sum, bend_sum = self._sums_from[:, first] - self._sums_from[:, end]
        last = np.minimum(end, len(self.ages) - 1)
        slope = (self._bend[last] - self._bend[first]) / np.maximum(self.ages[last] - self.ages[first], 1)
        slope = np.where(end == last, slope, 0.0)
        return bend_sum - self._bend[first] * mass - slope * (age_sum - self.ages[first] * mass)

    def _with_best_addition(self, places: NDArray) -> NDArray:
        free = np.setdiff1d(np.arange(len(self.ages)), places, assume_unique=True)
        after = places.searchsorted(free)
        first, end = places[after - 1], np.append(places, len(self.ages))[after]
        best = np.argmax(self._error(first, end) - self._error(first, free) - self._error(free, end))
        return np.insert(places, after[best], free[best])

    def places(self, count: int) -> NDArray:
        """The places of `count` ages: added one by one, then each moved to where it serves best."""
        if count >= len(self.ages):
            return np.arange(len(self.ages))
        places = np.arange(self.kept)
        while len(places) < count:
            places = self._with_best_addition(places)
        if count < ADJUSTED_BELOW:
            for _ in range(ADJUSTMENTS):
                for index in range(self.kept, count):
                    places = self._with_best_addition(np.delete(places, index))
        return places
