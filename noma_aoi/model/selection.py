"""Picks the best of several policies, and bounds its cost: exactly if it can, or else by simulation."""

from collections.abc import Mapping
from copy import copy
from math import inf

import numpy as np

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.distribution import horizon, weighted
from aoi_solvers.ages.refinement import Bounds
from aoi_solvers.ages.tables import AgeTables
from noma_aoi.core.budgets import over_budget
from noma_aoi.core.messages import sentences
from noma_aoi.core.sampling import Sample, sample, start_run
from noma_aoi.core.system import NO_COSTS, WORK, Estimate, Goal, Policy, Run, Solved, System
from noma_aoi.core.text import UPPER_CONFIDENCE
from noma_aoi.model.policies import FEW_EDGES, GreedyPolicy

FIRST_SLOTS, GROWTH = 50_000, 4  # of the runs that compare the policies
RUN_SHARE = 0.06  # of the work, for the longest run; comparing takes up to as much again
TRIAL_SHARE = 0.3  # of the longest run, for one that compares
OPERATIONS_PER_WORK = 2.5e9  # each weighs one chance of delivery
OPERATIONS_PER_SLOT, OPERATIONS_PER_USER = 150, 25  # for all else in a slot
NOISE_OF_GAP, NOISE_OF_TOL = 1 / 80, 1 / 4  # a run is long enough if its half-width is within either share
FEWEST_WAITS = 1000  # for the rarest delivery; a shorter run gives no useful interval
AMPLE_TURNS = 5000  # in which each user waits that long; such a run gives a fair one
SETTLING_EFFORT = 0.25  # the most that is spent on that, if the effort is lower
RAREST = 1e-100  # stands for a chance of 0
EDGES_PER_WORK = 1e5  # of a greedy policy's chain, which then takes a small part of the work
BYTES_PER_EDGE = 200  # with the smaller chains that come before it, and the policy itself
ONLY_LOWER = (
    "The policy is {}, which can only be simulated, here for {:,} slots. So only the lower bound is proven, "
    "and the upper one is the top of a {:.1%} confidence interval."
)


