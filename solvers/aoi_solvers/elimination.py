"""Direct solution of a Markov chain's linear systems, for chains in which most transitions lead forwards.

Between two deliveries an age only counts up. If the states are in the order of that age, only the few
*entry states* are targets of transitions that do not lead to a later state. All others are eliminated in one
pass. No step subtracts, so tiny probabilities keep their relative accuracy however slowly the chain mixes.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.jit import U, inlined, jit

MAX_OPERATIONS = 5e9  # by default; each takes about as long as one edge in a sweep over the chain
MAX_NON_ZEROS = 30_000_000  # in the rows of the eliminated states, or in a band
OPERATIONS_PER_NON_ZERO = 10  # of those rows
OPERATIONS_PER_BAND_UPDATE = 0.3  # they are vectorised
MIN_REORDERED_STATES = 200  # a smaller matrix is treated as dense
NOT_AN_ENTRY = -1


class FillLimitError(RuntimeError):
    """Elimination would exceed its limit on non-zeros or operations."""


class ReducedChain:
    """A substochastic matrix, observed only in its `entries`. `matrix` leads from each entry to the next.

    Raises `FillLimitError` if reducing it, or solving the result, would take over `max_operations`.
    """

    def __init__(self, transitions: csr_array, max_operations: float = MAX_OPERATIONS) -> None:
        state_count = transitions.shape[0]
        starts, targets = (
            array.astype(np.int32, copy=False) for array in (transitions.indptr, transitions.indices)
        )
        is_entry = np.zeros(state_count, bool)
        _mark_entries(starts, targets, is_entry)
        self.entries, entry_count = np.flatnonzero(is_entry), int(is_entry.sum())
        entry_indices = np.where(is_entry, is_entry.cumsum() - 1, NOT_AN_ENTRY)
        self._graph = starts, targets, transitions.data, entry_indices

        capacity = int(
            min(MAX_NON_ZEROS, max_operations / OPERATIONS_PER_NON_ZERO, state_count * entry_count)
        )
        columns, weights = np.empty(capacity + entry_count, np.int32), np.empty(capacity + entry_count)
        row_ends = np.zeros(state_count + 1, np.int32)  # rows are stored from the last state to the first
        if not _fill_rows(*self._graph, np.zeros(entry_count), row_ends, columns, weights):
            raise FillLimitError(f"eliminating {state_count:,} states needs over {capacity:,} non-zeros")
        rows = state_count - 1 - self.entries
        lengths = row_ends[rows + 1] - row_ends[rows]
        row_starts = np.append(0, lengths.cumsum()).astype(np.int32)
        indices = np.arange(row_starts[-1]) + (row_ends[rows] - row_starts[:-1]).repeat(lengths)
        self.matrix = csr_array((weights[indices], columns[indices], row_starts), (entry_count, entry_count))
        self._fill_operations = OPERATIONS_PER_NON_ZERO * int(row_ends[-1])

        def exceeds_limits(bandwidth: int) -> bool:
            operations = OPERATIONS_PER_BAND_UPDATE * entry_count * bandwidth**2
            return operations > max_operations or entry_count * bandwidth > MAX_NON_ZEROS

        if exceeds_limits(entry_count) and exceeds_limits(self._band.bandwidth):
            raise FillLimitError(f"{entry_count:,} entry states have a bandwidth of {self._band.bandwidth:,}")

    @cached_property
    def _band(self) -> "BandMatrix":
        return BandMatrix(self.matrix)

    @property
    def operation_count(self) -> float:
        return (
            self._fill_operations + OPERATIONS_PER_BAND_UPDATE * len(self.entries) * self._band.bandwidth**2
        )

    def accumulate(self, costs: NDArray, entry_values: NDArray | None = None) -> NDArray:
        """From each state, the expected sum of `costs` until the next entry, plus that entry's value."""
        totals = np.array(costs, float)
        _accumulate(
            *self._graph, np.zeros(len(self.entries)) if entry_values is None else entry_values, totals
        )
        return totals

    def solve_visits(self, leak: NDArray, source: NDArray) -> NDArray:
        """The solution x of x = `source` + x `transitions`. `leak` is 1 minus each row's sum."""
        arrivals, visits = source[self.entries], source.copy()
        visits[self.entries] = 0
        _propagate(*self._graph, visits, arrivals)
        visits = source.copy()
        visits[self.entries] = self._band.solve_visits(self.accumulate(leak)[self.entries], arrivals)
        _propagate(*self._graph, visits, arrivals)
        return visits

    def solve_totals(self, leak: NDArray, costs: NDArray) -> NDArray:
        """The solution x of x = `costs` + `transitions` x."""
        reduced_leak, reduced_costs = (self.accumulate(vector)[self.entries] for vector in (leak, costs))
        return self.accumulate(costs, self._band.solve_totals(reduced_leak, reduced_costs))


