"""Bellman operators, spread over threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..threads import run_together, thread_limit
from . import kernels
from .kernels import Floats, Indices
from .model import TabularMDP

NON_ZEROS_PER_THREAD = 100_000  # below this, waking a thread costs more than it saves


class Blocks:
    """Runs a kernel on blocks of states. Each state is computed alone, so threads never change a result."""

    def __init__(self, n_states: int, non_zeros: int) -> None:
        count = max(1, min(thread_limit(), non_zeros // NON_ZEROS_PER_THREAD))
        self._blocks = [(n_states * k // count, n_states * (k + 1) // count) for k in range(count)]

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        return run_together(lambda block: kernel(*block, *arguments), self._blocks)

    def extremes(self, kernel: Callable[..., tuple[float, float]], *arguments: Any) -> tuple[float, float]:
        lows, highs = zip(*self.run(kernel, *arguments), strict=True)
        return min(lows), max(highs)


class OptimalOperator:
    """Tv = min over actions of (c + discount P v)."""

    def __init__(self, mdp: TabularMDP, discount: float) -> None:
        self.mdp, self.discount = mdp, discount
        self.matrix = mdp.rows.indptr.view(np.uint32), mdp.rows.indices.view(np.uint32), mdp.rows.data
        self._first_pair = mdp.first_pair.view(np.uint32)
        self._blocks = Blocks(mdp.n_states, mdp.rows.nnz)

    def __call__(
        self, values: Floats, moved: Floats, greedy: Indices, step: float, costs: Floats | None = None
    ) -> tuple[float, float]:
        """Fill `moved` and `greedy` as `kernels.backup` does; return the range of Tv - v."""
        costs = self.mdp.pair_costs if costs is None else costs
        return self._blocks.extremes(
            kernels.backup, self.matrix, costs, self.discount, step, values, moved, self._first_pair, greedy
        )


class PolicyOperator:
    """Tv = c + discount P v under the policy last given to `follow`.

    Its rows are copied side by side, so that a sweep reads nothing else. Each state has room for its longest
    row, so a change of policy costs only the states that change.
    """

    def __init__(self, optimal: OptimalOperator) -> None:
        self._optimal, room = optimal, optimal.mdp.longest_rows.view(np.uint32)
        ends = room.cumsum(dtype=np.uint32)
        self.pairs = np.full(len(room), np.iinfo(np.uint32).max, np.uint32)
        self.costs = np.empty(len(room))
        self._chain = ends - room, ends, np.empty(ends[-1], np.uint32), np.empty(ends[-1]), self.costs
        self._blocks = Blocks(len(room), int(ends[-1]))

    def follow(self, pairs: Indices) -> None:
        optimal = self._optimal
        self._blocks.run(
            kernels.copy_rows, optimal.matrix, optimal.mdp.pair_costs, pairs, self.pairs, self._chain
        )

    def __call__(self, values: Floats, moved: Floats, step: float) -> tuple[float, float]:
        """Fill `moved` as `kernels.sweep` does; return the range of Tv - v."""
        return self._blocks.extremes(kernels.sweep, self._chain, self._optimal.discount, step, values, moved)
