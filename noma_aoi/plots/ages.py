"""Each user's age: over time, and as a distribution."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from noma_aoi.core.statistics import age_statistics, trace
from noma_aoi.core.system import AnyPolicy, Network
from noma_aoi.plots.looks import look
from noma_aoi.plots.saving import record
from noma_aoi.plots.style import figure, finish, styled

USERS_DRAWN = 6
TRACE_MARKERS, CURVE_MARKERS = 60, 30  # on one line, roughly; more would run together
FAINTEST = 1e-5  # the least probability drawn


@styled
def age_trace(
    net: Network, policy: AnyPolicy, slots: int = 40, seed: int = 0, *, ax: Axes | None = None
) -> Axes:
    """Draw each user's age over one simulated run. Only the first six are drawn; the data holds all.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : Solution, Agent, str or callable
        Anything that `validate` takes.
    slots : int, default 40
        The length of the run.
    seed : int, default 0
        The seed of the run.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import noma_aoi as na
    >>> ax = na.plots.age_trace(na.HarqNetwork(snr_db=10, distances=(1.5, 3)), "max-weight", slots=20)
    >>> list(na.plots.data_of(ax))
    ['slot', 'user_1', 'user_2']
    """
    ages, ax = trace(net, policy, slots, seed), ax or figure()
    slot = np.arange(1, len(ages) + 1)
    for user, own in enumerate(ages.T[:USERS_DRAWN]):
        ax.plot(
            slot,
            own,
            label=f"User {user + 1}" if ages.shape[1] > 1 else None,
            markevery=max(len(own) // TRACE_MARKERS, 1),
            markersize=2.5,
            linewidth=0.8,
            **look(user),
        )
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylim(bottom=0)
    _say_if_some_are_left_out(ax, ages.shape[1])
    record(ax, _table("slot", slot, ages.T))
    return finish(ax, "Slot", "Age (slots)")


@styled
def age_distribution(
    net: Network,
    policy: AnyPolicy,
    max_age: int | None = None,
    *,
    tail: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the long-run chance of each age. Users who are alike share a curve; of others, six are drawn.

    Parameters
    ----------
    net : Network
        The network on which the policy acts.
    policy : Solution, Agent, str or callable
        Anything that `validate` takes.
    max_age : int, optional
        The oldest age shown, in slots. By default, the last whose chance is over 0.00001.
    tail : bool, default False
        Draw the chance of exceeding each age instead.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3))
    >>> ax = na.plots.age_distribution(net, "fixed-power", 4, tail=True)
    >>> na.plots.data_of(ax).age.tolist()
    [1, 2, 3, 4]
    """
    chances, ax = age_statistics(net, policy, max_age).distribution, ax or figure()
    beyond = np.maximum(1 - chances.cumsum(1), 0)
    if max_age is None:
        visible = np.flatnonzero((beyond if tail else chances).max(0) > FAINTEST)
        last = max(int(visible.max(initial=0)) + 1, 2)
        chances, beyond = chances[:, :last], beyond[:, :last]
    curves, age = beyond if tail else chances, np.arange(1, chances.shape[1] + 1)
    alike = len(curves) > 1 and np.allclose(curves, curves[0])
    for user, curve in enumerate(curves[: 1 if alike else USERS_DRAWN]):
        label = "Every user" if alike else f"User {user + 1}"
        ax.plot(
            age,
            np.where(curve > 0, curve, np.nan),
            label=label if len(curves) > 1 else None,
            markevery=max(len(age) // CURVE_MARKERS, 1),
            **look(user),
        )
    if not alike:
        _say_if_some_are_left_out(ax, len(curves))
    ax.set(ylim=(FAINTEST, 1.5), yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    record(ax, _table("age", age, curves))
    return finish(ax, "Age (slots)", "Probability of a greater age" if tail else "Probability")


def _say_if_some_are_left_out(ax: Axes, users: int) -> None:
    if users > USERS_DRAWN:
        ax.set_title(f"The first {USERS_DRAWN} of {users} users", loc="right", fontsize="small")


def _table(name: str, x: NDArray, by_user: NDArray) -> pd.DataFrame:
    return pd.DataFrame({name: x} | {f"user_{user}": row for user, row in enumerate(by_user, 1)})
