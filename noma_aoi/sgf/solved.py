"""The two forms of a solved policy, and their files."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.symmetric.grid import StartGrid, advance_symbol
from aoi_solvers.symmetric.slot import FREE, Pricing, deliveries, priced_probabilities, spending
from noma_aoi.core.controllers import PolicyController
from noma_aoi.core.errors import InputError
from noma_aoi.core.random_streams import create_generator
from noma_aoi.core.system import ControllerRows
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import SgfParameters, SgfState
from noma_aoi.sgf.policies import AgeIndependentPolicy, SgfPolicy, checked, count_waiting

COSTS_ARRAY, POINTS_ARRAY, PRICING_ARRAY = "gains", "start_ages", "pricing"  # their names in saved files


class SolvedPolicy(SgfPolicy):
    """In each state it knows the cost to go after 0, 1, 2, ... deliveries, and minimises its mean.

    Under a budget it adds the slot's outage, at the price in `pricing`.
    """

    def __init__(self, model: AccessModel, costs_to_go: NDArray, pricing: Pricing = FREE) -> None:
        super().__init__(model.net)
        self.solved_for = model  # whose collisions it expects, on any network
        self.costs_to_go = costs_to_go  # [state, deliveries], less the entry for none
        self.pricing = Pricing(*map(float, pricing))

    def on(self, net: SgfParameters) -> Self:
        """The same rule on another network with the same states."""
        policy = copy(self)
        policy.net = net
        return policy

    @abstractmethod
    def rows(self, phases: NDArray, ages: NDArray) -> NDArray:
        """Each state's row of `costs_to_go`."""

    def at_rows(self, rows: NDArray, waiting: NDArray, ladders: NDArray | None) -> NDArray:
        """As `decide`, for states whose rows are known."""
        tables, outage, sides = self.solved_for.slots_for(ladders, len(rows))
        return priced_probabilities(tables, outage, sides, self.costs_to_go[rows], self.pricing, waiting)

    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        return self.at_rows(self.rows(phases, ages), count_waiting(phases, ages), ladders)

    def action_values(
        self, phases: NDArray, ages: NDArray, ladders: NDArray | None, probabilities: ArrayLike
    ) -> NDArray:
        """Q(state, p) - Q(state, 0), as (states, P), for `probabilities` of shape (P,) or (states, P).

        Lower is better, and `decide` gives the least. A difference, times the state's share of time,
        is what it adds to the AoI, and under a budget to the AoI plus the priced outage.
        """
        tables, outage, sides = self.solved_for.slots_for(ladders, len(phases))
        wanted = np.atleast_2d(np.asarray(probabilities, float))
        wanted = np.broadcast_to(wanted, (len(phases), wanted.shape[1]))
        counts = np.minimum(np.arange(tables.shape[2]), self.costs_to_go.shape[1] - 1)
        costs_to_go = self.costs_to_go[self.rows(phases, ages)][:, counts]
        waiting = count_waiting(phases, ages)

        def values(p: NDArray) -> NDArray:
            later = np.einsum("sk,sk->s", deliveries(tables, sides, p, waiting), costs_to_go)
            return later + self.pricing.high * spending(outage, sides, p, waiting)

        return np.stack([values(checked(p, len(phases))) for p in wanted.T], 1)

    def arrays(self) -> dict[str, NDArray]:
        priced = {} if self.pricing == FREE else {PRICING_ARRAY: np.array(self.pricing)}
        return {COSTS_ARRAY: self.costs_to_go} | priced


class CountingPolicy(SolvedPolicy, AgeIndependentPolicy):
    """A solved policy of the phase, the number waiting and the ladders."""

    def _row(self, phases: NDArray, waiting: NDArray) -> NDArray:
        return phases * (self.net.users + 1) + waiting

    def rows(self, phases: NDArray, ages: NDArray) -> NDArray:
        return self._row(phases, count_waiting(phases, ages))

    def choose(self, phases: NDArray, waiting: NDArray, ladders: NDArray | None) -> NDArray:
        return self.at_rows(self._row(phases, waiting), waiting, ladders)


