"""Long-run means from equally many sojourns in each regime, however rarely a plain run would enter it.

The heads and tails of the regimes are the stages of a semi-Markov chain, whose transition probabilities
come from the tables. Stage r is the head of regime r, and stage `regime_count` + r is its tail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.cost import UserCosts
from noma_aoi.core.sojourns import MIN_RATE, Sojourn, SojournSimulator, State, TableRun, Totals, draw_index

MAX_REGIMES = 65
ROUND_COUNTS = (30, 20, 10, 5)  # sojourns in each regime; the first that leaves long stages is used
MIN_STAGE_LENGTH = 20
STAGE_SPAN = 16  # the preferred length of a stage, in mean times between a user's deliveries
RELAXATION_SPAN = 5  # the least length of a stage or a batch, in relaxation times of the side states
MIN_DELIVERY_COUNT = 10  # expected in all heads of a regime, for their spread to be a valid standard error
SKEWNESS_FACTOR = 0.74  # (2 z**2 + 1) / (6 z) at z = 1.96
STARVED_AGE = 1e14  # a mean age above this is an artefact of `MIN_RATE`, and stands for infinity

SojournObserver = Callable[[int, Sojourn], None]  # takes the regime too


class Design(NamedTuple):
    regimes: NDArray  # by side state
    round_count: int
    stage_length: int


class Means(NamedTuple):
    """Long-run means."""

    ages: NDArray  # (scenarios, users)
    costs: NDArray  # (scenarios, users)
    named_costs: NDArray
    visit_rates: NDArray  # by stage, in each slot


class StratifiedEstimate(NamedTuple):
    means: Means
    replicates: Means  # each leaves one round out, for the jackknife; the first axis is that round
    oldest: int  # the oldest age that was simulated and not extrapolated, averaged over time in the regimes
    persistence: NDArray  # by user, the fraction of time in which its age dates from an earlier stage
    action_occupancy: NDArray  # the fraction of time in each state-action
    rare_delivery_error: NDArray  # by user, a standard error of the mean age that the jackknife cannot see


def design_strata(run: TableRun, regimes: NDArray, slots: int, relaxation_time: float) -> Design | None:
    """None if there is only one regime, or if `slots` are too few for the regimes."""
    regime_count = int(regimes.max()) + 1
    lengths = {count: slots // (2 * regime_count * (count + 1)) for count in ROUND_COUNTS}
    min_length = max(MIN_STAGE_LENGTH, RELAXATION_SPAN * relaxation_time)
    feasible = [count for count in ROUND_COUNTS if lengths[count] >= min_length]
    if not feasible or not 1 < regime_count <= MAX_REGIMES:
        return None
    preferred_length = STAGE_SPAN * _estimate_delivery_interval(run, regimes)
    count = next((count for count in feasible if lengths[count] >= preferred_length), feasible[-1])
    return Design(regimes, count, lengths[count])


def _estimate_delivery_interval(run: TableRun, regimes: NDArray) -> float:
    """The longest of the users' mean times between deliveries so far, each in its best regime."""
    action_regimes = regimes.repeat(np.diff(run.tables.choices.set_start))
    counts = csr_array((run.action_counts, (action_regimes, np.arange(len(action_regimes)))))
    rates = (counts @ run.tables.delivery_chances / np.maximum(counts.sum(1), 1)[:, None]).max(0)
    return float(1 / rates[rates > 0].min(initial=1))


def estimate_stratified(
    run: TableRun, design: Design, age_costs: UserCosts, observe: SojournObserver | None = None
) -> StratifiedEstimate:
    """Simulate rounds of one sojourn in each regime. The first round only supplies entry states."""
    simulator, tables = SojournSimulator(run, design.regimes, age_costs), run.tables
    regime_count = simulator.regime_count
    # By regime, the latest entry state from each stage.
    entries: dict[int, dict[int, State]] = {0: {}}
    history: list[list[Totals]] = [[] for _ in range(2 * regime_count)]
    flow_sums, oldest = np.zeros((2 * regime_count, regime_count + 1)), np.ones(regime_count)
    action_times = np.zeros((2, tables.state_actions))
    for round_index in range(design.round_count + 1):
        flow = _expand_destinations(flow_sums / max(round_index, 1))
        flux = _solve_visits(flow, np.full(len(flow), MIN_RATE), np.eye(1, len(flow))[0])[:, None] * flow
        # A regime that is first entered in a later round makes up for the earlier rounds.
        while pending := [regime for regime in entries if len(history[regime]) <= round_index]:
            regime = pending[0]
            entry = _draw_entry(run, entries[regime], flux[:, regime])
            sojourn = simulator.simulate_sojourn(regime, entry, design.stage_length)
            is_recorded = bool(history[regime])
            for part, stage in enumerate((sojourn.head, sojourn.tail)):
                index = part * regime_count + regime
                history[index].append(stage.totals)
                flow_sums[index] += stage.totals.flow
                action_times[part] += is_recorded * np.bincount(
                    stage.actions, stage.weights, tables.state_actions
                )
                for destination, state in stage.exits.items():
                    entries.setdefault(destination, {})[index] = state
            oldest[regime] = sojourn.tail.ages[:, ~sojourn.is_slow].max(initial=oldest[regime])
            if observe and is_recorded:
                observe(regime, sojourn)
    unvisited = [Totals(*(0 * each for each in history[0][0]))] * (design.round_count + 1)
    rounds = Totals(
        *(
            np.array([[totals[field] for totals in (stage or unvisited)[1:]] for stage in history]).swapaxes(
                0, 1
            )
            for field in range(len(Totals._fields))
        )
    )
    averages = Totals(*(each.mean(0) for each in rounds))
    means = _compute_means(averages, age_costs)
    replicates = [
        _compute_means(Totals(*(np.delete(each, index, 0).mean(0) for each in rounds)), age_costs)
        for index in range(design.round_count)
    ]
    visit_rates = means.visit_rates.reshape(2, regime_count)
    action_occupancy = (action_times * visit_rates[:, simulator.action_regimes]).sum(0) / design.round_count
    run.set_occupancy(action_occupancy)
    regime_occupancy = (visit_rates * averages.duration.reshape(2, regime_count)).sum(0)
    stacked = Means(*map(np.array, zip(*replicates, strict=True)))
    # A head with few deliveries in all rounds shows too little of their effect, so the tables predict it.
    head_times = csr_array((action_times[0], (simulator.action_regimes, np.arange(tables.state_actions))))
    delivery_counts = head_times @ tables.delivery_chances
    relative_errors = np.sqrt(delivery_counts) * (delivery_counts < MIN_DELIVERY_COUNT) / design.round_count
    return StratifiedEstimate(
        means,
        stacked,
        round(regime_occupancy @ oldest),
        means.visit_rates @ averages.persistence,
        action_occupancy,
        visit_rates[0] @ (averages.ages[:regime_count] * relative_errors),
    )


