"""Curves from a sweep's table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import same_color
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.text import ON_THE_LINK
from noma_aoi.core.vocabulary import plain_label
from noma_aoi.core.writing import PathLike
from noma_aoi.plots.looks import DASHES, MARKERS, look, policy_looks
from noma_aoi.plots.saving import record
from noma_aoi.plots.style import cost_label, figure, finish, log_if_wide, plain, styled
from noma_aoi.plots.sweep_file import SHARES, read_sweep
from noma_aoi.plots.sweep_table import Series, SweepTable, field_name
from noma_aoi.study.table import AT_MOST, COSTS, PRICES, UPPER_PROVEN

MOST_MARKERS = 25  # on one curve
MOST_ENTRIES = 8  # in a legend that names each series; a longer one explains the colours and the dashes
COST_LABELS = {AT_MOST: "Budget for {} (mean per slot)", COSTS: "Mean {} per slot", PRICES: "Price of {}"}
ONLY_LOWER = "Where a dash tops the band, only its lower edge is proven"

Look = dict[str, Any]


@styled
def aoi_curves(
    table: pd.DataFrame | PathLike,
    x: str | None = None,
    y: str = "aoi",
    *,
    colours: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a column of a sweep against a parameter: bounds as a band, and simulations with error bars.

    Policies and the other parameters that vary make the series, 24 at most. A policy has one colour, and
    the parameters set the dashes. A policy's cases over budget make a series of their own. Seeds are
    averaged, with bars that span them all. An age that never settled is an arrow at its mean so far,
    or level with the highest of the rest if that is lower.

    Parameters
    ----------
    table : pandas.DataFrame or path
        What `sweep` returned, its folder, or its CSV file.
    x : str, optional
        The column across. By default it is the parameter or budget with the most values. With a result
        such as a mean cost, each curve follows that cost's budget, or the parameter that predicts it best.
    y : str, default "aoi"
        The column to draw.
    colours : dict, optional
        Matplotlib's colours for some policies, such as {"mine": "black"}.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        `data_of` gives its numbers, and `save` writes both.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"snr_db": [10, 14], "policy": "mine", "aoi": [5.1, 3.4]})
    >>> aoi_curves(table).get_xlabel()
    'SNR (dB)'
    """
    sweep = SweepTable(table, x, y)
    series, columns = list(sweep.series()), dict[str, pd.Series]()
    by_policy, ax = policy_looks((each.policy for each in series), colours), ax or figure()
    earlier, looks = ax.get_legend_handles_labels()[0], _looks(ax, series, by_policy)
    curves = [_curve(ax, sweep, each, style) for each, style in zip(series, looks, strict=True)]
    ceiling = ax.dataLim.y1 if np.isfinite(ax.dataLim.y1) else None
    shown: list[pd.Series] = []
    for each, style, drawn in zip(series, looks, curves, strict=True):
        columns |= {f"{each.name} {name}".strip(): values for name, values in drawn.items()}
        if "at least" in drawn:  # a mean that grows with the run's length must not flatten the curves
            drawn["at least"] = arrows = drawn["at least"].clip(upper=ceiling)
            ax.plot(arrows, linestyle="none", marker=r"$\uparrow$", markersize=7, color=style["color"])
        shown += drawn.values()
    log_if_wide(ax, shown)
    key = _key(series, looks)
    return _finish(ax, sweep, columns, _label(sweep, y), key and [*earlier, *key])


def _looks(ax: Axes, series: Sequence[Series], by_policy: Mapping[str, Look]) -> list[Look]:
    """Where policies alone differ, each has its own dashes too, for print in black and white."""
    looks = [by_policy[each.policy] for each in series]
    settings = list(dict.fromkeys(each.setting for each in series))
    # A policy that these axes already show needs other dashes this time.
    colours = [style["color"] for style in looks]
    used = [
        line.get_linestyle()
        for line in ax.lines
        if any(same_color(line.get_color(), each) for each in colours)
    ]
    if len(settings) == 1 and not used:
        return looks
    dashes = [each for each in DASHES if each not in used]
    for place, each in enumerate(series):
        number = settings.index(each.setting)
        looks[place] = looks[place] | {"linestyle": dashes[number % len(dashes)]}
        if len(settings) > len(by_policy):  # markers go to whichever there are more of
            looks[place]["marker"] = MARKERS[number % len(MARKERS)]
    return looks


def _key(series: Sequence[Series], looks: Sequence[Look]) -> list[Line2D]:
    """For many series, an entry for each policy and one for each setting. Empty if that is no shorter."""
    policies = {each.title: style for each, style in zip(series, looks, strict=True)}
    settings = {each.setting: style for each, style in zip(series, looks, strict=True)}
    if len(series) <= max(MOST_ENTRIES, len(policies) + len(settings)) or "" in settings:
        return []
    marks_settings = len(settings) > len({each.policy for each in series})
    of_policy: Look = {"linestyle": "-"} | ({"marker": ""} if marks_settings else {})
    of_setting: Look = {"color": "black", "fillstyle": "none"} | ({} if marks_settings else {"marker": ""})
    return [
        *(Line2D([], [], label=plain(text), **style | of_policy) for text, style in policies.items()),
        *(Line2D([], [], label=plain(text), **style | of_setting) for text, style in settings.items()),
    ]


