"""A model as plain arrays, in the forms that the solvers want."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

TOL = 1e-6  # every solver stops at bounds this far apart, or the nearest that it offers
DISCOUNTS = {"average": 1.0, "discounted": 0.99}


@dataclass(frozen=True)
class Problem:
    rows: sparse.csr_matrix  # one per allowed (state, action)
    costs: np.ndarray  # likewise
    allowed: np.ndarray
    discount: float  # 1 for average cost
    tol: float = TOL  # in units of cost

    def save(self, path: Path) -> None:
        rows = self.rows.copy()
        rows.sum_duplicates()
        np.savez(
            path,
            data=rows.data,
            indices=rows.indices,
            indptr=rows.indptr,
            costs=self.costs,
            allowed=self.allowed,
        )

    @classmethod
    def load(cls, path: Path, discount: float) -> "Problem":
        with np.load(path) as file:
            costs, allowed = file["costs"], file["allowed"]
            rows = sparse.csr_matrix(
                (file["data"], file["indices"], file["indptr"]), (len(costs), len(allowed))
            )
        return cls(rows, costs, allowed, discount)

    @property
    def first_pair(self) -> np.ndarray:
        return np.append(0, self.allowed.sum(axis=1).cumsum())

    def damped(self) -> "Problem":
        """The same answer from 0.9 P + 0.1 I. A discounted problem needs its costs and discount adjusted."""
        moving = 0.9 * self.discount
        states = np.nonzero(self.allowed)[0]
        stay = sparse.csr_matrix((np.ones(len(states)), states, np.arange(len(states) + 1)), self.rows.shape)
        rows = (moving * self.rows + 0.1 * stay) / (moving + 0.1)
        costs = self.costs if self.discount == 1 else 0.9 * self.costs
        return replace(self, rows=rows, costs=costs, discount=moving + 0.1)

    def stacked(self) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Rows (A·S, S) and costs (A, S). A forbidden action has an empty row and an infinite cost."""
        pairs = (self.allowed.cumsum().reshape(self.allowed.shape) - 1).T[self.allowed.T]
        rows = self.rows[pairs]
        starts = rows.indptr[np.append(0, self.allowed.T.cumsum())]
        costs = np.full(self.allowed.shape[::-1], np.inf)
        costs[self.allowed.T] = self.costs[pairs]
        return sparse.csr_matrix((rows.data, rows.indices, starts), (costs.size, len(self.allowed))), costs

    def bounds(self, values: np.ndarray) -> tuple[float, float]:
        """What one backup of `values`, in plain scipy, proves about the answer."""
        totals = self.costs + self.discount * (self.rows @ values)
        change = np.minimum.reduceat(totals, self.first_pair[:-1]) - values
        if self.discount == 1:
            return change.min(), change.max()
        return values[0] + change.min() / (1 - self.discount), values[0] + change.max() / (1 - self.discount)
