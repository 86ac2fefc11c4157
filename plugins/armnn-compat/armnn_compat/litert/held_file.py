"""A model's file, for as long as an interpreter lives: a resize may load the model again."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from ..files import File


class HeldFile:
    """It keeps the file open, so that deleting it, or renaming another over it, does no harm."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._file = self._path.open("rb")
        weakref.finalize(self, self._file.close)
        self._identity = _identity(os.fstat(self._file.fileno()))

    def current(self) -> File:
        """The path while that still leads to this file, and else the file's bytes."""
        with suppress(OSError):
            if _identity(self._path.stat()) == self._identity:
                return self._path
        if _identity(os.fstat(self._file.fileno())) != self._identity:
            raise RuntimeError(f"{self._path} has been overwritten; make a new interpreter")
        self._file.seek(0)
        return self._file.read()


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
