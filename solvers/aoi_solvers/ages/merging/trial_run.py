"""A seeded run of a table of decisions on true ages, which shows what the policy commonly does."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.slot import deliver, draw_outcome
from aoi_solvers.ages.tables import AgeTables, Outcomes, starts_of
from aoi_solvers.jit import jit

RESTART, OUTCOME, USERS = range(3)  # the columns of a slot's uniform draws


def trial_run(
    tables: AgeTables, grid: AgeGrid, decisions: NDArray, discount: float, starts: list[int], slots: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The pairs of side state and state-action that are met, and the share of the slots of each.

    The `slots` are shared among runs from the side states `starts`. With a `discount`, that is the chance
    of going on and not beginning again.
    """
    rng, pairs = np.random.default_rng(0), np.empty((len(starts), slots // len(starts)), np.int64)
    strides = np.array([prod(grid.shape[user + 1 :]) for user in range(tables.users)])
    cells = np.concatenate(grid.starts), starts_of(list(grid.shape)), strides
    for start, own in zip(starts, pairs, strict=True):
        draws = rng.random((len(own), USERS + tables.users))
        first_ages = np.maximum(tables.choices.delivered_age[start], 1)
        _run(tables.outcomes, decisions, *cells, discount, start, first_ages, first_ages.copy(), draws, own)
    met, counts = np.unique(pairs, return_counts=True)
    return *np.divmod(met, tables.state_actions), counts / pairs.size


@jit(allocates=False)
def _run(
    outcomes: Outcomes, decisions: NDArray, cell_starts: NDArray, first_cells: NDArray, strides: NDArray,
    discount: float, start: int, first_ages: NDArray, ages: NDArray, draws: NDArray, pairs: NDArray,
) -> None:  # fmt: skip
    """Fill `pairs` with each slot's side state and state-action, as the digits of one number."""
    side = start
    for slot in range(len(pairs)):
        if draws[slot, RESTART] > discount:
            side = start
            for user in range(len(ages)):
                ages[user] = first_ages[user]
        point = 0
        for user in range(len(ages)):
            for cell in range(first_cells[user] + 1, first_cells[user + 1]):
                point += strides[user] * (cell_starts[cell] <= ages[user])
        action = np.int64(decisions[side, point])
        pairs[slot] = side * (len(outcomes.start) - 1) + action
        outcome = draw_outcome(outcomes, action, draws[slot, OUTCOME])
        deliver(outcomes, outcome, outcomes.success[outcome], ages, draws[slot, USERS:])
        side = int(outcomes.next_side[outcome])
