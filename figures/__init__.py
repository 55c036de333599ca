"""The results figures of both papers, redone with the exact optimum.

Each script has `compute(runner)`, which gives the table named `DATA`, and `draw(table)`, which gives axes.
"""

from pathlib import Path

import pandas as pd

HOME = Path(__file__).parent
SCRIPTS = (
    "harq_fig3",
    "harq_fig4",
    "harq_fig5",
    "harq_limit",
    "harq_thresholds",
    "harq_link",
    "harq_power",
    "harq_users",
    "uplink_fig3",
    "uplink_fig4",
    "uplink_fig5",
    "uplink_fig6",
    "uplink_fig7",
    "uplink_table2",
    "uplink_link",
    "uplink_margin",
)


def table_path(name: str, folder: Path = HOME) -> Path:
    return folder / "data" / f"{name}.csv"


def read(name: str, folder: Path = HOME) -> pd.DataFrame:
    return pd.read_csv(table_path(name, folder))
