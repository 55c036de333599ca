"""The interface of a Bellman backup on a grid of ages, without any matrix."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.backups.planes import make_workspace
from aoi_solvers.ages.grid import Landings
from aoi_solvers.threads import thread_limit

THREADED_UPDATES = 3e5  # a smaller backup ends before a second thread has woken


class Backup(ABC):
    """V(s) <- cost(s) + discount * min over actions of (action's cost + E V(s')), on all threads.

    Values are (side states, points). Past the grid they rise by `slopes`, which are (side states, users).
    A single user gets a partner with one cell who is never delivered, so that there is always a plane.
    """

    def __init__(self, shape: tuple[int, ...], slopes: NDArray, dtype: type, updates: float) -> None:
        self._partners = int(len(shape) == 1)
        shape = (1,) * self._partners + shape
        self._shape, self._slopes = np.array(shape), self._with_partner(slopes)
        self._threads = range(thread_limit() if updates > THREADED_UPDATES else 1)
        self._workspaces = [make_workspace(shape, dtype) for _ in self._threads]
        self._no_decisions = np.empty(0, np.int32)

    def _with_partner(self, by_user: NDArray, axis: int = 1) -> NDArray:
        return np.insert(by_user, 0, 0, axis) if self._partners else by_user

    def prepare(self, landings: Landings) -> Landings:
        """`landings` in the form that `update` and `decide` take."""
        return Landings(self._with_partner(landings.older, 0), self._with_partner(landings.fresh))

    def update(
        self, values: NDArray, landings: Landings, action_costs: NDArray, costs: NDArray,
        discount: float = 1.0, damping: float = 0.0,
    ) -> None:  # fmt: skip
        """Back up `values` in place, keeping a share `damping` of the old ones. `costs` are by point."""
        mix = np.array([damping, 1 - damping, (1 - damping) * discount], values.dtype)
        self._run(values.reshape(-1), landings, action_costs, costs, mix, self._no_decisions)

    def decide(self, values: NDArray, landings: Landings, action_costs: NDArray) -> NDArray[np.int32]:
        """The best state-action in each state; the first of those that tie."""
        decisions, unused = np.zeros(values.shape, np.int32), np.zeros(3, values.dtype)
        self._run(values.reshape(-1), landings, action_costs, unused, unused, decisions.reshape(-1))
        return decisions

    @abstractmethod
    def _run(
        self, values: NDArray, landings: Landings, action_costs: NDArray, costs: NDArray, mix: NDArray,
        decisions: NDArray,
    ) -> None:  # fmt: skip
        """Fill `decisions` if there are any, and otherwise update `values` by `planes.write_back`."""
