"""Draws a grid of cells: faded fills, boundaries and axes. Arrays are indexed [x, y]."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, ScalarFormatter
from numpy.typing import NDArray

from noma_aoi.plots.style import plain
from noma_aoi.structure.planes import Axis

HEAVY, LIGHT = 1.8, 0.45  # the widths of boundaries
HATCH, HATCH_COLOUR = "//////", "white"  # which leaves a black letter readable
MOST_TICKS = 16  # names on an axis
LEVEL_TICKS_WIDTH = 45  # characters that fit side by side under a map; longer names stand upright


class Cells:
    """One cell from each start of `axes` up to the next. With one axis, the grid is one cell high."""

    def __init__(self, ax: Axes, axes: Sequence[Axis]) -> None:
        self.ax = ax
        starts = [*(own.starts for own in axes), np.array([1])][:2]
        self.x, self.y = (np.append(own, own[-1] + 1) - 0.5 for own in starts)
        self.shape = len(self.x) - 1, len(self.y) - 1
        ax.yaxis.set_major_locator(NullLocator())
        for name, axis, own in zip("xy", (ax.xaxis, ax.yaxis), axes, strict=False):
            axis.set_label_text(plain(own.label))
            if own.ticks:
                named = slice(None, None, ceil(len(own.ticks) / MOST_TICKS))
                axis.set_ticks(own.starts[named], list(map(plain, own.ticks[named])))
                if name == "x" and len("".join(own.ticks[named])) > LEVEL_TICKS_WIDTH:
                    ax.tick_params("x", labelrotation=90)
            elif np.diff(own.starts).max(initial=1) > 1:
                ax.set(**{f"{name}scale": "log"})
                axis.set_major_locator(LogLocator(subs=(1, 2, 5) if own.starts[-1] < 1000 else (1,)))
                axis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
            else:
                axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        ax.set(xlim=self.x[[0, -1]], ylim=self.y[[0, -1]])

    def fill(self, colours: NDArray, presence: NDArray, faded: float) -> NDArray:
        """RGBA `colours`, at strength `faded` where `presence` is 0. Returns them as drawn."""
        strength = faded + (1 - faded) * presence.reshape(*self.shape, 1)
        drawn = np.clip(1 - strength * (1 - colours.reshape(*self.shape, 4)), 0, 1)
        self.ax.pcolormesh(self.x, self.y, drawn.transpose(1, 0, 2), edgecolors="face", linewidth=0.1)
        return drawn

    def outline(self, kinds: NDArray, width: float, mask: NDArray | bool = True) -> bool:
        """Draw a line between neighbours of different kinds within `mask`. Returns whether there is any."""
        x, y, kinds, mask = self.x, self.y, kinds.reshape(self.shape), np.broadcast_to(mask, self.shape)
        x_changes = np.argwhere((kinds[1:] != kinds[:-1]) & mask[1:] & mask[:-1])
        y_changes = np.argwhere((kinds[:, 1:] != kinds[:, :-1]) & mask[:, 1:] & mask[:, :-1])
        upright = [[(x[i + 1], y[j]), (x[i + 1], y[j + 1])] for i, j in x_changes]
        level = [[(x[i], y[j + 1]), (x[i + 1], y[j + 1])] for i, j in y_changes]
        self.ax.add_collection(
            LineCollection(upright + level, colors="black", linewidths=width, capstyle="projecting")
        )
        return bool(upright or level)

    def hatch(self, marked: NDArray) -> None:
        x, y = self.x, self.y
        corners = [
            [(x[i], y[j]), (x[i + 1], y[j]), (x[i + 1], y[j + 1]), (x[i], y[j + 1])]
            for i, j in np.argwhere(marked.reshape(self.shape))
        ]
        self.ax.add_collection(
            PolyCollection(corners, facecolors="none", edgecolors=HATCH_COLOUR, linewidths=0, hatch=HATCH)
        )

    def write(self, i: int, j: int, text: str, **font: object) -> None:
        x, y = self.x[i : i + 2].mean(), self.y[j : j + 2].mean()
        self.ax.text(x, y, text, font, ha="center", va="center_baseline")
