"""Finds the states that a policy reaches, and the Markov chain on them."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from aoi_solvers.ages.chain import RARE_PROBABILITY, AgeChain, Labels, NotExactlySolvable, renumbered
from aoi_solvers.ages.controller import Controller, Lotteries
from aoi_solvers.ages.grid import AgeGrid, Landings, split_position
from aoi_solvers.ages.lookup import DecisionTable, decision_at
from aoi_solvers.ages.post_decision import Draws, split_slot
from aoi_solvers.ages.tables import AgeTables, Outcomes
from aoi_solvers.ages.tracking import Tracker, tracker_on
from aoi_solvers.jit import U, inlined, jit

Decide = Callable[[NDArray, NDArray, NDArray], NDArray]  # side states, histories, ages -> state-actions
UNLIMITED = 2**62
EMPTY = -1  # in the hash table
GOLDEN_RATIO_BITS = 0x9E3779B97F4A7C15  # Fibonacci hashing
LEAST_ROOM = 4096
EDGE_GROWTH = 8  # of the room for edges and for labels
MOST_EDGES = 2**31  # so that nodes and labels can be numbered in 32 bits
NODES_AT_ONCE = 2**15  # that are expanded between two looks at the memory
REMEMBERED_BITS = 14  # of the fingerprints by which nodes find labels to share
BYTES_PER_EDGE = 8  # its target, and a copy while the chain is renumbered
BYTES_PER_LABEL = 12
BYTES_PER_NODE = 130  # with the iterates of the linear systems, which take twice as much without a clock
DIRECT_KEYS = 16  # for each node that there is room for; up to this, an index has a place for every key


class History(NamedTuple):
    """What a policy may see besides the side state: the `labels` of its last few state-actions, as digits."""

    labels: NDArray[np.int32]  # by state-action
    base: int = 1
    size: int = 1  # base ** digits

    @classmethod
    def none(cls, tables: AgeTables) -> "History":
        return cls(np.zeros(tables.state_actions, np.int32))

    def after(self, history: Any, action: Any) -> Any:
        """For single numbers or arrays."""
        return history_after(self, history, action)


@register_jitable
def history_after(history: History, before: Any, action: Any) -> Any:
    return (before * history.base + np.int64(history.labels[action])) % history.size


class ReachableChain(NamedTuple):
    """A policy's chain, and by node what it stands for. Post-decision nodes have zeros."""

    chain: AgeChain
    keys: NDArray  # as in `Nodes`
    radix: tuple[int, int, int, int]  # of their digits
    decisions: NDArray  # a state-action, or a lottery
    lotteries: Lotteries

    @property
    def phases(self) -> NDArray:
        return self.keys // prod(self.radix[1:])

    @property
    def points(self) -> NDArray:
        """Of the grid on which the ages are tracked."""
        return self.keys // self.radix[3] % self.radix[2]

    @property
    def sides(self) -> NDArray:
        return self.keys % self.radix[3] * self.chain.is_slot

    @property
    def memory(self) -> int:
        return _memory(len(self.keys), len(self.chain.targets), len(self.chain.labels.chances), self.radix[0])

    def action_shares(self, occupancy: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Nodes, state-actions taken in them, and the share of time of each such pair."""
        sure, drawn = np.flatnonzero(self.decisions >= 0), np.flatnonzero(self.decisions < 0)
        rows = ~self.decisions[drawn]
        chances = self.lotteries.chances[rows, self.phases[drawn]]
        return (
            np.append(sure, drawn.repeat(chances.shape[1])),
            np.append(self.decisions[sure], self.lotteries.actions[rows]),
            np.append(occupancy[sure], occupancy[drawn, None] * chances),
        )

    def mean_action_costs(self, tables: AgeTables, occupancy: NDArray) -> NDArray:
        if not tables.action_costs.size:
            return np.zeros(0)
        _, actions, shares = self.action_shares(occupancy)
        return np.bincount(actions, shares, tables.state_actions) @ tables.action_costs


class Nodes(NamedTuple):
    keys: NDArray  # phase, history, point and side state, as the digits of one number
    decisions: NDArray
    edge_start: NDArray
    first_label: NDArray


class Edges(NamedTuple):
    targets: NDArray
    labels: Labels
    keys: NDArray  # of the targets of the node at hand
    remembered: NDArray  # by fingerprint, the first label of a node that had it


class Index(NamedTuple):
    """Finds a key's node: at the key itself if it `is_direct`, or else by hashing."""

    nodes: NDArray
    is_direct: bool


class Branches(NamedTuple):
    """Scratch space for the ways in which the ages may move in one outcome."""

    keys: NDArray
    chances: NDArray
    delivered: NDArray
    cells: NDArray  # by user, before the slot


class Tracking(NamedTuple):
    """How the ages are followed. Once a node's cell numbers sum to `max_total`, ages stop at failures."""

    shape: NDArray  # these three as in `Tracker`
    landings: Landings
    offsets: NDArray
    sides: int
    all_sides: int  # with the post-decision states
    max_total: int
    always_to: int  # cells below this move on regardless


def follow_controller(tables: AgeTables, controller: Controller, memory: float = np.inf) -> ReachableChain:
    """Raises `NotExactlySolvable` if the chain and its linear systems would take over `memory` bytes."""
    tracker, table = controller.tracker(tables.outcomes.fresh_ages), controller.table(tables.choices)
    return _ordered(_search(tables, tracker, table, controller.lotteries, None, memory=memory), tracker.shape)


def follow_function(
    tables: AgeTables,
    oldest: int,
    decide: Decide,
    history: History | None,
    max_edges: float,
    max_total: int,
) -> ReachableChain:
    """The chain of a function of batches of states, which sees each age up to `oldest`, and a total."""
    tracker = tracker_on(AgeGrid.full([oldest] * tables.users), tables.outcomes.fresh_ages)
    no_table = DecisionTable.of(tables.choices, np.empty((0, 0), np.int32), *np.empty((2, 0), np.int64))
    reachable = _search(tables, tracker, no_table, Lotteries(), decide, max_edges, history, max_total)
    return _ordered(reachable, tracker.shape)


def _search(
    tables: AgeTables, tracker: Tracker, table: DecisionTable, lotteries: Lotteries, decide: Decide | None,
    max_edges: float = np.inf, history: History | None = None, max_total: int = UNLIMITED,
    memory: float = np.inf,
) -> ReachableChain:  # fmt: skip
    """Breadth-first search from the start. Compiled code returns here for more room or more decisions."""
    max_edges = min(max_edges, memory / BYTES_PER_EDGE, MOST_EDGES)
    history, (outcomes, draws) = history or History.none(tables), split_slot(tables)
    shape = tracker.shape.tolist()
    radix = (len(tracker.offsets), history.size, prod(shape), tables.sides + draws.states)
    if prod(radix) >= UNLIMITED:
        raise NotExactlySolvable("the policy's states are too many to number")
    always_to = int(tables.choices.delivered_age.max())
    tracking = Tracking(*tracker, tables.sides, radix[-1], max_total, always_to)
    branches = _make_branches(tracker.landings, tables.users)
    most_outcomes = int(np.diff(outcomes.start).max()) if tables.has_random_outcomes else 1
    node_edges = max(
        len(branches.keys) * most_outcomes * lotteries.actions.shape[1], np.diff(draws.start).max(initial=0)
    )
    nodes = Nodes(*(np.zeros(1, kind) for kind in (np.int64, np.int32, np.int64, np.uint32)))
    targets, labels = np.zeros(0, np.int32), Labels(np.zeros(0), *np.zeros((2, 0), np.uint16))
    scratch = np.empty(node_edges, np.int64), np.zeros(2**REMEMBERED_BITS, np.uint32)
    done, found, labelled, decided, index = 0, 1, 0, 0, Index(np.zeros(0, np.int32), False)
    while done < found:
        used = nodes.edge_start[done]
        if used > max_edges or _memory(found, used, labelled, radix[0]) > memory:
            most = min(used, max_edges)
            raise NotExactlySolvable(f"the policy's chain has more than {most:,.0f} transitions")
        if len(nodes.keys) <= found + node_edges:
            nodes = Nodes(*_grown(nodes, max(1 << int(found + node_edges).bit_length(), LEAST_ROOM)))
            index = index if index.is_direct else _make_index(nodes.keys, found, prod(radix))
        if len(targets) < used + node_edges:
            (targets,) = _grown((targets,), _room_for_edges(used, max_edges) + node_edges)
        if len(labels.chances) < labelled + node_edges:
            labels = Labels(*_grown(labels, _room_for_edges(labelled, max_edges) + node_edges))
        if decide and decided == done:
            _, histories, points, sides = np.unravel_index(nodes.keys[done:found], radix)
            slots = np.flatnonzero(sides < tables.sides)
            ages = np.stack(np.unravel_index(points[slots], shape), 1) + 1
            nodes.decisions[done + slots] = decide(sides[slots], histories[slots], ages) if len(slots) else 0
            decided = found
        done, found, labelled = _expand(
            outcomes, draws, tracking, history, table, lotteries, nodes, Edges(targets, labels, *scratch),
            index, branches, done, found, labelled, decided if decide else done + NODES_AT_ONCE,
        )  # fmt: skip
    keys, edge_start = nodes.keys[:found], nodes.edge_start[: found + 1]
    is_slot, labels = keys % radix[-1] < tables.sides, Labels._make(part[:labelled] for part in labels)
    has_rare_transitions = any(
        ((0 < probabilities) & (probabilities < RARE_PROBABILITY)).any()
        for probabilities in (
            outcomes.chance if tables.has_random_outcomes else np.ones(1),
            draws.chance,
            lotteries.chances,
        )
    )
    chain = AgeChain(
        edge_start, targets[: edge_start[-1]], nodes.first_label[:found], labels, is_slot,
        outcomes.fresh_ages, has_rare_transitions,
    )  # fmt: skip
    return ReachableChain(chain, keys, radix, nodes.decisions[:found] * is_slot, lotteries)


def _memory(nodes: int, edges: int, labels: int, phases: int) -> int:
    by_node = BYTES_PER_NODE * (1 if phases > 1 else 2)
    return by_node * nodes + BYTES_PER_EDGE * edges + BYTES_PER_LABEL * labels


def _ordered(found: ReachableChain, shape: NDArray) -> ReachableChain:
    """In the order of the phases, only the edges into the first phase lead back, so few iterates are kept.

    With no clock, failures lead to later points, and a sweep in the order of the points follows them. The
    axis of `shape` with the most cells varies slowest, which leaves the fewest targets of backward edges.
    """
    chain, keys, radix, decisions, lotteries = found
    if radix[0] > 1:
        rank = found.phases.astype(np.int16)
    else:
        points, axis = found.points, int(shape.argmax())
        rank = points // shape[axis + 1 :].prod() % shape[axis] * radix[2] + points
    rank = 2 * rank + chain.is_slot
    rank[0] = -1
    order = np.argsort(rank, kind="stable")
    return ReachableChain(renumbered(chain, order), keys[order], radix, decisions[order], lotteries)


def _make_branches(landings: Landings, users: int) -> Branches:
    ways = sum(2 if (each % 1).any() else 1 for each in landings) ** users
    return Branches(
        np.empty(ways, np.int64), np.empty(ways), np.empty(ways, np.int64), np.empty(users, np.int64)
    )


def _make_index(keys: NDArray, found: int, all_keys: int) -> Index:
    """An index of the first `found` keys, with room for as many as `keys` can hold."""
    is_direct = all_keys <= DIRECT_KEYS * len(keys)
    index = Index(np.full(all_keys if is_direct else 2 * len(keys), EMPTY, np.int32), is_direct)
    _fill_index(index, keys, found)
    return index


def _room_for_edges(used: int, max_edges: float) -> int:
    """Room that is never written takes no memory. So it grows in leaps, and the last copy is a small one."""
    room = int(max_edges)
    while room // EDGE_GROWTH > max(used, LEAST_ROOM):
        room //= EDGE_GROWTH
    return room


def _grown(arrays: tuple[NDArray, ...], length: int) -> list[NDArray]:
    grown = [np.empty(length, old.dtype) for old in arrays]
    for old, new in zip(arrays, grown, strict=True):
        new[: len(old)] = old
    return grown


@inlined
def _first_place(index: Index, key: int) -> np.uint64:
    return U(key) if index.is_direct else (U(key) * U(GOLDEN_RATIO_BITS)) >> U(32) & U(len(index.nodes) - 1)


@inlined
def _place_for(index: Index, keys: NDArray, key: int) -> np.uint64:
    """Where `index` holds the node with this key, or the free place where it belongs."""
    place = _first_place(index, key)
    while index.nodes[place] != EMPTY and keys[U(index.nodes[place])] != key:
        place = (place + U(1)) & U(len(index.nodes) - 1)
    return place


@jit(allocates=False)
def _fill_index(index: Index, keys: NDArray, found: int) -> None:
    for node in range(found):
        index.nodes[_place_for(index, keys, keys[node])] = node


@jit(allocates=False)
def _expand(
    outcomes: Outcomes, draws: Draws, tracking: Tracking, history: History, table: DecisionTable,
    lotteries: Lotteries, nodes: Nodes, edges: Edges, index: Index, branches: Branches,
    done: int, found: int, labelled: int, until: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Add the edges of node after node, up to node `until`, or until none is left or room runs out."""
    labels = edges.labels
    while done < min(found, until):
        edge = nodes.edge_start[done]
        room = min(len(nodes.keys) - found - 1, len(edges.targets) - edge, len(labels.chances) - labelled)
        if room < len(edges.keys):
            break
        rest, side = divmod(nodes.keys[done], tracking.all_sides)
        count = 0
        if side >= tracking.sides:
            for draw in range(draws.start[side - tracking.sides], draws.start[side - tracking.sides + 1]):
                key = rest * tracking.all_sides + draws.next_side[draw]
                count = _add_edge(edges, labelled, count, key, draws.chance[draw], 0, 0)
        else:
            for user in range(len(tracking.shape) - 1, -1, -1):
                rest, branches.cells[user] = divmod(rest, tracking.shape[user])
            phase, before = divmod(rest, history.size)
            point, total = 0, 0
            for user in range(len(tracking.shape)):
                point += tracking.offsets[phase, user, branches.cells[user]]
                total += branches.cells[user]
            if table.entries.size:
                nodes.decisions[done] = decision_at(table, side, point)
            decision, next_phase = nodes.decisions[done], (phase + 1) % len(tracking.landings.older)
            for alternative in range(lotteries.actions.shape[1] if decision < 0 else 1):
                action = lotteries.actions[~decision, alternative] if decision < 0 else decision
                taken = lotteries.chances[~decision, phase, alternative] if decision < 0 else 1.0
                for outcome in range(outcomes.start[action], outcomes.start[action + 1]):
                    branches.keys[0] = next_phase * history.size + history_after(history, before, action)
                    branches.chances[0] = taken * outcomes.chance[outcome]
                    row, next_side = np.int64(outcomes.fresh_row[outcome]), outcomes.next_side[outcome]
                    for branch in range(_branch(outcomes, outcome, tracking, phase, total, branches)):
                        key = branches.keys[branch] * tracking.all_sides + next_side
                        chance, delivered = branches.chances[branch], branches.delivered[branch]
                        count = _add_edge(edges, labelled, count, key, chance, delivered, row)
        found = _find_targets(index, nodes.keys, found, edges, U(edge), U(count))
        nodes.first_label[done] = first = _share_labels(edges, labelled, count)
        labelled += count * (first == labelled)
        nodes.edge_start[done + 1], done = edge + count, done + 1
    return done, found, labelled


@inlined
def _add_edge(edges: Edges, first: int, count: int, key: int, chance: float, delivered: int, row: int) -> int:
    """Note an edge after the `count` whose labels begin at `first`. Returns the new count."""
    labels, label = edges.labels, U(first + count)
    labels.chances[label], labels.delivered[label], labels.fresh_row[label] = chance, delivered, row
    edges.keys[U(count)] = key
    return count + (chance > 0)


@inlined
def _find_targets(
    index: Index, keys: NDArray, found: int, edges: Edges, first: np.uint64, count: np.uint64
) -> int:
    """Turn the keys of a node's edges into nodes, some of them new. Returns the number of nodes found."""
    for k in range(count):  # most are in their first place, and this loop waits for all of those at once
        edges.targets[first + k] = index.nodes[_first_place(index, edges.keys[k])]
    for k in range(count):
        key, target = edges.keys[k], edges.targets[first + k]
        if target == EMPTY or keys[U(target)] != key:
            place = _place_for(index, keys, key)
            if index.nodes[place] == EMPTY:
                index.nodes[place], keys[found] = found, key
                found += 1
            edges.targets[first + k] = index.nodes[place]
    return found


@inlined
def _share_labels(edges: Edges, first: int, count: int) -> int:
    """Where the `count` labels from `first` on were written before, if that is remembered; else `first`."""
    (chances, delivered, fresh_row), new, fingerprint = edges.labels, U(first), U(0)
    for label in range(new, new + U(count)):
        bits = np.float64(chances[label]).view(U) + U(delivered[label]) + (U(fresh_row[label]) << U(16))
        fingerprint = (fingerprint + bits) * U(GOLDEN_RATIO_BITS)
    place = fingerprint >> U(64 - REMEMBERED_BITS)
    old = U(edges.remembered[place])
    is_same = old + U(count) <= new
    for k in range(U(count)):
        is_same &= chances[old + k] == chances[new + k]
        is_same &= (delivered[old + k] == delivered[new + k]) & (fresh_row[old + k] == fresh_row[new + k])
    if not is_same:
        edges.remembered[place] = first
    return int(np.int64(edges.remembered[place]))


@inlined
def _branch(
    outcomes: Outcomes, outcome: int, tracking: Tracking, phase: int, total: int, branches: Branches
) -> np.uint64:
    """Split the first branch user by user, by delivery and by rounding. Returns the number of branches."""
    keys, chances, delivered, cells = branches
    fresh = tracking.landings.fresh[phase, outcomes.fresh_row[outcome]]
    delivered[0], count = 0, U(1)
    for user in range(len(cells)):
        size, cell, success = tracking.shape[user], cells[user], outcomes.success[outcome, user]
        moves = total < tracking.max_total or cell < tracking.always_to
        older, older_up, _ = split_position(
            tracking.landings.older[phase, user, cell] if moves else cell, size
        )
        young, young_up, _ = split_position(fresh[user], size)
        further = (
            (young, success * (1 - young_up), 1 << user),
            (young + 1, success * young_up, 1 << user),
            (older + 1, (1 - success) * older_up, 0),
        )
        earlier = count
        for landing, chance, bit in further:
            for branch in range(earlier if chance > 0 else U(0)):
                keys[count], chances[count] = keys[branch] * size + landing, chances[branch] * chance
                delivered[count] = delivered[branch] | bit
                count += U(1)
        for branch in range(earlier):
            keys[branch] = keys[branch] * size + older
            chances[branch] *= (1 - success) * (1 - older_up)
    return count
