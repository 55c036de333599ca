"""Learning curves against the optimum."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from numpy.typing import ArrayLike

from noma_aoi.core.errors import InputError
from noma_aoi.core.results import Solution
from noma_aoi.core.summaries import solved_name
from noma_aoi.plots.looks import policy_looks
from noma_aoi.plots.saving import record
from noma_aoi.plots.style import cost_label, figure, finish, log_if_wide, plain, styled
from noma_aoi.structure.views import is_made_for

CURVE_MARKERS = 12  # on one line, roughly; more would hide its course
NOISY = "Each point is a short simulation"
MAY_DIP = ", so noise can put it below the optimum"


class Trained(Protocol):
    """An agent."""

    @property
    def curve(self) -> Mapping[str, Any]: ...


Curve = Trained | Mapping[str, ArrayLike]


@styled
def learning_curves(
    agents_or_curves: Curve | Sequence[Curve] | Mapping[str, Curve | Sequence[Curve]],
    best: Solution | None = None,
    ax: Axes | None = None,
    *,
    colours: Mapping[str, str] | None = None,
) -> Axes:
    """Draw the AoI at each checkpoint of training, with the bounds on the optimum.

    An agent's points are short simulations, so one may lie below the optimum. `validate` gives the true gap.

    Parameters
    ----------
    agents_or_curves : Agent, dict or list
        An agent or a curve (arrays "steps" and "aoi"), a list of them, or a dict of them by label. A list
        inside that dict is one learner's seeds, drawn as their median and range.
    best : Solution, optional
        The optimum, without a discount or a budget, of a network that one of the agents learned on.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    colours : dict, optional
        As for `aoi_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from noma_aoi import plots
    >>> seeds = [{"steps": [100, 200], "aoi": [6, 4]}, {"steps": [100, 200], "aoi": [8, 5]}]
    >>> plots.data_of(plots.learning_curves({"DQN": seeds})).DQN.tolist()
    [7.0, 4.5]
    """
    named = _named(agents_or_curves)
    runs = {label: pd.concat(map(_curve, seeds), axis=1).sort_index() for label, seeds in named.items()}
    if best is not None:
        _check_optimum(best, [run for seeds in named.values() for run in seeds if hasattr(run, "net")])
    looks = policy_looks([*runs, "optimal"], colours)
    ax, columns = ax or figure(), {}
    for label, seeds in runs.items():
        style, columns[label] = looks[label], seeds.median(axis=1)
        ax.plot(columns[label], label=plain(label), markevery=max(len(seeds) // CURVE_MARKERS, 1), **style)
        if seeds.shape[1] > 1:
            columns[f"{label} least"], columns[f"{label} most"] = ends = seeds.min(axis=1), seeds.max(axis=1)
            ax.fill_between(seeds.index, *ends, color=style["color"], alpha=0.2, linewidth=0)
    data = pd.DataFrame(columns).sort_index().rename_axis("steps").reset_index(allow_duplicates=True)
    if best is not None:
        colour = looks["optimal"]["color"]
        ax.axhspan(best.lower, best.upper, color=colour, alpha=0.3, linewidth=0)
        name = solved_name(best) + ("" if best.upper_proven else " (simulated)")
        ax.axhline(best.upper, color=colour, linewidth=0.8, label=name)
        upper = "optimal_upper" if best.upper_proven else "optimal_simulated_upper"
        data = data.assign(optimal_lower=best.lower, **{upper: best.upper})
    dips = best is not None and any((seeds < best.lower).any(axis=None) for seeds in runs.values())
    if dips or any(hasattr(run, "curve") for seeds in named.values() for run in seeds):
        ax.set_title(NOISY + (MAY_DIP if dips else ""), loc="right", fontsize="small")
    record(ax, data)
    log_if_wide(ax, data.iloc[:, 1:])
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    net = getattr(best or next(iter(named.values()))[0], "net", None)
    return finish(ax, "Training steps", cost_label(net.parameters if net else {}))


def _check_optimum(best: Any, agents: list[Any]) -> None:
    if not isinstance(best, Solution):
        raise InputError(f"The optimum must be the result of solve, not a {type(best).__name__}.")
    if best.discount:
        raise InputError("Learning curves are long-run means, so they need an optimum without a discount.")
    if best.at_most:
        raise InputError("The learners keep to no budget, so their curves need an optimum without at_most.")
    if agents and not any(is_made_for(agent, best.net) for agent in agents):
        raise InputError("The solution is of another network than the agents learned on: solve theirs.")


def _named(given: Any) -> dict[str, list[Any]]:
    if isinstance(given, list | tuple):
        given = {f"run {number}": each for number, each in enumerate(given, 1)}
    elif not isinstance(given, Mapping) or "steps" in given:
        given = {"learned": given}
    named = {
        str(label): list(each) if isinstance(each, list | tuple) else [each] for label, each in given.items()
    }
    if not named or not all(named.values()):
        raise InputError("There are no learning curves to draw.")
    return named


def _curve(agent: Any) -> pd.Series:
    curve = getattr(agent, "curve", agent)
    try:
        points = pd.Series(np.asarray(curve["aoi"], float), np.asarray(curve["steps"]))
    except (KeyError, TypeError, IndexError, ValueError):
        raise InputError(
            f"A learning curve needs a trained agent, or equally long arrays 'steps' and 'aoi', "
            f"not this {type(agent).__name__}."
        ) from None
    return points[~points.index.duplicated(keep="last")]
