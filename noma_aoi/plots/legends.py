"""Legends below the axes, where they cover no data whatever is drawn later. Lengths are in inches."""

import textwrap
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine, LayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation

MOST_COLUMNS = 5
SHORTEST_LINE = 8  # characters, to which a label is wrapped at worst
SHORTER = 0.85  # each try at wrapping, against the one before
LEAST_HEIGHT = 1.7  # that a legend leaves to the axes; beyond that the figure grows
MARGIN = 0.06  # above the legend, and between it and the figure's edge


def legend_below(ax: Axes, handles: Sequence[Any], **style: Any) -> None:
    """Give the axes a legend no wider than they are, and make room for it."""
    figure = ax.figure.figure  # the whole one, also for axes in a subfigure
    depth_before = _depth(ax, ax.get_tightbbox())
    if old := ax.get_legend():
        old.remove()
    if engine := _engine_of(ax):
        engine.execute(figure)
    height, drop = ax.bbox.height / figure.dpi, _depth(ax, ax.xaxis.get_tightbbox()) + MARGIN
    under = ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under, "borderaxespad": 0}
    legend = _fitted(ax, handles, {"borderpad": 0, "frameon": False, "columnspacing": 1.2} | place | style)
    depth = drop + legend.get_window_extent().height / figure.dpi
    box, cell = ax.get_position(original=True), ax.get_subplotspec()

    def arrange() -> float:
        """Returns the height that is left to the axes."""
        if engine:
            engine.execute(figure)
        else:  # the legend ends where the axes' labels did, so that it stays clear of whatever lies below
            whole = ax.figure.bbox.height / figure.dpi
            floor = max(box.y0 * whole - depth_before, MARGIN)
            _lift(ax, box, cell, max((floor + depth) / whole - box.y0, 0))
        return ax.bbox.height / figure.dpi

    least = min(height, LEAST_HEIGHT)
    if height - depth < least:
        _grow(figure, arrange, least, ample=depth * figure.get_figheight() / height)
    arrange()


def _engine_of(ax: Axes) -> LayoutEngine | None:
    """The figure's layout engine, if it has one that places these axes."""
    engine = ax.figure.figure.get_layout_engine()
    is_active = isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine)
    return engine if is_active and ax.get_subplotspec() else None


def _lift(ax: Axes, box: Bbox, cell: SubplotSpec | None, share: float) -> None:
    """Raise the bottom of axes that filled `box`, by a share of the figure's height."""
    if cell:  # split it as a colour bar does, so that a later tight_layout keeps the room
        ax.set_subplotspec(cell.subgridspec(2, 1, hspace=0, height_ratios=(box.height - share, share))[0])
    else:
        ax.set_position((box.x0, box.y0 + share, box.width, box.height - share))


def _depth(ax: Axes, box: Bbox | None) -> float:
    """How far a box in pixels reaches below the axes."""
    return 0.0 if box is None else max(ax.bbox.y0 - box.y0, 0) / ax.figure.dpi


def _fitted(ax: Axes, handles: Sequence[Any], style: dict[str, Any]) -> Legend:
    """As many columns as fit. If one is too wide, its labels are wrapped."""
    labels = [handle.get_label() for handle in handles]
    line = max(map(len, labels))
    rows = ceil(len(labels) / MOST_COLUMNS)
    while True:
        columns = ceil(len(labels) / rows)
        legend = ax.legend(handles, [wrapped(label, line) for label in labels], ncols=columns, **style)
        if legend.get_window_extent().width <= ax.bbox.width:
            return legend
        if columns > 1:
            rows = ceil(len(labels) / (columns - 1))
        elif line > SHORTEST_LINE:
            line = int(line * SHORTER)
        else:
            return legend


def wrapped(label: str, characters: int) -> str:
    """A label of Matplotlib's on lines of at most so many characters. One with a formula stays whole."""
    if len(label) <= characters or "$" in label.replace(r"\$", ""):
        return label
    lines = label.replace(r"\$", "$").splitlines()
    return "\n".join(textwrap.fill(line, characters) for line in lines).replace("$", r"\$")


def _grow(figure: Any, arrange: Callable[[], float], least: float, ample: float) -> None:
    """Make the figure just high enough that the axes are `least` high. Growing by `ample` is enough.

    The axes' height is linear in the figure's, so two trials give the answer.
    """
    given, heights = figure.get_figheight(), []
    for trial in given + ample, given + 2 * ample:
        figure.set_figheight(trial, forward=False)
        heights.append(arrange())
    slope = (heights[1] - heights[0]) / ample
    figure.set_figheight(max(given + ample - (heights[0] - least) / slope, given))
