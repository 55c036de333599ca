"""A table model's certified controller, stepped from a user's simulator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.grid import holding_cells
from aoi_solvers.ages.tracking import Tracker
from noma_aoi.core.controllers import PolicyController
from noma_aoi.core.random_streams import create_generator
from noma_aoi.model.compiled import CompiledModel


class CounterController(PolicyController):
    """It reads the true ages only in the first slot and after a delivery."""

    def __init__(self, model: CompiledModel, controller: Controller, seed: int) -> None:
        super().__init__(model.tables.users)
        self._model, self._controller, self._rng = model, controller, create_generator(seed)
        self._table = controller.table(model.tables.choices)
        self._trackers: dict[int, Tracker] = {}  # by fresh age
        self._phase = 0
        self._counters: list[int] = []
        self._delivered: list[bool] = []  # in the previous slot; empty before the first

    def _compute_action(self, state: Any) -> Any:
        side, _, ages = self._model.locate(state)
        if self._delivered:
            self._advance_counters(ages)
        else:
            self._counters = list(map(int, holding_cells(self._controller.tracked_grid, list(ages))))
        offsets = self._get_tracker().offsets[self._phase]
        point = sum(offsets[user, counter] for user, counter in enumerate(self._counters))
        decision = self._table.at(np.array([side]), np.array([point]))[0]
        if decision < 0:
            lotteries = self._controller.lotteries
            decision = self._rng.choice(
                lotteries.actions[~decision], p=lotteries.chances[~decision, self._phase]
            )
        return self._model.action(int(self._model.action_numbers[decision]))

    def _record_deliveries(self, delivered: list[bool]) -> None:
        """The counters advance in the next slot, whose state gives the fresh ages."""
        self._delivered = delivered

    def _advance_counters(self, ages: NDArray) -> None:
        shape, landings, offsets = self._get_tracker()
        for user, is_delivered in enumerate(self._delivered):
            if is_delivered:
                position = self._get_tracker(int(ages[user])).landings.fresh[self._phase, 0, user]
            else:
                position = landings.older[self._phase, user, self._counters[user]]
            counter, fraction = divmod(min(position, shape[user] - 1), 1)
            self._counters[user] = int(counter) + bool(self._rng.random() < fraction)
        self._phase = (self._phase + 1) % len(offsets)

    def _get_tracker(self, fresh_age: int = 1) -> Tracker:
        """Only `landings.fresh` depends on `fresh_age`, which need not be one that the model lists."""
        if fresh_age not in self._trackers:
            self._trackers[fresh_age] = self._controller.tracker(np.full((1, self._user_count), fresh_age))
        return self._trackers[fresh_age]
