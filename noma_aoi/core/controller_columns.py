"""What the CSV tables of every system's controller share."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.columns import MAX_ROWS
from noma_aoi.core.errors import TooLarge

CLOCK_PHASE, NEXT_COUNTER, PROBABILITY = "clock_phase", "next_counter", "probability"


def check_row_count(row_count: float) -> None:
    if row_count > MAX_ROWS:
        raise TooLarge(
            f"The controller's table needs at least {row_count:,} rows, over the limit of {MAX_ROWS:,}. "
            "Solve with a larger tol, or use policy.create_controller() in Python."
        )


def list_transitions(
    events: pd.DataFrame, default: NDArray, alternative: NDArray, probabilities: NDArray
) -> pd.DataFrame:
    """A row for each counter that can follow an event: `alternative` with `probabilities`, else `default`."""
    rows = events.iloc[np.arange(len(events)).repeat(2)].assign(
        **{
            NEXT_COUNTER: np.column_stack([default, alternative]).ravel().astype(np.int64),
            PROBABILITY: np.column_stack([1 - probabilities, probabilities]).ravel(),
        }
    )
    return rows[rows[PROBABILITY] > 0]
