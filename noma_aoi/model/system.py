"""A table model behind the interface that `solve`, `evaluate` and `simulate` use."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.merging.problem import coarsest_merging
from aoi_solvers.ages.optimum import optimise
from aoi_solvers.ages.problem import Problem, least_memory
from aoi_solvers.ages.refinement import NOISE, Bounds, Step
from aoi_solvers.ages.tables import MAX_BITS, MAX_JOINT_USERS
from noma_aoi.core.batch import Rule
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.observing import Observer
from noma_aoi.core.parameters import choice
from noma_aoi.core.system import (
    MEMORY_GB,
    NO_COSTS,
    WORK,
    Analysis,
    Goal,
    Network,
    Policy,
    Run,
    Solved,
    System,
)
from noma_aoi.model.batch import Coding, LearnedPolicy, ModelBatch
from noma_aoi.model.compiled import MANY_JOINT_AGES, CompiledModel
from noma_aoi.model.evaluation import analyse, analysis_of
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.policies import Borrowed, IndexPolicy, MaxWeight, ModelPolicy, TablePolicy, restored
from noma_aoi.model.simulator import ModelRun

if TYPE_CHECKING:
    from aoi_solvers import TabularMDP
    from aoi_solvers.decomposition.bound import Decomposed

TOO_MANY_AGES = (
    "The users' ages are too many to follow jointly, so the lower bound treats each user apart, "
    "and more effort narrows the interval only a little."
)
FEW_USERS = 6
NARROW = 0.005  # no baseline can beat the policy of such an interval by more than a run's noise


class ModelSystem(System):
    """A subclass says how its model is compiled, and may add baselines and a link-level simulator."""

    def __init__(self, net: Network, weights: tuple[float, ...] | None) -> None:
        super().__init__(net, np.array(weights or [1 / net.users] * net.users))
        self._model: CompiledModel | None = None

    @abstractmethod
    def compile(self, memory: float) -> CompiledModel:
        """Build the tables. Raises `TooLarge`, before taking them, if they need over `memory` bytes."""

    def compiled(self, memory: float = MEMORY_GB * 1e9) -> CompiledModel:
        self._model = self._model or self.compile(memory)
        return self._model

    @property
    def model(self) -> CompiledModel:
        return self.compiled()

    @property
    def cost_names(self) -> tuple[str, ...]:
        return self.model.cost_names

    @property
    def baselines(self) -> tuple[str, ...]:
        return (*self.greedy_baselines, *(["randomized"] if self.model.tables.sides == 1 else []))

    @property
    def greedy_baselines(self) -> tuple[str, ...]:
        """With few users `index` is there for the asking, but it would slow a table of baselines."""
        return ("max-weight", "index") if self.net.users > FEW_USERS else ("max-weight",)

    def baseline(self, name: str, at_most: Mapping[str, float] = NO_COSTS) -> Policy:
        names = dict.fromkeys((*self.baselines, "index", "randomized", *self.other_schemes))
        return self.named_policy(choice(*names)("policy", name), at_most)

    def named_policy(self, name: str, at_most: Mapping[str, float]) -> Policy:
        if name == "max-weight":
            return MaxWeight(self.model)
        if name == "index":
            return IndexPolicy(self.model, self.decomposed.index)
        from noma_aoi.model.randomized import randomized  # scipy.optimize is slow to import

        return randomized(self.model, self._by_column(at_most))

    @cached_property
    def decomposed(self) -> "Decomposed":
        """The many-user bound, and the values of its index policy."""
        from aoi_solvers.decomposition.bound import TooManyMoves, decompose  # small models never need it

        try:
            return decompose(self.model.tables, self.model.age_costs)
        except TooManyMoves as error:
            raise TooLarge(
                f"The model is too large for the many-user bound: {error}. {self.model.smaller}."
            ) from None

    def _by_column(self, at_most: Mapping[str, float]) -> dict[int, float]:
        return {self.cost_names.index(name): limit for name, limit in at_most.items()}

    def adopt(self, function: Callable[[Any], Any]) -> Policy:
        if isinstance(function, Policy) and not (
            isinstance(function, ModelPolicy) and function.model.state_class is self.model.state_class
        ):
            raise self.refuse_foreign(function)
        if isinstance(function, ModelPolicy) and self.model.numbers_alike(function.model):
            if isinstance(function, TablePolicy):
                return type(function)(self.model, function.controller)
            if not isinstance(function, FunctionPolicy):
                return Borrowed(self.model, function)
        return FunctionPolicy(self.model, function)

    def optimise(self, goal: Goal) -> Bounds[Solved]:
        """The grid solver, if it has a chance. Unless it ends narrow, the many-user bound and baselines."""
        model = self.compiled(goal.resources.memory)
        is_past_the_grid = model.joint_ages > MANY_JOINT_AGES * max(goal.resources.work / WORK, 1)
        if is_past_the_grid and (decomposed := self._decompose(goal)):
            try:
                return self._improved(None, decomposed, goal)
            except InputError:  # the grid solver needs no run, and so may yet give an upper bound
                if self.net.users > MAX_JOINT_USERS:
                    raise
        try:
            found = self.optimise_on_grid(goal)
        except (TooLarge, NotExactlySolvable):
            decomposed = self._decompose(goal)
            if not decomposed or decomposed.lower <= self.age_costs.least(self.weights):
                raise  # a bound that says nothing is of less use than the advice
            return self._improved(None, decomposed, goal)
        is_narrow = found.limit is None or found.upper - found.lower <= NARROW * found.lower
        return found if is_narrow else self._improved(found, self._decompose(goal), goal)

    def _decompose(self, goal: Goal) -> "Decomposed | None":
        """None if the many-user bound cannot serve, which is an error if the grid solver cannot either."""
        from aoi_solvers.decomposition.bound import needed_memory

        needed, memory = self.model.nbytes + needed_memory(self.model.tables), goal.resources.memory
        try:
            if goal.at_most or goal.discount < 1:
                raise TooLarge(
                    f"With budgets or a discount the solver takes at most {MAX_JOINT_USERS} users, "
                    f"not {self.net.users}."
                )
            if needed > memory:
                raise TooLarge(
                    f"The tables and the many-user bound need {needed / 1e9:.3g} GB, over the budget of "
                    f"{memory / 1e9:g} GB. {self.model.smaller}, or raise memory_gb."
                )
            return self.decomposed
        except TooLarge:
            if self.net.users > MAX_JOINT_USERS:
                raise
            return None

    def _improved(
        self, on_grid: Bounds[Solved] | None, decomposed: "Decomposed | None", goal: Goal
    ) -> Bounds[Solved]:
        """The better of the two lower bounds, and the best of the grid's policy and the baselines."""
        from noma_aoi.model.selection import Selection

        lower, policies = max(each.lower for each in (on_grid, decomposed) if each), {}
        for name in self.baselines:
            with suppress(InputError):  # a baseline may not exist for these actions or budgets
                if name != "index":
                    policies[name] = self.baseline(name, goal.at_most)
        selection = Selection(self, self.model.tables, goal, lower, on_grid)
        if decomposed:
            goal.progress(Step(min(lower, selection.upper), selection.upper, decomposed.states))
            policies["index"] = self.baseline("index")
        upper, solved = selection.best_of(policies)
        if solved is None:
            raise InputError(
                f"The optimum is at least {lower:.4g}, but no policy's ages settle within "
                f"{selection.most_slots:,} slots. Raise effort, or make deliveries less rare."
            )
        if lower > upper * (1 + NOISE) + NOISE:
            raise ArithmeticError(f"internal error: a policy's cost {upper!r} is below the bound {lower!r}")
        limit = on_grid.limit if on_grid else TOO_MANY_AGES
        return Bounds(min(lower, upper), upper, solved, None if upper - lower <= goal.tol * lower else limit)

    def optimise_on_grid(self, goal: Goal) -> Bounds[Solved]:
        """Follow all users' ages jointly."""
        model, resources = self.compiled(goal.resources.memory), goal.resources
        if self.net.users > MAX_JOINT_USERS:
            raise TooLarge(f"The grid solver takes at most {MAX_JOINT_USERS} users, not {self.net.users}.")
        merging = None if goal.at_most else coarsest_merging(model.tables)
        taken = model.nbytes + (merging.hierarchy.nbytes if merging else 0)
        needed = least_memory(merging.tables if merging else model.tables, model.age_costs) + taken
        if needed > resources.memory:
            self.refuse_size(needed, resources.memory, model.smaller)
        left = replace(resources, memory=resources.memory - taken)
        problem = Problem(model.tables, model.age_costs, goal.discount, left)
        found = optimise(problem, goal.tol, self._by_column(goal.at_most), goal.progress)
        controller, reachable, ages = found.policy
        policy = TablePolicy(model, controller)
        prices = {name: float(controller.prices[self.cost_names.index(name)]) for name in goal.at_most}
        analysis = analysis_of(policy, reachable, ages)
        return Bounds(found.lower, found.upper, Solved(policy, analysis, prices), found.limit)

    def refuse_size(self, needed: float, memory: float, smaller: str) -> None:
        shorter = ", shorten the deadline or penalty table" if self.net.deadline or self.net.penalty else ""
        raise TooLarge(
            f"The tables and the coarsest grid of ages need {needed / 1e9:.3g} GB, over the budget of "
            f"{memory / 1e9:g} GB. {smaller}{shorter}, or raise memory_gb."
        )

    def analyse(self, policy: Policy, discount: float) -> Analysis:
        assert isinstance(policy, ModelPolicy)
        if self.net.users > MAX_JOINT_USERS:
            raise NotExactlySolvable(f"the ages of over {MAX_JOINT_USERS} users are too many to list jointly")
        return analyse(policy, discount)

    def run(self, policy: Policy, rng: np.random.Generator, link_level: bool) -> Run:
        assert isinstance(policy, ModelPolicy)
        if link_level:
            raise InputError(f"{self.net.name} has no link-level simulator: leave link_level out.")
        return ModelRun(policy, rng)

    def restore(self, arrays: Mapping[str, NDArray]) -> Policy:
        return restored(self.model, arrays)

    def mdp(self) -> "TabularMDP":
        from noma_aoi.model.explicit import explicit_mdp  # solving never needs it

        return explicit_mdp(self.model)

    @property
    @abstractmethod
    def coding(self) -> Coding:
        """How a learner sees the states and numbers the actions."""

    def batch(self, count: int, rng: np.random.Generator) -> ModelBatch:
        if self.net.users > MAX_BITS:
            raise TooLarge(f"An environment has at most {MAX_BITS} users, not {self.net.users}.")
        return ModelBatch(self.coding, count, rng)

    def learned_policy(self, rule: Rule, observer: Observer | None = None) -> Policy:
        return LearnedPolicy(self.coding, rule, observer)
