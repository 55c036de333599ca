"""The shape of a policy: its thresholds, its trends, and the states that break them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from noma_aoi.core.api import solve
from noma_aoi.core.coverage import Coverage
from noma_aoi.core.errors import TooLarge
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.messages import sentences
from noma_aoi.core.report import Report
from noma_aoi.core.results import Solution
from noma_aoi.core.summaries import Row
from noma_aoi.core.system import AnyPolicy, Network
from noma_aoi.core.table_text import busiest_first, merge_threshold_ranges, order_rows
from noma_aoi.core.text import percent
from noma_aoi.core.view import PolicyView
from noma_aoi.core.visits import tally
from noma_aoi.structure.views import view_of

MIN_TIME_FRACTION = 0.8  # in the searched states; below it, the note warns
SPARSE = "An estimated {:.0%} of the time is in states that were not searched, so violations may be missed{}."
NO_VALUES = "The optimum gives no action values here, so ties are not recognised."
NO_THRESHOLDS = "The policy has a memory or is random, so it has no thresholds."
USUAL_TRENDS = "The trends are those of its most frequent action in each state of the run."


@dataclass(frozen=True, kw_only=True, eq=False)
class Structure(Report):
    """What `structure_of` returns. See docs/how-to/structure.md for the columns of the tables.

    Attributes
    ----------
    is_threshold : bool or None
        Whether the policy follows the system's kind of threshold: for your own model, whether no action
        returns as one age grows. True holds only for the states of `coverage`. None where there is no such
        kind.
    verdict : str
        The same as a sentence, with the share of time in the states that break the rule; or empty.
    coverage : Coverage
        The states that were searched: `is_complete`, `state_fraction`, `time_fraction` and `max_ages`.
    tie : float
        Action values this close, in slots of age, count as equal. A grid's error in each state may add to it.
    states : int
        The distinct states of the run.
    note : str
        Why a field is missing, and any warning.
    trends, violations : pandas.DataFrame
        How the action moves with the state, and the pairs of states that go against that.
    thresholds : pandas.DataFrame
        The policy's rule: for your own model, the ages at which the action changes in each side state.
    """

    is_threshold: bool | None
    verdict: str
    coverage: Coverage
    tie: float
    states: int
    note: str
    trends: pd.DataFrame = field(repr=False)
    thresholds: pd.DataFrame = field(repr=False)
    violations: pd.DataFrame = field(repr=False)

    _headline = ("is_threshold", "states")

    def _rows(self) -> Iterator[Row]:
        rows = {"Thresholds": self.verdict, "Searched": self.coverage.describe_states(), "Note": self.note}
        return ((name, text) for name, text in rows.items() if text)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {
            "Trends": self.trends,
            "The policy's rule": order_rows(merge_threshold_ranges(self.thresholds)),
            "Against the trend": busiest_first(self.violations),
        }


@suggesting
def structure_of(
    policy: AnyPolicy, best: Solution | Network | None = None, *, slots: int | None = None, seed: int = 0
) -> Structure:
    """Find a policy's thresholds and trends, and the states that break them.

    Every reachable state is searched where that fits, and the result's `coverage` says how many were.

    Parameters
    ----------
    policy : Solution, Agent, str or callable
        Anything that `validate` takes.
    best : Solution or Network, optional
        The network's solution, whose action values tell ties from real choices. Given only a network, or
        nothing for a policy that knows its own, it is solved here.
    slots : int, optional
        The length of the run. The default is a third of a million for a table, and 100,000 for a function.
    seed : int, default 0
        The seed of the run.

    Returns
    -------
    Structure
        `is_threshold`, and the tables `thresholds`, `trends` and `violations`.

    Examples
    --------
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3))
    >>> na.structure_of("fixed-power", net, slots=2000).is_threshold
    True
    """
    view = view_of(policy, best)
    if view.best is None:
        with suppress(TooLarge):
            view = view_of(view.policy, solve(view.net))
    visits = view.visits(slots, seed)
    if view.has_memory or view.is_randomised:  # one row for each state
        visits = tally(visits.sides, visits.ages, view.decide(visits.sides, visits.ages), visits.shares)
    trends, violations = view.trends(visits)
    directions = set(trends.direction[trends.quantity == view.threshold_quantity])
    coverage = view.measure_coverage(visits)
    notes = [] if view.has_values else [NO_VALUES]
    if coverage.time_fraction < MIN_TIME_FRACTION:
        notes.append(SPARSE.format(1 - coverage.time_fraction, "" if coverage.max_ages else ": raise slots"))
    if view.has_memory:
        notes += [NO_THRESHOLDS, USUAL_TRENDS]
    elif not directions:
        notes.append(view.no_threshold_note)
    else:
        notes.append(view.describe_limits(visits))
    is_threshold = "mixed" not in directions if directions and not view.has_memory else None
    return Structure(
        is_threshold=is_threshold,
        verdict="" if is_threshold is None else _format_verdict(view, trends, is_threshold, coverage),
        coverage=coverage,
        tie=view.tie,
        states=len(visits.shares),
        note=sentences(*notes),
        trends=trends,
        thresholds=pd.DataFrame() if view.has_memory else view.thresholds(visits),
        violations=violations,
    )


def _format_verdict(view: PolicyView, trends: pd.DataFrame, is_threshold: bool, coverage: Coverage) -> str:
    if is_threshold:
        scope = "everywhere" if coverage.is_complete else f"in {coverage.describe_states()}"
        return f"{view.threshold_rule} {scope}."
    share = trends.share[trends.quantity == view.threshold_quantity].sum()
    where = f"take {percent(share)} of the time" if share else "the run missed"
    scope = "" if coverage.is_complete else f" The search covered {coverage.describe_states()}."
    return f"{view.threshold_rule} except in states that {where}.{scope}"
