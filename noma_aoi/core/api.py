"""`solve`, `evaluate` and `simulate`, for any network."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.distribution import horizon, weighted
from aoi_solvers.ages.refinement import Infeasible, Progress, Resources, Starved
from noma_aoi.core import readers
from noma_aoi.core.budgets import checked_budgets, overspending, unmet_budgets
from noma_aoi.core.cost_noise import exceeded_budgets
from noma_aoi.core.errors import InputError
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.messages import listed, sentences
from noma_aoi.core.origin import differences, with_learned
from noma_aoi.core.parameters import real, whole
from noma_aoi.core.policy_checks import memory_of
from noma_aoi.core.progress import bounds_line, count_line, reporting
from noma_aoi.core.results import Evaluation, Solution
from noma_aoi.core.sampling import sample, start_run
from noma_aoi.core.system import (
    MEMORY_GB,
    NO_COSTS,
    WORK,
    Analysis,
    AnyPolicy,
    Estimate,
    Goal,
    Network,
    Policy,
    System,
)
from noma_aoi.core.writing import names_saved_file

ADVICE = {
    "work": "The work allowed ran out first: a higher effort would narrow the interval.",
    "memory": "The memory allowed ran out first: a higher memory_gb would narrow the interval.",
    "mixing": "A better policy mixes too slowly to be evaluated exactly; a higher effort may help.",
    "precision": "Floating-point rounding allows no narrower interval: ask for a larger tol.",
}
NO_DISCOUNTED_BUDGETS = "at_most limits long-run means, so it takes no discount: leave one of them out."
OPTIMAL = "optimal"  # the name of the solved policy
FEWEST_SLOTS = 100
PILOT_DIVISOR = 50  # a short run comes before a long one, to see whether a user is starved
USERS_LISTED = 8


@suggesting
def solve(
    net: Network,
    tol: float = 1e-3,
    *,
    at_most: Mapping[str, float] | None = None,
    discount: float | None = None,
    effort: float = 1.0,
    memory_gb: float = MEMORY_GB,
    progress: Progress | bool | None = None,
) -> Solution:
    """Find the policy with the least long-run mean of the weighted age, with bounds for unbounded ages.

    Grids of ages are refined until (upper - lower) / lower <= `tol`, or until `effort` or `memory_gb` ends.
    A small model is solved far beyond `tol`, so that its thresholds are the optimal ones.
    The bounds are true either way, and the result's `converged` and `note` say which it was.
    If they end wide, or the users are too many for a grid, the many-user bound is taken too, and the policy
    is the best of the grid's and the baselines. See docs/how-to/many-users.md.

    Parameters
    ----------
    net : Network
        A built-in network, or your own `Model`.
    tol : float, default 0.001
        The relative width at which to stop.
    at_most : dict from str to float, optional
        Budgets: a limit on the long-run mean of some named costs, for each slot. The policy is then
        randomised in a few states, and a single long run of it stays within the budgets.
    discount : float, optional
        Minimise the expected sum of discount**t times the cost of slot t, from all ages at 1.
    effort : float, default 1
        A limit on the work, which is counted and not timed. 1 is about two minutes on two cores.
    memory_gb : float, default 4
        A limit on the tables and the solver's arrays, in GB.
    progress : callable or bool, optional
        Called with each new (lower, upper, states). True shows them beside a bar.

    Returns
    -------
    Solution
        `lower` <= the optimum <= `upper`, which is the exact cost of `policy`, in slots of age. Unless
        `tracks_true_ages`, that is the cost of its controller and not of calls. If the policy can only be
        simulated, `upper` is the top of a 99.9% interval, and `upper_proven` is False.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=10, distances=(1.5, 3)))
    >>> round(best.lower, 2), round(best.upper, 2), best.converged
    (2.15, 2.15, True)
    """
    system, factor, positive = system_of(net), discount_factor(discount), real(0, strict=True)
    tol, budgets = positive("tol", tol), _budgets(system, at_most, factor)
    resources = Resources(positive("memory_gb", memory_gb) * 1e9, positive("effort", effort) * WORK)
    try:
        with reporting(progress, partial(bounds_line, tol)) as report:
            found = system.optimise(Goal(tol, factor, budgets, resources, report))
        policy, analysis, prices = found.policy
        if isinstance(analysis, Estimate):
            measures = _estimated_measures(system, policy, analysis)
        else:
            measures = _measures(system, policy, analysis, factor)[0] | {"aoi": found.upper}
    except NotExactlySolvable as error:
        raise InputError(
            f"No policy could be evaluated exactly: {error}. Raise effort or memory_gb."
        ) from None
    except Infeasible as error:
        raise unmet_budgets(
            budgets, dict(zip(system.cost_names, error.weights, strict=True)), error.least
        ) from None
    except Starved as error:
        raise InputError(f"No policy has a finite AoI: {error}. Raise them.") from None
    if budgets and found.upper == np.inf:
        raise InputError(
            "No policy with a finite AoI was found within these budgets, and any would have at least "
            f"{found.lower:.4g}. Raise the budgets, or else effort."
        )
    concavity_error = system.age_costs.weighted_sum(system.weights, lambda cost: cost.concavity_error)
    if concavity_error:
        found = replace(found, lower=max(found.lower - concavity_error * horizon(factor), 0.0))
        found = found if found.limit or found.is_within(tol) else replace(found, limit="precision")
    measures["note"] = sentences(measures["note"], ADVICE.get(found.limit or "", found.limit))
    best = Solution(
        **measures,
        lower=float(found.lower),
        upper=found.upper,
        upper_proven=not isinstance(analysis, Estimate),
        converged=found.limit is None,
        tol=tol,
        at_most=budgets,
        prices=dict(prices),
    )
    return system.checked(best, partial(evaluate, discount=discount))


@suggesting
def evaluate(
    net: Network,
    policy: AnyPolicy,
    *,
    at_most: Mapping[str, float] | None = None,
    discount: float | None = None,
) -> Evaluation:
    """Find a policy's long-run mean of the weighted age, on unbounded ages.

    It is computed from the policy's Markov chain where that can be done, and simulated otherwise.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : str, path, callable, Solution, Agent or Stable-Baselines3 model
        "optimal" or a baseline's name, a saved file, a function from a state to an action, a solution, or a
        trained agent. Every tool that takes a policy takes all of these.
    at_most : dict from str to float, optional
        Budgets, as for `solve`. The baseline "randomized" is chosen within them. For any other policy,
        the result's `note` says if it exceeds them.
    discount : float, optional
        Give the expected sum of discount**t times the cost of slot t, from all ages at 1.

    Returns
    -------
    Evaluation
        `aoi` in slots, the mean of each named cost in `costs`, and the `method` by which they were found.

    Examples
    --------
    >>> import noma_aoi as na
    >>> result = na.evaluate(na.HarqNetwork(snr_db=18), "fixed-power")
    >>> round(result.aoi, 4), result.method, result.powers
    (2.6704, 'exact', (1, 2, 5, 12))
    """
    factor = discount_factor(discount)
    budgets = _budgets(system_of(net), at_most, factor)
    system, rule, remark = resolve(net, policy, budgets, discount)
    result = _add_late_starvation(_evaluate(system, rule, factor), system)
    return replace(result, note=sentences(remark, result.note, _overspending(result, budgets)))


def _add_late_starvation(result: Evaluation, system: System) -> Evaluation:
    """A capped or simulated result describes only the time before the policy abandons a user."""
    if result.method == "exact" or result.starved or memory_of(result.policy):
        return result
    if not (starvation := result.policy.find_starvation()):
        return result
    note = (
        f"User {listed(starvation.users, USERS_LISTED)} is starved in the end, since the policy stops "
        f"serving at age {starvation.age:,}. The mean time until then is about "
        f"{starvation.format_mean_slots()} slots, and the result {result.aoi:.6g} holds only before that."
    )
    is_unbounded = any(system.weights[user - 1] for user in starvation.users)
    true_aoi = np.inf if is_unbounded else result.true_aoi
    return replace(result, starved=starvation.users, true_aoi=true_aoi, note=sentences(result.note, note))


def _overspending(result: Evaluation, at_most: Mapping[str, float], link_level: bool = False) -> str:
    """A simulated cost must exceed its budget by more than its noise."""
    return overspending(
        result.costs, exceeded_budgets(result, at_most, link_level) if result.slots else at_most
    )


def _evaluate(system: System, policy: Policy, discount: float) -> Evaluation:
    try:
        analysis = system.analyse(policy, discount)
        measures, starved = _measures(system, policy, analysis, discount)
    except NotExactlySolvable as error:
        if discount < 1:
            raise InputError(f"This policy's discounted cost cannot be computed: {error}.") from None
        slots = max(policy.simulated_slots // PILOT_DIVISOR, FEWEST_SLOTS)
        pilot, slopes = simulate(system.net, policy, slots), system.age_costs.slopes
        if (
            pilot.method == "at least"
            and isclose(pilot.interval[0], pilot.aoi)  # else slow side states may explain the ages
            and (np.array(pilot.per_user) > slots / 2 * slopes)[slopes > 0].any()
        ):
            return pilot  # someone was never delivered, so a longer run would only raise the figure
        return simulate(system.net, policy, policy.simulated_slots)
    result = Evaluation(**measures, method=analysis.method, interval=(measures["aoi"],) * 2, starved=starved)
    return system.checked(result, partial(evaluate, discount=result.discount))


@suggesting
def simulate(
    net: Network,
    policy: AnyPolicy,
    slots: int = 1_000_000,
    seed: int = 0,
    *,
    link_level: bool = False,
    progress: Callable[[int, int], None] | bool | None = None,
) -> Evaluation:
    """Estimate a policy's mean weighted age from one simulated run.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : any policy
        As for `evaluate`.
    slots : int, default 1000000
        The slots that are recorded. A twentieth as many are run before them.
    seed : int, default 0
        The same seed gives the same run.
    link_level : bool, default False
        Draw real channels and test each SINR, in place of the model's error rates.
    progress : callable or bool, optional
        Called now and then with the slots recorded so far and their total. True shows a bar.

    Returns
    -------
    Evaluation
        `aoi` in slots, with a 95% confidence `interval` from batch means.

    Examples
    --------
    >>> import noma_aoi as na
    >>> low, high = na.simulate(na.HarqNetwork(snr_db=18), "fixed-power", slots=100_000).interval
    >>> low < 2.6704 < high
    True
    """
    slots = whole(FEWEST_SLOTS)("slots", slots)
    system, rule, remark = resolve(net, policy)
    run = start_run(system, rule, np.random.default_rng(whole(0)("seed", seed)), link_level)
    with reporting(progress, partial(count_line, "slots")) as report:
        found = sample(run, slots, system.weights, system.age_costs, report)
    note, unbounded = "", any(system.weights[user - 1] for user in found.starved)
    if found.starved:
        users = listed(found.starved, USERS_LISTED)
        cause = "is unbounded" if found.strata else "did not settle: starved, or the run is too short"
        note = f"User {users}'s age {cause}."
    result = Evaluation(
        net=system.net,
        policy=rule,
        aoi=weighted(system.weights, found.costs),
        per_user=tuple(found.costs.tolist()),
        true_aoi=None if unbounded else weighted(system.weights, found.ages),
        details=run.details(),
        costs=dict(run.costs()),
        method="at least" if found.interval[1] == np.inf else "simulated",
        interval=found.interval,
        starved=found.starved,
        slots=slots,
        note=sentences(remark, found.note, note),
    )
    return system.checked(result, partial(simulate, slots=slots, seed=seed, link_level=link_level))


def overspending_of_run(run: Evaluation, at_most: Mapping[str, float], link_level: bool) -> str:
    """A sentence on the budgets that a simulated policy exceeds, or "" if there are none.

    A run's own costs pass a tight budget by chance. So the model's long-run costs decide, except on the
    link, where they do not hold and the run must exceed a budget by more than its noise.
    """
    if not at_most:
        return ""
    return _overspending(run if link_level else evaluate(run.net, run.policy), at_most, link_level)


def check_extrapolation(system: System, policy: Policy) -> None:
    """Refuse a policy whose ages rest on a model that goes too far beyond the user's data."""
    if system.extrapolates:
        evaluate(system.net, policy)