class BandMatrix:
    """A substochastic matrix whose states are reordered so that all non-zeros lie within `bandwidth`."""

    def __init__(self, transitions: csr_array) -> None:
        self._order, self._probabilities = np.arange(transitions.shape[0]), transitions.data
        if len(self._order) >= MIN_REORDERED_STATES:
            from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import, and seldom needed

            self._order = reverse_cuthill_mckee(transitions)
        self._ranks = np.argsort(self._order)
        self._rows = self._ranks.repeat(np.diff(transitions.indptr))
        self._offsets = self._ranks[transitions.indices] - self._rows
        self.bandwidth = int(np.abs(self._offsets).max(initial=0))

    def solve_visits(self, leak: NDArray, source: NDArray) -> NDArray:
        """As `ReducedChain.solve_visits`."""
        visits = source[self._order]
        _substitute(self._factorize(leak), visits, True)
        return visits[self._ranks]

    def solve_totals(self, leak: NDArray, costs: NDArray) -> NDArray:
        """As `ReducedChain.solve_totals`."""
        totals = costs[self._order]
        _substitute(self._factorize(leak), totals, False)
        return totals[self._ranks]

    def _factorize(self, leak: NDArray) -> NDArray:
        band = np.zeros((len(leak), 2 * self.bandwidth + 1))
        np.add.at(band, (self._rows, self._offsets + self.bandwidth), self._probabilities)
        _eliminate_band(band, leak[self._order])
        return band


@jit(allocates=False)
def _mark_entries(starts: NDArray, targets: NDArray, is_entry: NDArray) -> None:
    for state in range(len(is_entry)):
        for edge in range(starts[state], starts[state + 1]):
            is_entry[targets[edge]] |= targets[edge] <= state


@jit(allocates=False)
def _fill_rows(
    starts: NDArray, targets: NDArray, probabilities: NDArray, entry_indices: NDArray,
    sums: NDArray, row_ends: NDArray, columns: NDArray, weights: NDArray,
) -> bool:  # fmt: skip
    """Write each state's distribution over its next entry. Returns whether `columns` was long enough."""
    state_count, end = len(entry_indices), U(0)
    for row in range(state_count):
        state, begin = state_count - 1 - row, end
        if begin + U(len(sums)) > U(len(columns)):
            return False
        for edge in range(starts[state], starts[state + 1]):
            probability, entry = probabilities[edge], entry_indices[targets[edge]]
            if entry != NOT_AN_ENTRY:
                if sums[entry] == 0 and probability > 0:
                    columns[end], end = entry, end + U(1)
                sums[entry] += probability
                continue
            target_row = state_count - 1 - targets[edge]
            for index in range(U(row_ends[target_row]), U(row_ends[target_row + 1])):
                column, weight = U(columns[index]), probability * weights[index]
                if sums[column] == 0 and weight > 0:
                    columns[end], end = column, end + U(1)
                sums[column] += weight
        for index in range(begin, end):
            weights[index], sums[U(columns[index])] = sums[U(columns[index])], 0.0
        row_ends[row + 1] = end
    return True


@jit(allocates=False)
def _accumulate(
    starts: NDArray, targets: NDArray, probabilities: NDArray, entry_indices: NDArray,
    entry_values: NDArray, totals: NDArray,
) -> None:  # fmt: skip
    for state in range(len(totals) - 1, -1, -1):
        for edge in range(starts[state], starts[state + 1]):
            entry = entry_indices[targets[edge]]
            later = totals[targets[edge]] if entry == NOT_AN_ENTRY else entry_values[entry]
            totals[state] += probabilities[edge] * later


@jit(allocates=False)
def _propagate(
    starts: NDArray, targets: NDArray, probabilities: NDArray, entry_indices: NDArray,
    visits: NDArray, arrivals: NDArray,
) -> None:  # fmt: skip
    """Push `visits` forwards through the eliminated states, and add what reaches an entry to `arrivals`."""
    for state in range(len(visits)):
        for edge in range(starts[state], starts[state + 1]):
            entry = entry_indices[targets[edge]]
            if entry == NOT_AN_ENTRY:
                visits[targets[edge]] += probabilities[edge] * visits[state]
            else:
                arrivals[entry] += probabilities[edge] * visits[state]


@jit(allocates=False)
def _eliminate_band(band: NDArray, leak: NDArray) -> None:
    """Eliminate the states from the last to the first, by the algorithm of Grassmann, Taksar and Heyman.

    `band[i, j - i + bandwidth]` is the probability from i to j. The diagonal ends as that of leaving i.
    """
    bandwidth = band.shape[1] // 2
    for last in range(len(leak) - 1, -1, -1):
        first = max(last - bandwidth, 0)
        pivot_row, outflow = band[last, first - last + bandwidth : bandwidth], leak[last]
        for probability in pivot_row:
            outflow += probability
        band[last, bandwidth] = outflow
        for state in range(first, last):
            factor = band[state, last - state + bandwidth] / outflow
            row = band[state, first - state + bandwidth :]
            leak[state] += factor * leak[last]
            for index in range(U(len(pivot_row) if factor else 0)):
                row[index] += factor * pivot_row[index]


@inlined
def _get_probability(band: NDArray, source: int, target: int, is_transposed: bool) -> float:
    row, column = (target, source) if is_transposed else (source, target)
    return band[row, column - row + band.shape[1] // 2]


@jit(allocates=False)
def _substitute(band: NDArray, vector: NDArray, is_transposed: bool) -> None:
    """Overwrite the right-hand side `vector` with the solution, given the eliminated `band`."""
    bandwidth = band.shape[1] // 2
    for last in range(len(vector) - 1, -1, -1):
        for state in range(max(last - bandwidth, 0), last):
            probability = _get_probability(band, state, last, is_transposed)
            vector[state] += vector[last] * (probability / band[last, bandwidth])
    for state in range(len(vector)):
        for earlier in range(max(state - bandwidth, 0), state):
            vector[state] += vector[earlier] * _get_probability(band, state, earlier, is_transposed)
        vector[state] /= band[state, bandwidth]
