"""The uplink behind the shared interface."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers import TabularMDP
from aoi_solvers.ages.refinement import Bounds
from noma_aoi.core.batch import Rule
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import Observer
from noma_aoi.core.policy_checks import memory_of
from noma_aoi.core.results import Solution
from noma_aoi.core.system import NO_COSTS, Analysis, Goal, LearnedNotes, Network, Policy, Run, Solved, System
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.analysis import analyse
from noma_aoi.sgf.batch import AccessBatch, LearnedAccessPolicy
from noma_aoi.sgf.explicit import explicit_mdp
from noma_aoi.sgf.optimum import optimise
from noma_aoi.sgf.parameters import OUTAGE, SgfParameters
from noma_aoi.sgf.policies import (
    AgeIndependentPolicy,
    Baseline,
    Borrowed,
    FunctionPolicy,
    SgfPolicy,
)
from noma_aoi.sgf.simulator import SgfRun
from noma_aoi.sgf.solved import CountingPolicy, GridPolicy, restore
from noma_aoi.sgf.vocabulary import BASELINES


class SgfSystem(System):
    net: SgfParameters
    baselines = BASELINES
    cost_names = (OUTAGE,)
    learned_notes = LearnedNotes(
        used="The AoI is with the agent's learned beams; its actions are compared with the best on those.",
        unused="The agent learned its beams for other parameters, so only its access policy is scored.",
        better="They beat the solution's beams, so there is no gap: solve with max-budget beams for one.",
    )

    def __init__(self, net: SgfParameters) -> None:
        super().__init__(net, np.full(net.users, 1 / net.users))
        self.access = AccessModel(net)
        self.assumed_costs = () if self.access.is_link else (OUTAGE,)

    def link_table(self) -> bool:
        return self.net.ladders is None

    def baseline(self, name: str, at_most: Mapping[str, float] = NO_COSTS) -> Policy:
        return Baseline(self.access, name)

    def adopt(self, function: Callable[[Any], Any]) -> Policy:
        if isinstance(function, Baseline):
            return Baseline(self.access, function.spelling)
        if isinstance(function, SgfPolicy):
            mine, theirs = self.net, function.net
            if (mine.users, mine.period) != (theirs.users, theirs.period):
                raise InputError(
                    f"This policy was made for {theirs.users} users and period {theirs.period}, "
                    f"not {mine.users} and {mine.period}."
                )
            if isinstance(function, CountingPolicy):
                return function.on(mine)
            if isinstance(function, GridPolicy) and mine.age == theirs.age:  # else it would track wrong ages
                return function.on(mine)
            is_plain = not isinstance(function, FunctionPolicy | AgeIndependentPolicy)
            if is_plain and memory_of(function) is None and (mine.sees_levels or not theirs.sees_levels):
                return Borrowed(mine, function)
        elif isinstance(function, Policy):
            raise self.refuse_foreign(function)
        return FunctionPolicy(self.access, function)

    def view(self, policy: Any, best: Solution | None) -> Any:
        from noma_aoi.sgf.view import SgfView  # pandas is slow to import

        return SgfView(self.access, policy, best)

    def with_best(self, learned: Collection[str]) -> Network:
        return self.net.replace(beamformer="max-budget") if "beamformer" in learned else self.net

    def optimise(self, goal: Goal) -> Bounds[Solved]:
        return optimise(self.access, goal)

    def analyse(self, policy: Any, discount: float) -> Analysis:
        return analyse(self.access, policy, discount)

    def delivered(self, before: NDArray, after: NDArray, first_slot: int) -> NDArray:
        phases = (first_slot + np.arange(len(before))) % self.net.period
        return (after <= before) & (before > phases[:, None])  # under `hold`, an age also stays without one

    def run(self, policy: Any, rng: np.random.Generator, link_level: bool) -> Run:
        return SgfRun(self.access, policy, rng, link_level)

    def restore(self, arrays: Mapping[str, NDArray]) -> Policy:
        return restore(self.access, arrays)

    def mdp(self, probabilities: int = 101) -> TabularMDP:
        return explicit_mdp(self.access, probabilities)

    def batch(self, count: int, rng: np.random.Generator) -> AccessBatch:
        return AccessBatch(self.access, count, rng)

    def learned_policy(self, rule: Rule, observer: Observer | None = None) -> Policy:
        return LearnedAccessPolicy(self.access, rule, observer)
