"""What the system allows this process, also inside a container or a systemd unit."""

import ctypes
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

ROOT = Path("/")
"""Where Linux's `proc` and `sys` are."""


@cache
def memory() -> int:
    """The bytes of the machine's memory, or the lowest limit of this process's cgroups."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = (read(group / name) for group in control_groups("memory") for name in names)
    return min([_physical_memory(), *(int(text) for text in limits if text.isdecimal())])


def _physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX starts with its size, then the total.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def control_groups(controller: str) -> Iterator[PurePosixPath]:
    """The folders of this process's cgroups for a controller, and of all above them."""
    groups = {}
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in read("/proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if group_path := groups.get(filesystem.partition(" ")[0]):
            # A container sees only a part of the hierarchy, from `top` down.
            top, folder = mount.split(" ")[3:5]
            below = group_path.relative_to(top).parts if group_path.is_relative_to(top) else ()
            yield from (PurePosixPath(folder, *below[:depth]) for depth in range(len(below) + 1))


def read(path: str | PurePosixPath) -> str:
    """A small file of the kernel's, or nothing where there is none."""
    if sys.platform not in ("linux", "android"):
        return ""
    try:
        return (ROOT / PurePosixPath(path).relative_to("/")).read_text(errors="replace").strip()
    except OSError:
        return ""
