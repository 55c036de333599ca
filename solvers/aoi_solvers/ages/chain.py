"""Markov chains whose edges say who succeeded, and the linear systems on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.ages.anderson import Anderson
from aoi_solvers.elimination import MAX_OPERATIONS, BandMatrix, FillLimitError, ReducedChain
from aoi_solvers.jit import U, inlined, jit

NEVER = 1e-200  # a restart this rare turns a discounted distribution into the long-run one
DENSE_NODES = 128  # chains up to this size are solved by elimination at once
# Larger ones are iterated. After these many sweeps, elimination is tried within the work spent so far.
ELIMINATION_SWEEPS, MAX_ELIMINATED_EDGES = (128, 512, 2048, 8192), 10_000_000
RARE_PROBABILITY = 1e-4  # a transition below this can hide a large error behind a small residual
MAX_STALLED_SWEEPS = 600  # sweeps in which the residual must halve
LEAST_DEPTH, MOST_DEPTH = 5, 40  # of Anderson's history; between them it takes a double for each node
NODE_VISITS = 8  # passing a node in a sweep takes as long as passing this many edges
LARGE_NODES = 100_000
ACCURACY, LARGE_ACCURACY = 1e-11, 1e-9  # the relative residual of a small chain's system and of a large one's
MIN_ACCURACY = 1e-14  # a smaller residual is lost in rounding
SWEEP_ROUNDING = 2e-15  # the relative change in a sweep that is no residual
NEGLIGIBLE = 1e-6  # the share of time that a large chain may spend in states where its policy is not known
VANISHING = 1e-11  # and a small one


class NotExactlySolvable(RuntimeError):
    """A chain is too large, or mixes too slowly, to be solved exactly."""

    def __init__(self, reason: str, limit: str = "memory") -> None:
        super().__init__(reason)
        self.limit = limit  # for `Bounds`


class Labels(NamedTuple):
    """What happens on an edge, wherever it leads.

    If bit i of `delivered` is set, user i's age becomes `fresh_ages[fresh_row, i]`; if not, it grows by one.
    """

    chances: NDArray[np.float64]  # all positive
    delivered: NDArray[np.uint16]
    fresh_row: NDArray[np.uint16]


class AgeChain(NamedTuple):
    """A finite chain that starts in node 0 with all ages at 1.

    A node's edges have consecutive labels, which nodes that act alike share. Solving is fastest if most edges
    lead to later nodes. A node that is not a slot takes no time: leaving it delivers nobody, ages nobody,
    and leads to a slot.
    """

    edge_start: NDArray[np.int64]  # by node
    targets: NDArray[np.int32]
    first_label: NDArray[np.uint32]  # by node
    labels: Labels
    is_slot: NDArray[np.bool_]  # by node
    fresh_ages: NDArray[np.int64]  # (rows, users)
    has_rare_transitions: bool = False  # between side states or actions, below `RARE_PROBABILITY`

    @property
    def sweep_visits(self) -> int:
        """The work of one sweep, as a number of edges."""
        return len(self.targets) + NODE_VISITS * len(self.is_slot)


@inlined
def edges_of(chain: AgeChain, node: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """A node's first edge, its first label, and how many it has."""
    first = U(chain.edge_start[node])
    return first, U(chain.first_label[node]), U(chain.edge_start[node + 1]) - first


def renumbered(chain: AgeChain, order: NDArray) -> AgeChain:
    """The same chain with node `order[n]` as node n."""
    new_numbers = np.empty(len(order), np.int32)
    new_numbers[order] = np.arange(len(order), dtype=np.int32)
    edge_start, targets = np.zeros_like(chain.edge_start), np.empty_like(chain.targets)
    _copy_edges(chain.edge_start, chain.targets, order, new_numbers, edge_start, targets)
    return chain._replace(
        edge_start=edge_start,
        targets=targets,
        first_label=chain.first_label[order],
        is_slot=chain.is_slot[order],
    )


@jit(allocates=False)
def _copy_edges(
    old_start: NDArray, old_targets: NDArray, order: NDArray, new_numbers: NDArray,
    edge_start: NDArray, targets: NDArray,
) -> None:  # fmt: skip
    edge = U(0)
    for node in range(len(order)):
        for old in range(U(old_start[order[node]]), U(old_start[order[node] + 1])):
            targets[edge], edge = new_numbers[U(old_targets[old])], edge + U(1)
        edge_start[node + 1] = edge


