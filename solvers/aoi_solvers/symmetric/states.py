"""The states of alike users on a grid, and the two moves between them as sparse matrices.

Delivering a uniform subset of k is delivering one uniform user k times, so no subsets are listed.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.grid import StartGrid, rank


class SymmetricStates:
    """The multisets of `users` symbols of a `StartGrid`. The first `sizes[phase]` can occur at that phase."""

    def __init__(self, grid: StartGrid, users: int) -> None:
        self.grid, self.users, self.sizes = grid, users, grid.sizes(users)
        self.members = _members(users, self.sizes[-1])  # [state, place]: ascending symbols
        self.waiting = (self.members < len(grid.points)).sum(1)

    def in_every_phase(self) -> NDArray:
        """The states before each slot, one phase after another."""
        return np.concatenate([np.arange(size) for size in self.sizes[:-1]])

    def by_phase(self, rows: NDArray) -> list[NDArray]:
        """Rows in the order of `in_every_phase`, as one array for each phase."""
        return np.split(rows, np.cumsum(self.sizes[:-2]))

    def total(self, by_point: NDArray, size: int) -> NDArray:
        """For the first `size` states: the sum of `by_point` over those waiting."""
        return _total(self.members[:size], by_point.astype(float))

    @cached_property
    def deliver(self) -> list[csr_array]:
        """By phase, on the states after the slot: one waiting user, chosen uniformly, is delivered."""
        tracking, points = self.grid.tracking, len(self.grid.points)
        symbols, weights = tracking.delivered_symbol.tolist(), tracking.delivered_weight.tolist()
        moves, built = list(zip(self.sizes[1:], symbols, weights, strict=True)), {}
        for size, symbol, weight in set(moves):  # phases often share a move
            rows = _deliver(self.members[:size], tracking.ranks, points, symbol, weight)
            built[size, symbol, weight] = csr_array(rows, (size, size))
        return [built[move] for move in moves]

    @cached_property
    def renew(self) -> list[csr_array]:
        """The move into the next period, as a product of matrices.

        Rounding all ages at once would give a state exponentially many successors. So each factor rounds the
        users at one point, from the oldest down, and moves those above it that need no rounding. The last
        factor moves all the rest.
        """
        tracking, size, points = self.grid.tracking, self.sizes[-1], len(self.grid.points)
        symbols = np.arange(len(tracking.next_symbol))
        rounded = np.flatnonzero(tracking.next_weight)[::-1].tolist() or [0]
        factors, moved_from = [], points
        for point in rounded:
            if point == rounded[-1]:
                moving, columns = (symbols < moved_from) | (symbols >= points), self.sizes[0]
            else:
                moving, columns = (symbols < moved_from) & (symbols >= point), size
            targets = np.where(moving, tracking.next_symbol, symbols)
            rows = _relabel(self.members, tracking.ranks, targets, point, tracking.next_weight[point])
            factors.append(csr_array(rows, (size, columns)))
            moved_from = point
        return factors

    def expected(self, phase: int, values: NDArray, max_deliveries: int) -> NDArray:
        """[k, state]: the mean of `values` after k deliveries, for the states before the slot."""
        size = self.sizes[phase]
        result = np.empty((max_deliveries + 1, size))
        result[0] = values[:size]
        for k in range(1, max_deliveries + 1):
            values = self.deliver[phase] @ values
            result[k] = values[:size]
        return result

    def expected_next(self, values: NDArray) -> NDArray:
        """For the states after the last slot: the mean of the next period's `values`."""
        for factor in reversed(self.renew):
            values = factor @ values
        return values

    def carried(self, mass: NDArray) -> NDArray:
        """`mass` on the states after the last slot, moved into the next period."""
        for factor in self._renew_transposed:
            mass = factor @ mass
        return mass

    @cached_property
    def _renew_transposed(self) -> list[csr_array]:
        return [factor.T for factor in self.renew]


@jit
def _members(users: int, size: int) -> NDArray:
    """The first `size` multisets, in colexicographic order."""
    members = np.zeros((size, users), np.int32)
    for state in range(1, size):
        raised = 0
        while raised + 1 < users and members[state - 1, raised] == members[state - 1, raised + 1]:
            raised += 1
        for place in range(raised, users):
            members[state, place] = members[state - 1, place] + (place == raised)
    return members


@jit
def _total(members: NDArray, by_point: NDArray) -> NDArray:
    totals = np.zeros(len(members))
    for state in range(len(members)):
        for place in range(members.shape[1]):
            if members[state, place] < len(by_point):
                totals[state] += by_point[members[state, place]]
    return totals


@jit
def _deliver(
    members: NDArray, ranks: NDArray, points: int, symbol: int, weight: float
) -> tuple[NDArray, NDArray, NDArray]:
    """CSR arrays: one waiting user gets `symbol`, or with chance `weight` the one before it."""
    size, users = members.shape
    room = size * max(min(users, points), 1) * (2 if weight else 1)
    chances, targets, starts = np.empty(room), np.empty(room, np.int32), np.zeros(size + 1, np.int32)
    moved, entry = np.empty(users, np.int64), 0
    for state in range(size):
        waiting, alike = 0, 0
        while waiting < users and members[state, waiting] < points:
            waiting += 1
        if not waiting:
            chances[entry], targets[entry], entry = 1.0, state, entry + 1
        for place in range(waiting):
            alike += 1  # users with one symbol share an entry, made at the last of them
            if place + 1 == waiting or members[state, place + 1] != members[state, place]:
                for older in range(2 if weight else 1):
                    for other in range(users):
                        moved[other] = symbol - older if other == place else members[state, other]
                    chances[entry] = alike / waiting * (weight if older else 1 - weight)
                    targets[entry], entry = rank(ranks, moved), entry + 1
                alike = 0
        starts[state + 1] = entry
    return chances[:entry].copy(), targets[:entry].copy(), starts


@jit
def _relabel(
    members: NDArray, ranks: NDArray, symbols: NDArray, split: int, weight: float
) -> tuple[NDArray, NDArray, NDArray]:
    """CSR arrays: symbol s becomes `symbols[s]`, and `split` goes one further with chance `weight`."""
    size, users = members.shape
    starts = np.zeros(size + 1, np.int32)
    for state in range(size):
        starts[state + 1] = starts[state] + 1
        for place in range(users if weight else 0):
            starts[state + 1] += members[state, place] == split
    chances, targets, moved = np.empty(starts[-1]), np.empty(starts[-1], np.int32), np.empty(users, np.int64)
    for state in range(size):
        count, ways = starts[state + 1] - starts[state] - 1, 1.0
        for up in range(count + 1):  # a binomial number of them go further
            left = up
            for place in range(users):
                raised = left > 0 and members[state, place] == split
                moved[place], left = symbols[members[state, place]] + raised, left - raised
            chances[starts[state] + up] = ways * weight**up * (1 - weight) ** (count - up)
            targets[starts[state] + up], ways = rank(ranks, moved), ways * (count - up) / (up + 1)
    return chances, targets, starts
