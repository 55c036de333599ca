"""Action values in any state: one step of lookahead on a controller's values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.grid import find_corners
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes, undelivered_users
from aoi_solvers.jit import inlined, jit


class Values(NamedTuple):
    """A controller's values, which are multilinear between grid ages and follow `slopes` past them."""

    shape: NDArray
    flat: NDArray
    slopes: NDArray
    corners: NDArray  # scratch space
    shares: NDArray


def _values_of(controller: Controller) -> Values:
    assert controller.values is not None and controller.slopes is not None and controller.shared_rows is None
    shape = np.array(controller.grid.shape)
    scratch = np.empty(2 ** len(shape), np.int64), np.empty(2 ** len(shape))
    return Values(shape, controller.values.reshape(-1), controller.slopes, *scratch)


def action_values(
    tables: AgeTables, controller: Controller, columns: NDArray, count: int, sides: NDArray, ages: NDArray
) -> NDArray:
    """By state, the action's priced costs plus the expected next value; infinite where it is not allowed.

    State-action k goes in column `columns[k]` of `count`. The ages' own cost is the same for all actions,
    and is left out.
    """
    grid, result = controller.grid, np.full((len(sides), count), np.inf)
    priced = (
        tables.action_costs @ controller.prices if controller.prices.size else np.zeros(tables.state_actions)
    )
    _fill(
        tables.choices, tables.outcomes, _values_of(controller), controller.discount, priced, columns,
        np.ascontiguousarray(sides, np.int64), np.ascontiguousarray(ages, np.int64),
        grid.place(ages + 1), grid.place(tables.outcomes.fresh_ages), result,
    )  # fmt: skip
    return result


def state_values(controller: Controller, sides: NDArray, ages: NDArray) -> NDArray:
    """The controller's own value of each state."""
    result = np.empty(len(sides))
    _fill_states(
        _values_of(controller), np.ascontiguousarray(sides, np.int64), controller.grid.place(ages), result
    )
    return result


@inlined
def _value_at(values: Values, side: int, position: NDArray) -> float:
    count, value = find_corners(position, values.shape, values.slopes, side, values.corners, values.shares)
    for corner in range(count):
        value += values.shares[corner] * values.flat[values.corners[corner]]
    return value


@jit(allocates=False)
def _fill_states(values: Values, sides: NDArray, places: NDArray, result: NDArray) -> None:
    for row in range(len(sides)):
        result[row] = _value_at(values, sides[row], places[row])


@jit
def _fill(
    choices: Choices, outcomes: Outcomes, values: Values, discount: float, priced: NDArray, columns: NDArray,
    sides: NDArray, ages: NDArray, older: NDArray, fresh: NDArray, result: NDArray,
) -> None:  # fmt: skip
    users = ages.shape[1]
    # By next side state: the value after each subset is delivered, and the state and fresh ages it is for.
    by_subset, filled_for = np.empty((len(values.slopes), 1 << users)), np.full(len(values.slopes), -1)
    position, scratch = np.empty(users), np.empty(1 << users)
    for row, side in enumerate(sides):
        undelivered = undelivered_users(choices.delivered_age[side], ages[row])
        for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
            if choices.offer_needs[offer] & ~undelivered:
                continue
            own = choices.offer_set[offer]
            for action in range(choices.set_start[own], choices.set_start[own + 1]):
                later = 0.0
                for outcome in range(outcomes.start[action], outcomes.start[action + 1]):
                    after, fresh_row = outcomes.next_side[outcome], outcomes.fresh_row[outcome]
                    if filled_for[after] != row * len(fresh) + fresh_row:
                        filled_for[after] = row * len(fresh) + fresh_row
                        _fill_subsets(values, after, older[row], fresh[fresh_row], position, by_subset[after])
                    later += outcomes.chance[outcome] * _mean(
                        by_subset, after, outcomes.success, outcome, scratch
                    )
                result[row, columns[action]] = priced[action] + discount * later


@jit(allocates=False)
def _fill_subsets(
    values: Values, side: int, older: NDArray, fresh: NDArray, position: NDArray, out: NDArray
) -> None:
    for subset in range(len(out)):
        for user in range(len(position)):
            position[user] = fresh[user] if subset >> user & 1 else older[user]
        out[subset] = _value_at(values, side, position)


@inlined
def _mean(by_subset: NDArray, side: int, success: NDArray, outcome: int, scratch: NDArray) -> float:
    """The mean over who is delivered, taken for one user after the other."""
    for subset in range(len(scratch)):
        scratch[subset] = by_subset[side, subset]
    for user in range(success.shape[1] - 1, -1, -1):
        for subset in range(1 << user):
            scratch[subset] += success[outcome, user] * (scratch[subset + (1 << user)] - scratch[subset])
    return scratch[0]
