"""The literal model as sparse matrices, for small capped models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers import TabularMDP
from aoi_solvers.ages.reachable import History, history_after
from aoi_solvers.ages.tables import Choices, Outcomes, starts_of, undelivered_users
from aoi_solvers.jit import inlined, jit
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.system import MEMORY_GB
from noma_aoi.model.compiled import CompiledModel

BYTES_PER_ENTRY = 36  # of a matrix, with the copies that a solver makes
BYTES_PER_CHOICE = 16  # of an array by state and action
FORBIDDEN = -1


class ModelMDP(TabularMDP):
    """`costs` are those of the ages. `named_costs` holds a (states, actions) array for each named cost."""

    named_costs: dict[str, NDArray]


class Layout(NamedTuple):
    """The states come in blocks, one for each side state and history, with ages from `youngest` to `caps`."""

    sides: NDArray  # by block
    histories: NDArray
    block_start: NDArray
    first_state: NDArray  # [history, side state]
    youngest: NDArray  # (side states, users)
    caps: NDArray


class States(Sequence[Any]):
    """The states of the matrices, in order, made on demand."""

    def __init__(self, model: CompiledModel, layout: Layout, ages: NDArray) -> None:
        self._model, self._layout, self.ages = model, layout, ages

    def __len__(self) -> int:
        return len(self.ages)

    def __getitem__(self, number: Any) -> Any:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        layout, number = self._layout, range(len(self))[number]
        block = layout.block_start.searchsorted(number, "right") - 1
        return self._model.state(
            int(layout.sides[block]), int(layout.histories[block]), self.ages[number].tolist()
        )


def explicit_mdp(model: CompiledModel, memory_gb: float = MEMORY_GB) -> ModelMDP:
    """Every side state, history and ages up to the cap. State 0 is the start."""
    if model.age_costs.slopes.any():
        raise InputError("Explicit matrices need finitely many states: give an age_cap.")
    tables = model.tables
    layout, most_entries = _layout(model, memory_gb)
    states = int(layout.block_start[-1])
    ages, taken = (
        np.empty((states, tables.users), np.int64),
        np.full((states, model.action_count), FORBIDDEN, np.int32),
    )
    _list_states(tables.choices, layout, model.action_numbers, ages, taken)
    allowed = taken != FORBIDDEN
    chances, targets, starts = (
        np.empty(most_entries),
        np.empty(most_entries, np.int32),
        np.zeros(allowed.sum() + 1, np.int32),
    )
    _fill_rows(tables.outcomes, model.history, layout, ages, taken, chances, targets, starts)
    rows = csr_array((chances[: starts[-1]], targets[: starts[-1]], starts), (len(starts) - 1, states))
    actions = [model.action(number) for number in range(model.action_count)]
    mdp = ModelMDP.from_rows(
        rows, model.age_costs(ages) @ tables.weights, allowed, States(model, layout, ages), actions
    )
    mdp.named_costs = {
        name: np.where(allowed, costs[taken], 0.0)
        for name, costs in zip(model.cost_names, tables.action_costs.T, strict=True)
    }
    return mdp


def _layout(model: CompiledModel, memory_gb: float) -> tuple[Layout, int]:
    """The layout, and the most entries that the matrices can have. Refuses a model that is too large."""
    tables, choices = model.tables, model.tables.choices
    caps = np.maximum(model.age_costs.flat_from, choices.delivered_age.max() + 1).astype(np.int64)
    youngest = np.maximum(choices.delivered_age, 1)
    by_action = np.add.reduceat(tables.outcomes.terms(), tables.outcomes.start[:-1])
    by_set = np.add.reduceat(by_action, choices.set_start[:-1])
    side_entries = np.add.reduceat(by_set[choices.offer_set], choices.offer_start[:-1]).tolist()
    side_states = (caps + 1.0 - youngest).prod(1).tolist()
    blocks, states, entries = [], 0.0, 0.0
    for side, history in model.histories():
        blocks.append((side, history))
        states, entries = states + side_states[side], entries + side_states[side] * side_entries[side]
        if entries * BYTES_PER_ENTRY + states * model.action_count * BYTES_PER_CHOICE > memory_gb * 1e9:
            raise TooLarge(
                f"Explicit matrices would have over {states:.3g} states, and need over {memory_gb:g} GB. "
                f"{model.smaller}, or age_cap. `solve` needs no matrices."
            )
    sides, histories = np.array(blocks).T.copy()
    block_start = starts_of(np.array(side_states, np.int64)[sides])
    first_state = np.zeros((model.history.size, tables.sides), np.int64)
    first_state[histories, sides] = block_start[:-1]
    return Layout(sides, histories, block_start, first_state, youngest, caps), int(entries)


@jit(allocates=False)
def _list_states(
    choices: Choices, layout: Layout, action_numbers: NDArray, ages: NDArray, taken: NDArray
) -> None:
    """Fill in each state's ages, and its state-action for each action that is allowed."""
    for block, side in enumerate(layout.sides):
        for state in range(layout.block_start[block], layout.block_start[block + 1]):
            rest = state - layout.block_start[block]
            for user in range(ages.shape[1] - 1, -1, -1):
                rest, older = divmod(rest, layout.caps[user] + 1 - layout.youngest[side, user])
                ages[state, user] = layout.youngest[side, user] + older
            undelivered = undelivered_users(choices.delivered_age[side], ages[state])
            for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
                if not choices.offer_needs[offer] & ~undelivered:
                    own = choices.offer_set[offer]
                    for action in range(choices.set_start[own], choices.set_start[own + 1]):
                        taken[state, action_numbers[action]] = action


@jit(allocates=False)
def _fill_rows(
    outcomes: Outcomes, history: History, layout: Layout, ages: NDArray, taken: NDArray,
    chances: NDArray, targets: NDArray, starts: NDArray,
) -> None:  # fmt: skip
    row = entry = 0
    for block in range(len(layout.sides)):
        for state in range(layout.block_start[block], layout.block_start[block + 1]):
            for action in taken[state]:
                if action == FORBIDDEN:
                    continue
                first_states = layout.first_state[history_after(history, layout.histories[block], action)]
                for outcome in range(outcomes.start[action], outcomes.start[action + 1]):
                    for failed in range(1 << ages.shape[1]):
                        chance, offset = _successor(outcomes, outcome, layout, ages[state], failed)
                        if chance > 0:
                            chances[entry], targets[entry] = (
                                chance,
                                first_states[outcomes.next_side[outcome]] + offset,
                            )
                            entry += 1
                row += 1
                starts[row] = entry


@inlined
def _successor(
    outcomes: Outcomes, outcome: int, layout: Layout, ages: NDArray, failed: int
) -> tuple[float, int]:
    """The chance of an outcome in which just these users fail, and the next state's place in its block."""
    youngest, fresh = (
        layout.youngest[outcomes.next_side[outcome]],
        outcomes.fresh_ages[outcomes.fresh_row[outcome]],
    )
    chance, offset = outcomes.chance[outcome], 0
    for user in range(len(ages)):
        fails, cap = failed >> (len(ages) - 1 - user) & 1, layout.caps[user]
        chance *= 1 - outcomes.success[outcome, user] if fails else outcomes.success[outcome, user]
        offset = (
            offset * (cap + 1 - youngest[user])
            + min(ages[user] + 1 if fails else fresh[user], cap)
            - youngest[user]
        )
    return chance, offset
