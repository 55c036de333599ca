"""Turns a simulated run into means and a confidence interval."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import hypot, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from aoi_solvers.ages.cost import AgeCost, CostArrays, UserCosts, user_cost
from aoi_solvers.ages.distribution import AgeDistribution, weighted
from aoi_solvers.ages.tables import AgeTables
from aoi_solvers.jit import jit
from noma_aoi.core.policy_checks import forget
from noma_aoi.core.side_chain import FREQUENT_COUNT, SUFFICIENT_COUNT, SideChain
from noma_aoi.core.sojourns import TableRun
from noma_aoi.core.stratification import (
    RELAXATION_SPAN,
    Design,
    SojournObserver,
    StratifiedEstimate,
    compute_jackknife_error,
    design_strata,
    estimate_stratified,
)
from noma_aoi.core.system import Policy, Run, System

CONFIDENCE = 0.95
BATCHES = (30, 20, 10, 5)  # the most that the run is long enough for are used
PIECES = 60  # of a run, tallied apart; each number of batches divides it
BATCH_SPAN = 2  # the least length of a batch, in oldest ages; it makes batches nearly independent
WARM_UP_DIVISOR = 20  # a twentieth of the slots are run first, unrecorded
CHUNK_AGES = 2**17  # held at once, so that memory does not grow with the slots
NEGLIGIBLE_MARGIN = 0.1  # of the half-width, for the effect of the side states that a run sampled too little
ROUNDING_ERROR = 1e-7  # relative, of a mean that is computed from a chain
STRATIFIED_NOTE = "Some side states change rarely, so the simulation was stratified by them."
UNSAMPLED_NOTE = (
    "The interval is widened for side states that the run sampled too little, which take a fraction {:.2g} "
    "of the time. More slots would narrow it."
)


class Sample(NamedTuple):
    costs: NDArray  # mean, by user
    ages: NDArray  # mean, by user
    interval: tuple[float, float]
    starved: tuple[int, ...]  # users, from 1, whose age grew to a large part of the run
    note: str = ""
    strata: StratifiedEstimate | None = None  # if the run was stratified


def start_run(system: System, policy: Policy, rng: np.random.Generator, link_level: bool = False) -> Run:
    """A run from all ages at 1, in which the policy remembers nothing of earlier runs."""
    forget(policy)
    return system.run(policy, rng, link_level)


def chunks(run: Run, slots: int, users: int) -> Iterator[NDArray]:
    """The next `slots` slots of ages, a bounded number at a time."""
    size = max(CHUNK_AGES // users, 1)
    for first in range(0, slots, size):
        yield run.advance(min(size, slots - first))


def warm_up(run: Run, slots: int, users: int) -> int:
    """Run a small part of `slots` unrecorded, to forget the start. Returns how many slots that was."""
    return sum(map(len, chunks(run, slots // WARM_UP_DIVISOR, users)))


def sample(
    run: Run,
    slots: int,
    weights: NDArray,
    age_costs: UserCosts,
    report: Callable[[int, int], None] = lambda done, slots: None,
    confidence: float = CONFIDENCE,
    observe: SojournObserver | None = None,
) -> Sample:
    """The long-run means from `slots` slots after a warm-up, and an interval for the weighted cost.

    `report` is called after each chunk, with the slots recorded so far and their total. If the run has
    sampled its side states too little, as many slots again are stratified by regime, and `observe` is called
    with each sojourn. Where that is not feasible, the interval allows for what the run can have missed.
    """
    users, done = len(weights), 0
    warm_up(run, slots, users)
    lengths = np.diff(np.arange(PIECES + 1) * slots // PIECES)
    costs, ages, oldest = np.zeros((PIECES, users)), np.zeros(users), np.zeros(users)
    for piece, length in enumerate(lengths):
        for chunk in chunks(run, int(length), users):
            _tally(chunk, age_costs.arrays, costs[piece], ages, oldest)
            done += len(chunk)
            report(done, slots)
    oldest_that_counts = int(np.minimum(oldest, age_costs.flat_from)[weights > 0].max())
    builder = IntervalBuilder(weights, age_costs, confidence)
    build_interval = partial(builder.build_from_batches, costs @ weights, lengths, oldest_that_counts)
    starved = np.flatnonzero(BATCH_SPAN * min(BATCHES) * oldest > slots) + 1
    result = Sample(costs.sum(0) / slots, ages / slots, build_interval(0.0), tuple(starved.tolist()))
    if not isinstance(run, TableRun) or not has_random_sides(run.tables):
        return result

    chain, mean = SideChain(run.tables, run.action_counts, slots), weighted(weights, result.costs)
    relaxation_time = chain.compute_relaxation_time(FREQUENT_COUNT)
    margins = builder.compute_margins(mean, oldest_that_counts, *chain.compute_unsampled_time(FREQUENT_COUNT))
    tolerance = NEGLIGIBLE_MARGIN * (result.interval[1] - mean if result.interval[1] < np.inf else 0.0)
    if max(margins) <= tolerance + ROUNDING_ERROR * mean:
        return result._replace(interval=build_interval(relaxation_time))
    if design := design_strata(run, chain.label_regimes(), slots, relaxation_time):
        return _summarise_strata(estimate_stratified(run, design, age_costs, observe), design, builder)
    fraction, time = chain.compute_unsampled_time(SUFFICIENT_COUNT)
    below, above = builder.compute_margins(mean, oldest_that_counts, fraction, time)
    low, high = build_interval(chain.compute_relaxation_time(SUFFICIENT_COUNT))
    low = low - below if high < np.inf else -np.inf
    interval = builder.clip_to_cost_range(mean, low, high + above)
    return result._replace(interval=interval, note=UNSAMPLED_NOTE.format(fraction) if fraction else "")


def has_random_sides(tables: AgeTables) -> bool:
    """Whether there are side states that change at random. The downlink has none."""
    return tables.sides > 1 and tables.has_random_outcomes


@dataclass(frozen=True)
class IntervalBuilder:
    """Builds confidence intervals for the weighted cost."""

    weights: NDArray
    age_costs: UserCosts
    confidence: float

    @property
    def unseen_event_count(self) -> float:
        """The upper confidence limit for the mean of a Poisson count that was 0."""
        return -log((1 - self.confidence) / 2)

    def build_from_batches(
        self, totals: NDArray, lengths: NDArray, oldest: int, relaxation_time: float
    ) -> tuple[float, float]:
        """Batch means, from each piece's total cost and length. Too short a run has no upper end."""
        slots = int(lengths.sum())
        mean = float(totals.sum() / slots)
        min_length = max(BATCH_SPAN * oldest, RELAXATION_SPAN * relaxation_time)
        batch_count = max((count for count in BATCHES if slots >= min_length * count), default=0)
        if not batch_count:  # ages that still grow make the mean too low, but slow side states need not
            are_sides_slow = slots < RELAXATION_SPAN * relaxation_time * min(BATCHES)
            return self.clip_to_cost_range(mean, -np.inf, np.inf) if are_sides_slow else (mean, np.inf)
        means = totals.reshape(batch_count, -1).sum(1) / lengths.reshape(batch_count, -1).sum(1)
        error = means.std(ddof=1) / np.sqrt(batch_count)
        half_width = self.compute_half_width(error, batch_count, oldest, slots)
        return self.clip_to_cost_range(mean, mean - half_width, mean + half_width)

    def compute_half_width(self, standard_error: float, sample_count: int, oldest: int, slots: int) -> float:
        """A standard error omits events that the run saw seldom or never, such as a missed deadline.

        The half-width allows for a few of them, each of which shifts the cost by a step for `oldest` slots.
        """
        observed = stdtrit(sample_count - 1, (1 + self.confidence) / 2) * standard_error
        step = self.age_costs.weighted_sum(self.weights, lambda cost: _largest_step(cost, oldest))
        return hypot(observed, self.unseen_event_count * step * oldest / slots)

    def compute_margins(self, mean: float, oldest: int, fraction: float, time: float) -> tuple[float, float]:
        """How far below and above `mean` the long-run cost can lie, given `compute_unsampled_time`.

        At worst nobody is delivered outside the sampled side states. At best the cost is minimal there, and
        for `oldest` slots after each excursion.
        """

        def bound_excess(cost: AgeCost) -> float:
            max_step = max([cost.slope, *np.diff(cost.table)])
            return min(max_step * time, cost.slope * time + fraction * (cost.table[-1] - cost.table[0]))

        excursion_rate = fraction**2 / time if time else 0.0
        below = min(fraction + excursion_rate * oldest, 1) * (mean - self.age_costs.least(self.weights))
        return below, self.age_costs.weighted_sum(self.weights, bound_excess)

    def clip_to_cost_range(self, mean: float, low: float, high: float) -> tuple[float, float]:
        """`mean` itself may lie outside that range by a rounding error, and stays within the interval."""
        min_cost = self.age_costs.least(self.weights)
        max_cost = self.age_costs.weighted_sum(
            self.weights, lambda cost: np.inf if cost.slope else cost.table[-1]
        )
        return float(max(low, min(min_cost, mean))), float(min(high, max(max_cost, mean)))


