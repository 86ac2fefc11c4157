"""Digests of files and packages, which are read only when they may have changed.

As git's index does, we note a digest beside the identity of its files. While that is the same,
the note stands for the content.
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
from .identity import Identity

_BLOCK_BYTES = 4 << 20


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
    with path.open("rb") as file:
        return noted(path, [Identity.of_file(file)], lambda: _digest_of(file))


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

    return noted(path.parent, [Identity.of_status(x) for x in map(os.stat, files)], read)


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
