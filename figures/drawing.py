"""Shapes the figures' tables for `noma_aoi.plots`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from noma_aoi import plots
from noma_aoi.plots.looks import COLOURS

DEFAULT_READING = "age == 'reset' and target_rate == 3"
# By its name in the data: a series' label, and its place in the palette, which is the same in every figure.
# Place 0 is the optimum's. Built-in policies have their names and their own colours.
SERIES = {
    "at-will": ("optimal, at will", 0),
    "after-nack": ("optimal, after NACK", 2),
    "T = 2": ("optimal, at most 2 rounds", 0),
    "T = 3": ("optimal, at most 3 rounds", 8),
    "serve all": ("optimal, all users served", 0),
    "serve any": ("optimal, any users served", 8),
    "chosen pairs": ("pairs chosen in each slot (at a dash, only the lower bound is proven)", 8),
    "fixed pairs": ("fixed pairs, in turn", 4),
    "one at a time": ("one user at a time, in turn", 5),
    "paper's optimum": ("optimum of the paper's model", 8),
    "joint optimum": ("optimum with joint decoding", 0),
    "link's optimum": ("optimum of the link", 0),
    "best fixed:P": ("best fixed probability", 6),
    "any power in each slot": ("any power in each slot", 0),
    "full power or silence": ("full power or silence", 4),
    "the same power in each slot": ("the same power in each slot", 8),
    "PPO": ("PPO", 7),
    "PPO, paper's settings": ("PPO with the paper's settings", 13),
    "learned": ("learned beams and access", 7),
    "max-budget NOMA": ("max-budget beams, NOMA", 0),
    "max-budget OMA": ("max-budget beams, OMA", 5),
    "zf NOMA": ("zero-forcing beams, NOMA", 11),
    "zf OMA": ("zero-forcing beams, OMA", 4),
    "its grant-based users alone": ("max-budget beams, grant-based users alone", 6),
    "paper": ("as published", 12),
    **{
        f"target rate {rate}": (f"optimal, {rate} bit/s/Hz", place)
        for rate, place in ((2, 5), (3, 0), (4, 7))
    },
    **{f"margin {db} dB": (f"margin of {db} dB", place) for db, place in ((0, 0), (1, 4), (3, 8), (6, 14))},
}


def curves(
    table: pd.DataFrame,
    ax: Any,
    order: Sequence[str],
    x: str = "snr_db",
    y: str = "aoi",
    system: str = "harq",
) -> Any:
    """The series named in `order`. Several seeds at one place give their mean and range."""
    rows = pd.concat(table[table.series == name] for name in order)
    known = {name: SERIES[name] for name in order if name in SERIES}
    labels = rows.series.replace({name: label for name, (label, _) in known.items()})
    table = rows.filter([x, y, "seed", "lower", "upper", "upper_proven", "ci_low", "ci_high"])
    colours = {label: COLOURS[place] for label, place in known.values()}
    return plots.aoi_curves(table.assign(policy=labels, system=system), x, y, colours=colours, ax=ax)


def ratio(table: pd.DataFrame, name: str, base: str, x: str = "snr_db") -> pd.DataFrame:
    """The percentage by which the AoI of series `name` exceeds that of `base`, with its bounds."""
    top, bottom = (table[table.series == each].set_index(x) for each in (name, base))
    ends = {"aoi": top.aoi / bottom.aoi, "lower": top.lower / bottom.upper, "upper": top.upper / bottom.lower}
    return (100 * (pd.DataFrame(ends).dropna() - 1)).reset_index().assign(series=name)


def training(table: pd.DataFrame, ax: Any, order: Sequence[str], y: str = "aoi") -> Any:
    """Learning curves, beside level lines for the exact figures at the default reading."""
    learned, exact = table[table.steps.notna()], table[table.steps.isna()].query(DEFAULT_READING)
    ends = [exact.assign(steps=steps) for steps in (0, learned.steps.max())]
    rows = pd.concat([learned, *ends]).eval("thousand_steps = steps / 1000")
    curves(rows, ax, order, "thousand_steps", y, "sgf").set_xlabel("Training steps (thousands)")
    return ax


def legend_below(ax: Any, columns: int) -> Any:
    """One legend under the whole figure, in place of those of its panels."""
    old, handles = ax.get_legend(), {}
    for each in ax.figure.axes:
        each.get_legend().remove()
        handles |= {handle.get_label(): handle for handle in each.get_legend_handles_labels()[0]}
    style = {"prop": old.prop, "handlelength": old.handlelength, "labelspacing": old.labelspacing}
    ax.figure.legend(
        handles=handles.values(), loc="outside lower center", ncols=columns, frameon=False, **style
    )
    return ax
