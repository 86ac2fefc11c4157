"""What a file system tells of a file that changes whenever its content does."""

import io
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

_SECOND = 10**9
_TICK = 20 * 10**6  # Systems stamp files with a clock that moves this rarely, in nanoseconds.


class Identity(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int
    """Unlike `modified`, a tool that restores a file's times does not set this one."""

    @classmethod
    def of_status(cls, status: os.stat_result) -> "Identity":
        """Enough for our own files. On Windows a status has no time of change."""
        changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed)

    @classmethod
    def of_file(cls, file: io.BufferedReader) -> "Identity":
        identity = cls.of_status(os.fstat(file.fileno()))
        if sys.platform == "win32":
            identity = identity._replace(changed=_change_time(file))
        return identity

    @classmethod
    def of_path(cls, path: Path) -> "Identity":
        with path.open("rb") as file:
            return cls.of_file(file)

    @property
    def settles_at(self) -> int:
        """The time from which a change to the file is sure to change its identity.

        Until then a second write may get the same stamp as the first: git's "racily clean" case.
        """
        return self.changed + (_TICK if self.changed % _SECOND else 2 * _SECOND)

    def let_settle(self) -> None:
        """Wait for a file that has only just been written, unless its stamps are whole seconds."""
        if 0 < (remaining := self.settles_at - time.time_ns()) <= _TICK:
            time.sleep((remaining + _TICK // 10) / _SECOND)


if sys.platform == "win32":
    import ctypes
    import msvcrt

    _FILE_BASIC_INFO = 0
    _EPOCH = 11_644_473_600 * _SECOND  # Windows counts from 1601, in units of 100 ns.
    _NEVER = 2**63

    def _change_time(file: io.BufferedReader) -> int:
        """A file system that keeps none, such as FAT, has files that never settle."""
        info, handle = (ctypes.c_int64 * 5)(), ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
        ctypes.windll.kernel32.GetFileInformationByHandleEx(
            handle, _FILE_BASIC_INFO, info, ctypes.sizeof(info)
        )
        _created, _read, _written, changed, _attributes = info
        return 100 * changed - _EPOCH if changed else _NEVER
