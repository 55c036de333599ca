"""Policy iteration on a finite set of points, between which a sparse matrix interpolates each successor.

The module knows nothing of what a point stands for. If the optimal value is concave, interpolation lies below
it, so one backup of the returned values gives a lower bound for the problem that the points sample.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix, diags

from aoi_solvers.elimination import ReducedChain
from aoi_solvers.tabular.bounds import Search
from aoi_solvers.tabular.chains import ChainSolver
from aoi_solvers.tabular.errors import ConvergenceError, MultichainError
from aoi_solvers.tabular.model import TabularMDP
from aoi_solvers.tabular.policy_iteration import iterate_policies

MAX_ITERATIONS = 200


class InterpolatedMDP(NamedTuple):
    """`transitions` has a row for each allowed pair of a point and an action, in the order of the points."""

    allowed: NDArray[np.bool_]  # (points, actions)
    transitions: csr_array  # (pairs, points)
    costs: NDArray  # (points, actions)


class PolicyIterationResult(NamedTuple):
    values: NDArray  # relative values, by point
    evaluation_count: int  # linear systems that were solved


class EliminatingChainSolver(ChainSolver):
    """Solves a policy's equations on its entry states alone, and then fills in the others."""

    uses_direct_solver = True

    def __init__(self, discount: float, max_operations: float) -> None:
        super().__init__(discount)
        self._max_operations = max_operations

    def __call__(self, chain: csr_matrix, costs: NDArray) -> tuple[NDArray, NDArray]:
        reduced = ReducedChain(chain if self.discount == 1 else self.discount * chain, self._max_operations)
        # Dividing each row of I - reduced.matrix by the time to the next entry gives a chain with unit steps
        # and the same gains and values (Schweitzer's transformation).
        durations = reduced.accumulate(np.ones(len(costs)))[reduced.entries]
        unit_chain = (
            csr_matrix(diags(1 / durations) @ reduced.matrix + diags(1 - 1 / durations)) / self.discount
        )
        solve_on_entries = partial(super().__call__, unit_chain)
        gains, values = solve_on_entries(reduced.accumulate(costs)[reduced.entries] / durations)
        if np.ptp(gains) == 0:
            gains = np.full(len(costs), gains[0])
        else:  # the gain then varies on the way to the next entry
            gains = reduced.accumulate(np.zeros(len(costs)), gains)
            _, values = solve_on_entries(reduced.accumulate(costs - gains)[reduced.entries] / durations)
        return gains, reduced.accumulate(costs - gains, values)


def solve_by_policy_iteration(
    mdp: InterpolatedMDP, discount: float, initial_values: NDArray, max_operations: float | None = None
) -> PolicyIterationResult:
    """Improve the greedy policy of `initial_values` until no action changes. Discount 1 is the average cost.

    With `max_operations`, each policy is evaluated by a `ReducedChain`, which may raise `FillLimitError`, and
    the points should be in the order that it asks for. Otherwise BiCGSTAB is tried first, and then LU.
    The values are the last that were reached. They are optimal unless the gain differs between points or
    rounding stops the iteration, which the caller's backup shows as a residual.
    """
    create_solver = (
        partial(EliminatingChainSolver, max_operations=max_operations) if max_operations else ChainSolver
    )
    search = Search(
        TabularMDP.from_rows(mdp.transitions, mdp.costs, mdp.allowed), discount, 0.0, MAX_ITERATIONS
    )
    search.values = np.array(initial_values, float)
    with suppress(ConvergenceError, MultichainError):
        search.back_up(1.0)
        iterate_policies(search, create_solver)
    return PolicyIterationResult(search.values, search.evaluations)
