"""The CPU and memory limits that Linux control groups, of version 2 or 1, set on this process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def read_cpu_quota() -> float:
    """Return the lowest CPU quota in cores, which may be fractional, or infinity."""
    limits = _read_limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in limits), default=math.inf)


def read_memory_limit() -> float:
    """Return the lowest memory limit in bytes, or infinity."""
    limits = _read_limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min((limit for (limit,) in limits), default=math.inf)


def _read_limits(controller: str, v2_files: list[str], v1_files: list[str]) -> Iterator[list[int]]:
    """Yield the integers in these files for the process's group and each ancestor that sets a limit."""
    try:
        memberships = MEMBERSHIP_FILE.read_text("utf-8").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group_name = membership.split(":", 2)
        if not controllers:
            root, file_names = CGROUP_ROOT, v2_files
        elif controller in controllers.split(","):
            root, file_names = CGROUP_ROOT / controller, v1_files
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for ancestor in (group, *group.parents):
            # A container hides some groups. No limit is "max" in version 2 and -1 in version 1.
            with suppress(OSError, ValueError):
                text = " ".join((root / ancestor / name).read_text("utf-8") for name in file_names)
                values = [int(token) for token in text.split()]
                if values and min(values) > 0:
                    yield values
