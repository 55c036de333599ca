"""The paper's question on pairing, against the number of users: all served, fixed pairs or chosen pairs."""

from typing import Any

import numpy as np
import pandas as pd

import noma_aoi as na
from figures.drawing import curves, legend_below
from figures.runner import Runner
from noma_aoi import plots

DATA = "users"
SNRS = (14, 20)
USERS = (2, 3, 4, 5, 6, 8, 10, 12, 16)
MOST_SERVED = 5  # at once: six users need 21 power levels
TOL, EFFORT = 0.005, 0.1


def compute(runner: Runner) -> pd.DataFrame:
    rows = []
    for snr_db in SNRS:
        for users in runner.size(USERS, (2, 3)):
            distances = np.linspace(1.5, 3, users)
            net = na.HarqNetwork(
                snr_db=snr_db, distances=distances, serve="any", max_rounds=runner.size(2, 1)
            )
            nets = {"chosen pairs": net.replace(max_served=2)}
            if users <= MOST_SERVED:
                nets["serve all"] = net.replace(serve="all")
            for name, each in nets.items():
                best = na.solve(each, TOL, effort=EFFORT)
                rows.append((name, snr_db, users, best.aoi, best.lower, best.upper, best.upper_proven))
            for name in "paired", "round-robin":
                aoi = na.evaluate(net, name).aoi
                rows.append((name, snr_db, users, aoi, aoi, aoi, True))
    return pd.DataFrame(rows, columns=["series", "snr_db", "users", "aoi", "lower", "upper", "upper_proven"])


def draw(table: pd.DataFrame) -> Any:
    table = table.replace({"series": {"paired": "fixed pairs", "round-robin": "one at a time"}})
    order = ["serve all", "one at a time", "fixed pairs", "chosen pairs"]
    for ax, snr_db in zip(plots.figure(2), SNRS, strict=True):
        curves(table[table.snr_db == snr_db], ax, order, "users")
        ax.set(title=f"{snr_db} dB", yscale="linear", ylim=(1, None))
        ax.set_title("", loc="right")  # the legend says what a dash means, once for both panels
    return legend_below(ax, 2)
