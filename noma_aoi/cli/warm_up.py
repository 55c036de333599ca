"""Shortens the first `solve` after installing, by compiling on a second core.

numba compiles one kernel at a time in a process. So while the command compiles the backups, this module runs
as another process. It evaluates and simulates a tiny model, which leaves those kernels in the cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import noma_aoi as na
from aoi_solvers.ages import reachable
from aoi_solvers.jit import has_empty_cache
from aoi_solvers.threads import thread_limit
from noma_aoi.core.system import Network
from noma_aoi.model.system import ModelSystem

SLOTS = 1000


@contextmanager
def warming_up(net: Network) -> Iterator[None]:
    """The other process ends with this block. If it is late or fails, the command compiles for itself."""
    if not (has_empty_cache(reachable) and thread_limit() > 1 and isinstance(net.system, ModelSystem)):
        yield
        return
    command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


@dataclass(frozen=True, kw_only=True)
class OneAtATime(na.Model):
    """The action is the user who is served."""

    users = 2

    def actions(self, side: Any, /) -> list[int]:
        return [0, 1]

    def outcomes(self, side: Any, action: Any, /) -> Iterator[na.Outcome]:
        yield na.Outcome(1.0, side, [0.5 * (user == action) for user in range(self.users)])


if __name__ == "__main__":
    na.evaluate(OneAtATime(), "max-weight")
    na.simulate(OneAtATime(), "max-weight", SLOTS)
