"""The baseline `randomized`: the best fixed mixture of actions, for a model with one side state."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, minimize

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.cost import AgeCost
from noma_aoi.core.errors import InputError
from noma_aoi.model.compiled import CompiledModel
from noma_aoi.model.policies import TablePolicy

MAX_ACTIONS = 1000  # the search takes time in their cube
ACCURACY = 1e-12  # of the logarithm of the cost
MAX_STEPS = 500
STEP = 1e-8  # of a rate, for a derivative; it goes down, since no rate may pass 1
FEASIBLE = 1e-8  # by which a budget may be passed
UNUSED = 1e-10  # an action with less chance is dropped
LEAST_COST = 1e-300  # so that its logarithm is finite
LEAST_RATE = 1e-100  # of deliveries, so that a starved user has a huge cost, not an infinite one


def randomized(model: CompiledModel, at_most: Mapping[int, float]) -> TablePolicy:
    """The mixture is found by a local search, which is global if all fresh ages are the same."""
    tables = model.tables
    if tables.sides > 1:
        raise InputError(f"randomized needs a model with one side state, and this one has {tables.sides:,}.")
    actions = tables.offered(0)
    if len(actions) > MAX_ACTIONS:
        raise InputError(f"randomized mixes at most {MAX_ACTIONS:,} actions, not {len(actions):,}.")
    deliveries = [_deliveries_by_fresh_age(model, user, actions) for user in range(tables.users)]

    def log_cost(chances: NDArray) -> tuple[float, NDArray]:
        """With its gradient. A user's cost depends on its few rates alone, so only those are varied."""
        total, gradient = LEAST_COST, np.zeros(len(chances))
        for weight, cost, (fresh_ages, by_action) in zip(
            tables.weights, model.age_costs.each, deliveries, strict=True
        ):
            rates = by_action @ np.maximum(chances, 0) + LEAST_RATE
            step = STEP * rates.sum()
            mean, *others = _mean_costs(
                cost, fresh_ages, np.vstack([rates, rates - step * np.eye(len(rates))])
            )
            total += weight * mean
            gradient += weight * (mean - np.array(others)) / step @ by_action
        return float(np.log(total)), gradient / total

    spent, limits = tables.action_costs[actions][:, list(at_most)].T, np.array(list(at_most.values()))
    # A variable is an action's probability over the most that the budgets allow, so that a prohibitive cost
    # leaves the search well scaled.
    excess, headroom = spent - spent.min(1, keepdims=True), np.maximum(limits - spent.min(1), 0)[:, None]
    scales = np.divide(headroom, excess, out=np.ones_like(excess), where=excess > headroom).min(0, initial=1)
    constraints = [LinearConstraint(scales, 1, 1)]
    if at_most:
        constraints.append(LinearConstraint(spent * scales, ub=limits))

    def compute_scaled_cost(variables: NDArray) -> tuple[float, NDArray]:
        cost, gradient = log_cost(scales * variables)
        return cost, scales * gradient

    found = scales * (
        minimize(
            compute_scaled_cost,
            np.full(len(actions), 1 / len(actions)),
            method="SLSQP",
            jac=True,
            bounds=[(0, 1)] * len(actions),
            constraints=constraints,
            options={"ftol": ACCURACY, "maxiter": MAX_STEPS},
        ).x
    )
    if (
        abs(found.sum() - 1) > FEASIBLE
        or (spent @ found > limits + FEASIBLE * np.abs(spent * scales).max(1)).any()
    ):
        raise InputError("No fixed mixture of actions was found within these budgets.")
    used = found > UNUSED
    return TablePolicy(
        model, Controller.fixed_mixture(tables.users, actions[used], found[used] / found[used].sum())
    )


def _mean_costs(cost: AgeCost, fresh_ages: list[int], rates: NDArray) -> NDArray:
    """For each row of `rates`, which are a user's chances of a delivery with each of the `fresh_ages`."""
    totals = rates.sum(1)
    means = np.array([cost.geometric_mean(np.minimum(totals, 1), fresh) for fresh in fresh_ages])
    return (rates * means.T).sum(1) / totals


def _deliveries_by_fresh_age(model: CompiledModel, user: int, actions: NDArray) -> tuple[list[int], NDArray]:
    """A user's fresh ages, and [fresh age, action]: the chance of a delivery with that age."""
    tables, outcomes = model.tables, model.tables.outcomes
    fresh = outcomes.fresh_ages[outcomes.fresh_row, user]
    ages = np.unique(fresh).tolist()
    return ages, np.array(
        [tables.expected(outcomes.success[:, user] * (fresh == age))[actions] for age in ages]
    )
