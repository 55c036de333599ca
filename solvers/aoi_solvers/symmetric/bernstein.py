"""The global minimum of a polynomial in Bernstein form on [0, 1].

A polynomial has no more turning points than its coefficients do, and lies above the least of them. So a
piece with one turn is settled by a bracketed Newton search, and any other is halved until it is.
Binomial coefficients overflow soon after degree 1000.
"""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit

ERROR = 1e-12  # the minimum found is within this share of the largest coefficient from the true one
BRACKET = 2e-7  # over the degree; the curvature then bounds the error by 8 * BRACKET**2
DEPTH = 48  # halvings, after which a piece is as narrow as floating point allows
SLOPES = DEPTH + 1  # the row of the workspace that holds the derivative
NO_BETTER = 1e-13  # a piece that can gain only this share is dropped; well within `ERROR`
NEWTON_STEPS = 30  # after which bisection takes over
MAX_STEPS = 200  # more than bisection needs to close any bracket
OVERSHOOT = 0.4  # of the bracket wanted: Newton's step goes this much too far, to close it from both sides
TINY = 1e-300  # smaller numbers count as 0, since arithmetic on subnormal ones is slow


@jit
def workspace(degree: int) -> NDArray:
    """Room for `minimise`: the coefficients go in row 0, and each row ends with its piece's interval."""
    return np.empty((DEPTH + 2, degree + 3))


@jit(inline="always")
def fill_binomials(n: int, row: NDArray) -> None:
    row[0] = 1.0
    for m in range(n):
        row[m + 1] = row[m] * (n - m) / (m + 1)


@jit(inline="always")
def fill_basis(n: int, p: float, binomials: NDArray, basis: NDArray) -> None:
    """The chance that m of n users try."""
    power = 1.0
    for m in range(n + 1):
        basis[m] = binomials[m] * power
        power = power * p if power > TINY else 0.0
    power = 1.0
    for m in range(n, -1, -1):
        basis[m] *= power
        power = power * (1 - p) if power > TINY else 0.0


@jit(inline="always")
def minimise(n: int, binomials: NDArray, work: NDArray, basis: NDArray) -> float:
    """The minimiser for the coefficients `work[0, : n + 1]`, which are overwritten.

    The rows of `work` up to `top` are a stack of the pieces that are still to be searched.
    """
    scale = 0.0
    for m in range(n + 1):
        scale = max(scale, abs(work[0, m]))
    best, where, top = work[0, 0], 0.0, 0
    work[0, n + 1], work[0, n + 2] = 0.0, 1.0
    while top >= 0:
        left, width = work[top, n + 1], work[top, n + 2]
        if work[top, n] < best:
            best, where = work[top, n], left + width
        turns, lowest, direction = 0, 0, 0.0  # of the piece's coefficients
        for m in range(n):
            rise = work[top, m + 1] - work[top, m]
            if rise != 0:
                turns += direction != 0 and (rise > 0) != (direction > 0)
                direction = rise
            if work[top, m + 1] < work[top, lowest]:
                lowest = m + 1
        if work[top, lowest] >= best - NO_BETTER * scale:
            top -= 1
        elif turns > 1 and top < DEPTH:
            _halve(n, work, top)
            top += 1
            if work[top, n] < best:
                best, where = work[top, n], left + width / 2
        else:
            p, value = _turning_point(n, binomials, work, top, lowest / n, 1 / max(scale, TINY)), 0.0
            fill_basis(n, p, binomials, basis)
            for m in range(n + 1):
                value += basis[m] * work[top, m]
            if value < best:
                best, where = value, left + width * p
            top -= 1
    return where


@jit
def _halve(n: int, work: NDArray, top: int) -> None:
    """De Casteljau's split: the right half stays in row `top`, and the left goes in the next."""
    for step in range(n + 1):
        work[top + 1, step] = work[top, 0]
        for m in range(n - step):
            work[top, m] = 0.5 * (work[top, m] + work[top, m + 1])
    half = work[top, n + 2] / 2
    work[top + 1, n + 1], work[top + 1, n + 2] = work[top, n + 1], half
    work[top, n + 1], work[top, n + 2] = work[top, n + 1] + half, half


@jit(inline="always")
def _turning_point(n: int, binomials: NDArray, work: NDArray, top: int, p: float, unit: float) -> float:
    """The one root of the derivative, from the guess `p`. `unit` scales the coefficients to about 1.

    The derivative is evaluated by Horner's rule in the odds of p or of 1 - p, whichever are below 1.
    """
    for m in range(n):
        work[SLOPES, m] = (work[top, m + 1] - work[top, m]) * (unit / n / n) * binomials[m] * (n - m)
    low, high, close = 0.0, 1.0, BRACKET / n
    for attempt in range(MAX_STEPS):
        flipped = p > 0.5
        rest = p if flipped else 1 - p
        odds, slope, bend = (1 - rest) / rest, 0.0, 0.0
        for m in range(n):
            bend = bend * odds + slope
            slope = slope * odds + work[SLOPES, m if flipped else n - 1 - m]
        low, high = (p, high) if slope < 0 else (low, p)
        if high - low <= 2 * close:
            break
        step = slope * rest * rest / (bend - (n - 1) * rest * slope)
        p += (step if flipped else -step) + (OVERSHOOT * close if slope < 0 else -OVERSHOOT * close)
        if not low < p < high or attempt > NEWTON_STEPS:
            p = 0.5 * (low + high)
    return p
