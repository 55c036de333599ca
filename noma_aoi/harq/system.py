"""The downlink as a table model, with its own baselines and link-level simulator."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.refinement import Bounds
from noma_aoi.core.errors import TooLarge
from noma_aoi.core.results import Solution
from noma_aoi.core.system import Analysis, Goal, Measure, Policy, Run, Solved
from noma_aoi.harq.baselines import fixed_power, is_too_slow, rough_bounds
from noma_aoi.harq.coding import HarqCoding
from noma_aoi.harq.curve_ends import open_ends
from noma_aoi.harq.link_level import LinkRun
from noma_aoi.harq.model import HarqModel
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import MAX_USERS
from noma_aoi.harq.sensitivity import with_sensitivity
from noma_aoi.harq.time_sharing import TimeSharing, TimeSharingRun
from noma_aoi.harq.unlisted import UnlistedPolicy, UnlistedRun
from noma_aoi.harq.vocabulary import OTHER_SCHEMES
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.policies import ModelPolicy
from noma_aoi.model.system import ModelSystem


class HarqSystem(ModelSystem):
    net: HarqParameters
    model: HarqModel
    other_schemes = OTHER_SCHEMES
    how_to_add_costs = "Every slot has the full power, unless total_levels allows other sums."

    def __init__(self, net: HarqParameters) -> None:
        super().__init__(net, net.weights)
        self.extrapolates = net.bler_table is not None and bool(open_ends(net.bler_rows))

    def compile(self, memory: float) -> HarqModel:
        return HarqModel(self.net, self.weights, memory)

    @cached_property
    def coding(self) -> HarqCoding:
        return HarqCoding(self.model)

    @property
    def cost_names(self) -> tuple[str, ...]:
        return ("power",) if self.net.total_levels else ()

    @property
    def baselines(self) -> tuple[str, ...]:
        net = self.net
        serves_all = 0 not in net.totals and (net.serve == "all" or net.users == 1)
        if net.max_rounds == 1 and serves_all:  # there is then one side state
            return "fixed-power", *self.greedy_baselines, "randomized"
        return "fixed-power", *self.greedy_baselines

    def named_policy(self, name: str, at_most: Mapping[str, float]) -> Policy:
        if name in self.other_schemes:
            return TimeSharing(self.net, name == "paired", at_most)
        if name == "fixed-power":
            return fixed_power(self.model, at_most)
        return super().named_policy(name, at_most)

    def adopt(self, function: Callable[[Any], Any]) -> Policy:
        if isinstance(function, TimeSharing):  # it has no actions to carry over, so it is solved anew
            return TimeSharing(self.net, function.paired, function.at_most if self.net.total_levels else {})
        if isinstance(function, UnlistedPolicy):
            function = function.function
        try:
            return super().adopt(function)
        except TooLarge:
            if isinstance(function, FunctionPolicy):
                function = function.function
            if isinstance(function, Policy) or self.net.users > MAX_USERS:
                raise
            return UnlistedPolicy(self.net, function)

    def view(self, policy: Any, best: Solution | None) -> Any:
        from noma_aoi.harq.view import HarqView  # pandas is slow to import

        self.compiled()  # a view needs the tables, so this refuses a function that can only be simulated
        return HarqView(policy, best)

    def optimise_on_grid(self, goal: Goal) -> Bounds[Solved]:
        if goal.discount == 1 and not goal.at_most and is_too_slow(self.model):
            return rough_bounds(self.model, goal.tol)
        return super().optimise_on_grid(goal)

    def checked(self, result: Any, measure: Measure) -> Any:
        return with_sensitivity(self.net, result, measure) if self.extrapolates else result

    def analyse(self, policy: Policy, discount: float) -> Analysis:
        if isinstance(policy, TimeSharing):
            return policy.analyse(discount)
        if isinstance(policy, UnlistedPolicy):
            raise NotExactlySolvable("the network has too many states and actions to list")
        return super().analyse(policy, discount)

    def run(self, policy: Policy, rng: np.random.Generator, link_level: bool) -> Run:
        if isinstance(policy, TimeSharing):
            return TimeSharingRun(policy, rng, link_level)
        if isinstance(policy, UnlistedPolicy):
            return UnlistedRun(policy, rng, link_level)
        assert isinstance(policy, ModelPolicy)
        return LinkRun(self.model, policy, rng) if link_level else super().run(policy, rng, False)
