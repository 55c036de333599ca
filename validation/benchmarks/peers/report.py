"""The results as Markdown tables and as a plot."""

from typing import IO, Any

from .adapters import OURS, SOLVERS
from .problem import DISCOUNTS

Results = dict[str, Any]  # by case: states, pairs, non_zeros, and runs[criterion][solver]


def tables(results: Results) -> str:
    sizes = [
        [name, *(f"{case[count]:,}" for count in ("states", "pairs", "non_zeros"))]
        for name, case in results.items()
    ]
    parts = [_table(["Case", "States", "State-action pairs", "Non-zeros"], sizes)]
    for criterion, discount in DISCOUNTS.items():
        runs = {name: case["runs"][criterion] for name, case in results.items()}
        solvers = [solver for solver in SOLVERS if any(solver in row for row in runs.values())]
        rows = [[name, *(cell(row.get(solver)) for solver in solvers)] for name, row in runs.items()]
        parts += [
            "**Average cost**" if discount == 1 else f"**Discount {discount}**",
            _table(["Case", *solvers], rows),
        ]
    ratios = [
        [name, criterion, *row]
        for name, case in results.items()
        for criterion, runs in case["runs"].items()
        if (row := _ratios(runs))
    ]
    header = ["Case", "Cost", "Fastest peer", "General: times faster", "Structured: times faster"]
    parts += ["**Against the fastest peer**", _table([*header, "Structured: share of its memory"], ratios)]
    return "\n\n".join(parts)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def cell(run: dict[str, Any] | None) -> str:
    if run is None or "failure" in run:
        return run["failure"] if run else ""
    milliseconds, megabytes = (f"{x:,.{int(x < 10)}f}" for x in (1000 * run["seconds"], run["megabytes"]))
    return f"{milliseconds} ms, {megabytes} MB"


def _ratios(runs: dict[str, Any]) -> list[str]:
    runs = {solver: run for solver, run in runs.items() if "failure" not in run}
    if not (peers := [solver for solver in runs if solver not in OURS]):
        return []
    fastest = min(peers, key=lambda solver: runs[solver]["seconds"])
    peer = runs[fastest]
    speeds = [
        f"{peer['seconds'] / runs[ours]['seconds']:.1f}" if ours in runs else "" for ours in reversed(OURS)
    ]
    memory = f"{runs['structured']['megabytes'] / peer['megabytes']:.1%}" if "structured" in runs else ""
    return [fastest, *speeds, memory]


def plot(results: Results, file: IO[bytes]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = {"seconds": "Time to a gain within 1e-6 (s)", "megabytes": "Peak memory added (MB)"}
    for axes, (measure, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for solver, marker in zip(SOLVERS, "os^vDPX", strict=True):
            points = [
                (case["non_zeros"], max(run[measure], 0.1) if measure == "megabytes" else run[measure])
                for case in results.values()
                if "failure" not in (run := case["runs"]["average"].get(solver, {"failure": "not run"}))
            ]
            if points:
                style, name = ("-", f"{solver} (ours)") if solver in OURS else ("--", solver)
                axes.loglog(*zip(*points, strict=True), style, marker=marker, label=name)
        axes.set(xlabel="Non-zero transition probabilities", ylabel=label)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(file, format="png", dpi=130)
