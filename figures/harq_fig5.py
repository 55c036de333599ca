"""HARQ Fig. 5: serving everyone, pairs in turn, or whoever is best."""

from typing import Any

import pandas as pd

from figures.drawing import curves, ratio
from figures.runner import MEASURES, Runner
from noma_aoi import plots

DATA = "pairing"
NEAR_CROSSOVER = (18.5, 19, 19.5)


def compute(runner: Runner) -> pd.DataFrame:
    snrs = [*range(10, 31, 2), *NEAR_CROSSOVER]
    optimal, turns = (
        runner.downlink(snrs, serve=["all", "any"]),
        runner.downlink(snrs, ["paired", "round-robin"]),
    )
    table = pd.concat([optimal.assign(series="serve " + optimal.serve), turns.assign(series=turns.policy)])
    return table[["series", "snr_db", *MEASURES]]


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    curves(table[table.snr_db % 2 == 0], left, order=["serve all", "paired", "serve any", "round-robin"])
    others = ["serve all", "paired"]
    near = table[table.snr_db.between(14, 24)]
    curves(pd.concat(ratio(near, name, "serve any") for name in others), right, order=others)
    right.set_ylabel("Extra AoI over serving any users (%)")
    right.legend(loc="lower left")
    return left
