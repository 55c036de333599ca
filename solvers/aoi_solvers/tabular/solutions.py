"""What the tabular solvers return."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class AverageSolution:
    """The least long-run cost per step.

    From every start state, both the optimum and the cost of `policy` lie in [`lower`, `upper`].

    Attributes
    ----------
    gain, lower, upper : float
        The middle of the bounds, and the bounds.
    values : array of float
        The relative values h, with h[0] = 0. They satisfy gain + h = Th to within the width of the bounds.
    policy : array of int
        An action for each state.
    iterations, sweeps, evaluations : int
        The full backups, the passes under one policy, and the policies that were evaluated exactly.
    """

    gain: float
    lower: float
    upper: float
    policy: NDArray[np.int64]
    values: NDArray[np.float64]
    iterations: int
    sweeps: int
    evaluations: int


@dataclass(frozen=True, eq=False)
class DiscountedSolution:
    """The least expected discounted cost from each state.

    In every state, both the optimum and the cost of `policy` lie in [`lower`, `upper`].

    Attributes
    ----------
    values, lower, upper : array of float
        The middle of the bounds, and the bounds, for each state.
    policy : array of int
        An action for each state.
    iterations, sweeps, evaluations : int
        The full backups, the passes under one policy, and the policies that were evaluated exactly.
    """

    values: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    policy: NDArray[np.int64]
    iterations: int
    sweeps: int
    evaluations: int
