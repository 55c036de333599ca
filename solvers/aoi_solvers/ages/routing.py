"""Which end component to stay in, and how to get there. It depends on the side states alone.

Within an end component a policy moves freely, so each becomes one *node*, as does each other side state.
Every policy on the nodes stops with probability 1, and pays the gain of the component that it stops in.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags
from scipy.sparse.csgraph import breadth_first_order

from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.cost import UserCosts
from aoi_solvers.ages.side_states import end_components
from aoi_solvers.ages.tables import AgeTables
from aoi_solvers.elimination import FillLimitError, ReducedChain

STOP = -1  # in place of a state-action
MIN_IMPROVEMENT = 1e-13  # relative; a smaller one is rounding
MAX_STEP_COUNT = 1e11  # beyond it, one more step is such a rounding
MAX_EXTRA_ITERATIONS = 100  # beyond one for each node


class Route(NamedTuple):
    gains: NDArray  # by node: the expected gain, or infinity if no policy is sure to end at a finite one
    exits: NDArray  # by node: the state-action by which it is left, or `STOP`


class ComponentGraph:
    """The end components are the first nodes. Each side state must have an action set of its own."""

    def __init__(self, tables: AgeTables) -> None:
        self._tables, action_components = tables, end_components(tables)
        outcomes, self._is_internal = tables.outcomes, action_components >= 0
        self.action_sides = np.arange(tables.sides).repeat(np.diff(tables.choices.set_start))
        labels = np.maximum.reduceat(action_components, tables.choices.set_start[:-1])
        self.component_count = len(np.unique(labels[labels >= 0]))
        labels = np.where(labels >= 0, labels, labels.max() + 1 + np.arange(tables.sides))
        self.side_nodes = np.unique(labels, return_inverse=True)[1]
        self.node_count, self._action_nodes = self.side_nodes.max() + 1, self.side_nodes[self.action_sides]
        self._transitions = csr_array(
            (outcomes.chance, outcomes.next_side, outcomes.start), (tables.state_actions, tables.sides)
        )
        # Where each state-action leads, given that it leaves its node.
        actions = np.arange(tables.state_actions).repeat(np.diff(outcomes.start))
        targets = self.side_nodes[outcomes.next_side]
        leaves = targets != self._action_nodes[actions]
        exits = csr_array(
            (outcomes.chance[leaves], (actions[leaves], targets[leaves])),
            (tables.state_actions, self.node_count),
        )
        self._exits = csr_array(diags(1 / np.where(self._is_internal, 1, exits.sum(1))) @ exits)

    def find_starved_users(self, costs: UserCosts) -> NDArray:
        """By component and user: whether its cost keeps rising there, since it is never delivered."""
        tables, is_internal = self._tables, self._is_internal
        is_served = np.zeros((self.component_count, tables.users), bool)
        np.logical_or.at(is_served, self._action_nodes[is_internal], tables.delivery_chances[is_internal] > 0)
        return ~is_served & (tables.weights * costs.slopes > 0)

    def select_safe_actions(self, is_target: NDArray, is_forbidden: NDArray | None = None) -> NDArray:
        """The state-actions after which a policy can still be sure to reach a target component.

        Both masks are by component. A forbidden one may not even be passed through.
        """
        is_target = self._pad_to_nodes(is_target, False)
        is_safe = (
            np.ones(self.node_count, bool)
            if is_forbidden is None
            else ~self._pad_to_nodes(is_forbidden, False)
        )
        while True:
            is_allowed = is_safe[self._action_nodes] & (self._exits @ ~is_safe == 0)
            has_exit = np.bincount(self._action_nodes, is_allowed & ~self._is_internal, self.node_count) > 0
            if (is_safe == (is_target | has_exit)).all():
                return is_allowed
            is_safe = is_target | has_exit

    def find_route(self, component_gains: NDArray) -> Route:
        """The least expected gain from each node."""
        stop_gains = self._pad_to_nodes(component_gains, np.inf)
        actions = np.flatnonzero(self.select_safe_actions(component_gains < np.inf) & ~self._is_internal)
        return self._iterate_routes(actions, stop_gains, step_cost=0.0)

    def bound_optimal_gain(self, component_gains: NDArray, route: Route) -> float:
        """A lower bound at the start, which allows for improvements of the `route` too small to be seen.

        A policy may gain such an amount in each of its steps, and rare exits can make those very many.
        """
        stop_gains, start = self._pad_to_nodes(component_gains, np.inf), self.side_nodes[0]
        actions = np.flatnonzero(self.select_safe_actions(component_gains < np.inf) & ~self._is_internal)
        gains, nodes = np.nan_to_num(route.gains, posinf=0), self._action_nodes[actions]
        is_near_tie = self._exits[actions] @ gains <= gains[nodes] * (1 + MIN_IMPROVEMENT)
        step_count = 1.0
        if (is_near_tie & (route.exits[nodes] != actions)).any():
            stop_costs = np.where(stop_gains < np.inf, 0, np.inf)
            step_count = -self._iterate_routes(actions, stop_costs, step_cost=-1.0).gains.min()
        loss = 2 * MIN_IMPROVEMENT * gains.max() * (step_count + 1) if step_count < MAX_STEP_COUNT else np.inf
        return float(max(gains[start] - loss, component_gains.min()))

    def _iterate_routes(self, actions: NDArray, stop_costs: NDArray, step_cost: float) -> Route:
        """Policy iteration over the exit `actions`, for the least sum of the steps' costs and the stop's."""
        nodes, exits = self._action_nodes[actions], np.full(self.node_count, STOP)
        must_leave = stop_costs[nodes] == np.inf
        exits[nodes[must_leave]] = actions[must_leave]
        for _ in range(self.node_count + MAX_EXTRA_ITERATIONS):
            is_left = exits != STOP
            has_infinite_gain = ~is_left & (stop_costs == np.inf)
            costs = np.where(is_left, step_cost, np.where(has_infinite_gain, 0, stop_costs))
            try:
                totals = ReducedChain(self._select_exits(exits)).solve_totals(1.0 * ~is_left, costs)
            except FillLimitError as error:
                raise NotExactlySolvable(f"the route between end components is too large: {error}") from None
            improved, best_totals = exits.copy(), totals - MIN_IMPROVEMENT * np.abs(totals)
            improved[stop_costs < best_totals] = STOP
            exit_totals = step_cost + self._exits[actions] @ totals
            order = np.argsort(-exit_totals)  # the last assignment to a node is its best
            order = order[exit_totals[order] < np.minimum(best_totals, stop_costs)[nodes[order]]]
            improved[nodes[order]] = actions[order]
            if (improved == exits).all():
                return Route(np.where(has_infinite_gain, np.inf, totals), exits)
            exits = improved
        raise NotExactlySolvable("policy iteration between the end components does not converge", "precision")

    def _select_exits(self, exits: NDArray) -> csr_array:
        """The transitions between nodes. The row of a node that stops is empty."""
        return csr_array(diags(1.0 * (exits != STOP)) @ self._exits[exits])

    def find_final_components(self, route: Route) -> NDArray:
        """Those in which the route may stop, from the start."""
        moves = self._select_exits(route.exits)
        reached = breadth_first_order(moves > 0, self.side_nodes[0], return_predecessors=False)
        return np.sort(reached[route.exits[reached] == STOP])

    def choose_actions(self, route: Route) -> NDArray:
        """A state-action for each side state that follows the route, whatever the ages."""
        side_count, exits = len(self.side_nodes), route.exits[route.exits != STOP]
        internal = np.flatnonzero(self._is_internal)
        choices = self.action_sides.searchsorted(np.arange(side_count))
        choices[self.action_sides[internal]] = internal
        # Search backwards, from a root that leads to the side states with exits. Actions are vertices too.
        root, edges = side_count + len(self.action_sides), self._transitions[internal].tocoo()
        sources = np.concatenate([np.full(len(exits), root), edges.col, side_count + internal])
        targets = np.concatenate(
            [self.action_sides[exits], side_count + internal[edges.row], self.action_sides[internal]]
        )
        graph = csr_array((np.ones(len(sources)), (sources, targets)), (root + 1, root + 1))
        predecessors = breadth_first_order(graph, root)[1][:side_count]
        choices = np.where(predecessors >= side_count, predecessors - side_count, choices)
        choices[self.action_sides[exits]] = exits
        return choices

    def _pad_to_nodes(self, by_component: NDArray, value: float) -> NDArray:
        return np.pad(by_component, (0, self.node_count - self.component_count), constant_values=value)
