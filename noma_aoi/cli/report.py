"""Prints results as tables or JSON."""

import json
import math
from collections.abc import Mapping

from rich import box
from rich.table import Table

from noma_aoi.core.api import evaluate, simulate
from noma_aoi.core.budgets import over_budget
from noma_aoi.core.errors import InputError
from noma_aoi.core.objective import objective_name
from noma_aoi.core.results import Evaluation, Result, Solution, finite
from noma_aoi.core.statistics import AgeStatistics
from noma_aoi.core.summaries import list_table_rows, solved_name
from noma_aoi.core.system import NO_COSTS
from noma_aoi.core.text import ON_THE_LINK, bounds, console, number

USERS_SHOWN = 6
LARGEST_PERCENTAGE = 10  # a gap of 1,000% or more reads better as a factor
ROUNDING = 1e-9  # a smaller gap has no sign
LINK_SLOTS = 200_000  # for each policy in a table: a few seconds, for about three digits
SMALLEST_CHANCE = 1e-9  # the accuracy of `AgeStatistics.exceeds`


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(finite(fields), allow_nan=False))


def method_name(method: str, link_level: bool) -> str:
    return f"{method} {ON_THE_LINK}" if link_level else method


def solution_fields(best: Solution, baselines: bool) -> dict[str, object]:
    """For JSON. Under budgets it has the baselines too, since it matters which of them keep within."""
    if not (baselines and best.at_most):
        return best.to_dict()
    found = {name: _baseline(best, name) for name in best.net.system.baselines}
    return best.to_dict() | {
        "baselines": {name: _baseline_fields(each, best) for name, each in found.items()}
    }


def _baseline(best: Solution, name: str) -> Evaluation | InputError:
    try:
        return evaluate(best.net, name, at_most=best.at_most, discount=best.discount)
    except InputError as error:
        return error


def _baseline_fields(result: Evaluation | InputError, best: Solution) -> dict[str, object]:
    if isinstance(result, InputError):
        return {"error": str(result)}
    fields = {name: getattr(result, name) for name in ("aoi", "method", "costs")}
    return fields | {"over_budget": over_budget(result.costs, best.at_most), "gap": _gap(result, best)}


def print_solution(best: Solution, baselines: bool) -> None:
    out, system = console(), best.net.system
    out.print(best.net.summary())
    out.print(f"Proven: {bounds(best.lower, best.upper, best.upper_proven)}", style="bold")
    for name, limit in best.at_most.items():
        out.print(f"Budget: {name} at most {limit:g}, at a price of {best.prices[name]:.4g}")
    for label, text in list_table_rows(best):
        out.print(f"{label}: {text}")
    _print_remarks(best)
    table = _table(best, "over optimum" if best.converged else "over best", _has_link_column(best))
    aoi, method = (number(best.aoi), "exact") if best.upper_proven else (f"{best.aoi:#.4g}", "simulated")
    table.add_row(solved_name(best), aoi, "", *_on_the_link(best), *_costs(best), _users(best), method)
    for name in system.baselines if baselines else ():
        _add_row(table, best, name, within_model=True)
    if baselines and system.other_schemes and best.discount is None:
        table.add_section()
        table.add_row("Other schemes", style="italic")
        table.caption = "The other schemes serve users in turn, with actions of their own."
        for name in system.other_schemes:
            _add_row(table, best, name, within_model=False)
    out.print(table)
    print_details(best)


def _add_row(table: Table, best: Solution, name: str, within_model: bool) -> None:
    result = _baseline(best, name)
    if isinstance(result, InputError):
        table.add_row(name, *[""] * (len(table.columns) - 2), str(result))
        return
    if over_budget(result.costs, best.at_most):
        gap = "over budget"
    else:
        gap = _percentage(_gap(result, best)) if within_model else ""
    costs = _costs(result) or [""] * len(_shown_costs(best))
    table.add_row(name, _aoi(result), gap, *_on_the_link(result), *costs, _users(result), result.method)


def _gap(result: Evaluation, best: Solution) -> float | None:
    """How far a baseline lies above the solved policy, or None if that has no meaning.

    It is negative for one that undercuts the solved policy, as it may by the width of the interval.
    """
    if best.aoi <= 0 or not math.isfinite(result.interval[1]) or over_budget(result.costs, best.at_most):
        return None
    gap = result.aoi / best.aoi - 1
    return gap if abs(gap) > ROUNDING else 0.0