def solve_flow(
    chain: AgeChain,
    source: NDArray,
    stop: int,
    discount: float,
    max_sweeps: float,
    rarest_exit: float,
    classes: NDArray | None = None,
) -> tuple[NDArray, int]:
    """The visits x = source + discount * x F to each node, and the sweeps that it took.

    F holds the edges whose `delivered` has no bit of `stop`. With `classes`, nothing ever stops, and the
    result is proportional to the long-run occupancy from `source`. `rarest_exit` is from `find_rarest_exit`.
    """
    if len(source) <= DENSE_NODES:
        transitions, leak = _build_matrix(chain, stop, discount)
        return BandMatrix(transitions).solve_visits(leak, source), 0
    accuracy = (ACCURACY if len(source) < LARGE_NODES else LARGE_ACCURACY) * source.sum()
    is_nearly_split = rarest_exit < RARE_PROBABILITY
    if is_nearly_split:
        if result := _try_elimination(chain, source, stop, discount):
            return result
        accuracy *= rarest_exit / RARE_PROBABILITY  # a residual hides an error in a class that is seldom left
        max_sweeps *= accuracy >= MIN_ACCURACY

    # Gauss-Seidel: a sweep pushes mass along forward edges at once, and carries the rest to the next.
    inflow, is_entry = source, np.zeros(len(source), bool)
    _mark_backward_targets(chain, stop, is_entry)
    first = 0 if classes is None or classes.max() > 0 else int(classes.argmax())
    is_entry[first] = True
    entries = np.flatnonzero(is_entry)
    carried = np.zeros(len(entries))
    if classes is not None:
        inflow, carried[entries.searchsorted(first)] = np.zeros_like(source), source.sum()
    visits, waiting, left = np.empty_like(source), np.zeros_like(source), np.empty_like(carried)
    depth = int(np.clip(len(source) // len(entries) // 2, LEAST_DEPTH, MOST_DEPTH))
    anderson, sweeps, mark, marked = Anderson(carried, depth), 0, np.inf, 0
    while sweeps < min(max_sweeps, marked + MAX_STALLED_SWEEPS):
        if sweeps in ELIMINATION_SWEEPS and (
            result := _try_elimination(chain, source, stop, discount, sweeps)
        ):
            return result
        residual, leaked = _sweep(chain, inflow, stop, discount, entries, carried, waiting, visits, left)
        sweeps += 1
        # Rounding can hide the residual of a huge iterate, but not a wrong balance of mass.
        if residual <= accuracy and abs(leaked - inflow.sum()) <= 10 * accuracy:
            if classes is None:
                return visits, sweeps
            return _weigh_classes(visits * chain.is_slot, classes, classes[entries], left), sweeps
        if 0 < residual < mark / 2:
            mark, marked = residual, sweeps
        anderson.mix(carried, left)
        carried, left = left, carried
    if not is_nearly_split and (result := _try_elimination(chain, source, stop, discount)):
        return result[0], result[1] + sweeps
    raise NotExactlySolvable(f"a chain of {len(source):,} states mixes too slowly to be solved", "mixing")


def _weigh_classes(visits: NDArray, classes: NDArray, entry_classes: NDArray, left: NDArray) -> NDArray:
    """Scale each closed class to the chance of ending in it, which is the mass that sweeps leave there."""
    time = np.bincount(classes + 1, visits)
    ending = np.bincount(entry_classes + 1, left, len(time))
    ending[0] = 0
    return np.maximum(visits, 0) * (ending / np.maximum(time, NEVER))[classes + 1]


@jit(allocates=False)
def _mark_backward_targets(chain: AgeChain, stop: int, marks: NDArray) -> None:
    for node in range(len(marks)):
        edge, label, count = edges_of(chain, node)
        for k in range(count):
            if chain.targets[edge + k] <= node and not chain.labels.delivered[label + k] & stop:
                marks[U(chain.targets[edge + k])] = True


@jit(allocates=False)
def _sweep(
    chain: AgeChain, source: NDArray, stop: int, discount: float, entries: NDArray, carried: NDArray,
    waiting: NDArray, visits: NDArray, left: NDArray,
) -> tuple[float, float]:  # fmt: skip
    """One Gauss-Seidel sweep, from the mass `carried` into the `entries` to the mass `left` there.

    Returns how far the two differ, beyond rounding, and the mass that stopped or was discounted.
    """
    _, targets, _, (chances, delivered, _), is_slot, _, _ = chain
    leaked = 0.0
    for entry in range(len(entries)):
        waiting[U(entries[entry])] = carried[entry]
    for node in range(len(source)):
        visits[node], waiting[node] = waiting[node] + source[node], 0.0
        factor = discount if is_slot[node] else 1.0
        mass, stopped = factor * visits[node], 0.0
        edge, label, count = edges_of(chain, node)
        for k in range(count):
            if delivered[label + k] & stop:
                stopped += chances[label + k]
            else:
                waiting[U(targets[edge + k])] += chances[label + k] * mass
        leaked += (1 - factor) * visits[node] + stopped * mass
    residual = 0.0
    for entry in range(len(entries)):
        left[entry] = waiting[U(entries[entry])]
        residual += abs(left[entry] - carried[entry]) - SWEEP_ROUNDING * abs(left[entry])
    return residual, leaked


def _try_elimination(
    chain: AgeChain, source: NDArray, stop: int, discount: float, spent_sweeps: int = 0
) -> tuple[NDArray, int] | None:
    """As `solve_flow`, or None if that takes more work than any `spent_sweeps`, which the result includes."""
    if len(chain.targets) > MAX_ELIMINATED_EDGES:
        return None
    transitions, leak = _build_matrix(chain, stop, discount)
    try:
        reduced = ReducedChain(
            transitions, min(spent_sweeps * chain.sweep_visits, MAX_OPERATIONS) or MAX_OPERATIONS
        )
    except FillLimitError:
        return None
    return reduced.solve_visits(leak, source), spent_sweeps + int(
        reduced.operation_count / chain.sweep_visits
    )


def find_rarest_exit(chain: AgeChain) -> float:
    """If only rare transitions join some classes of nodes, the least of those classes' likeliest exits.

    Otherwise `RARE_PROBABILITY`, as also for a chain that is too small to need the test or too large for it.
    """
    if (
        not chain.has_rare_transitions
        or len(chain.is_slot) <= DENSE_NODES
        or len(chain.targets) > MAX_ELIMINATED_EDGES
    ):
        return RARE_PROBABILITY
    from aoi_solvers.tabular.chains import closed_classes  # its scipy is slow to import

    transitions, _ = _build_matrix(chain, 0, 1.0)
    transitions.sum_duplicates()
    classes, edges = closed_classes(transitions >= RARE_PROBABILITY), transitions.tocoo()
    is_exit = (classes[edges.row] >= 0) & (classes[edges.row] != classes[edges.col])
    likeliest_exits = np.zeros(len(classes))
    np.maximum.at(likeliest_exits, classes[edges.row[is_exit]], edges.data[is_exit])
    is_split = len(np.unique(classes[classes >= 0])) > 1
    return float(likeliest_exits.min(initial=RARE_PROBABILITY, where=is_split & (likeliest_exits > 0)))


def _build_matrix(chain: AgeChain, stop: int, discount: float) -> tuple[csr_array, NDArray]:
    """The matrix discount * F of `solve_flow`, and the probability that each of its rows lacks."""
    node_count, edge_counts = len(chain.is_slot), np.diff(chain.edge_start)
    labels = np.arange(len(chain.targets)) + (chain.first_label - chain.edge_start[:-1]).repeat(edge_counts)
    factors = np.where(chain.is_slot, discount, 1.0)
    probabilities = chain.labels.chances[labels] * factors.repeat(edge_counts)
    is_stopped = chain.labels.delivered[labels] & stop > 0
    leak = np.maximum(1 - factors, NEVER) * chain.is_slot
    leak += np.add.reduceat(probabilities * is_stopped, chain.edge_start[:-1])
    starts = np.append(0, np.cumsum(~is_stopped))[chain.edge_start]
    return csr_array(
        (probabilities[~is_stopped], chain.targets[~is_stopped], starts), (node_count,) * 2
    ), leak