def _summarise_strata(estimate: StratifiedEstimate, design: Design, builder: IntervalBuilder) -> Sample:
    """The interval spans all scenarios, and the jackknife error of each end."""
    means, replicates, weights = estimate.means, estimate.replicates, builder.weights
    oldest = int(min(estimate.oldest, builder.age_costs.flat_from[weights > 0].max()))
    # A sojourn that was not seen shifts an age by a slot for as long as that age persists.
    shifts = builder.unseen_event_count * estimate.persistence / design.round_count
    unseen_margin, ends = weights * builder.age_costs.slopes @ (shifts + estimate.rare_delivery_error), []
    for sign, select in (-1, np.min), (1, np.max):
        end = weighted(weights, select(means.costs, 0))
        values = np.array([weighted(weights, select(costs, 0)) for costs in replicates.costs])
        error = float(compute_jackknife_error(values)) if np.isfinite(values).all() else end
        slots = design.round_count * design.stage_length
        half_width = builder.compute_half_width(error, design.round_count, oldest, slots)
        ends.append(
            end + sign * (hypot(half_width, unseen_margin) + ROUNDING_ERROR * end) if end < np.inf else end
        )
    return Sample(
        means.costs[-1],
        means.ages[-1],
        builder.clip_to_cost_range(weighted(weights, means.costs[-1]), *ends),
        tuple((np.flatnonzero(np.isinf(means.ages[-1])) + 1).tolist()),
        STRATIFIED_NOTE,
        estimate,
    )


