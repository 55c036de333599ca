"""One slot, for batches of states: the best probability, and the deliveries that a probability brings.

A state is described by the number waiting and by its `costs_to_go` after 0, 1, 2, ... deliveries.
The slot's named cost is added to those at a price.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.bernstein import ERROR, fill_basis, fill_binomials, minimise, workspace
from aoi_solvers.symmetric.model import Contention, SlotSize
from aoi_solvers.threads import run_together, thread_limit

THREADED = 2e4  # minimisations from which threads pay
PARTS_PER_THREAD = 4  # evens out states of unequal work
BATCH = 2**16  # states handed to a policy at once, so that memory does not grow with their number
TIE = 1e-14  # of the largest cost to go: just above its rounding
LEAST_SCALE = 1e-100  # stands in for the size of costs that are all 0
FEW_STEPS = 8  # roundings allowed for in any value, beside those that grow with the problem

# Rough counts of arithmetic steps, for the work of one minimisation.
STEPS_PER_WORK = 1.5e9
FIXED_STEPS = 40
STEPS_PER_COEFFICIENT = 12  # beside one for each number of deliveries


class SlotMeans(NamedTuple):
    """What a slot brings in each of some states, averaged over the side states."""

    deliveries: NDArray  # [state, k]: the chance of k deliveries
    spent: NDArray  # by state: the named cost

    def at(self, states: NDArray) -> "SlotMeans":
        return SlotMeans(self.deliveries[states], self.spent[states])


class Pricing(NamedTuple):
    """A policy's probability lies `share` of the way from the best one at price `high` to that at `low`."""

    low: float = 0.0
    high: float = 0.0
    share: float = 0.0


FREE = Pricing()


def slot_work(size: SlotSize, states: float, waiting: float) -> float:
    """The work of `best_slot`, in the units of a `Resources`."""
    steps = FIXED_STEPS + waiting * (STEPS_PER_COEFFICIENT + min(size.max_deliveries, waiting))
    return states * size.side_states * steps / STEPS_PER_WORK


def greedy_costs(states: int, counts: int) -> NDArray:
    """[state, k]: the costs to go under which the best probability brings the most expected deliveries."""
    return np.tile(-np.arange(float(counts)), (states, 1))


