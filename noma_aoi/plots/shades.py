"""Probabilities as shades of a map."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from noma_aoi.plots.cells import LIGHT, Cells

FADED = 0.55  # only mildly, since here the shade is the value
NARROWEST = 0.05  # of the colour scale
NUMBERED = (12, 20)  # the most cells, across and up, in which the value is written
LUMINANCE = (0.3, 0.59, 0.11, 0)  # of red, green, blue and opacity
ROUNDING = 1e-9  # so that a chance on a tick always falls on its upper side


def draw_shades(panels: Sequence[Cells], maps: NDArray, presence: NDArray, label: str, fade: bool) -> None:
    """One scale for every panel. A small map has numbers, and a large one boundaries at the scale's ticks."""
    low = min(np.nanmin(maps), 1 - NARROWEST)
    ticks = np.asarray(
        MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, max(np.nanmax(maps), low + NARROWEST))
    )
    scale = ScalarMappable(Normalize(ticks[0], ticks[-1]), colormaps["viridis"].with_extremes(bad="white"))
    strengths = presence if fade else np.ones_like(presence)
    for cells, chances in zip(panels, maps.reshape(len(panels), *panels[0].shape), strict=True):
        dark = cells.fill(scale.to_rgba(chances), strengths, FADED) @ LUMINANCE < 0.5
        if np.less_equal(cells.shape, NUMBERED).all():
            for i, j in np.argwhere(np.isfinite(chances)):
                cells.write(i, j, f"{chances[i, j]:.2f}", size=6, color="white" if dark[i, j] else "black")
        else:
            cells.outline(np.digitize(chances + ROUNDING, ticks), LIGHT)
    last = panels[-1].ax
    last.figure.colorbar(
        scale, ax=last, label=f"{label} (pale: rarely visited)" if fade else label, ticks=ticks
    )
