"""How the choice of an action affects later side states."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.side_states import fewest_slots
from aoi_solvers.ages.tables import ROUNDING, AgeTables, once_per_tables

SLOT_TOLERANCE = 1e-7  # relative, within which two expected times to a delivery are equal


@once_per_tables
def do_actions_affect_sides(tables: AgeTables) -> bool:
    """Whether two actions of a side state differ in their distribution of the next side state."""
    projection = np.random.default_rng(0).random(tables.sides)
    means = tables.expected(projection[tables.outcomes.next_side])
    return bool((-tables.least(-means) - tables.least(means)).max() > ROUNDING)


def find_preparatory_actions(tables: AgeTables) -> NDArray | None:
    """A mask of the state-actions that lead soonest to a delivery for a user who cannot be delivered now.

    Its shape is (state-actions, users), and None stands for an empty one. Lesser progress earns no credit,
    since waiting could then beat each of several actions that prepare for different users.
    """
    choices, starts = tables.choices, tables.choices.set_start[:-1]
    set_sizes = np.diff(choices.set_start)
    is_blocked = np.zeros((len(starts), tables.users), bool)
    is_side_blocked = np.logical_and.reduceat(
        np.maximum.reduceat(tables.delivery_chances, starts)[choices.offer_set] == 0, choices.offer_start[:-1]
    )
    is_blocked[choices.offer_set] = is_side_blocked.repeat(np.diff(choices.offer_start), 0)
    if not is_blocked[set_sizes > 1].any() or not do_actions_affect_sides(tables):
        return None
    slots = tables.expected(fewest_slots(tables, 1.0)[tables.outcomes.next_side])
    max_best_slots = np.minimum.reduceat(slots, starts) * (1 + SLOT_TOLERANCE)
    has_choice = is_blocked & (np.maximum.reduceat(slots, starts) > max_best_slots)
    return has_choice.repeat(set_sizes, 0) & (slots <= max_best_slots.repeat(set_sizes, 0))
