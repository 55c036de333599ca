"""Runs cases on local processes, yielding each row as it is finished."""

import multiprocessing
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from copy import deepcopy
from typing import NamedTuple

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from noma_aoi.study.cases import Case, clear_case_caches
from noma_aoi.study.resources import thread_settings
from noma_aoi.study.table import Row

ATTEMPTS = 3  # for a case whose worker dies, which may be no fault of the case
WATCH_SECONDS = 0.5  # between a worker's checks that its sweep is still there


class Job(NamedTuple):
    case: Case
    attempt: int = 1


def run_locally(cases: Sequence[Case], workers: int) -> Generator[tuple[Case, Row], None, None]:
    """A daemonic process, as in a `multiprocessing.Pool`, cannot have children, so it runs the cases."""
    if multiprocessing.current_process().daemon:
        return _run_in_process(cases)
    return _run_on_workers(cases, workers)


def _run_in_process(cases: Sequence[Case]) -> Generator[tuple[Case, Row], None, None]:
    """Each case runs on a copy, as on a worker, so that a stateful policy starts every case afresh."""
    try:
        for case in cases:
            try:
                row = deepcopy(case).run()
            except Exception as error:  # from the copy, since `run` reports its errors in the row
                row = case.failed(f"It could not be copied: {error}")
            yield case, row
    finally:
        clear_case_caches()


def _run_on_workers(cases: Sequence[Case], workers: int) -> Generator[tuple[Case, Row], None, None]:
    """Each worker is a pool of its own, so a process that dies costs only its case, which is tried again."""
    # loky replaces a worker that has grown after a large case. That loses nothing, and is no leak.
    warnings.filterwarnings("ignore", "A worker was restarted", UserWarning, "loky")
    waiting = deque(map(Job, cases))
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future, tuple[ProcessPoolExecutor, Job]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                worker = idle.pop() if idle else _new_worker(workers)
                try:
                    future = worker.submit(waiting[0].case.run)
                except BrokenProcessPool:  # it died while idle
                    continue
                running[future] = (worker, waiting.popleft())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, (case, attempt) = running.pop(future)
                error = future.exception()
                if not isinstance(error, BrokenProcessPool):
                    idle.append(worker)
                    row = (
                        case.failed(f"It could not be sent to a worker: {error}")
                        if error
                        else future.result()
                    )
                    yield case, row
                elif attempt < ATTEMPTS:
                    waiting.appendleft(Job(case, attempt + 1))
                else:
                    reason = f"Its worker died {ATTEMPTS} times; it may have run out of memory."
                    yield case, case.failed(reason)
    finally:
        for worker in idle + [worker for worker, _ in running.values()]:
            worker.shutdown(kill_workers=True)


def _new_worker(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=thread_settings(workers))


def _follow(parent: int) -> None:
    """End this worker soon after the sweep is killed."""

    def watch() -> None:
        while parent in (each.pid for each in psutil.Process().parents()):
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
