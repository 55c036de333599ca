"""How much of its time the optimum spends in states that break a retransmission threshold."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.runner import TOL, Runner
from noma_aoi import plots

DATA = "thresholds"


def compute(runner: Runner) -> pd.DataFrame:
    rows = []
    for snr_db in runner.size(range(14, 25), [14, 18]):
        best = na.solve(runner.harq.replace(snr_db=snr_db), TOL)
        found = na.structure_of(best, best, slots=runner.size(None, 5000))
        trends = found.trends.query("quantity == 'retransmit'")
        rows.append((snr_db, found.states, trends.violations.sum(), trends.share.sum()))
    return pd.DataFrame(rows, columns=["snr_db", "states", "violations", "share"])


def draw(table: pd.DataFrame) -> Any:
    ax = plots.aoi_curves(table.assign(policy="optimal", percent=100 * table.share), "snr_db", "percent")
    ax.set(ylabel="Time in states that break the threshold (%)", yscale="linear")
    ax.get_legend().remove()
    return ax
