"""Exact evaluation of a model's policies."""

from contextlib import suppress
from math import log
from typing import NamedTuple

import numpy as np

from aoi_solvers.ages.chain import NEGLIGIBLE, VANISHING, NotExactlySolvable
from aoi_solvers.ages.distribution import ChainDistribution
from aoi_solvers.ages.post_decision import split_slot
from aoi_solvers.ages.reachable import UNLIMITED, ReachableChain, follow_controller, follow_function
from noma_aoi.core.policy_checks import ReadsAges, repeatable, without_ages
from noma_aoi.core.system import Analysis
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.policies import ModelPolicy, TablePolicy

FIRST_TOTAL = 6  # past the ages that the cost keeps: the first cap on the sum of the ages that a policy sees
SMALL_EDGES = 1e5  # a chain up to this size is grown until its cap is reached only `VANISHING`ly often
STUCK_TOTAL, STUCK_SHARE = 200, 0.3  # at a cap this high, this much time there means a starved user
MAX_SWEEPS = 50  # over the most edges that a policy allows
EARLY_SHARE = 0.01  # of the time at the cap, above which a forecast is rough
EARLY_ERROR = 1.5  # a rough forecast is allowed to be this many times too high
SPARE_AGES = 2  # past the forecast cap, so that one more step is seldom needed


class Capped(NamedTuple):
    """A policy's chain when it sees the ages only until their cell numbers sum to `total`."""

    reachable: ReachableChain
    ages: ChainDistribution
    total: int
    at_cap: float  # the share of time in which it saw ages that had stopped growing

    @property
    def edges(self) -> int:
        return len(self.reachable.chain.targets)


def analyse(policy: ModelPolicy, discount: float) -> Analysis:
    """Raises `NotExactlySolvable` if the policy can only be simulated."""
    if isinstance(policy, TablePolicy):
        reachable = follow_controller(policy.model.tables, policy.controller, policy.max_chain_bytes)
        return analysis_of(policy, reachable, ChainDistribution(reachable.chain, discount))
    found = _follow(policy, discount)
    return analysis_of(policy, found.reachable, found.ages)._replace(
        method="capped" if found.at_cap else "exact"
    )


def analysis_of(policy: ModelPolicy, reachable: ReachableChain, ages: ChainDistribution) -> Analysis:
    model = policy.model
    details = model.details(np.bincount(reachable.sides, ages.occupancy, model.tables.sides))
    costs = model.named_costs(reachable.mean_action_costs(model.tables, ages.occupancy))
    return Analysis(ages, {**details, **policy.details}, costs=costs)


def _follow(policy: ModelPolicy, discount: float) -> Capped:
    model, choices = policy.model, policy.model.tables.choices
    if isinstance(policy, FunctionPolicy):
        with suppress(ReadsAges):
            ignoring = FunctionPolicy(model, repeatable(without_ages(policy.function, model.state_class)))
            # The ages that are needed to check its actions.
            needed = choices.delivered_age.max() + 1 if choices.offer_needs.any() else 1
            return _capped(ignoring, discount, needed, UNLIMITED)
        policy = FunctionPolicy(model, repeatable(policy.function))
    return _raise_cap(policy, discount)


def _raise_cap(policy: ModelPolicy, discount: float) -> Capped:
    """Raise a cap on the sum of the ages that the policy sees, until it is almost never reached."""
    model, age_cap = policy.model, policy.net.age_cap
    total, earlier = FIRST_TOTAL + max(cost.kept_to for cost in model.age_costs.each), None
    max_age = _compute_max_numbered_age(policy)
    while True:
        oldest = total + int(model.tables.choices.delivered_age.max()) + 1
        found = _capped(policy, discount, min(oldest, age_cap or oldest, max_age), total)
        if max_age < min(oldest, age_cap or oldest):  # single ages then stop too, before their sum does
            found = _count_stopped_ages(found, max_age)
        if found.at_cap <= (NEGLIGIBLE if found.edges > SMALL_EDGES else VANISHING):
            return found
        if total > max_age * model.tables.users:
            raise NotExactlySolvable(f"ages over {max_age} occur, whose combinations are too many to number")
        step = total
        if earlier and found.at_cap < earlier.at_cap / 2:
            needed, edges = _forecast(earlier, found)
            allowed = policy.max_edges if found.at_cap < EARLY_SHARE else EARLY_ERROR * policy.max_edges
            if edges > allowed and not age_cap:
                raise NotExactlySolvable("the ages range too widely to list the states")
            step = min(total, int(needed) + SPARE_AGES) if needed > 0 else total // 2
        stuck = total > STUCK_TOTAL and found.at_cap > STUCK_SHARE and not age_cap
        if stuck or found.edges * found.ages.sweeps > MAX_SWEEPS * policy.max_edges:
            raise NotExactlySolvable("the ages settle too slowly, if at all")
        total, earlier = total + step, found


def _compute_max_numbered_age(policy: ModelPolicy) -> int:
    """The oldest age for each user at which a chain can still number its states."""
    model, tables = policy.model, policy.model.tables
    side_count = tables.sides + split_slot(tables)[1].states
    context_count = side_count * (model.history.size if policy.reads_history else 1)
    return int((UNLIMITED / 2 / context_count) ** (1 / tables.users))


def _count_stopped_ages(found: Capped, oldest: int) -> Capped:
    """Add to `at_cap` the states in which any one age has reached `oldest`."""
    shape = [oldest] * found.reachable.chain.fresh_ages.shape[1]
    cells = np.array(np.unravel_index(found.reachable.points, shape))
    is_stopped = (cells.max(0) == oldest - 1) | (cells.sum(0) >= found.total)
    return found._replace(at_cap=float(found.ages.occupancy[is_stopped].sum()))


def _forecast(earlier: Capped, found: Capped) -> tuple[float, float]:
    """How much higher the cap must be, and the edges then. The tail is geometric; edges grow as a power."""
    decay = log(earlier.at_cap / found.at_cap) / (found.total - earlier.total)
    needed = log(2 * found.at_cap / NEGLIGIBLE) / decay  # aims at half of what is negligible
    power = log(found.edges / earlier.edges) / log(found.total / earlier.total)
    return needed, found.edges * (1 + max(needed, 0) / found.total) ** power


def _capped(policy: ModelPolicy, discount: float, oldest: int, total: int) -> Capped:
    model = policy.model
    history = model.history if policy.reads_history else None
    reachable = follow_function(model.tables, oldest, policy.decide, history, policy.max_edges, total)
    ages = ChainDistribution(reachable.chain, discount)
    stopped = sum(np.unravel_index(reachable.points, [oldest] * model.tables.users)) >= total
    return Capped(reachable, ages, total, float(ages.occupancy[stopped].sum()))
