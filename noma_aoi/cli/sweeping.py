"""`sweep`."""

from pathlib import Path
from typing import Annotated

import typer

import noma_aoi as na
from noma_aoi.cli.options import Discount, Flags, Json, budget, network_command, slot_count
from noma_aoi.cli.solving import Effort, LinkLevel, Memory, Slots, Tol
from noma_aoi.core.errors import InputError
from noma_aoi.core.system import MEMORY_GB

REASONS_SHOWN = 5

Folder = Annotated[Path, typer.Option(help="The folder for results.csv, results.mat and the finished cases.")]
Policies = Annotated[list[str] | None, typer.Option(help="optimal (the default), baselines or saved files.")]
Seeds = Annotated[
    list[str] | None, typer.Option("--seed", "--seeds", help="Simulate with these seeds, such as 0:9.")
]
Budgets = Annotated[
    list[str] | None,
    typer.Option(help="Budgets for a named cost, such as energy=0.1:0.3:0.05.", metavar="NAME=VALUES"),
]
WorkerTimeout = Annotated[
    float, typer.Option(help="Seconds to wait while the scheduler has no worker, or inf.")
]


def register(app: typer.Typer) -> None:
    network_command(app, sweep, sweeps=True)


def sweep(
    flags: Flags,
    out: Folder,
    policy: Policies = None,
    seed: Seeds = None,
    at_most: Budgets = None,
    tol: Tol = 1e-3,
    discount: Discount = None,
    effort: Effort = 1.0,
    memory_gb: Memory = MEMORY_GB,
    slots: Slots = "1000000",
    link_level: LinkLevel = False,
    workers: Annotated[int | None, typer.Option(help="Local processes; by default as many as fit.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    worker_timeout: WorkerTimeout = 30.0,
    as_json: Json = False,
) -> None:
    """Run many cases. A flag takes 8:30:2 (both ends included) or a,b,c. Repeat a flag that takes a list."""
    from noma_aoi.cli import report, sweep_report
    from noma_aoi.core.text import warn

    limits: dict[str, list[str]] = {}
    for name, values in map(budget, at_most or ()):
        limits.setdefault(name, []).append(values)
    # A sweep parses one string as text, whereas the strings in a list may be values.
    scalars = {each.name for each in flags.system.declared() if each.metadata["scalar"]}
    grid = {name: ",".join(texts) if name in scalars else texts for name, texts in flags.texts.items()}
    table = na.sweep(
        flags.system,
        grid,
        policies=policy or "optimal",
        seeds=seed or None,
        at_most=limits,
        out=out,
        tol=tol,
        discount=discount,
        effort=effort,
        memory_gb=memory_gb,
        slots=slot_count(slots),
        link_level=link_level,
        workers=workers,
        scheduler=scheduler,
        worker_timeout=worker_timeout,
        progress=True,
    )
    failed = table["error"][table["error"] != ""]
    if as_json:
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        report.print_json({"cases": len(table), "failed": len(failed), "rows": rows})
    else:
        sweep_report.print_sweep(table)
    for reason, count in failed.value_counts().head(REASONS_SHOWN).items():
        warn(f"{count} failed: {reason}")
    if unconverged := int(table["converged"].eq(False).sum()):
        warn(f"{unconverged} intervals are wider than tol; the note column says why.")
    if noted := int(table["note"].fillna("").ne("").sum()) - unconverged:
        warn(f"{noted} cases have a remark in the note column.")
    summary = f"{len(table) - len(failed)} of {len(table)} cases are done. See {out / 'results.csv'}."
    if len(failed) == len(table):
        raise InputError(summary)
    warn(summary)
