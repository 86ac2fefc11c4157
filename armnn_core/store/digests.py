"""Digests of files and packages, which are read only when they may have changed.

As git's index does, we note a digest beside the identity of its files: device, inode, size and both
times. While that is the same, the note stands for the content.
"""

import hashlib
import importlib.util
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from .folder import NOTES, digest

_BLOCK_BYTES = 4 << 20
_SECOND = 10**9
_TICK = 20 * 10**6  # Systems stamp files with a clock that moves this rarely, in nanoseconds.


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def settles_at(status: os.stat_result) -> int:
    """The time from which a change to the file is sure to change its identity.

    Until then a second write may get the same stamp as the first: git's "racily clean" case.
    """
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    return changed + (_TICK if changed % _SECOND else 2 * _SECOND)


def let_settle(status: os.stat_result) -> None:
    """Wait for a file that has only just been written, unless its stamps are whole seconds."""
    if 0 < (remaining := settles_at(status) - time.time_ns()) <= _TICK:
        time.sleep((remaining + _TICK // 10) / _SECOND)


def noted(path: Path, statuses: Sequence[os.stat_result], compute: Callable[[], str]) -> str:
    """`compute()`, or its result from when the files at `path` last had these statuses."""
    stamp, start = _stamp(statuses), time.time_ns()
    if (known := NOTES.get(os.fspath(path.absolute()))) and known.startswith(stamp):
        return known.removeprefix(stamp).decode()
    result = compute()
    if all(settles_at(status) <= start for status in statuses):
        note(path, statuses, result)
    return result


def note(path: Path, statuses: Sequence[os.stat_result], result: str) -> None:
    NOTES.put(os.fspath(path.absolute()), _stamp(statuses) + result.encode())


def _stamp(statuses: Sequence[os.stat_result]) -> bytes:
    return digest(*map(identity, statuses)).encode()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        return noted(path, [status], lambda: _digest_of(file))


def _digest_of(file: io.BufferedReader) -> str:
    """`hashlib.file_digest` waits for the GIL every 256 KB, which beside a busy thread is 5 ms."""
    hashed, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
    while count := file.readinto(block):
        hashed.update(block[:count])
    return hashed.hexdigest()


@cache
def package_digest(module: str) -> str:
    """Of the files of a module's top package, without importing it. A version may hide an edit."""
    top = module.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None)
    if not (spec or top in sys.modules):
        spec = importlib.util.find_spec(top)
    origin = spec.origin if spec else getattr(sys.modules.get(top), "__file__", None)
    if origin is None:
        return ""
    if not (path := Path(origin)).is_file():  # It lies in an archive, or in a frozen program.
        return file_digest(next(filter(Path.is_file, path.parents), Path(sys.executable)))
    if not (spec and spec.submodule_search_locations):
        return file_digest(path)
    files = sorted(_files_in(os.fspath(path.parent)))

    def read() -> str:
        return digest(*(hashlib.sha256(Path(file).read_bytes()).digest() for file in files))

    return noted(path.parent, list(map(os.stat, files)), read)


def _files_in(folder: str) -> Iterator[str]:
    """Every start lists hundreds of files, for which `Path.rglob` takes several times as long."""
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path)


def distribution_digest(name: str) -> str:
    """Of an installed library's metadata, which has its version."""
    from importlib_metadata import distributions

    return digest(next((x.read_text("METADATA") for x in distributions(name=name)), None))
