"""`solve`, `evaluate`, `simulate`, `ages` and `export`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import noma_aoi as na
from noma_aoi.cli.options import AtMost, Discount, Flags, Json, Seed, budgets, network_command, slot_count
from noma_aoi.core.budgets import checked_budgets, overspending
from noma_aoi.core.messages import sentences
from noma_aoi.core.origin import differences
from noma_aoi.core.parameters import several, whole
from noma_aoi.core.system import MEMORY_GB, Network
from noma_aoi.core.writing import check_writable, names_saved_file

if TYPE_CHECKING:
    from noma_aoi.core.results import Evaluation
    from noma_aoi.core.system import AnyPolicy

DEADLINES = "5,10,20"

Tol = Annotated[float, typer.Option(help="The width, over the lower bound, at which to stop.")]
Effort = Annotated[float, typer.Option(help="The work budget; 1 is about two minutes on two cores.")]
Memory = Annotated[float, typer.Option(help="The memory budget in GB.")]
PolicyName = Annotated[
    str, typer.Option(help="optimal, a baseline's name, or a saved file, whose network gives the defaults.")
]
Slots = Annotated[str, typer.Option(help="Slots to simulate, such as 1e6.", metavar="COUNT")]
LinkLevel = Annotated[bool, typer.Option("--link-level", help="Draw real channels and test each SINR.")]


def register(app: typer.Typer) -> None:
    for command in (solve, evaluate, simulate, ages, export):
        network_command(app, command)


def solve(
    flags: Flags,
    tol: Tol = 1e-3,
    at_most: AtMost = None,
    discount: Discount = None,
    effort: Effort = 1.0,
    memory_gb: Memory = MEMORY_GB,
    out: Annotated[
        Path | None, typer.Option(help="Save the result and its policy to this .npz file.")
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Show the baselines in the table.")] = True,
    as_json: Json = False,
) -> None:
    """Find the optimal policy, with proven bounds."""
    from noma_aoi.cli import report
    from noma_aoi.cli.warm_up import warming_up
    from noma_aoi.core.storage import archive_kind

    net = flags.network()
    if out:
        check_writable(out, archive_kind("solution"))
    with warming_up(net):
        best = na.solve(
            net,
            tol,
            at_most=budgets(at_most),
            discount=discount,
            effort=effort,
            memory_gb=memory_gb,
            progress=True,
        )
        if out:
            best.save(out)
        if as_json:
            report.print_json(report.solution_fields(best, baselines))
        else:
            report.print_solution(best, baselines)


def evaluate(
    flags: Flags,
    policy: PolicyName = "optimal",
    at_most: AtMost = None,
    discount: Discount = None,
    as_json: Json = False,
) -> None:
    """Compute a policy's AoI on unbounded ages."""
    from noma_aoi.cli import report

    chosen = _choose(flags, policy, at_most, discount)
    result = na.evaluate(chosen.net, chosen.policy, at_most=chosen.at_most, discount=discount)
    report.print_evaluation(_noted(result, chosen.note), policy, as_json, at_most=chosen.at_most)


def simulate(
    flags: Flags,
    policy: PolicyName = "optimal",
    at_most: AtMost = None,
    slots: Slots = "1000000",
    seed: Seed = 0,
    link_level: LinkLevel = False,
    as_json: Json = False,
) -> None:
    """Simulate a policy, with a confidence interval."""
    from noma_aoi.cli import report
    from noma_aoi.core.api import overspending_of_run

    chosen = _choose(flags, policy, at_most)
    result = na.simulate(
        chosen.net, chosen.policy, slot_count(slots), seed, link_level=link_level, progress=True
    )
    excess = overspending_of_run(result, chosen.at_most, link_level)
    report.print_evaluation(_noted(result, chosen.note, excess), policy, as_json, link_level)


def ages(
    flags: Flags,
    policy: PolicyName = "optimal",
    at_most: AtMost = None,
    exceeds: Annotated[
        list[str] | None,
        typer.Option(help=f"Deadlines whose chances of being passed to show. [default: {DEADLINES}]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show each user's mean age, peak age and late chances; with --json, its distribution too."""
    from noma_aoi.cli import report

    deadlines = several(whole(0))("exceeds", ",".join(exceeds) if exceeds else DEADLINES)
    chosen = _choose(flags, policy, at_most)
    found = na.age_statistics(chosen.net, chosen.policy)
    costs = na.evaluate(chosen.net, chosen.policy).costs if chosen.at_most else {}
    notes = differences(chosen.policy, chosen.net), chosen.note, overspending(costs, chosen.at_most)
    report.print_ages(found, deadlines, sentences(*notes), as_json)


def export(
    flags: Flags, out: Annotated[Path, typer.Option(help="The .npz or MATLAB .mat file to write.")]
) -> None:
    """Write a small capped model's matrices, for other solvers."""
    from noma_aoi.core.text import warn

    states, actions = na.export(flags.network(), out).allowed.shape
    warn(f"Wrote {states:,} states and {actions:,} actions to {out}.")


class Chosen(NamedTuple):
    """What --policy and the flags stand for."""

    net: Network
    policy: "AnyPolicy"
    at_most: dict[str, float]
    note: str = ""


def _choose(flags: Flags, name: str, at_most: list[str] | None, discount: float | None = None) -> Chosen:
    from noma_aoi.core.api import names_optimum

    saved = na.load(name) if names_saved_file(name) else None
    net, given = flags.network(saved), budgets(at_most)
    limits = checked_budgets(given, net.system.cost_names, net.system.how_to_add_costs) if given else {}
    if isinstance(saved, na.Solution) and discount is None:  # a discounted cost has no budgets
        limits = {
            cost: most for cost, most in saved.at_most.items() if cost in net.system.cost_names
        } | limits
    if saved:
        return Chosen(net, saved, limits)
    if not names_optimum(name):
        return Chosen(net, net.system.policy(name, limits), limits)
    best = na.solve(net, at_most=limits, discount=discount, progress=True)
    return Chosen(net, best.policy, limits, "" if best.converged else best.note)


def _noted(result: "Evaluation", *notes: str) -> "Evaluation":
    return replace(result, note=sentences(*notes, result.note))
