"""Prints a sweep's table. It is apart from report.py, since pandas is slow to import."""

import pandas as pd
from rich import box
from rich.table import Table

from noma_aoi.cli.report import method_name
from noma_aoi.core.text import UPPER_CONFIDENCE, console, number
from noma_aoi.study.table import COSTS, DIGEST, OVER_BUDGET, PRICES, UPPER_PROVEN, case_columns

CASES_SHOWN = 40


def print_sweep(cases: pd.DataFrame) -> None:
    """The columns that vary and the main measures, for the first cases."""
    varying = [
        name for name in case_columns(cases) if name != DIGEST and cases[name].nunique(dropna=False) > 1
    ]
    named = [name for name in cases if name.startswith((COSTS, PRICES))]
    measures = [
        name for name in ("aoi", "lower", "upper", "ci_low", "ci_high", *named) if cases[name].notna().any()
    ]
    table = Table(*varying, *measures, "method", box=box.SIMPLE_HEAD, pad_edge=False)
    for row in cases.head(CASES_SHOWN).to_dict("records"):
        figures = ("" if pd.isna(row[name]) else number(row[name]) for name in measures)
        method = "failed" if row["error"] else method_name(row["method"], bool(row.get("link_level")))
        if row.get(OVER_BUDGET) is True:
            method += ", over budget"
        if row.get(UPPER_PROVEN) is False:
            method += ", upper not proven"
        table.add_row(*(str(row[name]) for name in varying), *figures, method)
    if len(cases) > CASES_SHOWN:
        table.caption = f"and {len(cases) - CASES_SHOWN:,} more"
    console().print(table)
    if UPPER_PROVEN in cases and cases[UPPER_PROVEN].eq(False).any():
        console().print(
            f"An upper that is not proven is the top of a {UPPER_CONFIDENCE:.1%} confidence interval."
        )
