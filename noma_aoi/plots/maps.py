"""Maps of a policy's action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from noma_aoi.core.api import solve
from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import choice, truth
from noma_aoi.core.results import Solution
from noma_aoi.core.summaries import solved_name
from noma_aoi.core.system import AnyPolicy, Network
from noma_aoi.core.view import PolicyView
from noma_aoi.core.visits import Visits
from noma_aoi.plots.cells import Cells
from noma_aoi.plots.legends import wrapped
from noma_aoi.plots.regions import draw_regions
from noma_aoi.plots.saving import record
from noma_aoi.plots.shades import draw_shades
from noma_aoi.plots.style import figure, plain, styled
from noma_aoi.structure.planes import NO_STATE, Axis, Plane, Wanted, choose_plane, presence
from noma_aoi.structure.views import view_of

HEIGHT, STRIP_HEIGHT = 3.3, 1.5  # inches, for a map with two axes and with one
TITLE_LINE = 62  # characters that fit above a map


@styled
def policy_map(
    policy: AnyPolicy,
    net: Network | Solution | None = None,
    *,
    users: Sequence[int] | None = None,
    x: str | None = None,
    y: str | None = None,
    state: object = None,
    max_age: int | None = None,
    show: str | None = None,
    fade: bool = True,
    action_names: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a policy's action over two parts of the state, with the rest fixed.

    Rare states are faded, randomised ones hatched and unreachable ones white. What you leave out is chosen
    where the policy spends its time and its action varies. The axes are two users' ages, or a lone user's
    age and the side state.

    Parameters
    ----------
    policy : Solution, Agent, str or callable
        Anything that `validate` takes.
    net : Network or Solution, optional
        Needed for a function or a baseline's name.
    users : pair of int, optional
        The users whose ages are the axes, counted from 1.
    x, y : str, optional
        An axis by name: "age_1", "age_2" and so on. For your own model also "side", for the side state, or a
        field of it: a named tuple's by its name, and a plain tuple's as "side_1", "side_2" and so on.
    state : a state of the network, such as a ModelState, optional
        A state through which the map passes.
    max_age : int, optional
        The oldest age shown, in slots.
    show : str, optional
        "action", or another map that a built-in network offers. See docs/how-to/plots.md.
    fade : bool, default True
        Whether states that the policy rarely visits are drawn paler.
    action_names : dict, optional
        Your own words for some actions in the legend, such as {0: "idle"}.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        `data_of` gives its numbers, and `save` writes both.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=8, distances=(1.5, 3)))
    >>> ax = na.plots.policy_map(best, x="age_2", y="age_1", max_age=12)
    >>> ax.get_xlabel()
    'Age of user 2 (slots)'
    """
    wanted = Wanted(users, x, y, state, max_age)
    return _maps([view_of(policy, net)], [""], ax and [ax], wanted, show, fade, action_names)[0]


