"""Measures of age beyond the mean: distributions, peaks, deadlines and sample paths."""

from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.distribution import AgeDistribution
from noma_aoi.core.api import check_extrapolation, resolve, system_of
from noma_aoi.core.display import html_table
from noma_aoi.core.errors import TooLarge
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.parameters import optional, whole
from noma_aoi.core.sampling import SampledDistribution, chunks, start_run
from noma_aoi.core.stratified_distribution import simulate_stratified_distribution
from noma_aoi.core.summaries import figure_text, short_repr
from noma_aoi.core.system import AnyPolicy, Network

MAX_ENTRIES = 100_000_000  # of a distribution or a trace
LONGEST_DEFAULT = 100_000
USERS_SHOWN = 12  # in a notebook
NEGLIGIBLE = 1e-12
FIRST_MEANS = 30  # a geometric age passes this many times its mean with a negligible chance


@dataclass(frozen=True, eq=False)
class AgeStatistics:
    """The long-run distribution of each user's true age, whatever the network's cap or objective.

    Attributes
    ----------
    distribution : array of shape (users, ages)
        [user, a - 1] is the chance of age a.
    mean, peak : array by user
        The mean age in slots, and its mean in the slot before a delivery.
    method : {"exact", "capped", "simulated"}
        As for `evaluate`.
    """

    distribution: NDArray
    mean: NDArray
    peak: NDArray
    method: str
    _ages: AgeDistribution = field(repr=False)

    def __repr__(self) -> str:
        return short_repr("AgeStatistics", {"mean": self.mean.tolist(), "method": self.method})

    def _repr_html_(self) -> str:
        rows = [list(map(figure_text, row)) for row in zip(count(1), self.mean[:USERS_SHOWN], self.peak)]
        others = ", of the first users" if len(self.mean) > USERS_SHOWN else ""
        header = "User", "Mean age (slots)", "Mean peak age (slots)"
        return html_table(f"Ages ({self.method}){others}", rows, header)

    def exceeds(self, deadline: int) -> NDArray:
        """Each user's chance that the age is above `deadline` slots."""
        deadline = whole(0, MAX_ENTRIES // len(self.mean))("deadline", deadline)
        known = deadline <= self.distribution.shape[1]
        within = self.distribution[:, :deadline] if known else self._ages.distribution(deadline)
        return np.maximum(1 - within.sum(1), 0)


@suggesting
def age_statistics(net: Network, policy: AnyPolicy, max_age: int | None = None) -> AgeStatistics:
    """Find each user's distribution of age, mean age and mean peak age, by the methods of `evaluate`.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : any policy
        As for `evaluate`.
    max_age : int, optional
        The last age of the distribution, in slots. By default it runs until a chance of 1e-12 is left, and
        to age 100,000 at most.

    Returns
    -------
    AgeStatistics

    Examples
    --------
    >>> import noma_aoi as na
    >>> found = na.age_statistics(na.SgfNetwork(users=1, period=1, ladders=(1,)), "fixed:0.5")
    >>> found.distribution[0, :3], found.exceeds(3)
    (array([0.5  , 0.25 , 0.125]), array([0.125]))
    """
    system, rule, _ = resolve(net, policy)
    users = len(system.weights)
    last = optional(whole(1, MAX_ENTRIES // users))("max_age", max_age)
    check_extrapolation(system, rule)
    try:
        analysis = system.analyse(rule, 1.0)
        ages, means, method = analysis.ages, analysis.ages.means, analysis.method
    except NotExactlySolvable:
        ages = simulate_stratified_distribution(system, rule) or SampledDistribution(system, rule)
        means, method = ages.means, "simulated"
    distribution = ages.distribution(last) if last else _whole_distribution(ages)
    return AgeStatistics(distribution, means, ages.peaks, method, ages)


def _whole_distribution(ages: AgeDistribution) -> NDArray:
    """Double the last age until the last eighth of the ages holds a negligible chance."""
    longest, finite = min(LONGEST_DEFAULT, MAX_ENTRIES // len(ages.means)), np.isfinite(ages.means)
    last = int(min(FIRST_MEANS * ages.means[finite].max(initial=1), longest))
    while True:
        distribution = ages.distribution(last)
        tails = distribution[finite, ::-1].cumsum(1).max(0, initial=0)[::-1]
        if last == longest or tails[-(last // 8)] < NEGLIGIBLE:
            return distribution[:, : max(np.count_nonzero(tails >= NEGLIGIBLE), 1)]
        last = min(2 * last, longest)


@suggesting
def trace(
    net: Network, policy: AnyPolicy, slots: int = 200, seed: int = 0, *, link_level: bool = False
) -> NDArray:
    """Simulate a run from all ages at 1, and keep the ages of every slot.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : any policy
        As for `evaluate`.
    slots : int, default 200
        The length of the run.
    seed : int, default 0
        The same seed gives the same run.
    link_level : bool, default False
        Draw real channels and test each SINR, in place of the model's error rates.

    Returns
    -------
    array of shape (slots, users)
        The ages after each slot, in slots.

    Examples
    --------
    >>> import noma_aoi as na
    >>> na.trace(na.SgfNetwork(users=1, period=3, ladders=(1,)), "fixed:1", slots=4).ravel()
    array([1, 2, 3, 1])
    """
    users, slots = len(system_of(net).weights), whole(1)("slots", slots)
    if slots * users > MAX_ENTRIES:
        raise TooLarge(f"A trace holds at most {MAX_ENTRIES:,} ages; `simulate` takes any number of slots.")
    system, rule, _ = resolve(net, policy)
    check_extrapolation(system, rule)
    run = start_run(system, rule, np.random.default_rng(whole(0)("seed", seed)), link_level)
    return np.concatenate([chunk.copy() for chunk in chunks(run, slots, users)])
