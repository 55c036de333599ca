"""One peer on one large problem, in a forked process with limits on its time and memory. Needs Linux."""

import gc
import resource
import signal
import time
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from .adapters import Loaded

SHARE_OF_FREE_MEMORY = 0.9  # that a peer may take, so that it fails before the machine does
REPEAT_FOR = 1.0  # seconds, or `MOST_RUNS`
MOST_RUNS = 5


class Timing(NamedTuple):
    seconds: float
    answer: float


def free_bytes() -> float:
    return SHARE_OF_FREE_MEMORY * _bytes("/proc/meminfo", "MemAvailable")


def time_peer(load: Callable[[], Loaded], time_limit: int) -> Timing | str:
    """The fastest solve, or why there is none. Loading is not timed, but it has the same limit as a solve."""
    context = get_context("fork")  # the child shares the matrices
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_time_here, args=(load, time_limit, sender))
    process.start()
    sender.close()
    stage = "starting"
    try:
        while isinstance(message := receiver.recv(), str):
            stage = message
    except EOFError:
        message = None
    process.join()
    if isinstance(message, Timing):
        return message
    if isinstance(message, MemoryError):
        return f"ran out of memory while {stage}"
    if process.exitcode == -signal.SIGALRM:
        return f"still {stage} after {time_limit} s"
    return f"crashed while {stage}, with exit code {process.exitcode}"


def _time_here(load: Callable[[], Loaded], time_limit: int, sender: Connection) -> None:
    """Sends the name of each stage, and last a `Timing` or a `MemoryError`."""

    def begin(stage: str) -> None:
        sender.send(stage)
        signal.alarm(time_limit)  # ends this process, even inside compiled code

    gc.disable()  # it would slow the peers' conversion to nested lists
    most = int(_bytes("/proc/self/status", "VmSize") + free_bytes())
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    runs: list[Timing] = []
    try:
        begin("loading")
        loaded = load()
        (solve,) = loaded.ways.values()
        began = time.perf_counter()
        while not runs or (len(runs) < MOST_RUNS and time.perf_counter() - began < REPEAT_FOR):
            if loaded.reset:
                begin("loading")
                loaded.reset()
            begin("solving")
            start = time.perf_counter()
            result = solve()
            runs.append(Timing(time.perf_counter() - start, float(loaded.read(result))))
        sender.send(min(runs))
    except MemoryError:
        sender.send(MemoryError())


def _bytes(file: str, field: str) -> int:
    lines = Path(file).read_text(encoding="utf-8").splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
