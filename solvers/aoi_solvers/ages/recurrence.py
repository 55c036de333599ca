"""The closed classes of a chain."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.chain import LARGE_NODES, AgeChain
from aoi_solvers.jit import U, jit

WALK_STEPS = 300  # after which a walk along the edges has almost always entered a closed class
MOST_BACKWARD_PASSES, MOST_FORWARD_PASSES = 10, 500  # either takes about as long as Tarjan's search
UNSEEN, SEEN, FOLLOWED = range(3)


def closed_classes(chain: AgeChain) -> NDArray:
    """The number of each node's closed class, or -1 for a transient node.

    Tarjan's search. (scipy's does not return when two edges join the same nodes, as they do here.) It jumps
    about in memory, so a large chain is first tested for the usual case of a single class.
    """
    nodes = len(chain.is_slot)
    if nodes >= LARGE_NODES and (members := _single_class(chain.edge_start, chain.targets)) is not None:
        return members.astype(np.int32) - 1
    classes, cursors = np.full(nodes, -1, np.int32), chain.edge_start[:-1].copy()
    _search_classes(chain.edge_start, chain.targets, cursors, *np.zeros((4, nodes), np.uint32), classes)
    return classes


def _single_class(edge_start: NDArray, targets: NDArray) -> NDArray | None:
    """If all nodes reach a root, those that it reaches are the only closed class. None if not shown."""
    root, rng = 0, np.random.default_rng(0)
    for _ in range(WALK_STEPS):
        root = targets[rng.integers(edge_start[root], edge_start[root + 1])]
    reaches, reached = np.zeros((2, len(edge_start) - 1), np.uint8)
    reaches[root] = reached[root] = SEEN
    if not any(_mark_sources(edge_start, targets, reaches) for _ in range(MOST_BACKWARD_PASSES)):
        return None
    if not any(_mark_targets(edge_start, targets, reached) for _ in range(MOST_FORWARD_PASSES)):
        return None
    return reached != UNSEEN


@jit(allocates=False)
def _mark_sources(edge_start: NDArray, targets: NDArray, marks: NDArray) -> bool:
    """Mark the nodes that lead to marked ones, from the last back. Returns whether all are marked."""
    is_done = True
    for node in range(len(marks) - 1, -1, -1):
        edge = U(edge_start[node])
        while marks[node] == UNSEEN and edge < U(edge_start[node + 1]):
            marks[node], edge = marks[U(targets[edge])], edge + U(1)
        is_done &= marks[node] != UNSEEN
    return is_done


@jit(allocates=False)
def _mark_targets(edge_start: NDArray, targets: NDArray, marks: NDArray) -> bool:
    """Follow the edges of the nodes that are newly seen. Returns whether there were none."""
    is_done = True
    for node in range(len(marks)):
        if marks[node] == SEEN:
            marks[node], is_done = FOLLOWED, False
            for edge in range(U(edge_start[node]), U(edge_start[node + 1])):
                marks[U(targets[edge])] = max(marks[U(targets[edge])], SEEN)
    return is_done


@jit(allocates=False)
def _search_classes(
    edge_start: NDArray, targets: NDArray, cursors: NDArray, low: NDArray, leaks: NDArray, path: NDArray,
    open_nodes: NDArray, classes: NDArray,
) -> None:  # fmt: skip
    """`low` is 0 for an unseen node, then the least place in `open_nodes` that it reaches, plus 1."""
    finished, depth, count, found = np.uint32(len(low) + 1), 0, 1, 0
    low[0] = 1
    while depth >= 0:
        node = np.int64(path[depth])
        edge, end, least, most = U(cursors[node]), U(edge_start[node + 1]), low[node], np.uint32(0)
        while edge < end:
            reached = low[U(targets[edge])]
            if not reached:
                break
            least, most, edge = min(least, reached), max(most, reached), edge + U(1)
        cursors[node], low[node] = edge, least
        if most == finished:
            leaks[node] = 1
        if edge < end:  # descend; this edge is looked at again on the way back
            depth, count = depth + 1, count + 1
            path[depth], open_nodes[count - 1], low[targets[edge]] = targets[edge], targets[edge], count
            continue
        depth -= 1
        if open_nodes[least - 1] == node:  # the nodes opened since this one are a class
            closed = True
            for place in range(least - 1, count):
                closed &= leaks[open_nodes[place]] == 0
            for place in range(least - 1, count):
                low[open_nodes[place]], classes[open_nodes[place]] = finished, found if closed else -1
            count, found = least - 1, found + closed
