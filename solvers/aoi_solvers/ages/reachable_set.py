"""The joint states that some sequence of actions reaches from the start, with positive probability.

The search runs over pairs of an age vector and a node of a graph with three layers. A side state leads to
its action sets. An action set leads, for each update of the ages, to a successor set, and a successor set
leads to its side states. Identical action sets and successor sets share a node, and so are expanded once.
"""

from collections.abc import Callable, Hashable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.reachable import History
from aoi_solvers.ages.tables import MAX_JOINT_USERS, AgeTables, starts_of, undelivered_users
from aoi_solvers.jit import jit

MAX_ENTRY_COUNT = 10**8  # nodes times age vectors; an entry takes at most 5 bytes
MAX_EDGE_VISITS = 3e9  # edges times age vectors
MAX_NODE_COUNT = 200_000  # of the graph, which is built in Python
MAX_OUTCOME_COUNT = 2e7  # of the tables
NO_UPDATE = -1  # the age update of an edge within a slot


class ReachableSet(NamedTuple):
    """The last age on each axis of `mask` stands for that age and all older ones."""

    sides: NDArray  # ascending values of side * history.size + history
    mask: NDArray[np.bool_]  # indexed by the position in `sides`, then by each user's age - 1

    def contains(self, sides: NDArray, ages: NDArray) -> NDArray[np.bool_]:
        """Whether each state is reachable."""
        rows = np.minimum(self.sides.searchsorted(sides), len(self.sides) - 1)
        return (self.sides[rows] == sides) & self.mask[rows, *(np.minimum(ages, self.mask.shape[1:]) - 1).T]


class _Graph(NamedTuple):
    """Node 0 is the start's side state."""

    edge_start: NDArray  # by node
    targets: NDArray  # by edge, as are the next two
    preconditions: NDArray  # the bit mask of the users who must be undelivered
    updates: NDArray  # a row of `fresh_ages`, or NO_UPDATE
    fresh_ages: NDArray  # (age updates, users); 0 for an age that is incremented
    sides: NDArray  # by node: side * history.size + history, or -1 in the other two layers