@styled
def policy_maps(
    policy: AnyPolicy,
    best: Solution | Network | None = None,
    *,
    users: Sequence[int] | None = None,
    x: str | None = None,
    y: str | None = None,
    state: object = None,
    max_age: int | None = None,
    show: str | None = None,
    fade: bool = True,
    action_names: Mapping[Any, str] | None = None,
    label: str = "Learned",
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draw the optimum's map beside that of `policy`, in the states that `policy` visits.

    Parameters
    ----------
    policy, users, x, y, state, max_age, show, fade, action_names
        As for `policy_map`.
    best : Solution or Network, optional
        The result of `solve`. Given only a network, or nothing for a policy that knows its own, it is
        solved here.
    label : str, default "Learned"
        The name of `policy` in its title.
    axes : pair of matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure that spans the page.

    Returns
    -------
    pair of matplotlib.axes.Axes
        The optimum's, then the policy's.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=8, distances=(1.5, 3)))
    >>> left, right = na.plots.policy_maps("max-weight", best, label="Max-weight")
    >>> right.get_title().splitlines()[0]
    'Max-weight: SNR = 8 dB'
    """
    if axes is not None and (isinstance(axes, Axes) or len(axes) != 2):
        raise InputError("Maps side by side need two axes, such as those of plots.figure(2).")
    view = view_of(policy, best)
    solved = view.best or solve(view.net)
    titles = [f"{solved_name(solved).capitalize()}: ", f"{label}: "]
    wanted = Wanted(users, x, y, state, max_age)
    return _maps([view_of(solved), view], titles, axes, wanted, show, fade, action_names)


def _maps(
    views: list[PolicyView],
    names: list[str],
    axes: Any,
    wanted: Wanted,
    show: str | None,
    fade: bool,
    action_names: Mapping[Any, str] | None,
) -> Sequence[Axes]:
    """The first view chooses the plane, and the last makes the run."""
    first, last, fade = views[0], views[-1], truth("fade", fade)
    if action_names:
        for view in views:
            view.name_actions(action_names)
    usual = (
        first.mean_shown if first.ignores_ages and all(each is None for each in wanted) else first.shown[0]
    )
    show, visits = choice(*first.shown)("show", show or usual), last.visits()
    known_sides = np.unique(visits.sides) if last.has_memory else None
    plane = None if show == first.mean_shown else choose_plane(first, visits, wanted, known_sides)
    height = STRIP_HEIGHT if plane and len(plane.axes) == 1 and not first.shade_label else HEIGHT
    axes = np.ravel(figure(len(views), height) if axes is None else axes)
    for ax, name, view in zip(axes, names, views, strict=True):
        title = plane.caption if plane else "Mean over the rest of the state"
        remark = "\nthe most frequent action in a run" if plane and view.has_memory else ""
        ax.set_title(wrapped(plain(name + title + remark), TITLE_LINE))
    if plane:
        _draw_plane(views, plane, axes, show, fade)
    else:
        _draw_means(views, visits, axes, fade)
    return axes


def _draw_plane(views: list[PolicyView], plane: Plane, axes: Sequence[Axes], show: str, fade: bool) -> None:
    maps, panels = np.array([plane.actions(view) for view in views]), [Cells(ax, plane.axes) for ax in axes]
    if label := views[0].shade_label:
        draw_shades(panels, maps, plane.presence, label, fade)
    else:
        draw_regions(panels, views, maps, plane, show, fade)
    exists, grids = plane.sides != NO_STATE, np.meshgrid(*(axis.values for axis in plane.axes), indexing="ij")
    states = {axis.name: grid.ravel()[exists] for axis, grid in zip(plane.axes, grids, strict=True)}
    for ax, view, actions in zip(axes, views, maps, strict=True):
        columns = states | view.action_columns(actions[exists]) | {"share": plane.shares.ravel()[exists]}
        record(ax, pd.DataFrame(columns).infer_objects())


def _draw_means(views: list[PolicyView], visits: Visits, axes: Sequence[Axes], fade: bool) -> None:
    actions = [*(view.decide(visits.sides, visits.ages) for view in views[:-1]), visits.actions]
    means = [views[0].mean_map(visits, each) for each in actions]
    visited = means[0].table.index.to_frame()
    spans = {name: np.arange(column.min(), column.max() + 1) for name, column in visited.items()}
    cells = pd.MultiIndex.from_product(list(spans.values()), names=list(spans))
    tables = [each.table.reindex(cells).fillna({"share": 0}) for each in means]
    own_axes = [
        Axis(str(name), label, span, span)
        for (name, span), label in zip(spans.items(), means[0].labels, strict=True)
    ]
    shades = np.array([table.drop(columns="share").squeeze(axis=1) for table in tables])
    panels = [Cells(ax, own_axes) for ax in axes]
    draw_shades(panels, shades, presence(tables[0].share.to_numpy()), views[0].shade_label or "", fade)
    for ax, table in zip(axes, tables, strict=True):
        record(ax, table.reset_index())
