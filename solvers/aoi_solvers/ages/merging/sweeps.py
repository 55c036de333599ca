"""Sweeps on merged tables, which grow until the best policy gains next to nothing from the merging.

A trial run finds the *leak*: the share of slots in which that policy makes use of a replacement.
"""

from math import inf

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.merging.problem import MergedProblem
from aoi_solvers.ages.merging.trial_run import trial_run
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.restriction import RestrictedSweeps, Restriction, reach_of, restriction_to, rise_to_come
from aoi_solvers.ages.sensitivity import TINY

FIRST_LEAK = 3e-3  # that is allowed on a first grid
LEAK_OF_ACCURACY = 30  # later grids allow this times their relative accuracy
NEXT_LEAK = 0.7  # and at most this times the leak before
GAP_OF_ACCURACY = 8  # a bound this near to the optimum of a real restriction needs no check for a leak
LEAK_OF_SLACK = 3  # a grid with every age allows this times its relative slack
LEAST_LEAK = 2e-5  # that a run can show; below it, no replacement is allowed at any ages
LEAKING_SLOTS = 20  # that a trial run has at the leak allowed
LEAST_SLOTS = 5000


class MergedSweeps(RestrictedSweeps):
    """A sweep is followed by decisions, which may call for finer tables. The next sweep moves to those.

    If the merged tables give way to the full ones, these are plain `RestrictedSweeps`.
    """

    def __init__(
        self, restriction: Restriction | None = None, accuracy: float = inf, leak: float = FIRST_LEAK
    ) -> None:
        super().__init__(restriction, accuracy)
        self._allowed_leak, self._allowed_gap = leak, GAP_OF_ACCURACY * accuracy
        self._finer: Problem | None = None  # that the last decisions call for
        # Whether a leak has been looked for since the values last settled. A given restriction is a real
        # policy's, so there is no need unless the bound falls short of its optimum.
        self._is_checked = restriction is not None
        self._real_restriction: Restriction | None = None  # that of the last policy, which has no leak
        self._last_sweep = -inf, inf

    def on_next_grid(self, accuracy: float) -> "MergedSweeps":
        leak = min(
            LEAK_OF_ACCURACY * accuracy / max(abs(self._last_sweep[0]), accuracy),
            NEXT_LEAK * self._allowed_leak,
        )
        return MergedSweeps(self._real_restriction, accuracy, leak)

    def sweep(self, iteration: ValueIteration) -> tuple[float, float]:
        problem = iteration.problem
        if self._finer is None and self._should_decide(iteration):
            self.decide(iteration)
        if self._finer and isinstance(problem, MergedProblem):
            iteration.change_tables(self._finer, problem.rows_for(self._finer))
            self._finer, self.restriction, self._is_checked = None, None, False
            self._sweeps, self._last_sweep = 0, (-inf, inf)

        earlier, self._last_sweep = self._last_sweep, super().sweep(iteration)
        lower, slack = self._last_sweep
        if not isinstance(iteration.problem, MergedProblem):
            return lower, slack
        if self.restriction is None:
            slack = self._reduced(slack, rise_to_come(earlier, self._last_sweep), lower)
        if iteration.problem.is_exact_on(iteration.grid):  # no later grid would mend a leak
            self._allowed_leak = min(self._allowed_leak, LEAK_OF_SLACK * slack / max(abs(lower), slack, TINY))
            self._is_checked = False
        if not self._is_checked or self._falls_short(lower, slack):
            self.decide(iteration)
        return lower, inf if self._finer else slack

    def _falls_short(self, lower: float, slack: float) -> bool:
        """Whether sweeps cannot raise the bound to the restriction's optimum, as when there is a leak."""
        optimum = self._restricted_optimum
        return (
            self.restriction is not None
            and optimum is not None
            and optimum - lower > slack + self._allowed_gap
        )

    def decide(self, iteration: ValueIteration) -> NDArray:
        decisions, problem = super().decide(iteration), iteration.problem
        if isinstance(problem, MergedProblem):
            self._is_checked = self.restriction is None or self._restricted_optimum is not None
            if leaking := self._uses_if_leaking(iteration, problem, decisions):
                self._finer = problem.finer(*leaking, iteration)
                self.is_short_of_memory = self._finer is None
        return decisions

    def _uses_if_leaking(
        self, iteration: ValueIteration, problem: MergedProblem, decisions: NDArray
    ) -> tuple[NDArray, NDArray] | None:
        """The rows and state-actions that the `decisions` use, unless their leak is allowed.

        One run begins where the values rose least, since a cycle there may be what holds the bound down.
        """
        tables, starts = problem.tables, [0, iteration.slowest_side]
        if self._allowed_leak < LEAST_LEAK:
            reached = np.flatnonzero(reach_of(tables, decisions, starts=starts).is_reached)
            taken = [np.unique(decisions[row]) for row in reached]
            rows, actions = reached.repeat(list(map(len, taken))), np.concatenate(taken)
            return (rows, actions) if problem.merging.replacements(rows, actions).any() else None
        slots = max(int(LEAKING_SLOTS / self._allowed_leak), LEAST_SLOTS)
        rows, actions, shares = trial_run(tables, iteration.grid, decisions, problem.discount, starts, slots)
        leak = shares[problem.merging.replacements(rows, actions)].sum()
        return (rows, actions) if leak > self._allowed_leak else None

    def policy(self, iteration: ValueIteration) -> tuple[NDArray, NDArray | None]:
        """A real policy must not count on replacements. So it follows a few backups that penalise them."""
        problem = iteration.problem
        if not isinstance(problem, MergedProblem):
            decisions = self.decide(iteration)
            self._real_restriction = self.restriction
            return decisions, None
        iteration.release()
        penalised = ValueIteration(problem, AgeGrid(iteration.grid.starts), iteration.values.copy())
        penalised.set_action_costs(float(np.ptp(iteration.values[0])) * ~problem.merging.real_actions)
        penalised.back_up(penalised.steps)
        decisions = penalised.decide()
        iteration.work += penalised.work
        del penalised  # frees its memory
        self._real_restriction = restriction_to(problem.tables, decisions)
        return problem.merging.real_decisions(decisions)
