"""The cores that this process may use: how many, and how fast each is."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from armnn_neon.runtime.target import sysctl

MAX_THREADS = 256
ROOT = Path("/")
"""Where Linux's `proc` and `sys` are."""


def thread_count(wanted: int | None) -> int:
    """The threads for a run. More than there are cores could only take turns."""
    allowed = _allowed_cores()
    return min(wanted or _default_threads(allowed), len(allowed), MAX_THREADS)


def slowdowns() -> dict[int, int]:
    """How many times as long each slow core takes as the fastest that this process may use.

    A core is slow below half that speed. Down to there it is no worse than a hyperthread.
    """
    capacities = {
        core: int(text)
        for core in _allowed_cores()
        if (text := _read(f"/sys/devices/system/cpu/cpu{core}/cpu_capacity")).isdecimal()
    }
    best = max(capacities.values(), default=0)
    return {core: math.ceil(best / x) for core, x in capacities.items() if 0 < 2 * x < best}


def _allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@cache
def _default_threads(allowed: frozenset[int]) -> int:
    """One for each fast core, within a container's share of processor time."""
    fast = len(allowed) - len(slowdowns())
    if sys.platform == "darwin":
        fast = sysctl(b"hw.perflevel0.logicalcpu") or fast
    return min([fast, *filter(None, map(_quota, _control_groups()))])


def _control_groups() -> Iterator[PurePosixPath]:
    """The folders of this process's cgroups for the processor, and of all above them."""
    groups = {}
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _read("/proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if group_path := groups.get(filesystem.partition(" ")[0]):
            # A container sees only a part of the hierarchy, from `top` down.
            top, folder = mount.split(" ")[3:5]
            below = group_path.relative_to(top).parts if group_path.is_relative_to(top) else ()
            yield from (PurePosixPath(folder, *below[:depth]) for depth in range(len(below) + 1))


def _quota(group: PurePosixPath) -> int:
    """The cores that a cgroup's quota can keep busy, at least in part, or 0 if it has none."""
    version_1 = (_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quota, _, period = (_read(group / "cpu.max") or " ".join(version_1)).partition(" ")
    return math.ceil(int(quota) / int(period)) if quota.isdecimal() and period.isdecimal() else 0


def _read(path: str | PurePosixPath) -> str:
    """A small file of the kernel's, or nothing where there is none."""
    if sys.platform != "linux":
        return ""
    try:
        return (ROOT / PurePosixPath(path).relative_to("/")).read_text(errors="replace").strip()
    except OSError:
        return ""
