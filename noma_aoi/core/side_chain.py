"""The Markov chain of the side states under a policy, which tells what a simulated run can have missed.

A *regime* is a set of side states that reach each other by transitions that are frequent in a run of the
given length. The *sampled set* is the part of the side states on which the run's batch means are valid.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from aoi_solvers.ages.controllability import do_actions_affect_sides
from aoi_solvers.ages.tables import AgeTables

FREQUENT_COUNT = 2000  # a transition is frequent if its probability times the run's slots reaches this
SUFFICIENT_COUNT = 200  # the same, for batch means that are valid although less accurate than stratification
FREQUENT_PROBABILITY = 0.02  # a transition with this probability is frequent in a run of any length
MAX_FACTORED_SIDES = 2000  # a larger chain is aggregated by regime before its linear systems are solved
RESTART_PROBABILITY = 1e-12  # in each slot; it makes the linear systems regular for any closed classes
INVERSE_ITERATIONS = 4
MAX_UNSAMPLED_FLUX = 0.05  # the fraction of a regime's exits that may start in its rarely visited side states


class SideChain:
    """The policy is replaced by its action frequencies in each side state; uniform where it never was.

    Each side state must have an action set of its own, as in every model with random outcomes.
    """

    def __init__(self, tables: AgeTables, action_counts: NDArray, slots: int) -> None:
        from scipy.sparse.csgraph import breadth_first_order  # slow to import; the downlink never needs it

        self._tables, self._slots = tables, slots
        set_start, outcomes = tables.choices.set_start, tables.outcomes
        action_sides = np.arange(tables.sides).repeat(np.diff(set_start))
        visit_counts = np.add.reduceat(action_counts, set_start[:-1])
        weights = np.where(visit_counts[action_sides] > 0, action_counts, 1.0)
        frequencies = weights / np.add.reduceat(weights, set_start[:-1])[action_sides]
        selector = csr_array((frequencies, np.arange(tables.state_actions), set_start))
        shape = tables.state_actions, tables.sides
        transitions = selector @ csr_array((outcomes.chance, outcomes.next_side, outcomes.start), shape)
        transitions.eliminate_zeros()
        self._sides = breadth_first_order(transitions, 0, return_predecessors=False)
        self._transitions = transitions[self._sides][:, self._sides]
        self._visit_counts = visit_counts[self._sides]
        self._regimes = self._find_components(FREQUENT_COUNT)
        # Index of the aggregated state that holds each reachable side state.
        is_small = len(self._sides) <= MAX_FACTORED_SIDES
        self._groups = np.arange(len(self._sides)) if is_small else self._regimes
        members = csr_array((np.ones(len(self._sides)), (np.arange(len(self._sides)), self._groups)))
        smoothed_counts = self._visit_counts + 1.0
        self._group_fractions = smoothed_counts / np.bincount(self._groups, smoothed_counts)[self._groups]
        self._grouped = csr_array(
            members.T @ diags_array(self._group_fractions) @ self._transitions @ members
        )

    def _find_components(self, min_count: float) -> NDArray:
        """Label the strongly connected components of the transitions that reach `min_count`."""
        from scipy.sparse.csgraph import connected_components

        threshold = min(min_count / self._slots, FREQUENT_PROBABILITY * min_count / FREQUENT_COUNT)
        return connected_components(self._transitions >= threshold, connection="strong")[1]

    @cached_property
    def _occupancy(self) -> NDArray:
        """The long-run fraction of time in each aggregated state."""
        start = np.eye(1, self._grouped.shape[0], self._groups[0])[0]
        visits = _factor_generator(self._grouped).solve(start, "T").clip(0)
        return visits / visits.sum()

    def _find_sampled_set(self, components: NDArray) -> NDArray:
        """A mask by aggregated state: the component in which the run spent most time."""
        is_sampled = components == np.bincount(components, self._visit_counts).argmax()
        if not do_actions_affect_sides(self._tables):  # the chain is then exact in unvisited side states too
            is_sampled &= self._visit_counts > 0
        return np.bincount(self._groups, is_sampled) > 0

    def compute_unsampled_time(self, min_count: float) -> tuple[float, float]:
        """The fraction of time outside the sampled set, and the long-run mean of the slots since it was left.

        In a stationary chain, the latter equals the mean of the slots until it is entered again.
        """
        is_sampled = self._find_sampled_set(self._find_components(min_count))
        if is_sampled.all():
            return 0.0, 0.0
        outside = np.flatnonzero(~is_sampled)
        rows = self._grouped[outside]
        return_times = _factor_generator(rows[:, outside], rows @ is_sampled).solve(np.ones(len(outside)))
        return float(self._occupancy[outside].sum()), float(self._occupancy[outside] @ return_times)

    def compute_relaxation_time(self, min_count: float) -> float:
        """The slots in which the slowest mode within the sampled set decays, by inverse iteration."""
        is_visited = np.bincount(self._groups, self._visit_counts) > 0
        inside = np.flatnonzero(self._find_sampled_set(self._find_components(min_count)) & is_visited)
        if len(inside) == 1:
            return 0.0
        factors = _factor_generator(self._grouped[inside][:, inside])
        occupancy = factors.solve(np.ones(len(inside)), "T").clip(0)
        occupancy /= occupancy.sum()
        mode, growth = np.random.default_rng(0).normal(size=len(inside)), 0.0
        for _ in range(INVERSE_ITERATIONS):
            mode = factors.solve(mode - occupancy @ mode)
            growth = float(np.sqrt(occupancy @ (mode - occupancy @ mode) ** 2))
            mode /= growth or 1.0
        return growth

    def label_regimes(self) -> NDArray:
        """The regime of each side state, numbered from that of the start. Unreachable ones share the last.

        Where a regime is left mostly from side states that it rarely visits, each of those becomes a regime.
        """
        regimes, occupancy = self._regimes, self._occupancy[self._groups] * self._group_fractions
        is_rare = occupancy * self._slots < FREQUENT_COUNT * np.bincount(regimes, occupancy)[regimes]
        edges = self._transitions.tocoo()
        flux = occupancy[edges.row] * edges.data * (regimes[edges.row] != regimes[edges.col])
        pairs = np.unique(
            regimes[edges.row] * np.int64(len(regimes)) + regimes[edges.col], return_inverse=True
        )
        is_unsampled = np.bincount(pairs[1], flux * (is_rare[edges.row] - MAX_UNSAMPLED_FLUX)) > 0
        is_split = is_rare & np.isin(regimes, pairs[0][is_unsampled] // len(regimes))
        regimes = np.where(is_split, len(regimes) + np.arange(len(regimes)), regimes)
        _, first_indices, regimes = np.unique(regimes, return_index=True, return_inverse=True)
        labels = np.full(self._tables.sides, len(first_indices))
        labels[self._sides] = first_indices.argsort().argsort()[regimes]
        return labels


def _factor_generator(transitions: csr_array, exit_probabilities: NDArray | float = 0.0) -> Any:
    """The LU factors of I - `transitions`. The diagonal is built as a sum, which keeps tiny probabilities."""
    from scipy.sparse.linalg import splu

    off_diagonal = transitions - diags_array(transitions.diagonal())
    diagonal = off_diagonal.sum(1) + exit_probabilities + RESTART_PROBABILITY
    return splu((diags_array(diagonal) - off_diagonal).tocsc())
