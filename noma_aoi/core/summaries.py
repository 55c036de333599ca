"""A result's figures in words, for its repr and its table in a notebook."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from noma_aoi.core.messages import listed
from noma_aoi.core.objective import objective_name
from noma_aoi.core.text import bounds, number, percent
from noma_aoi.core.vocabulary import capitalised

ITEMS_SHOWN = 8  # of a figure that has a value for each user

Row = tuple[str, str]


def short_repr(name: str, figures: Mapping[str, Any]) -> str:
    """In angle brackets, since the figures are rounded. Those that are None are left out."""
    parts = (f"{key}={_bracketed(value)}" for key, value in figures.items() if value is not None)
    return f"<{name}: {', '.join(parts)}>"


def _bracketed(value: Any) -> str:
    return f"({figure_text(value)})" if isinstance(value, tuple | list) else figure_text(value)


def figure_text(value: Any) -> str:
    """A number to six digits, or the first few of several."""
    if isinstance(value, tuple | list):
        return listed(list(map(figure_text, value)), ITEMS_SHOWN)
    if isinstance(value, Real) and not isinstance(value, int):
        return "unbounded" if value == math.inf else f"{value:.6g}"
    return str(value)


def solved_name(best: Any) -> str:
    """What to call the policy of a `Solution`. It is "optimal" only if the bounds have met."""
    return "optimal" if best.converged else "best found"


def result_rows(result: Any) -> Iterator[Row]:
    """Those figures of a `Solution` or an `Evaluation` that say something."""
    objective = objective_name(result.net.parameters | {"discount": result.discount})
    figures = result.own_fields()
    if not figures.get("upper_proven", True):
        figures["method"] = "simulated"
    yield from measure_rows(capitalised(objective), figures)
    if "lower" in figures:
        yield "Proven", bounds(result.lower, result.upper, result.upper_proven)
        yield "Converged", "yes" if result.converged else "no"
        yield from list_table_rows(result)
    for name, limit in figures.get("at_most", {}).items():
        yield f"Budget for {name}", f"{limit:g}, at a price of {result.prices[name]:.4g}"
    for name, value in result.details.items():
        yield result.net.vocabulary.label(name), figure_text(value)
    if result.note:
        yield "Note", result.note


def list_table_rows(best: Any) -> Iterator[Row]:
    """Where a `Solution` has a controller and a table that differ: which figures belong to which."""
    if estimate := best.table_estimate:
        low, high = map(number, estimate.interval)
        interval = f"95% interval {low} to {high}"
        if estimate.interval[1] == math.inf:
            interval = f"the ages did not settle in {estimate.slots:,} slots"
        costs = "".join(f", {name} {estimate.costs[name]:.4g}" for name in best.at_most)
        yield "Certified policy", "the controller, which tracks the ages coarsely"
        yield "Table on true ages", f"simulated {number(estimate.aoi)} ({interval}){costs}"


def agent_rows(agent: Any) -> Iterator[Row]:
    """How an `Agent` was trained, and the last point of its learning curve."""
    yield "Algorithm", agent.algorithm
    yield "Seed", str(agent.seed)
    yield "Steps", f"{agent.steps:,}"
    for name, values in agent.curve.items():
        if name != "steps":
            label = (
                objective_name(agent.net.parameters) if name == "aoi" else agent.net.vocabulary.label(name)
            )
            yield f"{capitalised(label)}, in a short run", f"{values[-1]:.3g}"


def validation_rows(found: Any) -> Iterator[Row]:
    """Those figures of a `Validation` that apply."""
    yield from measure_rows("AoI or other objective", vars(found))
    yield "Proven", bounds(found.optimum[0], found.optimum[1], found.upper_proven)
    if found.gap is not None and found.gap_interval:
        yield "Gap", f"{percent(found.gap)} (from {' to '.join(map(percent, found.gap_interval))})"
    if found.agreement is not None:
        yield "Optimal actions", f"{found.agreement:.1%} of the time, with ties within {found.tie:.2g}"
    if found.threshold_agreement is not None:
        yield "Thresholds that match", format_threshold_agreement(found)
    if found.note:
        yield "Note", found.note


def format_threshold_agreement(validation: Any) -> str:
    agreement, coverage = validation.threshold_agreement, validation.threshold_coverage
    return f"{agreement:.1%}, by time spent, in rows that cover {coverage:.1%} of the run"


def measure_rows(objective: str, figures: Mapping[str, Any]) -> Iterator[Row]:
    """A policy's own figures, which results and validations share."""
    aoi, method = figures["aoi"], figures.get("method")
    yield objective, number(aoi) + (f" ({method})" if method else "")
    if method == "simulated" and figures.get("interval"):
        yield "95% interval", " to ".join(map(number, figures["interval"]))
    if figures["true_aoi"] is not None and not math.isclose(figures["true_aoi"], aoi):
        yield "True AoI, on unbounded ages", number(figures["true_aoi"])
    if len(figures["per_user"]) > 1:
        yield "For each user", figure_text(figures["per_user"])
    for name, mean in figures["costs"].items():
        yield f"Mean {name} per slot", figure_text(mean)
