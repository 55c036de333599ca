"""Scores a policy against the optimum."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import isclose
from typing import Any

import numpy as np
import pandas as pd

from noma_aoi.core.api import evaluate, is_sb3_model, solve
from noma_aoi.core.budgets import overspending
from noma_aoi.core.cost_noise import exceeded_budgets
from noma_aoi.core.errors import InputError
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.messages import sentences
from noma_aoi.core.observing import Observe
from noma_aoi.core.origin import differences, learned_parameters, same_network, with_learned
from noma_aoi.core.report import Report
from noma_aoi.core.results import Evaluation, Solution
from noma_aoi.core.summaries import validation_rows
from noma_aoi.core.system import AnyPolicy, Network
from noma_aoi.core.table_text import busiest_first
from noma_aoi.core.view import PolicyView
from noma_aoi.structure.analysis import NO_THRESHOLDS
from noma_aoi.structure.views import given_policy, network_of, policy_of, view_of, yardstick

WORST_LISTED = 10
SAME_COST = 1e-12  # relative; two evaluations of one policy differ by this much in rounding
COMPUTED_ERROR = 1e-6  # relative; a computed cost is more accurate than this
COMPUTED_RESOLUTION = 1e-9  # the same for a chance near 0, such as that of missing a deadline
SIMULATED_ERROR = 4  # half-widths of the 95% interval, so about eight standard errors

OTHER_NETWORK = "It is run on this network, and scored against this network's optimum."
OTHER_SCHEME = "This scheme has actions that the model lacks, so it has no gap, and none are compared."
OVER_BUDGET = "It has no gap, since the optimum is the best only among the policies within budget."
NEAR_BUDGET = "Its simulated costs exceed the budget by no more than their noise, so it counts as within."
NO_VALUES = "The solution has no action values, or they are too many to hold, so actions are not compared."


@dataclass(frozen=True, kw_only=True, eq=False)
class Validation(Report):
    """What `validate` returns. What does not apply is None, and `note` says why.

    Attributes
    ----------
    aoi, method, interval, per_user, true_aoi, starved, costs
        The policy's own figures, as `evaluate` gives them.
    optimum : pair of float
        The bounds on the optimum. The upper one is simulated where `upper_proven` is False.
    gap : float or None
        The relative excess over the solved policy: 0.02 is 2%. It is below 0 if this policy does better.
    gap_interval : pair of float or None
        The same over the true optimum.
    agreement : float or None
        The share of time in which the action loses at most `tie` slots of age against the solved one.
    thresholds : pandas.DataFrame
        The policy's rule beside the optimum's. `threshold_agreement` is the share that matches, by time.
    threshold_coverage : float or None
        The fraction of the run that those rows cover, of the time in which a threshold applies.
    worst : pandas.DataFrame
        The states that lose the most.
    """

    aoi: float
    method: str
    interval: tuple[float, float]
    per_user: tuple[float, ...]
    true_aoi: float | None
    starved: tuple[int, ...]
    costs: Mapping[str, float] = field(default_factory=dict)
    optimum: tuple[float, float]
    upper_proven: bool = True
    gap: float | None = None
    gap_interval: tuple[float, float] | None = None
    agreement: float | None = None
    tie: float | None = None
    threshold_agreement: float | None = None
    threshold_coverage: float | None = None
    note: str = ""
    thresholds: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    worst: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    _headline = ("aoi", "method", "gap", "agreement")
    _rows = validation_rows

    def _tables(self) -> dict[str, pd.DataFrame]:
        rules = self.thresholds
        differing = rules[~rules.matches].drop(columns="matches") if len(rules) else rules
        return {
            "Where the thresholds differ": busiest_first(differing),
            "The states that lose the most": self.worst,
        }


@suggesting
def validate(
    policy: AnyPolicy,
    best: Solution | Network | None = None,
    *,
    slots: int | None = None,
    seed: int = 0,
    observe: Observe | None = None,
) -> Validation:
    """Find how far a policy is from the optimum, and where it goes wrong.

    The gap is `aoi / best.aoi - 1`, with `aoi` as `evaluate` gives it. The policy's actions are compared
    with the optimum's in the states of a simulated run.

    Parameters
    ----------
    policy : any policy
        As for `evaluate`: a name, a function of the state, a solution, an agent, or a file.
    best : Solution or Network, optional
        The result of `solve`. Given only a network, or nothing for a policy that knows its own, it is solved
        here. If it was solved under budgets, action values include the priced costs, and a policy that is
        over budget has no gap. A policy that was made for another network is run on this one, and the
        report's `note` says how the two differ.
    slots : int, optional
        The length of the run. The default is a third of a million for a table, and 100,000 for a function.
    seed : int, default 0
        The seed of the run.
    observe : callable, optional
        The encoding of an agent or a Stable-Baselines3 model that learned with one and was then saved.

    Returns
    -------
    Validation
        The policy's AoI in slots, its mean costs, its gap, the share of time in which it acts optimally, and
        tables of its thresholds and of its worst states.

    Raises
    ------
    RuntimeError
        The policy beats the proven lower bound, which is a fault in this package.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=10, distances=(1.5, 3)))
    >>> report = na.validate("fixed-power", best, slots=5000)
    >>> print(f"AoI {report.aoi:.2f}, gap {report.gap:.0%}")
    AoI 2.88, gap 34%
    """
    policy = given_policy(policy, best)
    net = network_of(policy, best)
    if observe is not None:
        policy = _with_observe(policy, net, observe)
    resolved = policy_of(net, policy, best)
    best = _optimum(policy, best, net)
    result = evaluate(net, resolved, discount=best.discount)
    notes = [result.note]
    if changes := differences(policy, with_learned(net, policy)):
        notes.append(f"{changes} {OTHER_NETWORK}")
    if not best.converged:
        notes.append(f"The optimum is known only to {best.width:.2%}, and so is the gap.")
    if learned_parameters(policy):
        learned = net.system.learned_notes
        notes.append(learned.used if net == getattr(policy, "net", None) else learned.unused)
    figures: dict[str, Any] = {}
    if resolved.is_other_scheme:
        notes.append(OTHER_SCHEME)
    else:
        gaps, gap_note = _score(result, best)
        view = view_of(resolved, best if best.net == net else solve(net, discount=best.discount))
        comparison, comparison_note = _compare_actions(view, slots, seed)
        figures = gaps | comparison
        notes += [gap_note, comparison_note]
    return Validation(
        aoi=result.aoi,
        method=result.method,
        interval=result.interval,
        per_user=result.per_user,
        true_aoi=result.true_aoi,
        starved=result.starved,
        costs=dict(result.costs),
        optimum=(best.lower, best.upper),
        upper_proven=best.upper_proven,
        note=sentences(*notes),
        **figures,
    )


def _with_observe(policy: Any, net: Network, observe: Observe) -> AnyPolicy:
    if is_sb3_model(policy):
        from noma_aoi.learning import from_sb3  # PyTorch is slow to import, and optional

        return from_sb3(policy, net, observe=observe)
    if not hasattr(policy, "with_observe"):
        raise InputError("observe is only for an agent or a Stable-Baselines3 model, so leave it out.")
    return policy.with_observe(observe)


def _optimum(policy: object, best: Solution | Network | None, net: Network) -> Solution:
    """The solution to score against, solved here only if neither argument is one."""
    if isinstance(best, Solution):
        return best
    if isinstance(policy, Solution) and same_network(policy.net, net):
        return policy
    return solve(best or yardstick(policy))


def _score(result: Evaluation, best: Solution) -> tuple[dict[str, Any], str]:
    """The fields on the gap, and any remark on them."""
    if best.net != result.net:  # the agent has learned some parameters
        if result.interval[1] < best.lower:
            return {}, result.net.system.learned_notes.better
        return _gaps(result, best), ""
    if excess := overspending(result.costs, best.at_most):
        if result.slots and not exceeded_budgets(result, best.at_most):
            return _gaps(result, best), NEAR_BUDGET
        return {}, f"{excess} {OVER_BUDGET}"
    if not (best.at_most and result.slots):  # a run cannot prove that a policy is within budget
        _check_lower_bound(result, best)
    return _gaps(result, best), ""


def _check_lower_bound(result: Evaluation, best: Solution) -> None:
    """No policy within the model can beat the bound by more than the error of its own score."""
    sampling_error = SIMULATED_ERROR * (result.interval[1] - result.aoi) if result.slots else 0.0
    if result.aoi + sampling_error < best.lower * (1 - COMPUTED_ERROR) - COMPUTED_RESOLUTION:
        raise RuntimeError(
            f"Internal error: the policy scores {result.aoi!r} ({result.method}), below the proven lower "
            f"bound {best.lower!r}. One of the two is wrong; please report this with the network: {best.net}"
        )


def _gaps(result: Evaluation, best: Solution) -> dict[str, Any]:
    """The gap to the solved policy has a sign. That to the true optimum is proven not to be negative."""
    system = result.net.system
    is_unbounded = result.true_aoi == np.inf and any(
        system.weights[user - 1] * system.age_costs.slopes[user - 1] for user in result.starved
    )
    # A policy that starves a user only after a long time has a finite `aoi`, which holds until then.
    low, high = (np.inf, np.inf) if is_unbounded and result.discount is None else result.interval
    gap_interval = _relative_excess(low, best.upper), _relative_excess(high, best.lower)
    return {
        "gap": np.inf if high == np.inf else _relative_excess(result.aoi, best.aoi),
        "gap_interval": tuple(max(end, 0.0) for end in gap_interval),
    }


def _relative_excess(cost: float, optimum: float) -> float:
    if isclose(cost, optimum, rel_tol=SAME_COST):
        return 0.0
    return cost / optimum - 1 if optimum else np.inf


def _labels(actions: Iterable[Any]) -> pd.Series:
    """A column in which None stays None."""
    column = pd.Series(list(actions), dtype=object)
    return column if column.isna().any() else column.infer_objects()


def _compare_actions(view: PolicyView, slots: int | None, seed: int) -> tuple[dict[str, Any], str]:
    """The fields that compare the policy's actions with the optimum's, and why any of them is missing."""
    if not view.has_values:
        return {}, NO_VALUES
    visits = view.visits(slots, seed)
    optimal, losses = view.losses(visits)
    wrong = losses > view.tie
    costs = np.where(wrong, visits.shares * losses, 0.0)
    rows = np.argsort(-costs, kind="stable")[: min(WORST_LISTED, wrong.sum())]
    worst = visits.take(rows)
    figures = {
        "agreement": 1 - float(np.average(wrong, weights=visits.shares)),
        "tie": view.tie,
        "worst": pd.DataFrame(
            {
                "state": list(map(view.state, worst.sides, worst.ages)),
                "action": _labels(map(view.action, worst.actions)),
                "optimal": _labels(map(view.action, optimal[rows])),
                "share": worst.shares,
                "loss": losses[rows],
                "cost": costs[rows],
            }
        ),
    }
    if view.has_memory:
        return figures, NO_THRESHOLDS
    thresholds = figures["thresholds"] = view.compared(visits)
    if thresholds.empty:
        return figures, view.none_compared_note
    figures["threshold_agreement"] = float(np.average(thresholds.matches, weights=thresholds.share))
    figures["threshold_coverage"] = min(view.measure_table_coverage(visits, thresholds), 1.0)
    return figures, view.describe_limits(visits)
