"""Mehrotra's interior-point method, for a linear programme with far more rows than columns.

It is used in place of scipy's HiGHS, which is several times slower on these programmes and gives no point at
all when it fails. Any point is of use here, since the bound is proven afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

MAX_ITERATIONS = 100
TO_BOUNDARY = 0.99  # the share of the way there that a step goes
RIDGE = 1e-12  # of the diagonal, since adding a constant to the values changes nothing
LEAST_DIAGONAL = 1e-30  # for a column that is in no row
LEAST_OBJECTIVE = 1e-6  # of the mean limit; a smaller one is found to an absolute accuracy


class _Point(NamedTuple):
    """An iterate, or a step from one."""

    unknowns: NDArray
    slacks: NDArray
    multipliers: NDArray


def maximise(
    objective: NDArray, matrix: csr_array, limits: NDArray, accuracy: float
) -> tuple[NDArray, NDArray]:
    """The x with `matrix` @ x <= `limits` and the greatest `objective` @ x, and the rows' multipliers."""
    scale = np.abs(limits).mean() or 1.0
    order = np.argsort(_factorised(matrix.T @ matrix, "MMD_AT_PLUS_A").perm_c)  # it keeps the factors sparse
    objective, matrix, limits = objective[order], matrix[:, order], limits / scale
    transposed, slacks = matrix.T.tocsr(), np.abs(limits) + 1
    point = _Point(np.zeros(len(objective)), slacks, np.sqrt(objective.sum() / len(limits)) / slacks)
    for _ in range(MAX_ITERATIONS):
        excess = matrix @ point.unknowns + point.slacks - limits
        error = point.slacks @ point.multipliers + np.abs(excess).max()
        if error <= accuracy * max(abs(objective @ point.unknowns), LEAST_OBJECTIVE):
            break
        try:
            with np.errstate(over="raise", divide="raise", invalid="raise"):
                point = _improved(
                    point, matrix, transposed, excess, objective - transposed @ point.multipliers
                )
        except (RuntimeError, FloatingPointError):  # rounding allows no further step
            break
    return scale * point.unknowns[np.argsort(order)], point.multipliers


def _improved(
    point: _Point, matrix: csr_array, transposed: csr_array, excess: NDArray, unmet: NDArray
) -> _Point:
    """A Newton step straight for the optimum predicts how near the centre the real step must stay."""
    _, slacks, multipliers = point
    factors = _factorised(transposed @ (diags_array(multipliers / slacks) @ matrix), "NATURAL")

    def step_for(changes: NDArray) -> _Point:
        """The step that makes these changes to the products of slacks and multipliers."""
        unknowns = factors.solve(unmet - transposed @ ((changes + multipliers * excess) / slacks))
        if not np.isfinite(unknowns).all():
            raise FloatingPointError
        of_slacks = -excess - matrix @ unknowns
        return _Point(unknowns, of_slacks, (changes - multipliers * of_slacks) / slacks)

    products = slacks * multipliers
    predictor = step_for(-products)
    hoped = _moved(point, predictor, 1.0)
    centring = (hoped.slacks @ hoped.multipliers / products.sum()) ** 3
    corrector = step_for(centring * products.mean() - products - predictor.slacks * predictor.multipliers)
    return _moved(point, corrector, TO_BOUNDARY)


def _moved(point: _Point, step: _Point, share: float) -> _Point:
    """After this share of the longest part of `step` that leaves no slack, or no multiplier, negative."""
    primal = share / max((-step.slacks / point.slacks).max(), 1)
    dual = share / max((-step.multipliers / point.multipliers).max(), 1)
    return _Point(
        point.unknowns + primal * step.unknowns,
        point.slacks + primal * step.slacks,
        point.multipliers + dual * step.multipliers,
    )


def _factorised(normal: csr_array, ordering: str) -> Any:
    """The matrix is symmetric and positive definite, so it needs no pivoting."""
    regular = normal + diags_array(RIDGE * normal.diagonal() + LEAST_DIAGONAL)
    return splu(regular.tocsc(), ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
