"""Runs cases on a Dask cluster, yielding each row as it is finished."""

from __future__ import annotations

import math
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, TypeAlias

import cloudpickle

from aoi_solvers.threads import limited_to
from noma_aoi.core.errors import InputError
from noma_aoi.core.text import warn
from noma_aoi.study.cases import VERSION, Case
from noma_aoi.study.table import Row

if TYPE_CHECKING:
    from distributed import Client, Future
    from distributed.deploy import Cluster

Scheduler: TypeAlias = "str | Client | Cluster"
POLL_SECONDS = 0.1


def run_on_dask(
    cases: Sequence[Case], scheduler: Scheduler, worker_timeout: float
) -> Generator[tuple[Case, Row], None, None]:
    """The scheduler moves a dead worker's cases to the others."""
    with _connect_client(scheduler) as client:
        payloads = [cloudpickle.dumps((_run_on_one_thread, case)) for case in cases]
        pending = dict(zip(client.map(_task(VERSION), payloads, pure=False), cases, strict=True))
        try:
            yield from _collect_rows(client, pending, worker_timeout)
        finally:
            for future in pending:  # the caller's client outlives the sweep, and would go on with these
                future.release()


@contextmanager
def _connect_client(scheduler: Scheduler) -> Iterator[Client]:
    """Yield the caller's client, which stays open, or else a new one for the duration of the block."""
    try:
        from distributed import Client
        from distributed.deploy import Cluster
    except ImportError:
        raise InputError(
            'A scheduler needs Dask. In a clone of noma-aoi, run: pip install ".[cluster]"'
        ) from None
    if not isinstance(scheduler, str | Client | Cluster):
        raise InputError(f"scheduler must be an address, a Dask Client or a Dask cluster, not {scheduler!r}.")
    if getattr(scheduler, "asynchronous", False):
        raise InputError("scheduler was made with asynchronous=True. Pass its address instead.")
    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise InputError(f"scheduler must be a running Client, but its status is {scheduler.status!r}.")
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client


def _collect_rows(
    client: Client, pending: dict[Future, Case], worker_timeout: float
) -> Iterator[tuple[Case, Row]]:
    """Yield the row of each future as it finishes, and remove the future from `pending`."""
    from distributed import as_completed

    address = client.scheduler.address
    disconnected = InputError(f"The scheduler at {address} went away. Run the sweep again to resume it.")
    finished = as_completed(pending, loop=client.loop)
    while pending:
        if not finished.has_ready():
            try:
                _wait_for_worker(client, address, worker_timeout)
            except (OSError, RuntimeError):
                raise disconnected from None
            time.sleep(POLL_SECONDS)
            continue
        future = next(finished)
        case = pending.pop(future)
        if future.status == "cancelled":
            raise disconnected
        if error := future.exception():
            yield case, case.failed(f"{type(error).__name__}: {error}")
            continue
        installed, row = future.result()
        if row is None:
            raise InputError(
                f"A worker of {address} has {installed}, and this machine has noma-aoi {VERSION}. "
                "Install the same version on every machine, and run the sweep again."
            )
        yield case, row


def _wait_for_worker(client: Client, address: str, timeout: float) -> None:
    if client.nthreads():
        return
    duration = f"up to {timeout:g} s" if math.isfinite(timeout) else "without a timeout"
    warn(f"The scheduler at {address} has no workers. Waiting {duration} for one.")
    deadline = time.monotonic() + timeout
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise InputError(
                f"The scheduler at {address} has had no workers for worker_timeout={timeout:g} s. "
                f"Start some with `dask worker {address}`, or raise worker_timeout (--worker-timeout)."
            )
        time.sleep(POLL_SECONDS)


def _task(wanted: str) -> Callable[[bytes], tuple[str, Row | None]]:
    """What a worker runs: it says what it has installed, and computes the row only if that is `wanted`.

    A nested function travels as code, so it runs whichever noma-aoi the worker has, or none.
    """

    def sweep_case(packed: bytes) -> tuple[str, Row | None]:
        try:
            installed = version("noma-aoi")
        except PackageNotFoundError:
            return "no noma-aoi", None
        if installed != wanted:
            return f"noma-aoi {installed}", None
        run, case = pickle.loads(packed)
        return f"noma-aoi {installed}", run(case)

    return sweep_case


def _run_on_one_thread(case: Case) -> Row:
    """Dask counts a task as one thread."""
    with limited_to(1):
        return case.run()
