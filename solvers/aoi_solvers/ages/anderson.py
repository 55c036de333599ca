"""Anderson acceleration of a fixed-point iteration x <- g(x)."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit

PLAIN_STEPS = 10  # most iterations have settled by then
LEAST_DEPTH, MOST_DEPTH = 3, 12
RIDGE = 1e-10  # added to the diagonal, relative to it, since residuals become almost parallel
TINY = 1e-300
SETBACK = 100  # a residual this many times the least so far means that a mix went wrong


class Anderson:
    """Replaces each g(x) by the mix of the last `depth` + 1 images whose residual is least, in doubles."""

    def __init__(self, like: NDArray, depth: int = 5) -> None:
        self._images, self._residuals = (np.empty((depth + 1, like.size)) for _ in range(2))
        self._gram, self._system = np.empty((depth + 1, depth + 1)), np.empty((depth + 1, depth + 2))
        self._steps = 0

    def mix(self, x: NDArray, image: NDArray) -> None:
        """Given `image` = g(`x`), overwrite it with the next point to try."""
        history = self._images, self._residuals, self._gram
        _mix(x.reshape(-1), image.reshape(-1), *history, self._system, self._steps)
        self._steps += 1


class SafeAnderson:
    """Acceleration of value iteration that is slow to settle, as when a policy runs in long cycles.

    A minimum over actions makes the map only piecewise linear, so a mix may go wrong. Then it falls back on
    the best iterate, and waits twice as long before it tries again.
    """

    def __init__(self, memory: float) -> None:
        self._memory, self._wait, self._steps = memory, PLAIN_STEPS, 0
        self._anderson: Anderson | None = None
        self._before = self._best = np.zeros(0)
        self._residual = self._least = np.inf

    def record(self, before: NDArray, residual: float) -> None:
        """Note the last step's starting point, and the size of its change."""
        self._steps, self._residual = self._steps + 1, residual
        if self._steps >= self._wait and self._depth(before) >= LEAST_DEPTH:
            self._before = before

    def _depth(self, values: NDArray) -> int:
        """Two arrays of doubles for each step of the history, and four more."""
        return min(int(self._memory / (8 * values.size) / 2) - 3, MOST_DEPTH)

    def extrapolate(self, values: NDArray) -> None:
        """Replace the last step's result by a better point to go on from."""
        if not self._before.size:
            return
        if self._residual < self._least:
            self._least, self._best = self._residual, values.copy()
        if self._residual <= SETBACK * self._least:
            self._anderson = self._anderson or Anderson(values, self._depth(values))
            mixed = values.astype(float, copy=False)
            self._anderson.mix(self._before.astype(float, copy=False), mixed)
            values[:] = mixed
        else:
            values[:], self._wait, self._steps = self._best, 2 * self._wait, 0
            self.release()

    def release(self) -> None:
        """Forget the history, and free its memory."""
        self._anderson, self._least = None, np.inf
        self._before = self._best = np.zeros(0)


@jit(allocates=False, fastmath={"reassoc", "contract"})
def _mix(
    x: NDArray,
    image: NDArray,
    images: NDArray,
    residuals: NDArray,
    gram: NDArray,
    system: NDArray,
    steps: int,
) -> None:
    new, count = steps % len(gram), min(steps + 1, len(gram))
    for e in range(len(x)):
        images[new, e], residuals[new, e] = image[e], image[e] - x[e]
    for old in range(count):
        total = 0.0
        for e in range(len(x)):
            total += residuals[new, e] * residuals[old, e]
        gram[new, old] = gram[old, new] = total

    # The shares that minimise the mixed residual solve gram @ shares = 1. They end in column `count`.
    for i in range(count):
        for j in range(count):
            system[i, j] = gram[i, j]
        system[i, i], system[i, count] = (1 + RIDGE) * gram[i, i] + TINY, 1.0
    for i in range(count):
        for j in range(count):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for k in range(count + 1):
                system[j, k] -= factor * system[i, k]
    total = 0.0
    for i in range(count):
        total += system[i, count] / system[i, i]
    if not 0 < total < np.inf:
        return
    for old in range(count):
        share = system[old, count] / system[old, old] / total
        if old != new:
            for e in range(len(x)):
                image[e] += share * (images[old, e] - images[new, e])