def compute_jackknife_error(replicates: NDArray) -> NDArray:
    """The standard error of an estimate, from its values without each round.

    It is enlarged for their skewness, by the first Edgeworth correction of a t statistic's 97.5% quantile.
    """
    deviations, count = replicates - replicates.mean(0), len(replicates)
    spread = deviations.std(0)
    skewness = ((deviations / np.where(spread > 0, spread, 1)) ** 3).mean(0)
    return spread * np.sqrt(count - 1) * (1 + SKEWNESS_FACTOR * np.abs(skewness) / np.sqrt(count))


def _draw_entry(run: TableRun, candidates: dict[int, State], flux: NDArray) -> State:
    """The entry state from a stage that is drawn by its `flux` into the regime, or else the start."""
    if not candidates:
        return State(0, np.ones(run.tables.users, np.int64))
    stages = list(candidates)
    return candidates[stages[draw_index(run.rng, flux[stages] + np.finfo(float).tiny)]]


def _compute_means(totals: Totals, age_costs: UserCosts) -> Means:
    """From the mean `totals` of each stage.

    The mean age at entry to each stage solves a linear system. Its difference from the mean of the simulated
    entry ages is a control variate, which carries ages through any number of regimes.
    """
    flow = _expand_destinations(totals.flow)
    restart = MIN_RATE * np.where(totals.duration > 0, totals.duration, 1 / MIN_RATE)
    visit_rates = _solve_visits(flow, restart, np.eye(1, len(flow))[0])
    visit_rates /= visit_rates @ totals.duration
    added_ages = totals.exit_ages - totals.entry_ages[..., None] * totals.exit_persistence
    entry_moments = _solve_visits(
        _expand_destinations(totals.exit_persistence.swapaxes(0, 1)),
        np.moveaxis(totals.delivery_rates, 0, -1) + restart,
        visit_rates @ _expand_destinations(added_ages.swapaxes(0, 1)),
    )
    corrections = (entry_moments - visit_rates * totals.entry_ages.T) * totals.persistence.T
    ages = visit_rates @ totals.ages + corrections.sum(-1)
    costs = age_costs.slopes * ages + np.tensordot(visit_rates, totals.nonlinear_costs, 1)
    is_starved = ages > STARVED_AGE
    ages[is_starved] = costs[is_starved & (age_costs.slopes > 0)] = np.inf
    return Means(ages, costs, visit_rates @ totals.named_costs, visit_rates)


def _expand_destinations(array: NDArray) -> NDArray:
    """From (..., stages, destinations) to (..., stages, stages)."""
    own_tail = np.tile(np.eye(array.shape[-1] - 1), (2, 1))
    return np.concatenate([array[..., :-1], array[..., -1:] * own_tail], -1)


def _solve_visits(flow: NDArray, leak: NDArray, source: NDArray) -> NDArray:
    """Solve x = source + x flow, where each row of `flow` sums to 1 - `leak`. Leading axes are a batch.

    The elimination of Grassmann, Taksar and Heyman never subtracts, so it is accurate for tiny probabilities.
    """
    size = leak.shape[-1]
    flow, leak = np.broadcast_to(flow, (*leak.shape, size)).copy(), leak.copy()
    visits, leaving = np.broadcast_to(source, leak.shape).copy(), np.empty_like(leak)
    for last in reversed(range(size)):
        leaving[..., last] = leak[..., last] + flow[..., last, :last].sum(-1)
        onward = flow[..., last, :last] / leaving[..., last, None]
        visits[..., :last] += visits[..., last, None] * onward
        leak[..., :last] += flow[..., :last, last] * (leak[..., last] / leaving[..., last])[..., None]
        flow[..., :last, :last] += flow[..., :last, last, None] * onward[..., None, :]
    for index in range(size):
        inflow = (visits[..., :index] * flow[..., :index, index]).sum(-1)
        visits[..., index] = (visits[..., index] + inflow) / leaving[..., index]
    return visits
