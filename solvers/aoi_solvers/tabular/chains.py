"""Markov chains: their closed classes, and their exact costs."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from .kernels import Floats

ALWAYS_FACTORISE = 500  # states; up to this, even dense LU factors are cheap
KRYLOV_RESTARTS = 5  # two reach working precision if all goes well
KRYLOV_TOL = 1e-9  # relative, for one restart; BiCGSTAB's own residual drifts from the true one below this
KRYLOV_STEPS = 100  # for one restart, plus the root of the states, which is the diameter of a plane grid
RESIDUAL_ROUNDINGS = 16  # a residual of this many roundings is as small as a direct solve's


def closed_classes(graph: sparse.csr_matrix) -> NDArray[np.intp]:
    """For each state, the first state of its closed communicating class, or -1 if it is transient."""
    graph = graph.copy()
    graph.sum_duplicates()
    graph.eliminate_zeros()
    _, labels = csgraph.connected_components(graph, connection="strong")
    sources = np.repeat(labels, np.diff(graph.indptr))
    _, first = np.unique(labels, return_index=True)
    leaves_its_class = sources != labels[graph.indices]  # for each transition
    first[sources[leaves_its_class]] = -1
    return first[labels]


class ChainSolver:
    """Evaluates the chains of one model to working precision.

    Chains that mix fast fill in their LU factors but suit a Krylov method, and slow ones are mostly the
    reverse. So BiCGSTAB goes first, and once it has failed on a model, LU takes over.
    """

    uses_direct_solver = False

    def __init__(self, discount: float) -> None:
        self.discount = discount

    def __call__(self, chain: sparse.csr_matrix, costs: Floats) -> tuple[Floats, Floats]:
        """Gains g and values h with g + h = costs + discount P h, and g = P g.

        The gain is the same everywhere unless the cost is average and the chain has several closed classes.
        """
        anchors = np.zeros(len(costs), np.intp)
        if self.discount < 1:
            return self._anchored(chain, costs, anchors)
        classes = closed_classes(chain)
        closed = classes >= 0
        if classes[closed].min() == classes.max():  # one closed class, whose first state is the anchor
            return self._anchored(chain, costs, np.full_like(anchors, classes.max()))

        gains, values = np.zeros((2, len(costs)))
        anchors = (closed.cumsum() - 1)[classes[closed]]  # numbered among the closed states alone
        gains[closed], values[closed] = self._anchored(chain[closed][:, closed], costs[closed], anchors)
        if (transient := ~closed).any():
            leaving = chain[transient]
            solve = self._solver(sparse.identity(leaving.shape[0]) - leaving[:, transient])
            least = gains[closed].min()  # measured from here, equal gains stay exactly equal
            gains[transient] = least + solve(leaving @ np.where(closed, gains - least, 0))
            values[transient] = solve((costs - gains)[transient] + leaving @ values)
        return gains, values

    def _anchored(
        self, chain: sparse.csr_matrix, costs: Floats, anchors: NDArray[np.intp]
    ) -> tuple[Floats, Floats]:
        """Gains and values, given for each state an anchor: the state of its class whose value is 0.

        I - discount P is singular at discount 1, so this solves (I - discount P) x + x[anchors] = costs.
        Putting x = h + x[anchors] shows that the gain is (2 - discount) x[anchors].
        """
        size = len(costs)
        to_anchor = sparse.csr_matrix((np.ones(size), anchors, np.arange(size + 1)), shape=chain.shape)
        solution = self._solver(sparse.identity(size) - self.discount * chain + to_anchor)(costs)
        at_anchor = solution[anchors]
        return (2 - self.discount) * at_anchor, solution - at_anchor

    def _solver(self, matrix: sparse.csr_matrix) -> Callable[[Floats], Floats]:
        factors = None

        def solve(right: Floats) -> Floats:
            nonlocal factors
            if len(right) > ALWAYS_FACTORISE and not self.uses_direct_solver:
                if (solution := _krylov(matrix, right)) is not None:
                    return solution
                self.uses_direct_solver = True
            try:
                factors = factors or linalg.splu(matrix.tocsc())
            except RuntimeError:  # singular in float64
                return np.full(len(right), np.nan)
            solution = factors.solve(right)
            return solution + factors.solve(right - matrix @ solution)  # one step of iterative refinement

        return solve


def _krylov(matrix: sparse.csr_matrix, right: Floats) -> Floats | None:
    """BiCGSTAB, restarted on the true residual until that is down to rounding. None if it never is."""
    solution, residual = np.zeros(len(right)), right
    steps = KRYLOV_STEPS + math.isqrt(len(right))
    for _ in range(KRYLOV_RESTARTS):
        error = np.abs(residual).max()
        if error <= RESIDUAL_ROUNDINGS * np.finfo(float).eps * (np.abs(solution).max() + np.abs(right).max()):
            return solution
        # A dense random start avoids the breakdowns that a residual with few non-zeros invites.
        start = np.random.default_rng(0).random(len(right))
        correction, _ = linalg.bicgstab(matrix, residual / error, start, rtol=KRYLOV_TOL, maxiter=steps)
        solution = solution + error * correction
        residual = right - matrix @ solution
        if not np.abs(residual).max() < error / 2:  # stalled, or not a number
            break
    return None