def _largest_step(cost: AgeCost, oldest: int) -> float:
    """The largest rise of the cost from one age to the next, up to its first rise past age `oldest`."""
    steps = np.append(np.diff(cost.table), cost.slope)  # [a - 1] is the rise from age a
    passed, ahead = steps[: oldest - 1], steps[oldest - 1 :]
    return float(max([0.0, *passed, *ahead[ahead > 0][:1]]))


class SampledDistribution(AgeDistribution):
    """The distribution of the ages in one seeded run."""

    def __init__(self, system: System, policy: Policy) -> None:
        run = start_run(system, policy, np.random.default_rng(0))
        slots, users = policy.simulated_slots, len(system.weights)
        slot = warm_up(run, slots, users) + 1
        counts, peaks, deliveries = [np.zeros(0)] * users, np.zeros(users), np.zeros(users)
        last = run.advance(1).copy()
        for chunk in chunks(run, slots, users):
            before, last = np.concatenate([last, chunk[:-1]]), chunk[-1:].copy()
            delivered, slot = system.delivered(before, chunk, slot), slot + len(chunk)
            peaks += (before * delivered).sum(0)
            deliveries += delivered.sum(0)
            for user in range(users):
                new = np.bincount(chunk[:, user] - 1, minlength=len(counts[user])).astype(float)
                new[: len(counts[user])] += counts[user]
                counts[user] = new
        self._shares = [count / slots for count in counts]
        self._peaks = np.divide(peaks, deliveries, out=np.full(users, np.inf), where=deliveries > 0)

    @property
    def means(self) -> NDArray:
        return np.array([shares @ np.arange(1, len(shares) + 1) for shares in self._shares])

    @property
    def peaks(self) -> NDArray:
        return self._peaks

    def distribution(self, last: int) -> NDArray:
        return np.array([np.pad(shares[:last], (0, max(last - len(shares), 0))) for shares in self._shares])


@jit(allocates=False)
def _tally(chunk: NDArray, age_costs: CostArrays, costs: NDArray, ages: NDArray, oldest: NDArray) -> None:
    """Add a chunk to each user's total cost and total age, and update its oldest age."""
    for slot in range(len(chunk)):
        for user in range(len(ages)):
            age = chunk[slot, user]
            costs[user] += user_cost(age_costs, user, age)
            ages[user] += age
            oldest[user] = max(oldest[user], age)