class Selection:
    """The best policy so far, which is at first that of the grid solver, and the `upper` bound on its cost.

    `lower` bounds the optimum, and tells how accurate a run must be.
    """

    def __init__(
        self, system: System, tables: AgeTables, goal: Goal, lower: float, on_grid: Bounds[Solved] | None
    ) -> None:
        self.system, self.goal, self.lower = system, goal, lower
        self.best: Solved | None = on_grid.policy if on_grid else None
        self.upper = on_grid.upper if on_grid else inf
        rising = (system.weights > 0) & (system.age_costs.slopes > 0)
        wait = 1 / max(tables.best_chances[rising].min(initial=1), RAREST)
        slots_per_work = RUN_SHARE * OPERATIONS_PER_WORK / _slot_operations(tables)
        # Even at a low effort, a run is long enough for the ages to settle, if that takes only seconds.
        to_settle = min(AMPLE_TURNS * tables.users * wait, SETTLING_EFFORT * WORK * slots_per_work)
        self.most_slots = int(max(goal.resources.work * slots_per_work, to_settle, FIRST_SLOTS))
        self.can_settle = self.most_slots >= FEWEST_WAITS * wait
        spare_memory = goal.resources.memory - tables.nbytes
        self.most_edges = min(
            max(EDGES_PER_WORK * goal.resources.work, FEW_EDGES), spare_memory / BYTES_PER_EDGE
        )
        # The last run must not share its luck with those that picked its policy.
        self.trial_seed, self.last_seed = np.random.SeedSequence(0).spawn(2)

    def best_of(self, policies: Mapping[str, Policy]) -> tuple[float, Solved | None]:
        """The least upper bound, and its policy if any has one.

        Greedy policies have large chains, so they race first, and only the winner's is built.
        """
        if self.goal.at_most or self.goal.discount < 1:  # a run can prove no budget, and knows no discount
            for name, policy in policies.items():
                self._try_exactly(name, policy)
        else:
            left = {
                name: policy
                for name, policy in policies.items()
                if isinstance(policy, GreedyPolicy) or not self._try_exactly(name, policy)
            }
            if self.can_settle and (winner := self._race(left)):
                name, slots = winner
                if not self._try_exactly(name, left[name]):
                    self._try_by_simulation(name, left[name], slots)
        return self.upper, self.best

    def _try_exactly(self, name: str, policy: Policy) -> bool:
        """Keep the policy if it is better and within the budgets. Returns whether it could be evaluated."""
        system, discount = self.system, self.goal.discount
        limited = copy(policy)
        if isinstance(limited, GreedyPolicy):
            limited.max_edges = min(limited.max_edges, self.most_edges)
        try:
            analysis = system.analyse(limited, discount)
        except NotExactlySolvable:
            return False
        cost = weighted(system.weights, analysis.ages.user_costs(system.age_costs) * horizon(discount))
        if cost < self.upper and not over_budget(analysis.costs, self.goal.at_most):
            prices = self.best.prices if self.best else NO_COSTS
            self.best = Solved(policy, analysis._replace(note=f"The policy is {name}."), prices)
            self.upper = cost
        return True

    def _race(self, policies: Mapping[str, Policy]) -> tuple[str, int] | None:
        """The policy that does best in runs on the same draws, and the slots that it needs for its bound.

        The runs grow until one policy is left, or the rest are too close to matter. Returns None if no run
        can improve on the best policy so far.
        """
        names, slots, longest = list(policies), FIRST_SLOTS, int(TRIAL_SHARE * self.most_slots)
        while True:
            runs = {name: self._run(policies[name], slots, self.trial_seed)[1] for name in names}
            highest = min(self.upper, *(each.interval[1] for each in runs.values()))
            names = [name for name in names if runs[name].interval[0] <= highest]
            if not names:
                return None
            leader = min(names, key=lambda name: self._mean(runs[name]))
            mean, high = self._mean(runs[leader]), runs[leader].interval[1]
            least_noise = (high - mean) * slots / self.most_slots  # even if only rare events cause it
            if inf > least_noise > self.upper - self.lower:
                return None
            needed = self._slots_needed(mean, high, slots)
            if (len(names) == 1 and high < self.upper) or slots >= min(needed, longest):
                return leader, needed
            slots = min(GROWTH * slots, needed, longest)

    def _slots_needed(self, mean: float, high: float, slots: int) -> int:
        """For an interval that is narrow beside the gap. Its width falls with the root of the slots."""
        wanted = max(NOISE_OF_GAP * (mean - self.lower), NOISE_OF_TOL * self.goal.tol * self.lower)
        needed = slots * ((high - mean) / wanted) ** 2 if wanted > 0 else inf
        return int(np.clip(needed, FIRST_SLOTS, self.most_slots))

    def _try_by_simulation(self, name: str, policy: Policy, slots: int) -> None:
        run, found = self._run(policy, slots, self.last_seed)
        low, high = found.interval
        # A run that lies well below the proven bound has not yet met the side states that cost most.
        if high + (high - low) >= self.lower and high < self.upper:
            weights = self.system.weights
            is_starved = any(weights[user - 1] for user in found.starved)
            true_aoi = None if is_starved else weighted(weights, found.ages)
            note = sentences(ONLY_LOWER.format(name, slots, UPPER_CONFIDENCE), found.note)
            estimate = Estimate(found.costs, true_aoi, run.details(), run.costs(), note)
            self.best, self.upper = Solved(policy, estimate), max(high, self.lower)

    def _run(self, policy: Policy, slots: int, seed: np.random.SeedSequence) -> tuple[Run, Sample]:
        system = self.system
        run = start_run(system, policy, np.random.default_rng(seed))
        return run, sample(run, slots, system.weights, system.age_costs, confidence=UPPER_CONFIDENCE)

    def _mean(self, found: Sample) -> float:
        return weighted(self.system.weights, found.costs)


def _slot_operations(tables: AgeTables) -> float:
    """A greedy policy weighs each chance of delivery of each state-action that a side state offers."""
    choices = tables.choices
    offered = np.add.reduceat(np.diff(choices.set_start)[choices.offer_set], choices.offer_start[:-1])
    served = np.count_nonzero(tables.delivery_chances) / tables.state_actions
    return float(OPERATIONS_PER_SLOT + OPERATIONS_PER_USER * tables.users + offered.max() * served)
