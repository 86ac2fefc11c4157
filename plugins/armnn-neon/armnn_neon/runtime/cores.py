"""The cores that this process may use: how many, how fast each is, and with how much memory."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from armnn_neon.runtime.records import MAX_THREADS
from armnn_neon.runtime.target import sysctl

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


def memory_limits() -> Iterator[int]:
    """The bytes of the machine's memory, and the limits of this process's cgroups."""
    if sys.platform != "win32":
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _control_groups("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            if (text := _read(group / name)).isdecimal():
                yield int(text)


def _allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    if sys.platform == "win32":
        # The mask is of one group of up to 64 cores. Unless it is narrowed, all groups are in use.
        ours, all_cores, process = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_void_p(-1)
        masks = ctypes.byref(ours), ctypes.byref(all_cores)
        ctypes.windll.kernel32.GetProcessAffinityMask(process, *masks)
        if ours.value not in (0, all_cores.value):
            return frozenset(core for core in range(64) if ours.value >> core & 1)
    return frozenset(range(os.cpu_count() or 1))


@cache
def _default_threads(allowed: frozenset[int]) -> int:
    """One for each fast core, within a container's share of processor time."""
    fast = len(allowed) - len(slowdowns())
    if sys.platform == "darwin":
        fast = _fast_apple_cores() or fast
    return min([fast, *filter(None, map(_quota, _control_groups("cpu")))])


def _fast_apple_cores() -> int:
    """Level 0 is the fastest. An M4's level 1 is "Efficiency", and an M5 Pro's "Performance"."""
    levels = [f"hw.perflevel{x}" for x in range(int.from_bytes(sysctl("hw.nperflevels"), "little"))]
    slower = [x for x in levels[1:] if sysctl(f"{x}.name") not in (b"", b"Efficiency\0")]
    return sum(int.from_bytes(sysctl(f"{x}.logicalcpu"), "little") for x in levels[:1] + slower)


def _control_groups(controller: str) -> Iterator[PurePosixPath]:
    """The folders of this process's cgroups for a controller, and of all above them."""
    groups = {}
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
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
    if sys.platform not in ("linux", "android"):
        return ""
    try:
        return (ROOT / PurePosixPath(path).relative_to("/")).read_text(errors="replace").strip()
    except OSError:
        return ""
