"""The least AoI for a given mean power, for three ways to save power."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.drawing import curves, legend_below, ratio
from figures.runner import Runner
from noma_aoi import plots

DATA = "power"
LEVELS = 8
NET = na.HarqNetwork(snr_db=12, distances=(1.5, 3), power_levels=LEVELS, serve="any", decoding="joint")
ANY, ON_OFF, CONSTANT = "any power in each slot", "full power or silence", "the same power in each slot"


def compute(runner: Runner) -> pd.DataFrame:
    rows, net = [], NET.replace(max_rounds=runner.size(2, 1))
    for total in runner.size(range(1, LEVELS + 1), range(4, LEVELS + 1, 4)):
        power = total / LEVELS
        for name, totals in (ANY, range(LEVELS + 1)), (ON_OFF, (0, LEVELS)), (CONSTANT, (total,)):
            best = na.solve(net.replace(total_levels=totals), at_most={"power": power})
            rows.append((name, power, best.aoi, best.lower, best.upper))
    return pd.DataFrame(rows, columns=["series", "power", "aoi", "lower", "upper"])


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    others = [ON_OFF, CONSTANT]
    curves(table, left, [ANY, *others], "power")
    curves(pd.concat(ratio(table, name, ANY, "power") for name in others), right, others, "power")
    right.set_ylabel("Extra AoI over any power (%)")
    for ax in left, right:
        ax.set_xlabel("Mean power (share of full power)")
    return legend_below(left, 3)
