"""The distribution of the ages in a simulation that is stratified by regime."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.distribution import AgeDistribution
from noma_aoi.core.sampling import has_random_sides, sample, start_run
from noma_aoi.core.sojourns import Sojourn, TableRun
from noma_aoi.core.stratification import StratifiedEstimate
from noma_aoi.core.system import Policy, System


class Histogram(NamedTuple):
    """One user's time at each age in a visit to a stage. Each mass spreads geometrically to older ages."""

    regime: int
    is_tail: bool
    user: int
    ages: NDArray
    masses: NDArray
    decay_rate: float = 1.0  # of that geometric distribution; 1 leaves the masses at `ages`


class StratifiedDistribution(AgeDistribution):
    def __init__(self, run: TableRun, estimate: StratifiedEstimate, histograms: list[Histogram]) -> None:
        self._means, self._histograms = estimate.means.ages[-1], histograms
        self._stage_weights = estimate.means.visit_rates.reshape(2, -1) / len(estimate.replicates.ages)
        # Deliveries take off what the slots add, so the peak follows from their rate and the fresh ages.
        tables, outcomes = run.tables, run.tables.outcomes
        rates = estimate.action_occupancy @ tables.delivery_chances
        fresh_ages = tables.expected(outcomes.success * outcomes.fresh_ages[outcomes.fresh_row])
        totals, is_served = 1 + estimate.action_occupancy @ fresh_ages - rates, np.isfinite(self._means)
        self._peaks = np.divide(totals, rates, out=np.full(tables.users, np.inf), where=is_served)

    @property
    def means(self) -> NDArray:
        return self._means

    @property
    def peaks(self) -> NDArray:
        return self._peaks

    def distribution(self, last: int) -> NDArray:
        result = np.zeros((len(self._means), last))
        for regime, is_tail, user, ages, masses, decay_rate in self._histograms:
            masses = masses * self._stage_weights[int(is_tail), regime]
            if decay_rate >= 1:
                np.add.at(result[user], ages[ages <= last] - 1, masses[ages <= last])
                continue
            for age, mass in zip(ages, masses, strict=True):
                result[user, age - 1 :] += mass * decay_rate * (1 - decay_rate) ** np.arange(last - age + 1)
        return result


def simulate_stratified_distribution(system: System, policy: Policy) -> StratifiedDistribution | None:
    """None if `simulate` would not stratify the run."""
    run, histograms = start_run(system, policy, np.random.default_rng(0)), list[Histogram]()
    if not isinstance(run, TableRun) or not has_random_sides(run.tables):
        return None

    def record_sojourn(regime: int, sojourn: Sojourn) -> None:
        histograms.extend(_build_histograms(regime, sojourn))

    strata = sample(
        run, policy.simulated_slots, system.weights, system.age_costs, observe=record_sojourn
    ).strata
    return StratifiedDistribution(run, strata, histograms) if strata else None


def _build_histograms(regime: int, sojourn: Sojourn) -> Iterator[Histogram]:
    for is_tail, stage in (False, sojourn.head), (True, sojourn.tail):
        for user, end_age in enumerate(sojourn.end_ages):
            if is_tail and sojourn.is_slow[user]:  # the age dates from the head, or from a later delivery
                rates = np.array([sojourn.exit_rate, stage.totals.delivery_rates[-1, user]])
                masses = stage.totals.duration * rates / rates.sum()
                yield Histogram(regime, is_tail, user, np.array([end_age, 1]), masses, rates.sum())
            else:
                ages, indices = np.unique(stage.ages[:, user], return_inverse=True)
                yield Histogram(regime, is_tail, user, ages, np.bincount(indices, stage.weights))
