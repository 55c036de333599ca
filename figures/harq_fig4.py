"""HARQ Fig. 4: the optimum with up to two and up to three rounds, and how three are used."""

from typing import Any

import pandas as pd

from figures.drawing import curves
from figures.runner import MEASURES, Runner
from noma_aoi import plots

DATA = "rounds"


def compute(runner: Runner) -> pd.DataFrame:
    table = runner.downlink(range(10, 31, 2), max_rounds=[2, 3]).sort_values(["max_rounds", "snr_db"])
    table["series"] = table.max_rounds.map("T = {}".format)
    return table[["series", "snr_db", *MEASURES, "round_shares_1", "round_shares_2", "round_shares_3"]]


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    curves(table, left, order=["T = 2", "T = 3"])
    plots.round_shares(table[table.series == "T = 3"].assign(policy="optimal"), ax=right)
    right.set_title("The optimum with at most 3 rounds")
    return left
