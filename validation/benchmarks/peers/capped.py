"""What a peer is given for a model with unbounded ages: matrices at the least cap that is accurate enough."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

import noma_aoi as na
from noma_aoi.model.explicit import explicit_mdp

from .problem import Problem

USUAL_CAPS = 32  # the distribution of ages is found this far at once, and further only on demand


class Capped(NamedTuple):
    cap: int
    problem: Problem
    named_costs: dict[str, np.ndarray]  # by state-action
    optimum: na.Solution  # ours, at this cap
    accurate: bool  # False if the cap is too low, and the next one's matrices do not fit


def at_least_cap(best: na.Solution, tol: float, memory_gb: float) -> Capped:
    """The model of `best` at the first cap whose optimum is not proven to be over `tol` too low.

    So any doubt favours the peers. If those matrices do not fit, it is the largest cap whose matrices do.
    """
    least = least_possible_cap(best, tol)

    def capped_at(cap: int) -> Capped:
        model = best.net.replace(age_cap=cap)
        problem, named_costs = reachable_problem(model, tol * best.lower, memory_gb)
        optimum = na.solve(model, tol, at_most=best.at_most or None)
        accurate = cap >= least and optimum.upper * (1 + tol) >= best.lower
        return Capped(cap, problem, named_costs, optimum, accurate)

    cap = least
    while True:
        try:
            capped = capped_at(cap)
            break
        except na.TooLarge:
            cap -= 1
    with suppress(na.TooLarge):
        while not capped.accurate:
            capped = capped_at(capped.cap + 1)
    return capped


def least_possible_cap(best: na.Solution, tol: float) -> int:
    """Below this cap, even the policy `best` costs over `tol` less than the optimum for unbounded ages."""
    ages, weights = na.age_statistics(best.net, best, USUAL_CAPS), best.net.system.weights
    cap, capped_aoi = 1, weights.sum()
    while capped_aoi * (1 + tol) < best.lower:
        capped_aoi += weights @ ages.exceeds(cap)
        cap += 1
    return cap


def reachable_problem(model: na.Model, tol: float, memory_gb: float) -> tuple[Problem, dict[str, np.ndarray]]:
    """A capped model on the states that its start leads to, and each state-action's named costs.

    Raises `TooLarge`, before taking the memory, if the matrices need over `memory_gb`.
    """
    mdp = explicit_mdp(model.system.model, memory_gb)
    rows, size = mdp.rows, mdp.n_states
    graph = sparse.csr_matrix((rows.data, rows.indices, rows.indptr[mdp.first_pair]), (size, size))
    reached = np.zeros(size, bool)
    reached[breadth_first_order(graph, 0, return_predecessors=False)] = True
    kept = np.repeat(reached, np.diff(mdp.first_pair))
    costs, allowed = mdp.pair_costs[kept], mdp.allowed[reached]
    named_costs = {name: each[mdp.allowed][kept] for name, each in mdp.named_costs.items()}
    rows = rows[np.flatnonzero(kept)]
    del mdp, graph
    numbers = (reached.cumsum() - 1).astype(np.int32)
    rows = sparse.csr_matrix((rows.data, numbers[rows.indices], rows.indptr), (len(costs), len(allowed)))
    rows.sum_duplicates()
    return Problem(rows, costs, allowed, 1, tol), named_costs
