"""Exact policy iteration in Howard's multichain form, so any policy may have several closed classes.

A policy is held as `pairs`: for each state, the number of its state-action pair in `TabularMDP`.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from .bellman import PolicyOperator
from .bounds import EPSILON, Search
from .chains import ChainSolver
from .kernels import Floats, Indices
from .multichain import refuse_unequal_gains

GUIDING_DISCOUNTS = (1 - 1e-3, 1 - 1e-6, 1 - 1e-9)  # tried in turn; see `iterate_policies`
LARGEST_VALUE = 1e300  # beyond it, the next backup could overflow
GAIN_ROUNDINGS = 64  # gains that differ by fewer roundings of a backup count as equal
SWITCH_MARGIN = 0.25  # of the worst rounding error; an action must gain this much to replace another


def iterate_policies(search: Search, create_solver: Callable[[float], ChainSolver] = ChainSolver) -> None:
    """Evaluate and improve, from the search's greedy policy.

    Under average cost, a poor policy may take so long to leave some states that rounding swamps its values.
    Discounted values stay bounded, so the optimum at a discount near 1 is then a safer policy to start from.
    """
    pairs = search.greedy.copy()
    _iterate_from(search, pairs, create_solver)
    for discount in GUIDING_DISCOUNTS:
        if search.discount < 1 or search.usable:
            return
        guide = Search(search.mdp, discount, search.tol, search.max_iterations)
        pairs = _iterate_from(guide, pairs, create_solver)
        search.iterations += guide.iterations
        search.evaluations += guide.evaluations
        _iterate_from(search, pairs, create_solver)


def _iterate_from(search: Search, pairs: Indices, create_solver: Callable[[float], ChainSolver]) -> Indices:
    """Go on until the bounds meet, no policy is new, or one cannot be evaluated. Return the last policy."""
    policy, evaluate, seen = PolicyOperator(search.operator), create_solver(search.discount), set()
    while (digest := hashlib.sha256(pairs.data).digest()) not in seen:
        seen.add(digest)
        policy.follow(pairs)
        with np.errstate(all="ignore"):
            gains, values = evaluate(search.mdp.rows[pairs], policy.costs)
        search.evaluations += 1
        if not np.abs(values).max() < LARGEST_VALUE:
            return pairs
        search.values = values
        search.back_up(1.0)
        if search.finished:
            return pairs
        noise = GAIN_ROUNDINGS * (search.mdp.longest_row + 2) * EPSILON * np.abs(policy.costs).max()
        if np.ptp(gains) > noise:
            pairs = _improve_among_classes(search, policy, gains, noise)
        else:
            pairs = _improve(search, policy, search.moved, search.greedy)
    if search.discount == 1:
        refuse_unequal_gains(search, pairs, margin=0)
    return pairs


def _improve(search: Search, policy: PolicyOperator, best: Floats, greedy: Indices) -> Indices:
    """Switch only where that gains more than a rounding, so that ties cannot cycle."""
    current = np.empty_like(best)
    policy(search.values, current, 1.0)
    return np.where(best < current - SWITCH_MARGIN * search.rounding, greedy, policy.pairs)


def _improve_among_classes(search: Search, policy: PolicyOperator, gains: Floats, noise: float) -> Indices:
    """Head for a class of lower gain. Failing that, improve among the actions that keep the gain."""
    mdp = search.mdp
    drift = mdp.rows @ gains - np.repeat(gains, np.diff(mdp.first_pair))  # the gain's mean change
    best, greedy = np.empty_like(gains), np.empty_like(policy.pairs)
    search.operator(np.zeros_like(gains), best, greedy, 1.0, costs=drift)
    lowers_gain = best < drift[policy.pairs] - noise
    if lowers_gain.any():
        return np.where(lowers_gain, greedy, policy.pairs)
    search.operator(search.values, best, greedy, 1.0, costs=np.where(drift > noise, np.inf, mdp.pair_costs))
    return _improve(search, policy, best, greedy)
