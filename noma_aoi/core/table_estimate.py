"""The simulated cost of a solution's table on the true ages, where that is not the certified policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from math import ceil, log, sqrt

import numpy as np
from scipy.special import stdtrit

from aoi_solvers.ages.distribution import weighted
from noma_aoi.core.sampling import CONFIDENCE, chunks, sample, start_run
from noma_aoi.core.system import Policy

SLOT_COUNT = 1_000_000
MIN_EPISODE_COUNT, MAX_EPISODE_COUNT = 20, 2000  # under a discount, each from all ages at 1
NEGLIGIBLE_DISCOUNT = 1e-6  # the weight of a slot at which an episode ends


@dataclass(frozen=True, kw_only=True)
class TableEstimate:
    """The simulated performance of a solution's `table_policy`. None of it is proven.

    Attributes
    ----------
    aoi : float
        The solution's objective, which is the discounted sum under a discount.
    interval : pair of float
        Its 95% confidence interval. The upper end is infinite if the ages did not settle in the run.
    costs : dict from str to float
        The mean of each named cost in one slot of the run; empty under a discount.
    slots : int
        The number of slots recorded.
    """

    aoi: float
    interval: tuple[float, float]
    costs: Mapping[str, float]
    slots: int


def estimate_table_cost(policy: Policy, discount: float | None) -> TableEstimate:
    """The seed is fixed, so a solution gives the same estimate whenever it is loaded."""
    system, rng = policy.net.system, np.random.default_rng(0)
    if discount is not None:
        return _estimate_discounted_cost(policy, discount, rng)
    run = start_run(system, policy, rng)
    result = sample(run, SLOT_COUNT, system.weights, system.age_costs)
    low, high = map(float, result.interval)
    aoi = weighted(system.weights, result.costs)
    return TableEstimate(aoi=aoi, interval=(low, high), costs=dict(run.costs()), slots=SLOT_COUNT)


def _estimate_discounted_cost(policy: Policy, discount: float, rng: np.random.Generator) -> TableEstimate:
    """From independent episodes. The slots past an episode's end cost the mean of its second half."""
    system = policy.net.system
    length = min(1 + ceil(log(NEGLIGIBLE_DISCOUNT) / log(discount)), SLOT_COUNT // MIN_EPISODE_COUNT)
    totals = np.empty(min(SLOT_COUNT // length, MAX_EPISODE_COUNT))
    slot_weights, tail_weight = discount ** np.arange(length), discount**length / (1 - discount)
    start_ages = np.ones((1, len(system.weights)), np.int64)
    for episode in range(len(totals)):
        age_chunks = chain(
            [start_ages], chunks(start_run(system, policy, rng), length - 1, len(system.weights))
        )
        slot_costs = np.concatenate([system.age_costs(ages) @ system.weights for ages in age_chunks])
        totals[episode] = slot_weights @ slot_costs + tail_weight * slot_costs[length // 2 :].mean()
    mean, standard_error = float(totals.mean()), totals.std(ddof=1) / sqrt(len(totals))
    half_width = float(stdtrit(len(totals) - 1, (1 + CONFIDENCE) / 2) * standard_error)
    interval = mean - half_width, mean + half_width
    return TableEstimate(aoi=mean, interval=interval, costs={}, slots=length * len(totals))
