"""The solver's loop: raise a lower bound on one grid, evaluate its policy exactly, and refine the grid."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Generic, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable

P = TypeVar("P", covariant=True)
T = TypeVar("T")
NOISE = 1e-8  # the relative accuracy to which a policy's cost is computed, at worst
STALL = 200  # sweeps without progress after which a lower bound is taken as settled
PROGRESS = 0.999  # the factor by which the slack must fall for that
# Sweeps stop at an *aim*: a slack, relative to the lower bound, that is small beside the grid's own error.
EXACT_AIM = 1 / 2  # of tol, on a grid that has no error
FIRST_AIM, LEAST_FIRST_AIM = 1 / 5, 0.002  # of tol; a first grid seldom does better than 1%
FINER_AIM, AIM_OF_WIDTH = 1 / 4, 1 / 15  # of tol, and of the width that the grid before left
TIGHTER_AIM = 1 / 5  # of the present slack, when that is most of the width
EXACT_SLACK_FRACTION = 1e-3  # of the width; on a grid that has no error, a smaller slack is not its cause
LEAST_GROWTH = 3  # of the work, that a finer grid is taken to need


@dataclass
class Resources:
    """Bytes of memory, and work. Work is counted, not timed; a unit is about a second on two cores."""

    memory: float
    work: float


class Infeasible(ValueError):
    """No policy keeps the mean of `weights` · costs below `least`, which is more than the budgets allow."""

    def __init__(self, weights: NDArray, least: float) -> None:
        super().__init__(f"the budgets cannot be met: the costs weighted by {weights} are at least {least:g}")
        self.weights, self.least = weights, least


class Starved(ValueError):
    """Under every policy within any budgets, a user whose cost keeps rising may never be delivered."""

    def __init__(self, user: int) -> None:
        super().__init__(f"within the budgets, user {user + 1} is never delivered")


class Relaxation(Protocol[P]):
    """An easier problem on one grid, whose optimum is a lower bound. Its methods deduct the work they do."""

    @property
    def size(self) -> int:
        """The number of states."""

    @property
    def exact(self) -> bool:
        """Whether the relaxation is the problem itself."""

    def sweep(self) -> tuple[float, float]:
        """Iterate once. Returns a proven lower bound, and the *slack*: how far more sweeps could raise it."""

    def candidate(self) -> tuple[float, P]:
        """The exact cost of the policy that the values suggest, and that policy."""

    def refined(self, width: float, goal: float, growth: float) -> "Relaxation[P] | None":
        """A finer one that should cut `width` towards `goal`. The work left is `growth` times this one's.

        Returns None if there is none within that work and the memory. Ends the use of this relaxation.
        """


class Step(NamedTuple):
    """Where a solve stands."""

    lower: float
    upper: float
    states: int


Progress = Callable[[Step], None]


@dataclass(frozen=True)
class Bounds(Generic[P]):
    """`lower` <= the optimum <= `upper`, the cost of `policy`."""

    lower: float
    upper: float
    policy: P
    limit: str | None = None  # what ended refinement early: "work", "memory", "mixing" or "precision"

    @staticmethod
    def create(lower: float, upper: float, policy: T, limit: str | None) -> "Bounds[T]":
        """Bounds in which `lower` may exceed `upper` by rounding alone."""
        if not lower <= upper * (1 + NOISE):
            raise ArithmeticError(f"internal error: a policy's cost {upper!r} is below the bound {lower!r}")
        return Bounds(float(min(lower, upper)), upper, policy, limit)

    def is_within(self, tol: float) -> bool:
        return self.upper - self.lower <= tol * self.lower


def refine(
    relaxation: Relaxation[P],
    tol: float,
    resources: Resources,
    progress: Progress | None = None,
    prefer_last: bool = False,
) -> Bounds[P]:
    """Refine until the width is at most `tol` times the lower bound, or the resources end.

    With `prefer_last`, the last values always give a policy, and it wins a tie with an earlier one.
    Raises `NotExactlySolvable` if not even the first policy can be evaluated.
    """
    best = _Best[P](tol, resources, progress, prefer_last)
    aim = EXACT_AIM * tol if relaxation.exact else max(FIRST_AIM * tol, LEAST_FIRST_AIM)
    work_at_start = resources.work
    while True:
        try:
            lower, slack, stalled = best.raise_lower(relaxation, aim)
        except NotExactlySolvable as error:  # a search for prices evaluates policies too
            if best.policy is None:
                raise
            return best.bounds(None if best.converged else error.limit)
        if limit := best.try_candidate(relaxation):
            return best.bounds(limit)
        width = best.upper - best.lower
        if best.converged:
            return best.bounds(None)
        if resources.work <= 0:
            return best.bounds("work")
        is_slack_relevant = relaxation.exact and (width == inf or slack > EXACT_SLACK_FRACTION * width)
        if not stalled and slack > 0 and (is_slack_relevant or slack > width / 2):
            aim = TIGHTER_AIM * slack / max(lower, width)
            continue
        if relaxation.exact:
            return best.bounds("precision")

        growth = resources.work / max(work_at_start - resources.work, 1e-9)
        finer = relaxation.refined(min(width, best.lower) if best.lower else width, tol * best.lower, growth)
        if finer is None:
            return best.bounds("work" if growth < LEAST_GROWTH else "memory")
        if finer is not relaxation:
            work_at_start = resources.work
        relaxation, relative_width = finer, 1.0 if width == inf else width / best.upper
        aim = EXACT_AIM * tol if finer.exact else max(FINER_AIM * tol, AIM_OF_WIDTH * relative_width)


class _Best(Generic[P]):
    """The best bounds and the best policy so far, so that the interval never widens."""

    def __init__(
        self, tol: float, resources: Resources, progress: Progress | None, prefer_last: bool
    ) -> None:
        self.tol, self.resources, self.progress, self.prefer_last = tol, resources, progress, prefer_last
        self.lower, self.upper = 0.0, inf  # no age costs less than nothing
        self.policy: P | None = None

    @property
    def converged(self) -> bool:
        return self.upper - self.lower <= self.tol * self.lower

    def raise_lower(self, relaxation: Relaxation[P], aim: float) -> tuple[float, float, bool]:
        """Sweep until `aim` is met. Returns the last lower bound and slack, and whether sweeps stalled."""
        least_slack, idle_sweeps = inf, 0
        while True:
            lower, slack = relaxation.sweep()
            self.lower, idle_sweeps = max(self.lower, lower), idle_sweeps + 1
            if slack < PROGRESS * least_slack:
                least_slack, idle_sweeps = slack, 0
            self._report(relaxation)
            stalled = idle_sweeps > STALL
            if slack <= aim * max(lower, 0) or stalled or self.resources.work <= 0 or self.converged:
                return lower, slack, stalled

    def try_candidate(self, relaxation: Relaxation[P]) -> str | None:
        """Keep the relaxation's policy if it is better. Returns the limit that it met, if any."""
        if self.prefer_last or not self.converged:
            try:
                cost, policy = relaxation.candidate()
            except NotExactlySolvable as error:
                if self.policy is None:
                    raise
                return None if self.converged else error.limit
            ties = cost <= min(self.upper * (1 + NOISE), self.lower * (1 + self.tol))
            if self.policy is None or cost < self.upper or (self.prefer_last and ties):
                self.upper, self.policy = cost, policy
        self._report(relaxation)
        return None

    def _report(self, relaxation: Relaxation[P]) -> None:
        if self.progress:
            self.progress(Step(min(self.lower, self.upper), self.upper, relaxation.size))

    def bounds(self, limit: str | None) -> Bounds[P]:
        assert self.policy is not None
        return Bounds.create(self.lower, self.upper, self.policy, limit)