def _curve(ax: Axes, sweep: SweepTable, series: Series, style: Look) -> dict[str, pd.Series]:
    """Draw one series, but for its arrows. Returns its numbers, by the suffix of their column."""
    rows, y = series.rows, sweep.y
    growing = rows.method == "at least"
    settled = rows[~growing]
    colour, mean = style["color"], sweep.along(settled, [y], "mean")
    ax.plot(
        sweep.order_points(settled, mean),
        label=plain(series.label),
        zorder=3 if series.policy == "optimal" else 2,
        markevery=max(len(mean) // MOST_MARKERS, 1),
        **style,
    )
    drawn, spread = {"": mean}, [y, "ci_low", "ci_high"] if y == "aoi" else [y]
    low, high = sweep.along(settled, spread, "min"), sweep.along(settled, spread, "max")
    if (wide := high > low).any():
        drawn |= {"low": low, "high": high}
        bars = np.maximum([(mean - low)[wide], (high - mean)[wide]], 0)
        ax.errorbar(mean.index[wide], mean[wide], bars, fmt="none", color=colour, capsize=2, elinewidth=0.6)
    lower, upper = sweep.along(rows, ["lower"], "max"), sweep.along(rows, ["upper"], "min")
    within_model = rows["_how"].iloc[0] != ON_THE_LINK  # bounds say nothing about the link
    if y == "aoi" and within_model and lower.notna().any():
        drawn |= {"lower": lower, "upper": upper}
        points = sweep.order_points(rows, lower).index
        ax.fill_between(points, lower.loc[points], upper.loc[points], color=colour, alpha=0.3, linewidth=0)
        if (simulated := ~rows[UPPER_PROVEN]).any():
            drawn["simulated upper"] = tops = sweep.along(rows[simulated], ["upper"], "min")
            ax.plot(tops, linestyle="none", marker="_", markersize=9, color=colour)
            ax.set_title(ONLY_LOWER, loc="right", fontsize="small")
    if growing.any():
        drawn["at least"] = sweep.along(rows[growing], [y], "min")
    return drawn


@styled
def round_shares(
    table: pd.DataFrame | PathLike, x: str | None = None, policy: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the shares that a system reports in a sweep, such as `round_shares_1` and so on for each round.

    Parameters
    ----------
    table : pandas.DataFrame or path
        What `sweep` returned, its folder, or its CSV file.
    x : str, optional
        The column across. By default it is the parameter or budget with the most values.
    policy : str, optional
        The policy whose rows are drawn. By default it is the optimum, if the table has it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        `data_of` gives its numbers, and `save` writes both.

    Examples
    --------
    >>> import pandas as pd
    >>> shares = {"round_shares_1": [0.7, 0.9], "round_shares_2": [0.3, 0.1]}
    >>> table = pd.DataFrame({"snr_db": [10, 14], "policy": "optimal", **shares})
    >>> [line.get_label() for line in round_shares(table).lines]
    ['Round 1', 'Round 2']
    """
    rows = table if isinstance(table, pd.DataFrame) else read_sweep(Path(table))
    shares = next((each for each in SHARES if f"{each.name}_1" in rows), None)
    if shares is None:
        wanted = " or ".join(f"{each.name}_1" for each in SHARES)
        raise InputError(f"The table has no shares to draw: it lacks the column {wanted}.")
    sweep = SweepTable(rows, x, f"{shares.name}_1")
    policies = sweep.rows.policy.unique().tolist()
    if policy is not None and policy not in policies:
        raise unknown("policy in the table:", policy, map(str, policies))
    if policy or "optimal" in policies:
        sweep.rows = sweep.rows[sweep.rows.policy == (policy or "optimal")]
    series, ax, columns = list(sweep.series()), ax or figure(), dict[str, pd.Series]()
    for setting, each in enumerate(series):
        is_named = len(series) > 1 or each.name.endswith(ON_THE_LINK)
        parts = each.rows.filter(regex=rf"^{shares.name}_\d+$").dropna(axis=1, how="all")
        for number, column in enumerate(parts):
            part, values = (
                shares.part.format(column.rpartition("_")[2]),
                sweep.along(each.rows, [column], "mean"),
            )
            style = look(number) | ({"linestyle": DASHES[setting]} if len(series) > 1 else {})
            ax.plot(
                sweep.order_points(each.rows, values),
                label=plain(f"{part}, {each.label}" if is_named else part),
                **style,
            )
            columns[f"{part}, {each.name}" if is_named else part] = values
    ax.set_ylim(-0.02, 1.02)
    return _finish(ax, sweep, columns, shares.label)


def _finish(
    ax: Axes, sweep: SweepTable, columns: dict[str, pd.Series], y: str, handles: Sequence[Any] | None = None
) -> Axes:
    if sweep.names:
        ax.set_xticks(sweep.places, list(map(plain, sweep.names)))
    elif not (sweep.places % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 5, 10]))
    data = pd.DataFrame(columns)
    data.insert(0, sweep.x, sweep.names or sweep.places, allow_duplicates=True)
    record(ax, data)
    return finish(ax, _label(sweep, sweep.x), y, handles)


def _label(sweep: SweepTable, column: str) -> str:
    if objective := re.fullmatch(r"aoi|per_user_(\d+)", column):
        shared = {
            name: values.iloc[0] if values.nunique() == 1 else name
            for name, values in sweep.rows.dropna(axis=1).items()
        }
        return cost_label(shared, objective[1])
    for prefix, label in COST_LABELS.items():
        if column.startswith(prefix) and column not in sweep.vocabulary.labels:
            return label.format(column.removeprefix(prefix).replace("_", " "))
    if column == "upper" and not sweep.rows[UPPER_PROVEN].all():
        return "Upper bound on the optimum (not all proven)"
    if (field := field_name(column)) != column:  # a user's own `lower` is no bound
        return plain_label(field)
    return sweep.vocabulary.label(column)
