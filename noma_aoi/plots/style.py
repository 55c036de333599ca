"""IEEE column sizes, embedded fonts, and the labels of axes."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from noma_aoi.core.keywords import suggesting
from noma_aoi.core.objective import objective_name
from noma_aoi.core.vocabulary import capitalised
from noma_aoi.plots.legends import legend_below

COLUMN, PAGE = 3.5, 7.16  # inches
WIDE = 6  # the ratio of values from which an axis is logarithmic
STYLE: Any = {
    "font.family": "STIXGeneral",  # like Times, and shipped with matplotlib
    "mathtext.fontset": "stix",
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
    "legend.handlelength": 3.0,
    "legend.labelspacing": 0.3,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
    "grid.linewidth": 0.3,
    "grid.color": "0.85",
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "text.usetex": False,
    "text.parse_math": True,  # so that the escapes of `plain` are undone
    "pdf.fonttype": 42,
    "svg.fonttype": "path",
    "svg.hashsalt": "noma-aoi",
    "savefig.dpi": 300,
}

P = ParamSpec("P")
R = TypeVar("R")


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    """Apply the style while `draw` runs, leaving the user's own settings as they were."""
    checked = suggesting(draw)

    @wraps(draw)
    def within(*args: P.args, **kwargs: P.kwargs) -> R:
        with plt.rc_context(STYLE):
            return checked(*args, **kwargs)

    return within


class _StyledAxes(Axes):
    """A title or a legend that the user adds later would otherwise take matplotlib's own, larger type."""

    set_title, legend = styled(Axes.set_title), styled(Axes.legend)  # type: ignore[assignment]


@styled
def figure(panels: int = 1, height: float = 2.5) -> Any:
    """Make a figure in the size and type of an IEEE paper.

    Parameters
    ----------
    panels : int, default 1
        One panel is a column wide, 3.5 inches. Several stand side by side across the page, 7.16 inches.
    height : float, default 2.5
        In inches. A figure grows if its legend would leave the axes under 1.7 inches.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them if there are several panels

    Examples
    --------
    >>> from noma_aoi import plots
    >>> left, right = plots.figure(2, height=3)
    >>> left.figure.get_size_inches().tolist()
    [7.16, 3.0]
    """
    size = (COLUMN if panels == 1 else PAGE, height)
    return plt.subplots(
        1, panels, figsize=size, layout="constrained", subplot_kw={"axes_class": _StyledAxes}
    )[1]


def plain(text: object) -> str:
    """`text` as a label that shows just as it is: never as a formula, and never left out of a legend."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def cost_label(parameters: Mapping[Any, Any], user: str | None = None) -> str:
    """The objective's name as the label of an axis: that of all users, or of one."""
    name = objective_name(parameters)
    words = "Mean penalty" if name == "penalty" else capitalised(name)
    whose, unit = f" of user {user}" if user else "", " (slots)" if name in ("AoI", "capped AoI") else ""
    return words + whose + unit


def finish(ax: Axes, x: str, y: str, handles: Sequence[Any] | None = None) -> Axes:
    """Label the axes, and add a grid and a legend: by default, of all that has a label."""
    ax.set(xlabel=plain(x), ylabel=plain(y), axisbelow=True)
    ax.grid(True)
    if handles := handles or ax.get_legend_handles_labels()[0]:
        legend_below(ax, handles)
    return ax


def log_if_wide(ax: Axes, values: Any) -> None:
    """A logarithmic y axis, with plain numbers, if the finite `values` are positive and span a wide range."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if values.size and 0 < WIDE * values.min() < values.max():
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter(NullFormatter())
        if values.max() < 1000 * values.min():
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:g}")
