"""Runs kernels that release the GIL on plain threads.

Unlike numba's `prange`, plain threads survive a fork, serve several callers at once, compile nothing, and
leave the thread settings of other libraries alone.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numba

from aoi_solvers.cgroups import read_cpu_quota

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def _count_available_threads() -> int:
    """Return NUMBA_NUM_THREADS if it is set. numba's default knows the CPU affinity, but not the quota."""
    thread_count: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if "NUMBA_NUM_THREADS" in os.environ:
        return thread_count
    return math.ceil(min(thread_count, read_cpu_quota()))


_ALL_THREADS = _count_available_threads()
_limit = ContextVar("thread_limit", default=_ALL_THREADS)


def thread_limit() -> int:
    """How many threads a solver may use: NUMBA_NUM_THREADS, by default the cores within the CPU quota."""
    return _limit.get()


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Within this block, solvers called from this thread use at most `threads` threads."""
    token = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(token)


def run_together(function: Callable[[Job], Answer], jobs: Sequence[Job]) -> list[Answer]:
    """`function` of each job, with a thread for each. The caller's own thread takes the first."""
    others = [_pool().submit(function, job) for job in jobs[1:]]
    return [function(jobs[0]), *(other.result() for other in others)]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_ALL_THREADS, "aoi-solver")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
