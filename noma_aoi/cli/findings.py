"""Prints what `validate` and `structure` found."""

import math

from rich import box
from rich.table import Table

from noma_aoi.cli.report import objective, print_json
from noma_aoi.core.report import Report
from noma_aoi.core.results import Solution
from noma_aoi.core.summaries import format_threshold_agreement
from noma_aoi.core.text import bounds, console, number, percent
from noma_aoi.core.view import Finding
from noma_aoi.structure.analysis import Structure
from noma_aoi.structure.validation import Validation

METHODS = {"capped": "computed, with the policy seeing all but the very rarest ages"}


def print_validation(found: Validation, best: Solution, as_json: bool) -> None:
    if as_json:
        return print_json(found.to_dict())
    out, (low, high) = console(), found.interval
    spread = f", 95% interval {number(low)} to {number(high)}" if found.method == "simulated" else ""
    out.print(f"{objective(best)}: {number(found.aoi)} ({METHODS.get(found.method, found.method)}{spread})")
    if found.true_aoi is not None and not math.isclose(found.true_aoi, found.aoi):
        out.print(f"True AoI, on unbounded ages: {number(found.true_aoi)}")
    for name, mean in found.costs.items():
        budget = f" (at most {best.at_most[name]:g})" if name in best.at_most else ""
        out.print(f"Mean {name}: {number(mean)}{budget}")
    out.print(f"Proven: {bounds(*found.optimum, found.upper_proven)}")
    if found.gap is not None and found.gap_interval:
        least, most = map(percent, found.gap_interval)
        out.print(f"Gap: {percent(found.gap)} (from {least} to {most})", style="bold")
    if found.agreement is not None:
        out.print(f"Optimal actions: {found.agreement:.1%} of the time, with ties within {found.tie:.2g}")
    if found.threshold_agreement is not None:
        out.print(f"Thresholds that match: {format_threshold_agreement(found)}")
    _print_tables(found)
    if found.note:
        out.print(found.note, style="yellow")


def print_structure(found: Structure, searched: list[Finding], as_json: bool) -> None:
    if as_json:
        return print_json(found.to_dict() | {each.name: each.report.to_dict() for each in searched})
    out = console()
    out.print(found.verdict or f"The trends are those in {found.coverage.describe_states()}.", style="bold")
    out.print(
        f"A tie counts for either action. Shares of time come from a run through {found.states:,} states."
    )
    _print_tables(found)
    for finding in searched:
        out.print(finding.sentence)
    if found.note:
        out.print(found.note, style="yellow")


def _print_tables(found: Report) -> None:
    for title, header, rows in found.text_tables():
        table = Table(
            title=f"\n{title}", title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
        )
        for name in header:
            table.add_column(name, overflow="fold")
        for row in rows:
            table.add_row(*row)
        console().print(table)
