"""One slot, from uniform draws. Every simulator and environment of a table model steps here."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import MAX_BITS, Outcomes
from aoi_solvers.jit import inlined, jit


@inlined
def pick(chances: NDArray, first: int, end: int, draw: float) -> int:
    """The index from `first` up to `end` that a uniform `draw` selects. Those `chances` sum to 1."""
    index = first
    while index < end - 1 and draw >= chances[index]:
        draw -= chances[index]
        index += 1
    return index


@jit(allocates=False, forceinline=True)
def draw_outcome(outcomes: Outcomes, action: int, draw: float) -> int:
    return pick(outcomes.chance, np.int64(outcomes.start[action]), outcomes.start[action + 1], draw)


@inlined
def deliver(outcomes: Outcomes, outcome: int, success: NDArray, ages: NDArray, draws: NDArray) -> int:
    return move_ages(outcomes.fresh_ages, np.int64(outcomes.fresh_row[outcome]), success, ages, draws)


@jit(allocates=False, forceinline=True)
def move_ages(fresh_ages: NDArray, row: int, success: NDArray, ages: NDArray, draws: NDArray) -> int:
    """Move `ages` on in place, given each user's chance of `success`. Returns a bit for each delivery.

    It takes plain arrays, which Python hands over faster than a tuple of them.
    """
    fresh, delivered = fresh_ages[row], 0
    for user in range(len(ages)):
        won = draws[user] < success[user]
        ages[user] = fresh[user] if won else ages[user] + 1
        if user < MAX_BITS:
            delivered |= won << user
    return delivered


@jit(allocates=False)
def step_copies(
    outcomes: Outcomes, actions: NDArray, outcome_draws: NDArray, user_draws: NDArray,
    sides: NDArray, ages: NDArray, delivered: NDArray,
) -> None:  # fmt: skip
    """Move independent copies on by a slot: overwrite their `sides`, `ages` and bits of deliveries."""
    for copy in range(len(actions)):
        outcome = draw_outcome(outcomes, actions[copy], outcome_draws[copy])
        sides[copy] = outcomes.next_side[outcome]
        delivered[copy] = deliver(outcomes, outcome, outcomes.success[outcome], ages[copy], user_draws[copy])