class GridPolicy(SolvedPolicy):
    """A solved policy on a grid of ages. `decide` reads the nearest grid ages, and a run rounds at random."""

    simulated_slots = 1_000_000  # it runs in compiled code
    reads_nearest_ages = False  # whether a run does as `decide` does instead

    def __init__(
        self, model: AccessModel, points: NDArray, costs_to_go: NDArray, pricing: Pricing = FREE
    ) -> None:
        super().__init__(model, costs_to_go, pricing)
        self.grid = StartGrid(model.cycle, points)

    def rows(self, phases: NDArray, ages: NDArray) -> NDArray:
        return self.grid.nearest(phases, ages)

    def arrays(self) -> dict[str, NDArray]:
        return super().arrays() | {POINTS_ARRAY: self.grid.points}

    @property
    def tracks_true_ages(self) -> bool:
        return self.reads_nearest_ages or self.grid.tracks_true_ages

    def create_table_policy(self) -> Self:
        if self.tracks_true_ages:
            return self
        policy = copy(self)
        policy.reads_nearest_ages = True
        return policy

    def create_controller(self, seed: int = 0) -> PolicyController:
        return super().create_controller(seed) if self.tracks_true_ages else RoundingController(self, seed)

    def tabulate_controller(self) -> ControllerRows:
        from noma_aoi.sgf.controller_tables import ControllerTables  # pandas is slow to import

        if self.reads_nearest_ages:
            return super().tabulate_controller()
        return ControllerTables(self.solved_for, self.grid, self.at_rows)


class RoundingController(PolicyController):
    """A `GridPolicy` stepped from a user's simulator. It keeps each user's symbol, in `delivered`'s order."""

    def __init__(self, policy: GridPolicy, seed: int) -> None:
        super().__init__(policy.net.users)
        self._policy, self._rng = policy, create_generator(seed)
        self._phase, self._symbols = 0, np.zeros(policy.net.users, np.int64)

    def _compute_action(self, state: SgfState) -> float:
        grid, (phase, ages, ladders) = self._policy.grid, self._policy.parse_state(state)
        phases = np.array([phase])
        waiting = count_waiting(phases, np.array([ages]))
        expected_waiting = int((self._symbols < len(grid.points)).sum())
        if (phase, waiting[0]) != (self._phase, expected_waiting):
            raise InputError(
                f"The state has phase {phase} and {waiting[0]} users waiting, but the updates since the "
                f"start at phase 0 lead to phase {self._phase} and {expected_waiting} users waiting."
            )
        rows = grid.number_states(phases, self._symbols[None])
        return float(self._policy.at_rows(rows, waiting, None if ladders is None else np.array([ladders]))[0])

    def _record_deliveries(self, delivered: list[bool]) -> None:
        grid = self._policy.grid
        for user, symbol in enumerate(self._symbols.tolist()):
            is_first_delivery = delivered[user] and symbol < len(grid.points)
            self._symbols[user] = advance_symbol(
                grid.tracking, self._phase, symbol, is_first_delivery, self._rng
            )
        self._phase = (self._phase + 1) % grid.cycle.period


def restore(model: AccessModel, arrays: Mapping[str, NDArray]) -> SolvedPolicy:
    """The inverse of `SolvedPolicy.arrays`."""
    costs, points, net = arrays[COSTS_ARRAY], arrays.get(POINTS_ARRAY), model.net
    if costs.ndim != 2 or costs.dtype != float or not costs.size or not np.isfinite(costs).all():
        raise InputError("the policy is damaged: its values are not a table of finite numbers.")
    costs, pricing = np.ascontiguousarray(costs), _restored_pricing(arrays.get(PRICING_ARRAY, np.array(FREE)))
    policy: SolvedPolicy
    if points is None:
        policy, states = CountingPolicy(model, costs, pricing), net.period * (net.users + 1)
    elif _ascending_ages(points):
        policy = GridPolicy(model, points, costs, pricing)
        states = sum(policy.grid.sizes(net.users)[:-1])
    else:
        raise InputError("the policy is damaged: its ages are not ascending whole numbers.")
    if len(costs) != states:
        raise InputError("the policy is damaged: its states are not those of its parameters.")
    return policy


def _restored_pricing(values: NDArray) -> Pricing:
    if values.shape == (len(FREE),) and values.dtype == float:
        pricing = Pricing(*values)
        if 0 <= pricing.low <= pricing.high < np.inf and 0 <= pricing.share <= 1:
            return pricing
    raise InputError("the policy is damaged: its pricing is not two prices and a share.")


def _ascending_ages(points: NDArray) -> bool:
    if points.ndim != 1 or points.dtype != np.int64 or not points.size:
        return False
    return bool((np.diff(points, prepend=0) > 0).all())
