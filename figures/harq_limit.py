"""What forbidding retransmission costs at high SNR, which the HARQ paper says is nothing."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.runner import Runner
from noma_aoi import plots

DATA = "limit"
LOSS = 1e-3


def compute(runner: Runner) -> pd.DataFrame:
    return na.retransmission_limit(runner.harq, LOSS, resolution=runner.size(0.1, 4)).checks


def draw(table: pd.DataFrame) -> Any:
    near = table[table.snr_db < table.snr_db.min() + 9]
    ends = {"aoi": 50 * (near.least + near.most), "lower": 100 * near.least, "upper": 100 * near.most}
    ax = plots.aoi_curves(near[["snr_db"]].assign(policy="optimal", **ends), "snr_db")
    ax.get_legend().remove()
    ax.axhline(100 * LOSS, color="black", linewidth=0.6)
    ax.set_yscale("symlog", linthresh=100 * LOSS)
    ax.set(ylabel="Extra AoI without retransmission (%)", ylim=(0, None))
    ax.yaxis.set_major_formatter("{x:g}")
    return ax
