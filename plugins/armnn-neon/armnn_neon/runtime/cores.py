"""The cores that this process may use: how many, and how fast each is."""

import ctypes
import math
import os
import sys
from functools import cache
from pathlib import PurePosixPath

from armnn_core.backend import machine
from armnn_neon.runtime.records import MAX_THREADS
from armnn_neon.runtime.target import sysctl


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
        if (text := machine.read(f"/sys/devices/system/cpu/cpu{core}/cpu_capacity")).isdecimal()
    }
    best = max(capacities.values(), default=0)
    return {core: math.ceil(best / x) for core, x in capacities.items() if 0 < 2 * x < best}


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
    return min([fast, *filter(None, map(_quota, machine.control_groups("cpu")))])


def _fast_apple_cores() -> int:
    """Level 0 is the fastest. An M4's level 1 is "Efficiency", and an M5 Pro's "Performance"."""
    levels = [f"hw.perflevel{x}" for x in range(int.from_bytes(sysctl("hw.nperflevels"), "little"))]
    slower = [x for x in levels[1:] if sysctl(f"{x}.name") not in (b"", b"Efficiency\0")]
    return sum(int.from_bytes(sysctl(f"{x}.logicalcpu"), "little") for x in levels[:1] + slower)


def _quota(group: PurePosixPath) -> int:
    """The cores that a cgroup's quota can keep busy, at least in part, or 0 if it has none."""
    version_1 = (machine.read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quota, _, period = (machine.read(group / "cpu.max") or " ".join(version_1)).partition(" ")
    return math.ceil(int(quota) / int(period)) if quota.isdecimal() and period.isdecimal() else 0
