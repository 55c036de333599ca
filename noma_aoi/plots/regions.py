"""Actions as lettered regions of a map."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy import ndimage

from noma_aoi.core.view import PolicyView, Region
from noma_aoi.plots.cells import HATCH, HATCH_COLOUR, HEAVY, LIGHT, Cells
from noma_aoi.plots.legends import legend_below
from noma_aoi.plots.looks import Palette
from noma_aoi.plots.style import plain
from noma_aoi.structure.planes import LEAST_WEIGHT, NO_STATE, Plane

FILLS = ("#4F94CD", "#EE8866", "#44BB99", "#EEDD88", "#A98BD9", "#99DDFF", "#BBCC33", "#FFC2D1")
FURTHER = len(FILLS)  # the place of all further actions, which share one grey
GREY = "#BBBBBB"
FADED = 0.3  # the strength of the colour in states that are never visited
LETTERED = 2  # patches of one action, largest first

_PALETTES: dict[tuple[str, str], Palette] = defaultdict(lambda: Palette(len(FILLS)))  # by model and `show`


def draw_regions(
    panels: Sequence[Cells],
    views: Sequence[PolicyView],
    maps: NDArray,
    plane: Plane,
    show: str,
    fade: bool,
) -> None:
    """One colour and letter for each action, the same in every panel. Randomised states are hatched."""
    presence = plane.presence
    regions, kinds = _regions(views, maps, presence, show)
    wishes = {region.name: region.number for region in regions[:FURTHER]}
    numbers = _PALETTES[views[0].net.name, show].numbers(wishes)
    fills = [*(FILLS[numbers[region.name]] for region in regions[:FURTHER]), GREY, "white"]
    groups = np.array([*(region.group for region in regions), NO_STATE])
    is_random = np.array([*(region.is_random for region in regions), False])
    strengths = presence if fade else np.ones_like(presence)
    for cells, kind in zip(panels, kinds.reshape(len(panels), *panels[0].shape), strict=True):
        rank = np.minimum(kind, FURTHER)
        cells.fill(to_rgba_array(fills)[rank], strengths, FADED)
        if is_random[kind].any():
            cells.hatch(is_random[kind])
        cells.outline(kind, LIGHT)
        has_heavy_line = cells.outline(groups[kind], HEAVY, kind != NO_STATE)
        handles: list[Any] = []
        for place in np.unique(rank[rank != NO_STATE]):
            entry = Patch(facecolor=fills[place], label="other actions")
            if place < FURTHER:
                entry.set_label(plain(f"{ascii_uppercase[place]}: {regions[place].name}"))
                _letter(cells, rank == place, ascii_uppercase[place])
                if regions[place].is_random:
                    entry.set(hatch=HATCH, edgecolor=HATCH_COLOUR, linewidth=0)
            handles.append(entry)
        if has_heavy_line:
            handles.append(Line2D([], [], color="black", linewidth=HEAVY, label=views[0].heavy_line_label))
        if is_random[kind[rank == FURTHER]].any():
            handles.append(
                Patch(facecolor=GREY, hatch=HATCH, edgecolor=HATCH_COLOUR, label="hatched: at random")
            )
        if strengths.ravel()[kind.ravel() != NO_STATE].min(initial=1) < 1:
            handles.append(
                Patch(facecolor=handles[0].get_facecolor(), alpha=FADED, label="pale: rarely visited")
            )
        if (kind == NO_STATE).any():
            handles.append(
                Patch(facecolor="white", edgecolor="black", linewidth=LIGHT, label="never reached")
            )
        if not plane.is_reachability_known:
            handles.append(Patch(visible=False, label="may include unreachable states"))
        legend_below(cells.ax, handles, handlelength=1.0, handletextpad=0.5)


def _regions(
    views: Sequence[PolicyView], maps: NDArray, presence: NDArray, show: str
) -> tuple[list[Region], NDArray]:
    """The regions of all the maps, and each cell's place among them.

    The largest, which get colours of their own, come first and in the model's order.
    """
    areas: Counter[Region] = Counter()
    by_action = []
    for view, actions in zip(views, maps, strict=True):
        by_action.append(
            {action: view.region(action, show) for action in np.unique(actions[actions != NO_STATE])}
        )
        for action, region in by_action[-1].items():
            areas[region] += (presence.ravel()[actions == action] + LEAST_WEIGHT).sum()
    regions, kinds = [region for region, _ in areas.most_common()], np.full(maps.shape, NO_STATE)
    regions[:FURTHER] = sorted(regions[:FURTHER], key=lambda region: region.number)
    for kind, actions, own in zip(kinds, maps, by_action, strict=True):
        for action, region in own.items():
            kind[actions == action] = regions.index(region)
    return regions, kinds


def _letter(cells: Cells, region: NDArray, letter: str) -> None:
    """Write `letter` at the deepest point of each large patch; the most central one if there are several."""
    patches, _ = ndimage.label(region, np.ones((3, 3)))
    for patch in np.argsort(-np.bincount(patches.ravel())[1:])[:LETTERED]:
        depth = ndimage.distance_transform_edt(np.pad(patches == patch + 1, 1))[1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        i, j = deepest[np.abs(deepest - deepest.mean(0)).sum(1).argmin()]
        cells.write(i, j, letter, weight="bold", size=10 if depth.max() > 1 else 7)
