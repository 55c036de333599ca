"""The literal model as sparse matrices, for small capped networks."""

from collections import Counter
from itertools import product
from math import comb, prod

import numpy as np
from scipy.sparse import csr_array, kron

from aoi_solvers.symmetric.model import Cycle
from aoi_solvers.symmetric.slot import deliveries, spending
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.system import MEMORY_GB
from noma_aoi.model.explicit import ModelMDP
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import OUTAGE, SgfState

BYTES_PER_ENTRY = 40  # with the copies that a solver makes
MAX_MOVES = 5e6  # they are listed in plain Python: about a minute
MAX_COUNT = 10**30  # beyond any limit, but still a float

AgeState = tuple[int, tuple[int, ...]]  # a state without its ladders: the phase, and ascending ages


def explicit_mdp(model: AccessModel, probabilities: int) -> ModelMDP:
    """Every (phase, sorted ages, ladders) that can occur. State 0 is the start, on the likeliest ladders."""
    net = model.net
    if net.cost.slope:
        raise InputError("Explicit matrices need finitely many states: give an age_cap.")
    cap = max(len(net.cost.table), net.period)
    _check_size(model, cap, probabilities)
    (tables, chances, outage), width = model.contention, model.contention.max_deliveries + 1
    age_states, moves = _reachable(model.cycle, cap, width - 1)
    phases, ages = (np.array(part) for part in zip(*age_states, strict=True))
    waiting, actions = (ages > phases[:, None]).sum(1), np.linspace(0, 1, probabilities)

    # A row mixes the moves with 0, 1, 2, ... deliveries; then the next slot's ladders are drawn.
    numbers, sides, taken = np.indices((net.users + 1, len(chances), probabilities)).reshape(3, -1)
    counts = deliveries(tables, sides, actions[taken], numbers).reshape(net.users + 1, -1, width)[waiting]
    columns = np.broadcast_to(np.arange(len(age_states) * width).reshape(-1, 1, width), counts.shape)
    mixes = csr_array((counts.ravel(), columns.ravel(), np.arange(0, counts.size + 1, width)))
    rows = mixes @ csr_array(kron(moves, chances[None], "csr"))
    shown = [model.as_given(ladders) for ladders in model.sets] if net.sees_levels else [None]
    states = [
        SgfState(own_ages, phase, number, ladders)
        for (phase, own_ages), number in zip(age_states, waiting.tolist(), strict=True)
        for ladders in shown
    ]
    costs = np.repeat(net.cost(ages).mean(1), len(chances))
    allowed = np.ones((len(states), probabilities), bool)
    mdp = ModelMDP.from_rows(rows, costs, allowed, states, actions.tolist())
    by_number = spending(outage, sides, actions[taken], numbers).reshape(net.users + 1, -1)
    mdp.named_costs = {OUTAGE: by_number[waiting].reshape(allowed.shape)}
    return mdp


def _check_size(model: AccessModel, cap: int, probabilities: int) -> None:
    """Refuse, before any table is built, if an upper bound on the size is past a limit."""
    net, (side_states, max_deliveries) = model.net, model.size
    # By phase: how many different ages a user can have, waiting or delivered.
    waiting_ages = len(model.cycle.start_ages(cap - 1, transient=True)) + 1
    delivered_ages = [phase if net.age == "reset" else min(phase, 1) for phase in range(net.period)]
    ages = [min(waiting_ages + count, cap) for count in delivered_ages]
    age_states = min(sum(comb(count + net.users - 1, net.users) for count in ages), MAX_COUNT)
    # A move is a subset of the users, and only how many it takes of each age matters.
    subsets = sum(comb(net.users, k) for k in range(max_deliveries + 1))
    counts_by_age = (net.users // max(ages) + 2) ** max(ages)
    moves = float(age_states * min(subsets, counts_by_age, MAX_COUNT))
    needed = moves * side_states**2 * probabilities * BYTES_PER_ENTRY / 1e9
    if needed > MEMORY_GB:
        excess = f"take up to {needed:.3g} GB; the limit is {MEMORY_GB:g} GB"
        advice = "Reduce users, age_cap or the probabilities, or give one set of ladders."
    elif moves > MAX_MOVES:
        excess = f"up to {moves:.3g} moves between ages; the limit is {MAX_MOVES:,.0f}"
        advice = "Reduce users or age_cap."
    else:
        return
    raise TooLarge(
        f"Explicit matrices would have up to {float(age_states) * side_states:.3g} states and {excess}. "
        f"{advice} `solve` needs no matrices."
    )


def _reachable(cycle: Cycle, cap: int, max_deliveries: int) -> tuple[list[AgeState], csr_array]:
    """The reachable states, and where k deliveries lead, in row `state * (max_deliveries + 1) + k`."""
    states: list[AgeState] = [(0, (1,) * cycle.users)]
    numbers, moves, width, fresh = {states[0]: 0}, [], max_deliveries + 1, cycle.fresh.tolist()
    for source, (phase, ages) in enumerate(states):  # the list grows as states are found
        done = [min(age + cycle.growth, cap) for age in ages if age <= phase]
        waiting = Counter(age for age in ages if age > phase)
        for taken in product(*(range(min(count, max_deliveries) + 1) for count in waiting.values())):
            if (k := sum(taken)) > max_deliveries:
                continue
            after = done + [fresh[phase]] * k
            for (age, count), delivered in zip(waiting.items(), taken, strict=True):
                after += [min(age + 1, cap)] * (count - delivered)
            target = ((phase + 1) % cycle.period, tuple(sorted(after)))
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            chance = prod(map(comb, waiting.values(), taken)) / comb(len(ages) - len(done), k)
            moves.append((source * width + k, numbers[target], chance))
    rows, targets, chances = zip(*moves, strict=True)
    return states, csr_array((chances, (rows, targets)), (len(states) * width, len(states)))
