"""Brings the values on a grid without a clock to the fixed point of the Bellman equation."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.problem import EDGES_PER_WORK
from aoi_solvers.ages.restriction import RestrictedSweeps
from aoi_solvers.elimination import MAX_OPERATIONS, OPERATIONS_PER_BAND_UPDATE, FillLimitError

CONVERGED_SLACK = 1e-11  # relative to the lower bound
TYPICAL_EVALUATIONS = 5  # of policies, in one run of policy iteration
OPERATION_MARGIN = 4  # on the estimated work of one evaluation, beyond which it is abandoned
BYTES_PER_NON_ZERO = 100  # of the sparse matrix, with the copies that are made while it is built
EVALUATION_OVERHEAD, STATES_PER_WORK, FILL_PER_WORK = 3e-3, 3e6, 1e8  # the work of one evaluation


class FixedPointSweeps(RestrictedSweeps):
    """The first sweep on a grid, or at new prices, solves the grid's problem. Later ones are plain.

    Value iteration is faster where the chain mixes well. Once it has taken the work that policy iteration
    should take, policy iteration takes over on this grid and the later ones. Unless these sweeps are the
    `last_resort`, that is abandoned if it takes far more. The sweeps then report no slack, so that the solver
    moves on to another kind of grid.
    """

    def __init__(self, last_resort: bool, is_slow: bool = False) -> None:
        super().__init__()
        self._last_resort, self._is_slow, self._is_converged = last_resort, is_slow, False

    def forget_bounds(self) -> None:
        self._is_converged = False

    def on_next_grid(self, accuracy: float) -> "FixedPointSweeps":
        return FixedPointSweeps(self._last_resort, self._is_slow)

    def policy(self, iteration: ValueIteration) -> tuple[NDArray, None]:
        return iteration.decide(), None

    def sweep(self, iteration: ValueIteration) -> tuple[float, float]:
        if self._is_converged:
            return iteration.sweep()
        self._is_converged, evaluation_work = True, _estimate_work(iteration)
        allowance = TYPICAL_EVALUATIONS * (EVALUATION_OVERHEAD if self._last_resort else evaluation_work)
        work_limit = iteration.work + (0 if self._is_slow else max(allowance, evaluation_work))
        while True:
            lower, slack = iteration.sweep()
            if slack <= CONVERGED_SLACK * abs(lower) or iteration.problem.resources.work <= 0:
                return lower, slack
            if iteration.work > work_limit:
                break
        max_operations = (
            MAX_OPERATIONS if self._last_resort else OPERATION_MARGIN * evaluation_work * EDGES_PER_WORK
        )
        self._is_slow = not self.is_short_of_memory and _try_policy_iteration(iteration, max_operations)
        self.is_short_of_memory = not self._is_slow
        return iteration.sweep() if self._is_slow else (lower, 0.0)


def _estimate_work(iteration: ValueIteration) -> float:
    """Of one exact evaluation. An eliminated state leads to at most the states with one value of the longest
    axis, and seldom to more than that axis has cells.
    """
    state_count, longest_axis = iteration.values.size, max(iteration.grid.shape)
    fill = state_count * min(state_count / longest_axis, 2 * longest_axis)
    return EVALUATION_OVERHEAD + state_count / STATES_PER_WORK + fill / FILL_PER_WORK


def _try_policy_iteration(iteration: ValueIteration, max_operations: float) -> bool:
    """Replace the values by those of policy iteration, if memory and each evaluation's operations allow."""
    # The sparse solvers are slow to import, and a model that mixes well never needs them.
    from aoi_solvers.ages.interpolation import build_interpolated_mdp, count_non_zeros, order_states
    from aoi_solvers.interpolated import solve_by_policy_iteration

    problem, grid, values = iteration.problem, iteration.grid, iteration.values.reshape(-1)
    if count_non_zeros(problem.tables, grid) * BYTES_PER_NON_ZERO > iteration.spare_memory:
        return False
    if (
        OPERATIONS_PER_BAND_UPDATE * (grid.size / max(grid.shape)) ** 3 > max_operations
    ):  # a dense block of entries
        return False
    mdp, order = (
        build_interpolated_mdp(problem, grid, iteration.action_costs),
        order_states(problem.tables.sides, grid),
    )
    try:
        result = solve_by_policy_iteration(mdp, problem.discount, values[order], max_operations)
    except FillLimitError:
        return False
    values[order] = result.values - np.median(result.values)  # values around 0 are rounded least
    iteration.restart()
    iteration.spend(result.evaluation_count * _estimate_work(iteration) / iteration.backup_work)
    return True
