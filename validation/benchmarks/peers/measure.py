"""Time and peak memory of one solver on one case, in a process of its own. Needs Linux."""

import ctypes
import gc
import multiprocessing
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .adapters import SOLVERS, Loaded
from .problem import DISCOUNTS, Problem

TIME_LIMIT = 10  # seconds for one solve
REPEAT_FOR = 0.5  # seconds, or five runs
WARM_UP_NETWORK = {"snr_db": 10, "age_cap": 4}


@dataclass(frozen=True)
class Job:
    solver: str
    model: Path
    warm_up_model: Path
    damp: bool
    network: dict[str, Any] | None
    answers: dict[str, float]  # by criterion


def measure(job: Job) -> dict[str, dict[str, Any]]:
    """For each criterion: seconds, megabytes, setting and error, or the reason for having none."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(_measure_here, job).result()
        except BrokenProcessPool:
            return {criterion: {"failure": f"no answer in {TIME_LIMIT} s"} for criterion in job.answers}


def _measure_here(job: Job) -> dict[str, dict[str, Any]]:
    gc.disable()  # it would slow the peers' conversion to nested lists
    return {criterion: _measure_criterion(job, criterion) for criterion in job.answers}


def _measure_criterion(job: Job, criterion: str) -> dict[str, Any]:
    warm_up = _load(job, criterion, warm_up=True)  # imports, and compiled code
    for way in warm_up.ways:
        _run(warm_up, way, limit=0)
    del warm_up
    baseline = _restart_peak()

    loaded, runs = _load(job, criterion), []
    for way in loaded.ways:
        runs.append(_run(loaded, way))
    best = min(runs)[1]
    while len(runs) < 5 and sum(run[0] for run in runs) < REPEAT_FOR:
        runs.append(_run(loaded, best))
    # The last run is weighed, without whatever was kept only to reset the solver.
    if loaded.reset:
        loaded.reset()
        loaded.reset = None
    _restart_peak()
    runs.append(_run(loaded, best))
    return {
        "seconds": min(runs)[0],
        "megabytes": _megabytes("VmHWM") - baseline,
        "setting": best,
        "error": max(abs(answer - job.answers[criterion]) for _, _, answer in runs),
    }


def _load(job: Job, criterion: str, warm_up: bool = False) -> Loaded:
    solver, discount = SOLVERS[job.solver], DISCOUNTS[criterion]
    if job.solver == "structured":
        network = (job.network or {}) | (WARM_UP_NETWORK if warm_up else {})
        return solver.load(network, discount, job.answers[criterion])
    problem = Problem.load(job.warm_up_model if warm_up else job.model, discount)
    return solver.load(problem.damped() if job.damp and solver.wants_damping else problem)


def _run(loaded: Loaded, way: str, limit: int = TIME_LIMIT) -> tuple[float, str, float]:
    if loaded.reset:
        loaded.reset()
    signal.alarm(limit)  # ends this process, even inside compiled code; 0 sets no limit
    start = time.perf_counter()
    result = loaded.ways[way]()
    seconds = time.perf_counter() - start
    signal.alarm(0)
    return seconds, way, float(loaded.read(result))


def _restart_peak() -> float:
    """Hand freed memory back, so that it neither counts nor hides a later use. Return what is resident."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