class Resolved(NamedTuple):
    system: System  # that of the network, with any parameters that an agent has learned
    policy: Policy
    note: str  # on how the network differs from the policy's own, or on a solve that stopped short


def resolve(
    net: Network, policy: AnyPolicy, at_most: Mapping[str, float] = NO_COSTS, discount: float | None = None
) -> Resolved:
    """A policy in any form that users pass, made ready to act on `net`. Every tool comes through here."""
    policy = opened(policy)
    system = system_of(with_learned(net, policy))
    if names_optimum(policy):
        best = solve(net, at_most=at_most or None, discount=discount)
        return Resolved(system, best.policy, "" if best.converged else best.note)
    rule = readers.from_sb3(policy, net) if is_sb3_model(policy) else policy
    return Resolved(system, system.policy(rule, at_most), differences(policy, system.net))


def opened(policy: AnyPolicy) -> AnyPolicy:
    """The solution or agent in the file that `policy` names, or else `policy` itself."""
    return readers.load(policy) if names_saved_file(policy) else policy


def names_optimum(policy: object) -> bool:
    return isinstance(policy, str) and policy.strip().lower() == OPTIMAL


def is_sb3_model(policy: object) -> bool:
    """A model or its inner network. A user's own function may have a `predict` too, but no spaces."""
    return hasattr(policy, "predict") and hasattr(policy, "observation_space")


