"""Read a user's arrays into the solvers' layout, or say what is wrong with them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .errors import ModelError

ROW_SUM_TOLERANCE = 1e-5  # takes float32 rows, and rows typed to six decimals
MAX_NON_ZEROS = 2**31 - 1  # the kernels index with 32 bits
NEGATIVE_ROUNDING = 1e-14  # a chance computed as 1 - p - q may fall this far below zero
EMPTY_ROW_ADVICE = (
    ". If the task ends in this state, let it loop on itself with chance 1 at cost 0; "
    "to forbid an action, use `allowed`"
)


def real_array(values: Any, name: str) -> NDArray[np.float64]:
    try:
        array = np.asarray(values.toarray() if sparse.issparse(values) else values)
        if array.dtype.kind != "c":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a rectangular array of numbers: {error}") from None
    raise ModelError(f"{name} must be real, not complex")


def read_matrix(matrix: Any, name: str) -> sparse.csr_matrix:
    """A float64 CSR matrix, which shares the memory of `matrix` if that is one already."""
    if not sparse.issparse(matrix):
        matrix = real_array(matrix, name)
    elif matrix.dtype.kind == "c":
        raise ModelError(f"{name} must be real, not complex")
    if matrix.ndim != 2:
        raise ModelError(f"{name} must be a matrix, but has shape {matrix.shape}")
    csr = sparse.csr_matrix(matrix, dtype=np.float64)
    try:
        csr.check_format(full_check=True)  # the kernels trust the indices
    except ValueError as error:
        raise ModelError(f"{name} is not a valid sparse matrix: {error}") from None
    return csr


def read_transitions(transitions: Any) -> list[sparse.csr_matrix]:
    """One square matrix per action."""
    if (sparse.issparse(transitions) and transitions.ndim == 2) or not np.iterable(transitions):
        raise ModelError("transitions must hold one (S, S) matrix per action; for a single action pass [P]")
    matrices = []
    for action, matrix in enumerate(transitions):
        name = f"transitions[{action}] (one matrix per action; for a single action pass [P])"
        matrices.append(read_matrix(matrix, name))
        size = matrices[0].shape[0]
        if matrices[-1].shape != (size, size):
            raise ModelError(
                f"transitions[{action}] has shape {matrices[-1].shape}, not ({size}, {size}); "
                "the axes are (action, state, next state)"
            )
    if not matrices or not matrices[0].shape[0]:
        raise ModelError("transitions is empty: a model needs a state and an action")
    return matrices


def read_allowed(allowed: ArrayLike, shape: tuple[int, int] | None = None) -> NDArray[np.bool_]:
    is_boolean = isinstance(allowed, np.ndarray) and allowed.dtype.kind == "b"
    mask = np.asarray(allowed) if is_boolean else real_array(allowed, "allowed")
    if mask.ndim != 2 or not mask.size or (shape and mask.shape != shape):
        wanted = f" = {shape}" if shape else ""
        raise ModelError(f"allowed has shape {mask.shape}, not (states, actions){wanted}")
    flags = mask.astype(bool, order="C")
    if (flags != mask).any():
        raise ModelError("allowed must hold only True and False")
    if not (has_action := flags.any(axis=1)).all():
        raise ModelError(f"state {has_action.argmin()} has no allowed action")
    return flags


def read_costs(costs: ArrayLike, allowed: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Costs of shape (S, A). Those of forbidden actions may be anything."""
    table = real_array(costs, "costs").copy()
    if table.shape not in (allowed.shape, allowed.shape[:1]):
        raise ModelError(
            f"costs has shape {table.shape}, not (states,) = {allowed.shape[:1]} "
            f"or (states, actions) = {allowed.shape}"
        )
    table = np.broadcast_to(table.reshape(len(allowed), -1), allowed.shape)
    if (bad := allowed & ~np.isfinite(table)).any():
        state, action = np.argwhere(bad)[0]
        raise ModelError(
            f"the cost of action {action} in state {state} is {table[state, action]}; "
            "costs must be finite (to forbid an action, use `allowed`)"
        )
    return table


def read_rows(matrix: Any, allowed: NDArray[np.bool_]) -> sparse.csr_matrix:
    """A distribution for each allowed state-action. Rows off by a rounding are rescaled, in a copy."""
    rows = read_matrix(matrix, "rows")
    shape = (int(np.count_nonzero(allowed)), len(allowed))
    if rows.shape != shape:
        raise ModelError(f"rows has shape {rows.shape}, not (allowed pairs, states) = {shape}")
    if rows.nnz > MAX_NON_ZEROS:
        raise ModelError(f"the model has {rows.nnz:,} non-zero probabilities; the limit is {MAX_NON_ZEROS:,}")

    def name(row: Any) -> str:
        state, action = divmod(np.flatnonzero(allowed)[row], allowed.shape[1])
        return f"the transition row of action {action} in state {state}"

    if rows.nnz and not rows.data.min() >= 0:  # also true of NaN
        if (bad := ~(rows.data >= -NEGATIVE_ROUNDING)).any():
            row = np.searchsorted(rows.indptr, bad.argmax(), side="right") - 1
            raise ModelError(f"{name(row)} holds {rows.data[bad.argmax()]}, which is not a probability")
        rows.data = np.maximum(rows.data, 0)
    sums = rows @ np.ones(shape[1])
    excess, lengths = np.abs(sums - 1), np.diff(rows.indptr)
    if (bad := excess > ROW_SUM_TOLERANCE).any():
        row = bad.argmax()
        advice = "" if sums[row] else EMPTY_ROW_ADVICE
        raise ModelError(f"{name(row)} sums to {sums[row]:.10g}, not 1{advice}")
    if excess.max() > lengths.max() * np.finfo(float).eps:
        rows.data = rows.data / np.repeat(sums, lengths)
    rows.data = np.ascontiguousarray(rows.data)
    rows.indices = np.ascontiguousarray(rows.indices, np.int32)
    rows.indptr = np.ascontiguousarray(rows.indptr, np.int32)
    return rows
