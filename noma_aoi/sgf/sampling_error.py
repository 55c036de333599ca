"""How far a result may be off because the ladders and the link's tables come from finitely many draws."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.symmetric.distribution import RenewalDistribution, period_outcomes
from aoi_solvers.symmetric.model import Contention, Cycle
from aoi_solvers.symmetric.slot import mean_slot
from noma_aoi.sgf.collisions import Collisions
from noma_aoi.sgf.ladders import LadderDistribution, load_matched

CROWDED = 30  # users, beyond whom the relative error hardly changes
FEWEST_TRIES = 1e-3  # in a slot, below which it no longer changes either
FIXED_POLICIES = 24  # spaced evenly in the logarithm, so that one comes near any outage


def sampling_error(rule: str, cycle: Cycle, distribution: LadderDistribution) -> float:
    """The relative standard error of `load-matched`'s AoI, from its spread over batches of the draws."""
    cycle, means = replace(cycle, users=min(cycle.users, CROWDED)), []
    for chances, affordable in distribution.batches:
        ladders = distribution.ladders[chances > 0]
        tables = Collisions(rule, affordable, cycle.users).tables(ladders.tolist())
        levels, contention = (
            ladders.sum(1),
            Contention(tables, chances[chances > 0], np.zeros(tables.shape[:2])),
        )
        means.append(_aoi_and_outage(cycle, contention, partial(_load_matched, levels))[0])
    return _relative_error(means)


def link_sampling_errors(cycle: Cycle, batches: Sequence[Contention], outage: float) -> tuple[float, float]:
    """The relative standard errors of the AoI and the outage, for the `fixed:P` with about this `outage`.

    The errors depend on how many users try, which the outage tells.
    """

    def fixed(batch: Contention, p: float) -> tuple[float, float]:
        return _aoi_and_outage(cycle, batch, lambda waiting, sides: np.full(len(waiting), p))

    choices = np.geomspace(1, FEWEST_TRIES / cycle.users, FIXED_POLICIES)
    p = min(choices, key=lambda p: abs(fixed(batches[0], p)[1] - outage))
    aois, outages = zip(*(fixed(batch, p) for batch in batches), strict=True)
    return _relative_error(aois), _relative_error(outages)


def _relative_error(means: Sequence[float]) -> float:
    if not np.isfinite(means).all():
        return np.inf
    return float(np.std(means, ddof=1) / np.mean(means) / np.sqrt(len(means))) if any(means) else 0.0


def _load_matched(levels: NDArray, waiting: NDArray, sides: NDArray) -> NDArray:
    return load_matched(levels[sides], waiting)


def _aoi_and_outage(
    cycle: Cycle, contention: Contention, decide: Callable[[NDArray, NDArray], NDArray]
) -> tuple[float, float]:
    """Of the policy whose probabilities are `decide(waiting, sides)`."""
    by_number = mean_slot(contention, np.arange(cycle.users + 1), decide)
    outcomes, outage = period_outcomes(cycle, lambda phase, waiting: by_number.at(waiting))
    return RenewalDistribution(cycle, outcomes, 1.0).means[0], outage