def system_of(net: Network) -> System:
    if isinstance(net, type) and issubclass(net, Network):
        raise InputError(f"The first argument must be a network, not its class: write {net.__name__}().")
    if not isinstance(net, Network):
        raise InputError(
            f"The first argument must be a network, such as an instance of your Model, not {net!r}."
        )
    return net.system


def discount_factor(discount: float | None) -> float:
    """The checked discount, or 1 for the long run."""
    if discount is None:
        return 1.0
    factor = real(0, 1, strict=True)("discount", discount)
    if factor == 1:
        raise InputError("discount must be below 1. Leave it out for the long-run average.")
    return factor


def _budgets(system: System, at_most: Mapping[str, float] | None, discount: float) -> dict[str, float]:
    budgets = {} if at_most is None else checked_budgets(at_most, system.cost_names, system.how_to_add_costs)
    if budgets and discount < 1:
        raise InputError(NO_DISCOUNTED_BUDGETS)
    return budgets


def _estimated_measures(system: System, policy: Policy, estimate: Estimate) -> dict[str, Any]:
    """The fields of a `Result`."""
    return {
        "net": system.net,
        "policy": policy,
        "aoi": weighted(system.weights, estimate.user_costs),
        "per_user": tuple(estimate.user_costs.tolist()),
        "true_aoi": estimate.true_aoi,
        "note": estimate.note,
        "details": estimate.details,
        "costs": dict(estimate.costs),
    }


def _measures(
    system: System, policy: Policy, analysis: Analysis, discount: float
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The fields of a `Result`, and the starved users."""
    by_user, long_run = analysis.ages.user_costs(system.age_costs) * horizon(discount), analysis
    try:
        if discount < 1:
            long_run = system.analyse(policy, 1.0)
        true_aoi: float | None = weighted(system.weights, long_run.ages.means)
        starved = tuple(int(user) + 1 for user in np.flatnonzero(np.isinf(long_run.ages.means)))
        explained, users = not starved or analysis.note, listed(starved, USERS_LISTED)
        remark = "" if explained else f"Never delivered, so the age is unbounded: user {users}."
    except NotExactlySolvable as error:  # the objective is known all the same
        true_aoi, starved, remark = None, (), f"The long-run AoI without a cap is not known: {error}."
    return {
        "net": system.net,
        "policy": policy,
        "aoi": weighted(system.weights, by_user),
        "per_user": tuple(by_user.tolist()),
        "true_aoi": true_aoi,
        "discount": discount if discount < 1 else None,
        "note": sentences(analysis.note, remark),
        "details": long_run.details,
        "costs": dict(long_run.costs),
    }, starved
