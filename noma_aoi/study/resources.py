"""The cores and the memory that a sweep may use on this machine."""

import os
from collections.abc import Iterator

import psutil
from loky import cpu_count

from aoi_solvers.cgroups import read_memory_limit
from aoi_solvers.threads import thread_limit

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PROCESS_GB = 0.5  # a process's memory before it solves anything
LEAST_BUDGET_GB = 0.1  # under a tighter limit, small cases are still worth a try
GB = 1e9
SLURM_MB = 2**20


def cores() -> int:
    """The solver's thread limit, but no more than loky counts, since NUMBA_NUM_THREADS may be set higher."""
    return min(cpu_count(), thread_limit())


def default_workers(cases: int, memory_gb: float) -> int:
    """One for each core, but no more than fit in the memory if each takes its whole budget."""
    free_gb = min(psutil.virtual_memory().available / GB, memory_limit_gb() - PROCESS_GB)
    fitting = int(free_gb / (memory_gb + PROCESS_GB))
    return max(min(cases, cores(), fitting), 1)


def affordable_budget(memory_gb: float) -> float:
    """`memory_gb`, or less if one worker beside this process would pass the memory limit with it."""
    room = round(memory_limit_gb() - 2 * PROCESS_GB, 1)
    return min(memory_gb, max(room, LEAST_BUDGET_GB))


def thread_settings(workers: int) -> dict[str, str]:
    """The environment that gives a worker its share of the cores. A lower setting of the user's stands."""
    share = max(cores() // workers, 1)
    return {name: str(min(share, _positive(name) or share)) for name in THREAD_VARIABLES}


def memory_limit_gb() -> float:
    """The tightest limit that a container or Slurm sets on this process, or infinity."""
    return min([read_memory_limit(), *_slurm_limits()]) / GB


def _slurm_limits() -> Iterator[int]:
    """In bytes. Some clusters enforce them by ending the job, without a control group."""
    if per_node := _positive("SLURM_MEM_PER_NODE"):
        yield per_node * SLURM_MB
    if per_core := _positive("SLURM_MEM_PER_CPU"):
        yield per_core * SLURM_MB * (_positive("SLURM_CPUS_ON_NODE") or cpu_count())


def _positive(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() and int(text) > 0 else None
