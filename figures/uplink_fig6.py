"""Uplink Fig. 6: what learned and max-budget beams gain over zero-forcing, under NOMA and OMA."""

from typing import Any

import pandas as pd

from figures import uplink_fig5
from figures.drawing import legend_below, training
from noma_aoi import plots

DATA, compute = uplink_fig5.DATA, uplink_fig5.compute
ORDER = [uplink_fig5.LEARNED, uplink_fig5.YARDSTICK, "zf NOMA", "max-budget OMA", "zf OMA"]


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    training(table, left, ORDER, "throughput")
    return legend_below(training(table, right, ORDER), 3)
