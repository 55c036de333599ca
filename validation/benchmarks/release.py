"""Times the same jobs on this checkout and on another: `python -m validation.benchmarks.release PATH`.

The two take turns, and each run has a process of its own. A ratio below 1 means that this checkout is the
faster or the smaller. About three minutes on two idle cores, and longer if either has compiled nothing yet.
With --hard it solves the hard downlinks instead, which takes a quarter of an hour. The time of a job that is
refused as too large is nan. Needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from validation.benchmarks import release_jobs

HERE = Path(__file__).parents[2]
FIRST_SOLVE = "the README's solve command, with nothing compiled"
SMALL_SOLVE = "solve harq --snr-db 10 --distances 1.5,3 --out best.npz"
README_SOLVE = "solve harq --snr-db 14 --out best.npz"


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the whole process
    output: str
    width: float | None = None  # of a solve's interval


def run_python(checkout: Path, arguments: list[str], **variables: str) -> Run:
    """Run Python on the checkout's packages, in an empty folder. Raises CalledProcessError if it fails."""
    paths = os.pathsep.join(map(str, [checkout, checkout / "solvers"]))
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            cwd=folder,
            env=os.environ | variables | {"PYTHONPATH": paths},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), arguments, output.read())
        return Run(seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


def command(words: str, repeats: int, checkout: Path) -> Run:
    """The fastest of some runs of a whole command, after one that warms the caches."""
    runs = [run_python(checkout, ["-m", "noma_aoi", *words.split()]) for _ in range(1 + repeats)]
    return min(runs[1:])


def first_command(words: str, checkout: Path) -> Run:
    with tempfile.TemporaryDirectory() as empty:
        return run_python(checkout, ["-m", "noma_aoi", *words.split()], NUMBA_CACHE_DIR=empty)


def library_job(name: str, quick: bool, checkout: Path) -> Run:
    """A process that had to compile is only a warm-up, since that raises its time and its memory."""
    arguments = [release_jobs.__file__, name, *(["--quick"] if quick else [])]
    for _ in range(2):
        run = run_python(checkout, arguments)
        found = json.loads(run.output.splitlines()[-1])
        if not found["compiled"]:
            break
    return run._replace(seconds=found["seconds"], width=found["width"])


def jobs(quick: bool, hard: bool) -> dict[str, Callable[[Path], Run]]:
    if hard:
        return {name: partial(library_job, name, quick) for name in release_jobs.HARD_JOBS}
    solve = SMALL_SOLVE if quick else README_SOLVE
    return {
        "--help": partial(command, "--help", 5),
        **({} if quick else {FIRST_SOLVE: partial(first_command, solve)}),
        "the README's solve command": partial(command, solve, 1),
        **{name: partial(library_job, name, quick) for name in release_jobs.JOBS},
    }


def compare(job: Callable[[Path], Run], other: Path, rounds: int) -> list[str]:
    """The cells of a job's row, from each checkout's fastest run."""
    turns = [(job(HERE), job(other)) for _ in range(rounds)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return [
        *(f"{run.seconds:.3f}" for run in (ours, theirs)),
        f"{ours.seconds / theirs.seconds:.2f}",
        *(f"{run.megabytes:.0f}" for run in (ours, theirs)),
        f"{ours.megabytes / theirs.megabytes:.2f}",
        *("" if run.width is None else f"{run.width:.3%}" for run in (ours, theirs)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks.release", description=__doc__)
    parser.add_argument("path", type=Path, help="the other checkout")
    parser.add_argument("--rounds", type=int, default=1, help="turns for each checkout; the fastest counts")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the jobs whose names hold this text")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that every job runs")
    parser.add_argument("--hard", action="store_true", help="the hard downlinks, in place of the usual jobs")
    options = parser.parse_args()
    other = options.path.resolve()
    if not (other / "noma_aoi" / "__init__.py").is_file():
        parser.error(f"{options.path} is not a checkout of noma-aoi")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print("| Job | This, s | Other, s | Ratio | This, MB | Other, MB | Ratio | This, width | Other, width |")
    print("|---" * 9 + "|")
    failures = []
    for name, job in jobs(options.quick, options.hard).items():
        if options.only not in name:
            continue
        try:
            cells = compare(job, other, options.rounds)
        except subprocess.CalledProcessError as error:
            cells = ["failed"]
            failures.append(f"{name} failed:\n{error.output}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
