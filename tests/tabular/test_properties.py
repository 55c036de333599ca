"""Random small models against brute force and a linear programme."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from aoi_solvers import MultichainError, TabularMDP

SLACK = 1e-10  # the references' own rounding


@st.composite
def models(draw, most_states):
    """(P, costs, allowed). Few successors give cycles and closed classes; whole costs give ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, actions = rng.integers(1, most_states + 1), rng.integers(1, 4)
    shape = rng.choice(["dense", "deterministic", "sparse", "periodic", "one-way"])
    weights = rng.integers(1, 4, (actions, states, states)).astype(float)
    source, target = np.indices((states, states))
    if shape == "periodic":
        period = min(states, rng.integers(2, 4))
        weights *= (source + 1 - target) % period == 0
    elif shape != "dense":
        picks = rng.integers(states, size=(actions, states, 1 if shape == "deterministic" else 2))
        if shape == "one-way":
            picks = np.maximum(picks, np.arange(states)[:, None])
        weights *= (picks[..., None] == np.arange(states)).any(axis=2)
    tied = rng.random() < 0.5
    costs = rng.integers(-1, 2, (states, actions)) if tied else rng.normal(size=(states, actions))
    allowed = rng.random((states, actions)) < 0.8
    allowed[np.arange(states), rng.integers(actions, size=states)] = True
    return weights / weights.sum(axis=2, keepdims=True), costs, allowed


def policy_cost(transitions, costs, policy, discount):
    """By start state. The limit of a lazy chain's powers gives the gain, whatever its classes."""
    states = np.arange(len(costs))
    chain, cost, identity = transitions[policy, states], costs[states, policy], np.eye(len(costs))
    if discount is not None:
        return np.linalg.solve(identity - discount * chain, cost)
    limit = (identity + chain) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ cost


def brute_force(transitions, costs, allowed, discount):
    policies = itertools.product(*map(np.flatnonzero, allowed))
    return np.min([policy_cost(transitions, costs, list(policy), discount) for policy in policies], axis=0)


def linear_programme(transitions, costs, allowed, discount):
    """The greatest v with v <= c + discount P v, or the greatest g with g <= P g and g + h <= c + P h."""
    states, actions = np.nonzero(allowed)
    here, there, size = np.eye(len(costs))[states], transitions[actions, states], len(costs)
    if discount is not None:
        matrix, limits, objective = here - discount * there, costs[allowed], np.ones(size)
    else:
        matrix = np.block([[here - there, 0 * here], [here, here - there]])
        limits, objective = np.append(np.zeros(len(states)), costs[allowed]), np.repeat([1, 0], size)
    result = linprog(-objective, matrix, limits, bounds=(None, None), method="highs")
    assert result.success
    return result.x[:size]


def check(solve, model, discount, optimum, tol, slack):
    mdp = TabularMDP(*model)
    if discount is None and np.ptp(optimum) > slack:
        try:
            best = solve(mdp, tol=tol)  # the bounds may hold every start's gain, if tol is wide enough
        except MultichainError:
            return
    else:
        best = solve(mdp, discount, tol=tol)
    transitions, costs, allowed = model
    assert allowed[np.arange(len(costs)), best.policy].all()
    assert np.max(best.upper - best.lower) <= tol
    assert (best.lower - slack <= optimum).all()
    assert (optimum - slack <= policy_cost(transitions, costs, best.policy, discount)).all()
    assert (policy_cost(transitions, costs, best.policy, discount) <= best.upper + slack).all()


@pytest.mark.parametrize("discount", [None, 0.5, 0.97])
@settings(max_examples=60)
@given(model=models(most_states=4), tol=st.sampled_from([1e-9, 1e-2, 1.0]))
def test_bounds_hold_the_best_of_all_policies(solve, discount, model, tol):
    check(solve, model, discount, brute_force(*model, discount), tol, SLACK)


@pytest.mark.parametrize("discount", [None, 0.9])
@settings(max_examples=60)
@given(model=models(most_states=15))
def test_bounds_hold_the_linear_programme(solve, discount, model):
    check(solve, model, discount, linear_programme(*model, discount), 1e-8, 1e-7)
