"""A Markov decision process given by its matrices."""

from collections.abc import Iterable, Sized
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import inputs
from .errors import ModelError

MatrixLike: TypeAlias = ArrayLike | sparse.spmatrix | sparse.sparray


class TabularMDP:
    """A finite MDP with S states and A actions, in which least cost is sought.

    Parameters
    ----------
    transitions : sequence of matrices
        A matrices (S, S), dense or sparse; `transitions[a][s, t]` is the chance of moving from s to t under
        action a. Rows within 1e-5 of summing to 1 are rescaled.
    costs : array_like
        Shape (S,) or (S, A).
    allowed : array_like, optional
        Booleans (S, A). The row and the cost of a forbidden action are ignored.
    states, actions : sequence, optional
        Labels, which are kept as given.

    Raises
    ------
    ModelError
        The arrays are not an MDP. The message names the state and the action.

    Examples
    --------
    >>> run, repair = [[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]  # a machine is sound or worn
    >>> mdp = TabularMDP([run, repair], costs=[[0, 5], [2, 5]])
    >>> mdp
    TabularMDP(2 states, 2 actions, 5 non-zeros)

    The solvers read the model by its allowed state-action pairs, in `np.nonzero(allowed)` order:
    `rows` (CSR) and `pair_costs` have one entry per pair, and state s owns the pairs from
    `first_pair[s]` up to `first_pair[s + 1]`.
    """

    def __init__(
        self,
        transitions: Iterable[MatrixLike],
        costs: ArrayLike,
        allowed: ArrayLike | None = None,
        *,
        states: Sized | None = None,
        actions: Sized | None = None,
    ) -> None:
        matrices = inputs.read_transitions(transitions)
        shape = (matrices[0].shape[0], len(matrices))
        mask = np.ones(shape, bool) if allowed is None else inputs.read_allowed(allowed, shape)
        state, action = np.nonzero(mask)
        rows = sparse.vstack(matrices, format="csr")[action * shape[0] + state]
        self._store(rows, costs, mask, states, actions)

    @classmethod
    def from_rows(
        cls,
        rows: MatrixLike,
        costs: ArrayLike,
        allowed: ArrayLike,
        states: Sized | None = None,
        actions: Sized | None = None,
    ) -> Self:
        """Build from one CSR matrix with a row for each allowed state-action pair.

        Parameters
        ----------
        rows : scipy.sparse.csr_matrix
            Shape (pairs, S), in `np.nonzero(allowed)` order. Columns may be unsorted or repeated. The matrix
            is checked but not copied, so leave it unchanged.
        costs, allowed, states, actions
            As for `TabularMDP`.

        Examples
        --------
        >>> rows = sparse.csr_matrix([[0.9, 0.1], [0, 1], [1, 0]])  # only a worn machine is repaired
        >>> TabularMDP.from_rows(rows, costs=[[0, 5], [2, 5]], allowed=[[True, False], [True, True]])
        TabularMDP(2 states, 2 actions, 4 non-zeros)
        """
        mdp = cls.__new__(cls)
        mdp._store(rows, costs, inputs.read_allowed(allowed), states, actions)
        return mdp

    def _store(
        self, rows: Any, costs: ArrayLike, allowed: NDArray[np.bool_], states: Any, actions: Any
    ) -> None:
        self.n_states, self.n_actions = allowed.shape
        for name, labels, count in ("states", states, self.n_states), ("actions", actions, self.n_actions):
            if labels is not None and len(labels) != count:
                raise ModelError(f"{name} has {len(labels)} labels, but the model has {count} {name}")
        self.states, self.actions = states, actions
        self.allowed = allowed
        self.allowed.flags.writeable = False
        self.costs = inputs.read_costs(costs, allowed)
        self.rows = inputs.read_rows(rows, allowed)
        self.pair_costs = self.costs[allowed]
        self.first_pair = np.append(0, allowed.sum(axis=1).cumsum()).astype(np.int32)
        self.pair_actions = np.broadcast_to(np.arange(self.n_actions, dtype=np.int32), allowed.shape)[allowed]
        self.longest_rows = np.maximum.reduceat(np.diff(self.rows.indptr), self.first_pair[:-1])  # by state
        self.longest_row = int(self.longest_rows.max())
        self.largest_cost = float(max(self.pair_costs.max(), -self.pair_costs.min()))

    @cached_property
    def transitions(self) -> list[sparse.csr_matrix]:
        """One CSR matrix (S, S) per action. The row of a forbidden action is zero."""
        matrices = []
        for action in range(self.n_actions):
            rows = self.rows[self.pair_actions == action]
            starts = rows.indptr[np.append(0, self.allowed[:, action].cumsum())]
            matrix = sparse.csr_matrix((rows.data, rows.indices, starts), shape=(self.n_states,) * 2)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            matrices.append(matrix)
        return matrices

    def to_pymdptoolbox(self) -> tuple[list[sparse.csr_matrix], NDArray[np.float64]]:
        """(P, R) for pymdptoolbox, which maximises reward and knows no forbidden actions.

        A forbidden action becomes a copy of its state's first allowed one at a lower reward, so the
        optimal values and policies stay the same.

        Returns
        -------
        tuple
            A list of A sparse matrices (S, S), and the rewards (S, A), which are the costs negated.

        Examples
        --------
        >>> P, R = TabularMDP([[[0, 1], [1, 0]]], costs=[1, 3]).to_pymdptoolbox()
        >>> R.tolist()
        [[-1.0], [-3.0]]
        """
        pairs = np.repeat(self.first_pair[:-1, None], self.n_actions, axis=1)
        pairs[self.allowed] = np.arange(len(self.pair_costs))
        costs = self.pair_costs[pairs]
        dearer = costs + np.abs(costs) + 1  # by more than a rounding, at any scale
        rewards = -np.where(self.allowed, costs, dearer)
        return [_summing_to_one(self.rows[column]) for column in pairs.T], rewards

    @classmethod
    def from_pymdptoolbox(
        cls, transitions: Iterable[MatrixLike], rewards: MatrixLike | Iterable[MatrixLike]
    ) -> Self:
        """Build from pymdptoolbox's (P, R).

        Parameters
        ----------
        transitions : sequence of matrices
            A matrices (S, S).
        rewards : array_like
            Shape (S,), (S, A) or, by next state, (A, S, S). The costs are their means, negated.

        Examples
        --------
        >>> TabularMDP.from_pymdptoolbox([[[0, 1], [1, 0]]], [1, 3]).costs.tolist()
        [[-1.0], [-3.0]]
        """
        matrices = inputs.read_transitions(transitions)
        if np.iterable(rewards) and not sparse.issparse(rewards) and _is_matrix(next(iter(rewards), None)):
            by_move = [inputs.read_matrix(matrix, "each action's rewards") for matrix in rewards]
            if [r.shape for r in by_move] != [p.shape for p in matrices]:
                raise ModelError("rewards per move must have the shape of the transitions, (A, S, S)")
            rewards = np.hstack([p.multiply(r).sum(axis=1) for p, r in zip(matrices, by_move, strict=True)])
        return cls(matrices, -inputs.real_array(rewards, "rewards"))

    def __repr__(self) -> str:
        return (
            f"TabularMDP({self.n_states:,} states, {self.n_actions:,} actions, {self.rows.nnz:,} non-zeros)"
        )


def _is_matrix(item: Any) -> bool:
    """Whether the first item of the rewards is a matrix. A row of an np.matrix only looks like one."""
    return sparse.issparse(item) or (
        np.ndim(item) == 2 and not (isinstance(item, np.matrix) and len(item) == 1)
    )


def _summing_to_one(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """Rescale in place, since pymdptoolbox wants row sums within ten roundings of 1."""
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.data /= np.repeat(np.asarray(matrix.sum(axis=1)).ravel(), np.diff(matrix.indptr))
    return matrix