def best_slot(
    contention: Contention, costs_to_go: NDArray, waiting: NDArray, prices: ArrayLike = 0.0
) -> SlotMeans:
    """The slot when each side state gets its best probability. `prices` may differ by state."""
    result, spent = np.zeros((len(waiting), contention.max_deliveries + 1)), np.zeros(len(waiting))
    costs_to_go, waiting = np.ascontiguousarray(costs_to_go, float), np.ascontiguousarray(waiting, np.int64)
    by_state = np.full(len(waiting), prices, float)
    threads = thread_limit() if len(costs_to_go) * len(contention.chances) > THREADED else 1

    parts = PARTS_PER_THREAD * threads if threads > 1 else 1
    cuts = [len(costs_to_go) * part // parts for part in range(parts + 1)]
    blocks = [slice(*ends) for ends in pairwise(cuts)]

    def share(thread: int) -> None:
        for rows in blocks[thread::threads]:
            _best_slot(
                *contention, costs_to_go[rows], waiting[rows], by_state[rows], result[rows], spent[rows]
            )

    run_together(share, range(threads))
    return SlotMeans(result, spent)


@jit(inline="always")
def _add_deliveries(tables: NDArray, side: int, n: int, basis: NDArray, share: float, onto: NDArray) -> None:
    for m in range(n + 1):
        weight = share * basis[m]
        if weight > 0:
            for k in range(min(m + 1, tables.shape[2])):
                onto[k] += weight * tables[side, m, k]


@jit
def _best_probability(
    tables: NDArray, costs: NDArray, side: int, costs_to_go: NDArray, price: float, n: int,
    binomials: NDArray, work: NDArray, basis: NDArray,
) -> float:  # fmt: skip
    """The probability of least expected cost. More deliveries than `costs_to_go` lists count as its last."""
    for m in range(n + 1):
        total = price * costs[side, m]
        for k in range(1, min(m + 1, tables.shape[2])):
            total += tables[side, m, k] * (costs_to_go[min(k, len(costs_to_go) - 1)] - costs_to_go[0])
        work[0, m] = total
    return minimise(n, binomials, work, basis)


@jit
def priced_probability(
    tables: NDArray, costs: NDArray, side: int, costs_to_go: NDArray, pricing: Pricing, n: int,
    binomials: NDArray, work: NDArray, basis: NDArray,
) -> float:  # fmt: skip
    """A solved policy's probability in one state."""
    p = _best_probability(tables, costs, side, costs_to_go, pricing.high, n, binomials, work, basis)
    if pricing.share:
        other = _best_probability(tables, costs, side, costs_to_go, pricing.low, n, binomials, work, basis)
        p = min(p + pricing.share * (other - p), 1.0)
    return p


@jit
def _best_slot(
    tables: NDArray, chances: NDArray, costs: NDArray, costs_to_go: NDArray, waiting: NDArray,
    prices: NDArray, result: NDArray, spent: NDArray,
) -> None:  # fmt: skip
    work, binomials, basis = workspace(tables.shape[1]), np.empty(tables.shape[1]), np.empty(tables.shape[1])
    for state, n in enumerate(waiting):
        if state == 0 or n != waiting[state - 1]:
            fill_binomials(n, binomials)
        mine, onto = costs_to_go[state], result[state]
        for side in range(len(tables)):
            p = _best_probability(tables, costs, side, mine, prices[state], n, binomials, work, basis)
            fill_basis(n, p, binomials, basis)
            _add_deliveries(tables, side, n, basis, chances[side], onto)
            for m in range(n + 1):
                spent[state] += chances[side] * basis[m] * costs[side, m]


def best_probabilities(tables: NDArray, sides: NDArray, costs_to_go: NDArray, waiting: NDArray) -> NDArray:
    """The best probability for each state, in its own side state, if the named cost is free."""
    return priced_probabilities(tables, np.zeros(tables.shape[:2]), sides, costs_to_go, FREE, waiting)


@jit
def priced_probabilities(
    tables: NDArray, costs: NDArray, sides: NDArray, costs_to_go: NDArray, pricing: Pricing, waiting: NDArray
) -> NDArray:
    """`priced_probability` for each state, in its own side state."""
    work, binomials, basis = workspace(tables.shape[1]), np.empty(tables.shape[1]), np.empty(tables.shape[1])
    result = np.empty(len(waiting))
    for state, n in enumerate(waiting):
        fill_binomials(n, binomials)
        side, mine = sides[state], costs_to_go[state]
        result[state] = priced_probability(tables, costs, side, mine, pricing, n, binomials, work, basis)
    return result


@jit
def deliveries(tables: NDArray, sides: NDArray, probabilities: NDArray, waiting: NDArray) -> NDArray:
    """[state, k]: the chance of k deliveries at each state's own probability and side state."""
    binomials, basis = np.empty(tables.shape[1]), np.empty(tables.shape[1])
    result = np.zeros((len(waiting), tables.shape[2]))
    for state, n in enumerate(waiting):
        fill_binomials(n, binomials)
        fill_basis(n, probabilities[state], binomials, basis)
        _add_deliveries(tables, sides[state], n, basis, 1.0, result[state])
    return result


def spending(costs: NDArray, sides: NDArray, probabilities: NDArray, waiting: NDArray) -> NDArray:
    """By state: the mean named cost, which is the same mean over those who try as in `deliveries`."""
    return deliveries(costs.reshape(*costs.shape, 1), sides, probabilities, waiting)[:, 0]


def mean_slot(
    contention: Contention, waiting: NDArray, decide: Callable[[NDArray, NDArray], NDArray]
) -> SlotMeans:
    """The slot when `decide(states, sides)` gives the probabilities."""
    tables, chances, costs = contention
    result = SlotMeans(np.empty((len(waiting), tables.shape[2])), np.zeros(len(waiting)))
    size, has_costs = max(BATCH // len(chances), 1), costs.any()
    for first in range(0, len(waiting), size):
        count = min(size, len(waiting) - first)
        states, sides = np.divmod(np.arange(count * len(chances)), len(chances))
        slots = sides, decide(first + states, sides), waiting[first + states]
        found = deliveries(tables, *slots).reshape(count, len(chances), -1)
        result.deliveries[first : first + size] = chances @ found
        if has_costs:
            result.spent[first : first + size] = spending(costs, *slots).reshape(count, -1) @ chances
    return result


def priced_slot(
    contention: Contention, costs_to_go: NDArray, waiting: NDArray, pricing: Pricing
) -> SlotMeans:
    """The slot under `priced_probability`."""
    if not pricing.share:
        return best_slot(contention, costs_to_go, waiting, pricing.high)

    def decide(states: NDArray, sides: NDArray) -> NDArray:
        tables, _, costs = contention
        return priced_probabilities(tables, costs, sides, costs_to_go[states], pricing, waiting[states])

    return mean_slot(contention, waiting, decide)


def make_relative(costs_to_go: NDArray) -> float:
    """Subtract each state's first cost to go in place, and break ties towards more deliveries.

    Returns a bound on how far the minimum found for these costs may lie above the true one.
    """
    scale, counts = max(_largest(costs_to_go), LEAST_SCALE), costs_to_go.shape[1]
    costs_to_go -= costs_to_go[:, :1] + TIE * scale * np.arange(counts)
    return ERROR * _largest(costs_to_go) + 2 * TIE * scale * counts


def pricing_error(contention: Contention, price: float) -> float:
    """What a named cost at this price adds to the bound of `make_relative`, with its own rounding."""
    charges = price * contention.costs
    return ERROR * _largest(charges) + rounding_error(charges, charges.size)


def rounding_error(values: NDArray, steps: int) -> float:
    """A bound on the floating-point error of weighted means of `values` that take so many `steps`."""
    return float(np.finfo(float).eps) * (steps + FEW_STEPS) * _largest(values)


def _largest(values: NDArray) -> float:
    """The largest magnitude, without a copy of the array."""
    return max(float(values.max()), -float(values.min()))
