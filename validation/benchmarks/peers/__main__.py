"""Time our solvers and the public ones side by side, and check every answer.

With no options it runs everything, and rewrites the data, tables and plot of docs/results/peers.md. With
--scaling it renews the plot alone. A choice of --cases or --solvers is only printed.
"""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from aoi_solvers import TabularMDP, relative_value_iteration, value_iteration
from noma_aoi.core.writing import atomic

from . import report
from .adapters import OURS, SOLVERS
from .cases import CASES, SCALING, Case, random_mdp
from .measure import Job, measure
from .problem import DISCOUNTS, TOL, Problem

DOCS = Path(__file__).parents[3] / "docs"
DATA = Path(__file__).with_name("results.json")


def true_answer(case: Case, mdp: TabularMDP, discount: float) -> float:
    """We find the values, but it is a backup in plain scipy that proves the answer."""
    best = relative_value_iteration(mdp) if discount == 1 else value_iteration(mdp, discount)
    low, high = Problem(mdp.rows, mdp.pair_costs, mdp.allowed, discount).bounds(best.values)
    known = case.known_gain if discount == 1 else None
    if high - low > TOL / 100 or (known is not None and abs(low - known) > TOL / 10):
        sys.exit(f"The reference answer is wrong: bounds [{low}, {high}], known value {known}.")
    return float(low + high) / 2


def run_case(name: str, solvers: list[str], folder: Path) -> dict[str, Any]:
    case, criteria = (CASES[name], [*DISCOUNTS]) if name in CASES else (SCALING[name], ["average"])
    mdp, model, warm_up_model = case.build(), folder / "model.npz", folder / "warm-up.npz"
    for path, source in (model, mdp), (warm_up_model, random_mdp(20, 2, 10)):
        Problem(source.rows, source.pair_costs, source.allowed, 1).save(path)
    answers = {criterion: true_answer(case, mdp, DISCOUNTS[criterion]) for criterion in criteria}
    runs: dict[str, Any] = {criterion: {} for criterion in DISCOUNTS}
    for solver in solvers:
        wanted = {
            criterion: answers[criterion] for criterion in criteria if criterion in SOLVERS[solver].criteria
        }
        if not wanted or (solver == "structured" and case.network is None):
            continue
        for criterion, run in measure(
            Job(solver, model, warm_up_model, case.damp, case.network, wanted)
        ).items():
            if "error" in run and not run["error"] <= SOLVERS[solver].greatest_error:
                run["failure"] = f"wrong by {run['error']:.1e}"
            runs[criterion][solver] = run
            print(name, criterion, solver, report.cell(run), sep=": ", file=sys.stderr)
    sizes = {"states": mdp.n_states, "pairs": len(mdp.pair_costs), "non_zeros": mdp.rows.nnz}
    return sizes | {"answers": answers, "runs": runs}


def describe_setup() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{len(os.sched_getaffinity(0))} cores ({named[1] if named else platform.machine()})"
    limits = [
        f"{name}={os.environ[name]}"
        for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
        if name in os.environ
    ]
    packages = sorted({"numba", *(solver.package for solver in SOLVERS.values())})
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    software = ", ".join([*limits, f"Python {platform.python_version()}", versions])
    return f"Measured on {machine}, at a load average of {os.getloadavg()[1]:.1f}, with {software}."


def publish(results: dict[str, Any]) -> None:
    """Merge the results into the data file, and rewrite the page's tables and plot from that."""
    data = json.loads(DATA.read_text()) if DATA.exists() else {"cases": {}}
    data = {"setup": describe_setup(), "cases": data["cases"] | results}
    page, start, end = DOCS / "results" / "peers.md", "<!-- results -->", "<!-- end of results -->"
    text = page.read_text(encoding="utf-8")
    tables = report.tables({name: data["cases"][name] for name in CASES if name in data["cases"]})
    text = f"{text[: text.index(start)]}{start}\n{data['setup']}\n\n{tables}\n{text[text.index(end) :]}"
    for path, content in (DATA, json.dumps(data, indent=1) + "\n"), (page, text):
        with atomic(path) as file:
            file.write(content.encode())
    with atomic(DOCS / "img" / "peers-scaling.png") as file:
        report.plot({name: data["cases"][name] for name in SCALING}, file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks.peers", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--cases", nargs="+", choices=[*CASES, *SCALING])
    which.add_argument("--scaling", action="store_true", help="only case B's network, at growing age caps")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS)
    options = parser.parse_args()
    solvers = options.solvers or [*SOLVERS]
    if sys.platform != "linux":
        parser.error("peak memory is read as Linux gives it, so this runs on Linux only")
    for solver in solvers:
        try:
            metadata.version(SOLVERS[solver].package)
        except metadata.PackageNotFoundError:
            parser.error(f"{solver} is not installed: pip install -e '.[peers]', or choose --solvers")

    names = options.cases or [*([] if options.scaling else CASES), *SCALING]
    with tempfile.TemporaryDirectory() as folder:
        results = {name: run_case(name, solvers, Path(folder)) for name in names}
    print(report.tables(results))
    if not (options.cases or options.solvers):
        publish(results)
    runs = [item for case in results.values() for row in case["runs"].values() for item in row.items()]
    if failed := {solver for solver, run in runs if "failure" in run and (solver in OURS or "error" in run)}:
        sys.exit(f"Wrong or missing answers from: {', '.join(sorted(failed))}.")


if __name__ == "__main__":
    main()
