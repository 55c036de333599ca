"""Uplink Fig. 7: the AoI with one to five grant-free users for each grant-based one."""

from typing import Any

import pandas as pd

from figures.drawing import DEFAULT_READING, curves, legend_below
from figures.runner import Runner
from figures.uplink_fig3 import EXACT
from noma_aoi import plots

DATA = "crowds"
GRANT_USERS = (3, 5)


def compute(runner: Runner) -> pd.DataFrame:
    multiples = runner.size((1, 2, 3, 4, 5), (1, 5))
    parts = [runner.uplink(EXACT, grant_users=[k], users=[k * m for m in multiples]) for k in GRANT_USERS]
    return pd.concat(parts).rename(columns={"policy": "series"})


def draw(table: pd.DataFrame) -> Any:
    axes = plots.figure(2)
    for ax, (k, rows) in zip(axes, table.query(DEFAULT_READING).groupby("grant_users"), strict=True):
        curves(rows, ax, EXACT, "users", system="sgf")
        ax.set(title=f"{k} grant-based users", xticks=rows.users.unique())
    return legend_below(axes[0], 3)