def find_reachable_set(tables: AgeTables, history: History, max_ages: NDArray) -> ReachableSet | None:
    """The reachable states with ages clamped at `max_ages`, or None if the search exceeds a size limit.

    Each of `max_ages` must exceed the tables' `delivered_age`, unless it is the model's age cap.
    """
    point_count = prod(max_ages.tolist())
    if (
        tables.users > MAX_JOINT_USERS
        or tables.sides * point_count > MAX_ENTRY_COUNT
        or len(tables.outcomes.chance) > MAX_OUTCOME_COUNT
    ):
        return None
    graph = _GraphBuilder(tables, history).build_graph(min(MAX_NODE_COUNT, MAX_ENTRY_COUNT // point_count))
    if graph is None or len(graph.targets) * point_count > MAX_EDGE_VISITS:
        return None
    is_reached = np.zeros((point_count, len(graph.sides)), bool)
    delivered_ages = tables.choices.delivered_age[graph.sides // history.size]
    _mark_reachable(graph, delivered_ages, max_ages.astype(np.int64), is_reached)
    nodes = np.argsort(graph.sides)[np.count_nonzero(graph.sides < 0) :]
    return ReachableSet(graph.sides[nodes], is_reached.T[nodes].reshape(-1, *max_ages))


class _GraphBuilder:
    """Numbers the nodes in order of discovery. A node's key is its layer and its content."""

    def __init__(self, tables: AgeTables, history: History) -> None:
        self.tables, self.history = tables, history
        self.keys: list[tuple] = []
        self.nodes: dict[Hashable, int] = {}
        self.set_nodes: dict[tuple[int, int], int] = {}
        self.updates: dict[tuple[int, ...], int] = {}
        self.user_bits = 1 << np.arange(tables.users)

    def build_graph(self, max_node_count: int) -> _Graph | None:
        self._add_node("side", 0)
        expanders: dict[str, Callable] = {
            "side": self._expand_side,
            "set": self._expand_set,
            "targets": self._expand_targets,
        }
        edges = []
        for layer, content in self.keys:  # grows during the iteration
            if len(self.keys) > max_node_count:
                return None
            edges.append(np.array(list(expanders[layer](content)), np.int32))
        targets, preconditions, updates = np.concatenate(edges).T.copy()
        sides = np.array([content if layer == "side" else -1 for layer, content in self.keys])
        fresh_ages = np.array(list(self.updates), np.int64)
        return _Graph(starts_of(list(map(len, edges))), targets, preconditions, updates, fresh_ages, sides)

    def _add_node(self, *key: Hashable) -> int:
        if key not in self.nodes:
            self.nodes[key] = len(self.keys)
            self.keys.append(key)
        return self.nodes[key]

    def _expand_side(self, side_with_history: int) -> Iterator[tuple[int, int, int]]:
        choices, (side, history) = self.tables.choices, divmod(side_with_history, self.history.size)
        history %= max(self.history.size // self.history.base, 1)  # the oldest digit is dropped in this slot
        offers = slice(choices.offer_start[side], choices.offer_start[side + 1])
        for action_set, precondition in zip(
            choices.offer_set[offers].tolist(), choices.offer_needs[offers].tolist(), strict=True
        ):
            if (action_set, history) not in self.set_nodes:
                self.set_nodes[action_set, history] = self._add_node(
                    "set", self._encode_outcomes(action_set, history)
                )
            yield self.set_nodes[action_set, history], precondition, NO_UPDATE

    def _encode_outcomes(self, action_set: int, history: int) -> bytes:
        """Four rows, by outcome: the next side state, the fresh row, and who must and may be delivered."""
        outcomes, (first, end) = self.tables.outcomes, self.tables.choices.set_start[action_set:][:2]
        rows = slice(outcomes.start[first], outcomes.start[end])
        state_actions = np.arange(first, end).repeat(np.diff(outcomes.start[first : end + 1]))
        sides = outcomes.next_side[rows].astype(np.int64) * self.history.size
        success = outcomes.success[rows]
        fields = (
            sides + self.history.after(history, state_actions),
            outcomes.fresh_row[rows],
            (success == 1) @ self.user_bits,
            (success > 0) @ self.user_bits,
        )
        return np.array(fields, np.int64)[:, outcomes.chance[rows] > 0].tobytes()

    def _expand_set(self, encoded_outcomes: bytes) -> Iterator[tuple[int, int, int]]:
        sides, fresh_rows, certain, possible = np.frombuffer(encoded_outcomes, np.int64).reshape(4, -1)
        subsets = np.arange(1 << self.tables.users)[:, None]
        for fresh_row in np.unique(fresh_rows):
            is_allowed = (fresh_rows == fresh_row) & (certain & ~subsets == 0) & (subsets & ~possible == 0)
            for subset in np.flatnonzero(is_allowed.any(1)):
                fresh_ages = self.tables.outcomes.fresh_ages[fresh_row] * (subset & self.user_bits > 0)
                update = self.updates.setdefault(tuple(fresh_ages.tolist()), len(self.updates))
                yield self._add_node("targets", np.unique(sides[is_allowed[subset]]).tobytes()), 0, update

    def _expand_targets(self, encoded_sides: bytes) -> Iterator[tuple[int, int, int]]:
        for side in np.frombuffer(encoded_sides, np.int64).tolist():
            yield self._add_node("side", side), 0, NO_UPDATE


@jit
def _mark_reachable(graph: _Graph, delivered_ages: NDArray, max_ages: NDArray, is_reached: NDArray) -> None:
    """Depth-first search from node 0 with all ages at 1. `is_reached` is (age vectors, nodes)."""
    node_count, ages = is_reached.shape[1], np.empty_like(max_ages)
    stack, stack_size = np.empty(is_reached.size, np.int32), 1
    stack[0], is_reached[0, 0] = 0, True
    while stack_size:
        stack_size -= 1
        point, node = stack[stack_size] // node_count, stack[stack_size] % node_count
        remainder = point
        for user in range(len(ages) - 1, -1, -1):
            ages[user] = remainder % max_ages[user] + 1
            remainder //= max_ages[user]
        undelivered = undelivered_users(delivered_ages[node], ages)
        for edge in range(graph.edge_start[node], graph.edge_start[node + 1]):
            if graph.preconditions[edge] & ~undelivered:
                continue
            next_point, target = point, graph.targets[edge]
            if graph.updates[edge] != NO_UPDATE:
                next_point = 0
                for user in range(len(ages)):
                    fresh_age = graph.fresh_ages[graph.updates[edge], user]
                    age = min(fresh_age if fresh_age else ages[user] + 1, max_ages[user])
                    next_point = next_point * max_ages[user] + age - 1
            if not is_reached[next_point, target]:
                is_reached[next_point, target] = True
                stack[stack_size] = next_point * node_count + target
                stack_size += 1
