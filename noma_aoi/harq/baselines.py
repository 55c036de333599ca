"""The downlink's policies that ignore the ages, and the bounds that they give at very low SNR."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.distribution import weighted
from aoi_solvers.ages.refinement import Bounds
from noma_aoi.core.budgets import OVERSPENT, unmet_budgets
from noma_aoi.core.errors import InputError
from noma_aoi.core.system import NO_COSTS, Solved
from noma_aoi.harq.model import HarqModel
from noma_aoi.model.evaluation import analyse
from noma_aoi.model.policies import TablePolicy

SLOWEST = 3000  # mean slots between successes, at best, beyond which value iteration gets nowhere
RAREST = 1e-100  # success chances below this are not resolved
VECTORS_TRIED = 200


def same_powers(model: HarqModel, vector: int, repeat: bool) -> TablePolicy:
    """Always the same power vector; each packet is sent once or, with `repeat`, as often as allowed."""
    choices, actions = model.tables.choices, np.flatnonzero(model.action_vectors == vector)
    action_of_set = np.full(len(model.set_repeats), actions[0])
    action_of_set[choices.set_start.searchsorted(actions, "right") - 1] = actions
    offers = choices.offer_start[1:] - 1 if repeat else choices.offer_start[:-1]
    controller = Controller.ignoring_ages(model.net.users, action_of_set[choices.offer_set[offers]])
    return TablePolicy(model, controller, {"powers": model.powers.vectors[vector]})


def fixed_power(model: HarqModel, at_most: Mapping[str, float] = NO_COSTS) -> TablePolicy:
    """New packets only, on the best single power vector within the budget."""
    spent = model.powers.spent
    allowed = np.flatnonzero(spent <= at_most.get("power", np.inf) * (1 + OVERSPENT))
    if not len(allowed):
        raise unmet_budgets(at_most, {"power": 1}, spent.min())
    success, weights = (
        model.tables.outcomes.success[allowed],
        model.tables.weights,
    )  # set 0 is all new
    costs = np.array(
        [cost.geometric_mean(own) for cost, own in zip(model.age_costs.each, success.T, strict=True)]
    )
    best = allowed[np.argmin(weights[weights > 0] @ costs[weights > 0])]
    return same_powers(model, int(best), repeat=False)


def random_turns(model: HarqModel) -> TablePolicy:
    """New packets only, on the power vector that is best for a user who is drawn afresh in each slot."""
    vectors = np.unique(model.tables.outcomes.success[: len(model.powers)].argmax(0))
    mixture = Controller.fixed_mixture(model.net.users, vectors, np.full(len(vectors), 1 / len(vectors)))
    return TablePolicy(model, replace(mixture, decisions=mixture.decisions.repeat(model.tables.sides, 0)))


def is_too_slow(model: HarqModel) -> bool:
    """Whether a user whose cost keeps rising is too seldom delivered for the grid solver."""
    counts = (model.tables.weights > 0) & (model.age_costs.slopes > 0)
    return bool((model.tables.best_chances[counts] < 1 / SLOWEST).any())


def rough_bounds(model: HarqModel, tol: float) -> Bounds[Solved]:
    """A wide but true interval: each user's best chance in every slot, against policies of this file."""
    weights, best = model.tables.weights, model.tables.best_chances
    user = int(np.argmin(np.where(weights > 0, best, 1)))
    reason = f"User {user + 1} decodes at best {best[user]:.2g} of its packets"
    policies = [fixed_power(model)]
    if model.net.serve == "any":  # no single power vector need serve everyone
        policies.append(random_turns(model))
    if model.net.scheme == "at-will":
        policies += [
            same_powers(model, vector, True) for vector in range(min(len(model.powers), VECTORS_TRIED))
        ]
    found = [analyse(policy, 1.0) for policy in policies]
    costs = [weighted(weights, each.ages.user_costs(model.age_costs)) for each in found]
    upper = min(costs)
    if best[user] < RAREST or not upper < 1 / RAREST:
        raise InputError(
            f"{reason}, so the AoI is unbounded or too large to compute. Raise snr_db or lower the rate."
        )
    least = [
        cost.table[0] + cost.slope * max(1 / max(chance, RAREST) - len(cost.table), 0)
        for cost, chance in zip(model.age_costs.each, best, strict=True)
    ]
    lower = min(weighted(weights, np.array(least)), upper)
    limit = (
        f"{reason}: too few for the grid solver, so the policy ignores the ages. A higher snr_db is needed."
    )
    solved = Solved(policies[costs.index(upper)], found[costs.index(upper)])
    return Bounds(lower, upper, solved, None if upper - lower <= tol * lower else limit)
