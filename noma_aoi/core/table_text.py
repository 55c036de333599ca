"""The tables of a report as text, for a terminal and a notebook alike."""

import math
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import pandas as pd

from noma_aoi.core.text import percent
from noma_aoi.core.vocabulary import Vocabulary

MAX_WHOLE_ROW_COUNT = 40  # a table of up to this many rows is shown whole
ROWS_SHOWN = 8  # of a longer one; the table itself has them all
HEADINGS = Vocabulary(
    labels={
        "share": "Share of time",
        "side": "Side state",
        "value": "Action",
        "later_value": "Later action",
        "min_age": "From age",
    }
)


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def text_table(title: str, table: pd.DataFrame) -> TextTable:
    """A short table whole or else its first rows, without empty columns. The title says if there are more."""
    if len(table) > MAX_WHOLE_ROW_COUNT:
        title += f" ({ROWS_SHOWN} of {len(table):,} rows)"
        table = table.head(ROWS_SHOWN)
    shown = table.dropna(axis=1, how="all")
    rows = [[_cell(name, value) for name, value in row.items()] for row in shown.to_dict("records")]
    return TextTable(title, list(map(HEADINGS.label, shown)), rows)


def _cell(column: str, value: Any) -> str:
    if column in ("actions", "optimal_actions"):  # in the order in which a growing age meets them
        return ", then ".join(map(cell_text, value))
    return percent(value) if column == "share" else cell_text(value)


def busiest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table if table.empty else table.sort_values("share", ascending=False, kind="stable")


def order_rows(table: pd.DataFrame) -> pd.DataFrame:
    """A table that is shown whole keeps its order. One that is cut has its most visited rows first."""
    return table if len(table) <= MAX_WHOLE_ROW_COUNT else busiest_first(table)


def merge_threshold_ranges(table: pd.DataFrame) -> pd.DataFrame:
    """Write each of a row's `thresholds` with its range, if that has several ages: "41 (40 to 42)".

    The column `min_age` is dropped if every line starts at age 1.
    """
    if "thresholds" not in table:
        return table
    texts = [
        ", ".join(map(_format_threshold, *row)) or "none"
        for row in zip(table.thresholds, table.earliest, table.latest, strict=True)
    ]
    redundant_columns = ["earliest", "latest"] + ["min_age"] * bool((table.min_age == 1).all())
    return table.assign(thresholds=texts).drop(columns=redundant_columns)


def _format_threshold(age: int, earliest: int, latest: float) -> str:
    return str(age) if earliest == latest else f"{age} ({earliest} to {cell_text(latest)})"


def cell_text(value: Any) -> str:
    """A figure, a state or an action. A part that is None, such as the age that varies, reads "any"."""
    if hasattr(value, "chances"):  # a lottery
        pairs = zip(value.actions, value.chances, strict=True)
        return " or ".join(f"{cell_text(action)} ({percent(chance)})" for action, chance in pairs)
    if is_dataclass(value):
        parts = {name: item for name, item in vars(value).items() if item not in ((), None)}
        return ", ".join(f"{name} {cell_text(item)}" for name, item in parts.items())
    if hasattr(value, "_asdict"):
        return ", ".join(f"{name} {cell_text(item)}" for name, item in value._asdict().items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        items = ", ".join(map(cell_text, value))
        return f"({items})" if len(value) > 1 else items or "none"
    if isinstance(value, float):
        return "never" if value == math.inf else f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return "any" if value is None else str(value)
