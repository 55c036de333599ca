"""HARQ Fig. 3: retransmitting at will, only after a NACK, or never and at fixed power."""

from typing import Any

import pandas as pd

from figures.drawing import curves, legend_below, ratio
from figures.runner import MEASURES, Runner
from noma_aoi import plots

DATA = "schemes"


def compute(runner: Runner) -> pd.DataFrame:
    table = runner.downlink(range(8, 31, 2), ["optimal", "fixed-power"], scheme=["at-will", "after-nack"])
    table["series"] = table.scheme.where(table.policy == "optimal", table.policy)
    return table[["series", "snr_db", *MEASURES]].drop_duplicates(["series", "snr_db"])


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    curves(table[table.aoi < 200], left, order=["at-will", "after-nack", "fixed-power"])
    extra = ratio(table, "after-nack", "at-will")
    extra["lower"] = extra.lower.clip(0)  # at-will can do all that after-nack does
    curves(extra, right, ["after-nack"]).set_ylabel("Extra AoI over at-will HARQ (%)")
    return legend_below(left, 3)
