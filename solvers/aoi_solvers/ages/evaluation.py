"""The exact costs of a solver's candidate policies, within its memory and work."""

from typing import NamedTuple

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.distribution import ChainDistribution, horizon, weighted
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.problem import EDGES_PER_WORK, Problem
from aoi_solvers.ages.reachable import ReachableChain, follow_controller

FIRST_MARGIN, MARGIN_GROWTH = 1.15, 1.3  # on the memory planned for a chain, and after each that did not fit
BYTES_PER_VISIT = 10  # a chain's memory for each visit in a sweep, roughly
SEARCH_SWEEPS = 50  # finding a chain and its classes costs as much as this many sweeps over it


class Evaluated(NamedTuple):
    """A controller, with its chain and the distribution on it."""

    controller: Controller
    reachable: ReachableChain
    ages: ChainDistribution

    @property
    def work(self) -> float:
        """What has been spent on it so far."""
        return self.reachable.chain.sweep_visits * (self.ages.sweeps + SEARCH_SWEEPS) / EDGES_PER_WORK


class Evaluator:
    """Chains take most of a solve's memory, so only the `last` one is kept."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.tables = problem.tables
        self.last: Evaluated | None = None
        self.work = 0.0  # spent so far
        self.margin = FIRST_MARGIN
        self.fitted_counters: AgeGrid | None = None  # those of the last chain that fitted into its memory

    def follow(self, controller: Controller, memory: float) -> Evaluated:
        """A controller's chain. Its linear systems are solved when they are needed; then call `charge`."""
        problem, self.last = self._problem, None
        try:
            reachable = follow_controller(problem.tables, controller, memory)
        except NotExactlySolvable:
            self.margin *= MARGIN_GROWTH
            self._spend(
                min(max(memory, 0), problem.resources.memory)
                / BYTES_PER_VISIT
                * SEARCH_SWEEPS
                / EDGES_PER_WORK
            )
            raise
        self.fitted_counters = controller.counters
        ages = ChainDistribution(reachable.chain, problem.discount, problem.max_visits)
        self.last = Evaluated(controller, reachable, ages)
        return self.last

    def charge(self, evaluated: Evaluated) -> None:
        self._spend(evaluated.work)

    def _spend(self, work: float) -> None:
        self.work += work
        self._problem.resources.work -= work

    def cost(self, controller: Controller, memory: float) -> float:
        """The exact objective. Raises `NotExactlySolvable` if its chain needs over `memory` bytes."""
        problem, evaluated = self._problem, self.follow(controller, memory)
        mean = weighted(problem.tables.weights, evaluated.ages.user_costs(problem.costs))
        self.charge(evaluated)
        return mean * horizon(problem.discount)

    def recall(self, controller: Controller) -> Evaluated:
        """The chain of a controller that was evaluated before."""
        if self.last and self.last.controller.decisions is controller.decisions:
            return self.last._replace(controller=controller)
        return self.follow(controller, float("inf"))
