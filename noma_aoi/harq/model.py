"""The downlink as a compiled model: its tables, and the states and actions that their numbers stand for."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.reachable import History
from aoi_solvers.ages.tables import MAX_JOINT_USERS
from noma_aoi.core.errors import InputError
from noma_aoi.harq.actions import allowed_form, as_action, check_after_nack
from noma_aoi.harq.numbering import as_bytes
from noma_aoi.harq.outline import search
from noma_aoi.harq.packets import Packets
from noma_aoi.harq.parameters import HarqAction, HarqParameters, HarqState
from noma_aoi.harq.powers import SMALLER, PowerVectors, check_counts, check_memory
from noma_aoi.harq.tables import build_tables, needed_memory, repeat_bits
from noma_aoi.model.compiled import CompiledModel

REMEMBERED_SIDES = 4096  # whose actions are kept at hand for a user's function
LARGE_TABLES = 2e8  # bytes, beside which a garbage collection takes little time


class HarqModel(CompiledModel):
    """An action's number is its pattern's times the number of power vectors, plus its vector's.

    A *pattern* says whose packets are sent again, and is a row of `patterns`.
    The history is the last `max_rounds` - 1 power vectors, which a side state holds only in part.
    """

    net: HarqParameters
    state_class = HarqState
    smaller = SMALLER

    def __init__(self, net: HarqParameters, weights: NDArray, memory: float) -> None:
        super().__init__(net)
        check_counts(net, memory)
        self.powers = PowerVectors(net)
        self.packets = Packets(net, self.powers)
        outline = search(self.packets)
        needed = needed_memory(net, self.packets, outline)
        check_memory(f"The tables of {outline.set_sizes.sum():,} state-actions", needed, memory)
        if needed > LARGE_TABLES:
            gc.collect()  # a network and its model refer to each other, so a dropped one keeps its tables
        self.sides = outline.sides  # (side states, users): packets
        self.patterns, self.set_repeats = _patterns(outline.sets)
        self.tables, self.action_vectors = build_tables(net, weights, self.powers, self.packets, outline)
        self.cost_names = net.system.cost_names
        self.action_count = len(self.powers) * len(self.patterns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_offered", "_setting")}

    def action_number(self, repeats: Any, vector: Any) -> Any:
        return repeats * len(self.powers) + vector

    def split_action(self, number: Any) -> tuple[Any, Any]:
        """The numbers of an action's pattern and power vector."""
        return divmod(number, len(self.powers))

    @cached_property
    def action_numbers(self) -> NDArray:  # type: ignore[override]
        """In 32 bits if they fit, since there is one for each state-action."""
        repeats = self.set_repeats.astype(np.int32 if self.action_count < 2**31 else np.int64)
        numbers = self.action_number(repeats, 0).repeat(np.diff(self.tables.choices.set_start))
        numbers += self.action_vectors
        return numbers

    def action(self, number: int) -> HarqAction:
        repeats, vector = self.split_action(number)
        return HarqAction(self.powers.vectors[vector], tuple(self.patterns[repeats].tolist()))

    @cached_property
    def history(self) -> History:
        return History(self.action_vectors, len(self.powers), len(self.powers) ** (self.net.max_rounds - 1))

    def state(self, side: int, history: int, ages: Iterable[int]) -> HarqState:
        return HarqState(tuple(ages), *self._setting(side, history))

    @cached_property
    def _setting(self) -> Any:
        @lru_cache(REMEMBERED_SIDES)
        def rounds_and_history(side: int, history: int) -> tuple[tuple, tuple]:
            base, places = len(self.powers), reversed(range(self.net.max_rounds - 1))
            vectors = tuple(self.powers.vectors[history // base**place % base] for place in places)
            return tuple(self.tables.choices.delivered_age[side].tolist()), vectors

        return rounds_and_history

    def locate(self, state: HarqState) -> tuple[int, int, NDArray[np.int64]]:
        if not isinstance(state, HarqState):
            raise InputError(f"A state of the downlink is a HarqState(ages, rounds, history), not {state!r}.")
        users, kept = self.net.users, self.net.max_rounds - 1
        if not len(state.ages) == len(state.rounds) == users or len(state.history) != kept:
            raise InputError(
                f"A state needs {users} ages, {users} rounds and {kept} past power vectors, not {state}."
            )
        side, history = self._side_and_history(state.rounds, list(map(self.powers.number, state.history)))
        return side, history, self.checked_ages(state.ages, side)

    def _side_and_history(self, rounds: Sequence[int], vectors: Sequence[int]) -> tuple[int, int]:
        packets, history, last = [], 0, self.net.max_rounds
        for user, count in enumerate(rounds):
            if count in range(1, last):
                packets.append(self.packets.number(user, vectors[-int(count) :]))
            else:
                packets.append(self.packets.spent.item(user) if count == last else 0 if count == 0 else -1)
        keys, sides = self._sorted_sides
        key = np.void(np.array(packets, self.sides.dtype).tobytes())
        place = keys.searchsorted(key)
        if place == len(keys) or keys[place].tobytes() != key.tobytes():
            raise InputError(
                f"The rounds {tuple(rounds)} cannot follow this power history, with max_rounds = {last}."
            )
        for vector in vectors:
            history = history * len(self.powers) + vector
        return sides.item(place), history

    @cached_property
    def _sorted_sides(self) -> tuple[NDArray, NDArray]:
        """The side states' packets in an order in which they can be looked up, and their numbers."""
        keys = as_bytes(self.sides)
        order = keys.argsort()
        return keys[order], order

    def histories(self) -> Iterator[tuple[int, int]]:
        """Those in which each packet was served in all its rounds."""
        last, levels = self.net.max_rounds, self.powers.levels
        if last == 1:
            yield from super().histories()
            return
        for vectors in product(range(len(self.powers)), repeat=last - 1):
            served = (levels[list(vectors)] > 0).T
            possible = [
                [count for count in range(1, last + 1) if own[-count:].all()] or [0] for own in served
            ]
            yield from (self._side_and_history(rounds, vectors) for rounds in product(*possible))

    @cached_property
    def _offered(self) -> Any:
        @lru_cache(REMEMBERED_SIDES)
        def by_action(side: int) -> dict[HarqAction, int]:
            return {
                self.action(int(self.action_numbers[each])): each
                for each in self.tables.offered(side).tolist()
            }

        return by_action

    def state_action(self, action: Any, side: int, ages: Sequence[int]) -> int:
        chosen = as_action(action)
        found = self._offered(side).get(chosen)
        if found is None:
            chosen = allowed_form(self.net, chosen, self._setting(side, 0)[0])
            found = self._offered(side)[chosen]
        if self.net.scheme == "after-nack":
            check_after_nack(chosen, self._setting(side, 0)[0], ages)
        return found

    def numbers_alike(self, other: CompiledModel) -> bool:
        assert isinstance(other, HarqModel)
        if other.net.max_rounds != self.net.max_rounds or not set(other.powers.vectors) <= set(
            self.powers.vectors
        ):
            raise InputError(
                "This policy was made for other actions: the number and order of users, power_levels and "
                "max_rounds must match the network's, which must allow all of the policy's power vectors."
            )
        return (
            other.powers.vectors == self.powers.vectors
            and other.powers.residual_splits_sides == self.powers.residual_splits_sides
            and self.net.scheme in ("at-will", other.net.scheme)
        )

    def numbering(self) -> dict[str, NDArray]:
        """In the layout that docs/reference/files.md gives."""
        smallest = np.promote_types(np.min_scalar_type(-self.action_count), np.int16)
        actions = self.set_repeats.astype(smallest).repeat(np.diff(self.tables.choices.set_start))
        actions += self.action_vectors.astype(smallest) * smallest.type(len(self.patterns))
        rounds = self.tables.choices.delivered_age.astype(np.int8)
        return {"powers": self.powers.levels, "rounds": rounds, "pair_action": actions}

    def details(self, side_shares: NDArray) -> Mapping[str, Any]:
        rounds = self.tables.choices.delivered_age
        return round_shares(
            np.sum([np.bincount(own, side_shares, self.net.max_rounds + 1) for own in rounds.T], 0)
        )


def round_shares(counts: NDArray) -> Mapping[str, Any]:
    """The share of transmissions in each round, from how often users are in rounds 0, 1 and so on."""
    sent = counts[1:]
    return {"round_shares": tuple((sent / sent.sum() if sent.any() else sent).tolist())}  # it may never send


def _patterns(sets: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """The patterns, as (patterns, users), and each action set's.

    With few users all are listed, so that a pattern's number has a bit for each user, as learners expect.
    """
    users = sets.shape[1]
    if users <= MAX_JOINT_USERS:
        return (np.arange(1 << users)[:, None] >> np.arange(users) & 1).astype(bool), repeat_bits(sets)
    _, firsts, numbers = np.unique(as_bytes(sets > 0), return_index=True, return_inverse=True)
    return sets[firsts] > 0, numbers
