"""Exact evaluation of the uplink's policies."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.symmetric.distribution import PeriodDistribution, RenewalDistribution, period_outcomes
from aoi_solvers.symmetric.function_policy import TOO_MANY_CALLS, FunctionEvaluation, evaluate_function
from aoi_solvers.symmetric.slot import SlotMeans
from aoi_solvers.symmetric.states import SymmetricStates
from aoi_solvers.symmetric.tracked import TrackedDistribution
from noma_aoi.core.policy_checks import ReadsAges, repeatable, without_ages
from noma_aoi.core.system import Analysis
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import OUTAGE, SgfState
from noma_aoi.sgf.policies import AgeIndependentPolicy, FunctionPolicy, SgfPolicy, checked
from noma_aoi.sgf.solved import GridPolicy

NEVER_DELIVERS = "The policy never delivers: it keeps everyone silent, or makes all collide."


def analyse(model: AccessModel, policy: SgfPolicy, discount: float) -> Analysis:
    ages, outage, neglected = _evaluate(model, policy, discount)
    note = ""
    if np.isinf(ages.means[0]):
        note = f"{model.why_undelivered() or NEVER_DELIVERS} So the AoI is unbounded."
    method = "capped" if neglected else "exact"
    return Analysis(ages, model.details(ages.delivery_rate, outage), method, note, {OUTAGE: outage})


def _evaluate(
    model: AccessModel, policy: SgfPolicy, discount: float
) -> tuple[PeriodDistribution, float, float]:
    """The ages' distribution, the outage, and the share of time in which the policy may act otherwise."""
    if isinstance(policy, AgeIndependentPolicy):
        return *_age_independent(model, policy, discount), 0.0
    if isinstance(policy, GridPolicy) and not policy.reads_nearest_ages:
        return *_on_its_grid(model, policy, discount), 0.0
    if isinstance(policy, FunctionPolicy):
        with suppress(ReadsAges):
            return *_age_independent(model, _WithoutAges(model, policy), discount), 0.0
        policy = FunctionPolicy(model, repeatable(policy.function))
    return _in_likely_states(model, policy, discount)


class _WithoutAges(AgeIndependentPolicy):
    """A function, which raises `ReadsAges` unless it ignores them."""

    def __init__(self, model: AccessModel, policy: FunctionPolicy) -> None:
        super().__init__(model.net)
        self._policy = FunctionPolicy(model, repeatable(without_ages(policy.function, SgfState)))
        self._calls = 0

    def choose(self, phases: NDArray, waiting: NDArray, ladders: NDArray | None) -> NDArray:
        self._calls += len(phases)
        if self._calls > self._policy.max_decisions:
            raise NotExactlySolvable(TOO_MANY_CALLS)
        waits = np.arange(self.net.users) >= self.net.users - waiting[:, None]
        ages = np.where(waits, phases[:, None] + 1, 1)  # unseen, so any with the right number waiting will do
        return self._policy.decide(phases, ages, ladders)


def _age_independent(
    model: AccessModel, policy: AgeIndependentPolicy, discount: float
) -> tuple[PeriodDistribution, float]:
    known = np.zeros(model.net.users + 1, bool)
    by_number = SlotMeans(np.empty((len(known), model.contention.max_deliveries + 1)), np.empty(len(known)))

    def slot(phase: int, waiting: NDArray) -> SlotMeans:
        new = waiting if policy.reads_phase else waiting[~known[waiting]]

        def decide(rows: NDArray, ladders: NDArray | None) -> NDArray:
            return checked(policy.choose(np.full(len(rows), phase), new[rows], ladders), len(rows))

        by_number.deliveries[new], by_number.spent[new] = model.slot(new, decide)
        known[new] = True
        return by_number.at(waiting)

    outcomes, outage = period_outcomes(model.cycle, slot)
    return RenewalDistribution(model.cycle, outcomes, discount), outage


def _on_its_grid(model: AccessModel, policy: GridPolicy, discount: float) -> tuple[PeriodDistribution, float]:
    states = SymmetricStates(policy.grid, model.net.users)
    waiting = states.waiting[states.in_every_phase()]
    slots = model.slot(waiting, lambda rows, ladders: policy.at_rows(rows, waiting[rows], ladders))
    ages = TrackedDistribution(states, states.by_phase(slots.deliveries), discount)
    return ages, float(ages.time @ slots.spent)


def _in_likely_states(model: AccessModel, policy: SgfPolicy, discount: float) -> FunctionEvaluation:
    cap = model.net.age_cap

    def decide(phases: NDArray, ages: NDArray, sides: NDArray) -> NDArray:
        return checked(policy.decide(phases, ages.clip(1, cap), model.seen(sides)), len(ages))

    return evaluate_function(
        model.cycle, model.contention, decide, discount, cap or np.inf, policy.max_decisions
    )