def _percentage(gap: float | None) -> str:
    if gap is None:
        return ""
    if gap < 0:
        return f"{100 * gap:.2g}%"
    return f"{gap:+.1%}" if gap < LARGEST_PERCENTAGE else f"{gap + 1:.3g}x"


def _has_link_column(result: Result) -> bool:
    return result.discount is None and result.net.system.link_table()


def _on_the_link(result: Result) -> list[str]:
    """The cell of that column, if the table has it."""
    if not _has_link_column(result):
        return []
    try:
        return [_aoi(simulate(result.net, result.policy, LINK_SLOTS, link_level=True))]
    except InputError:  # a policy that the link cannot run
        return [""]


def print_evaluation(
    result: Evaluation,
    name: str,
    as_json: bool,
    link_level: bool = False,
    at_most: Mapping[str, float] = NO_COSTS,
) -> None:
    if as_json:
        budgets = {"at_most": at_most, "over_budget": over_budget(result.costs, at_most)} if at_most else {}
        return print_json(result.to_dict() | {"policy": name} | budgets)
    table = _table(result, "95% interval")
    interval = " to ".join(map(number, result.interval)) if result.method == "simulated" else ""
    method = method_name(result.method, link_level)
    table.add_row(name, _aoi(result), interval, *_costs(result), _users(result), method)
    console().print(table)
    _print_remarks(result)
    print_details(result)


def print_ages(found: AgeStatistics, deadlines: tuple[int, ...], note: str, as_json: bool) -> None:
    late = {deadline: found.exceeds(deadline).tolist() for deadline in deadlines}
    if as_json:
        arrays = {name: getattr(found, name).tolist() for name in ("mean", "peak", "distribution")}
        return print_json({"method": found.method, "note": note, "exceeds": late, **arrays})
    table = Table("user", "mean age", "peak age", *(f"P(age > {each})" for each in late), box=box.SIMPLE_HEAD)
    rows = zip(found.mean, found.peak, *late.values(), strict=True)
    for user, (mean, peak, *chances) in enumerate(rows, 1):
        table.add_row(str(user), number(mean), number(peak), *map(_chance, chances))
    console().print(table, f"Method: {found.method}")
    if note:
        console().print(note, style="yellow")


def _chance(chance: float) -> str:
    return f"{chance:.4g}" if chance > SMALLEST_CHANCE else f"< {SMALLEST_CHANCE:g}"


def print_details(result: Result) -> None:
    for name, value in result.details.items():
        items = value if isinstance(value, tuple | list) else [value]
        shown = " ".join(f"{item:.4g}" if isinstance(item, float) else str(item) for item in items)
        console().print(f"{result.net.vocabulary.label(name)}: {shown}")


def _print_remarks(result: Result) -> None:
    if result.true_aoi is not None and not math.isclose(result.true_aoi, result.aoi):
        console().print(f"The policy's true AoI, on unbounded ages: {number(result.true_aoi)}")
    if result.note:
        console().print(result.note, style="yellow")


def _table(result: Result, third: str, on_the_link: bool = False) -> Table:
    table = Table("policy", box=box.SIMPLE_HEAD, caption_justify="left", pad_edge=False)
    table.add_column(objective(result), justify="right")
    table.add_column(third, justify="right")
    if on_the_link:
        table.add_column(ON_THE_LINK, justify="right")
    for name in _shown_costs(result):
        table.add_column(name, justify="right")
    table.add_column("per user")
    table.add_column("method")
    return table


def objective(result: Result) -> str:
    return objective_name(result.net.parameters | {"discount": result.discount})


def _aoi(result: Evaluation) -> str:
    if result.method == "simulated":
        plus_minus = "+/-" if console().options.ascii_only else "±"
        return f"{result.aoi:#.4g} {plus_minus} {result.interval[1] - result.aoi:.1g}"
    return (">= " if result.method == "at least" else "") + number(result.aoi)


def _shown_costs(result: Result) -> dict[str, float]:
    """Without those that are 0 by assumption, which would pass for a finding."""
    assumed = result.net.system.assumed_costs
    return {name: cost for name, cost in result.costs.items() if cost or name not in assumed}


def _costs(result: Result) -> list[str]:
    return [f"{cost:#.4g}".rstrip(".") for cost in _shown_costs(result).values()]


def _users(result: Result) -> str:
    if len(result.per_user) > 1 and len(set(result.per_user)) == 1:
        return f"{result.per_user[0]:#.4g} each"
    shown = " ".join(f"{value:#.4g}".rstrip(".") for value in result.per_user[:USERS_SHOWN])
    return shown + (" ..." if len(result.per_user) > USERS_SHOWN else "")
