"""The uplink's controller as two tables: its counters' transitions, and its access probabilities."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.states import SymmetricStates
from noma_aoi.core.columns import numbered
from noma_aoi.core.controller_columns import PROBABILITY, check_row_count, list_transitions
from noma_aoi.sgf.access import AccessModel


class ControllerTables:
    """A user's counter is its symbol on `grid`. `at_rows` is that of the `GridPolicy`."""

    def __init__(self, model: AccessModel, grid: StartGrid, at_rows: Callable[..., NDArray]) -> None:
        self._model, self._grid, self._at_rows = model, grid, at_rows

    def list_counter_rows(self) -> Iterator[pd.DataFrame]:
        """Within a period only a delivery moves a counter. The period's end is an event of its own."""
        grid, tracking = self._grid, self._grid.tracking
        waiting, counters = np.arange(len(grid.points)), np.arange(len(grid.meaning))
        for phase in range(grid.cycle.period):
            targets = np.full(len(waiting), tracking.delivered_symbol[phase])
            events = pd.DataFrame({"phase": phase, "event": "delivery", "counter": waiting})
            yield list_transitions(
                events, targets, targets - 1, np.full(len(waiting), tracking.delivered_weight[phase])
            )
        events = pd.DataFrame({"phase": grid.cycle.period - 1, "event": "period_end", "counter": counters})
        yield list_transitions(events, tracking.next_symbol, tracking.next_symbol + 1, tracking.next_weight)

    def list_action_rows(self) -> Iterator[pd.DataFrame]:
        model, net = self._model, self._model.net
        states, ladder_set_count = SymmetricStates(self._grid, net.users), len(model.contention.chances)
        check_row_count(ladder_set_count * sum(states.sizes[:-1]))
        for phase, state_count in enumerate(states.sizes[:-1]):
            indices = np.flatnonzero(states.waiting[:state_count])
            rows, waiting = self._grid.tracking.offsets[phase] + indices, states.waiting[indices]
            for ladder_set in range(ladder_set_count):
                ladders = model.seen(np.full(len(rows), ladder_set))
                yield pd.DataFrame(
                    {"phase": phase}
                    | numbered("ladder", () if ladders is None else ladders.T)
                    | {"waiting": waiting}
                    | numbered("counter", states.members[indices].T)
                    | {PROBABILITY: self._at_rows(rows, waiting, ladders)}
                )
