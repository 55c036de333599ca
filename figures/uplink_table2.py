"""Uplink Table II: how the throughput grows with the grant-free users, beside the paper's gains."""

from typing import Any

import pandas as pd

from figures import uplink_fig7
from figures.drawing import curves, legend_below
from noma_aoi import plots

DATA, compute = uplink_fig7.DATA, uplink_fig7.compute
PAPER = {
    3: (0, 9.05, 16.55, 44.96, 53.48),
    5: (0, 16.02, 31.67, 69.84, 108.97),
}  # percent, from K to 5K users


def gains(table: pd.DataFrame) -> pd.DataFrame:
    """The optimal policy's rows, with the percentage `gain` in throughput over the fewest users."""
    rows = table[table.series == "optimal"].sort_values("users")
    first = rows.groupby(["grant_users", "age", "target_rate"]).throughput.transform("first")
    return rows.assign(gain=100 * (rows.throughput / first - 1))


def draw(table: pd.DataFrame) -> Any:
    axes, ours = plots.figure(2), gains(table).query("age == 'reset'")
    ours["series"] = ours.target_rate.map("target rate {:g}".format)
    for ax, (k, rows) in zip(axes, ours.groupby("grant_users"), strict=True):
        paper = pd.DataFrame({"series": "paper", "users": range(k, 5 * k + 1, k), "gain": PAPER[k]})
        curves(pd.concat([paper, rows]), ax, ["paper", *sorted(set(rows.series))], "users", "gain", "sgf")
        ax.set(title=f"{k} grant-based users", xticks=paper.users)
        ax.set(ylabel="Throughput gain (%)", yscale="linear")
    return legend_below(axes[0], 4)
