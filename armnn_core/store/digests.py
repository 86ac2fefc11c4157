"""Digests of files and packages, which are read only when they may have changed.

As git's index does, we note a digest beside the identity of its files. While that is the same,
the note stands for the content.
"""

import hashlib
import importlib.util
import io
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from .folder import NOTES, digest
from .identity import Identity

_BLOCKS, _LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 16, 1 << 20, 32 << 20

_turns: "weakref.WeakValueDictionary[Path, threading.Lock]" = weakref.WeakValueDictionary()
"""Of two threads that want one file's digest, the second waits and then finds the note."""
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_turns.clear)


def noted(path: Path, files: Sequence[Identity], compute: Callable[[], str]) -> str:
    """`compute()`, or its result from when the files at `path` last had these identities."""
    stamp, start = _stamp(files).encode(), time.time_ns()
    if (known := NOTES.get(os.fspath(path.absolute()))) and known.startswith(stamp):
        return known.removeprefix(stamp).decode()
    result = compute()
    if all(file.settles_at <= start for file in files):
        note(path, files, result)
    return result


def note(path: Path, files: Sequence[Identity], result: str) -> None:
    NOTES.put(os.fspath(path.absolute()), (_stamp(files) + result).encode())


def _stamp(files: Sequence[Identity]) -> str:
    return digest(*map(tuple, files))


def file_digest(path: Path) -> str:
    turn = _turns.setdefault(path, threading.Lock())
    with turn, path.open("rb") as file:
        identity = Identity.of_file(file)
        return noted(path, [identity], lambda: _digest_of(file, identity.size))


def _digest_of(file: io.BufferedReader, size: int) -> str:
    """Beside a busy thread, each block waits 10 ms for the GIL. `hashlib` would take 256 KB."""
    length = min(max(size // _BLOCKS, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
    hashed, block = hashlib.sha256(), np.empty(length, np.uint8).data
    while count := file.readinto(block):
        hashed.update(block[:count])
    return hashed.hexdigest()


@cache
def package_digest(module: str) -> str:
    """Of the files of a module's top package, without importing it. A version may hide an edit."""
    top, dot, _ = module.partition(".")
    if dot:
        return package_digest(top)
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
        return digest(*map(_small_file_digest, files))

    return noted(path.parent, [Identity.of_status(x) for x in map(os.stat, files)], read)


def _small_file_digest(name: str) -> bytes:
    with io.FileIO(name) as file:  # A path and a buffer for each would add half to the time.
        return hashlib.sha256(file.readall()).digest()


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
