"""Uplink Fig. 5: learning the beams and the access together, beside max-budget beams with optimal access."""

from typing import Any

import pandas as pd

from figures.drawing import legend_below, training
from figures.runner import Runner
from noma_aoi import plots

DATA = "beams"
LEARNED, YARDSTICK = "learned", "max-budget NOMA"


def compute(runner: Runner) -> pd.DataFrame:
    from noma_aoi.learning import train

    exact = runner.uplink(beamformer=["max-budget", "zf"], max_levels=[None, 1])
    exact["series"] = exact.beamformer + exact.max_levels.notna().map({False: " NOMA", True: " OMA"})
    length: Any = runner.size({"points": 16}, {"steps": 192, "points": 2, "lanes": 8})
    learned = pd.DataFrame(train(runner.sgf, "hierarchical", **length).curve).assign(series=LEARNED)
    return pd.concat([exact.drop(columns=["policy", "beamformer", "max_levels"]), learned])


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    alone = table[table.series == YARDSTICK].eval("throughput = target_rate * served")
    table = pd.concat([table, alone.assign(series="its grant-based users alone")])
    training(table, left, [LEARNED, YARDSTICK, "its grant-based users alone"], "throughput")
    return legend_below(training(table, right, [LEARNED, YARDSTICK]), 3)
