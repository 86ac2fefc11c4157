"""The cache directory: which of its files are trusted, how one is written, and which go first."""

import contextlib
import hashlib
import logging
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..exceptions import InvalidArgumentException

log = logging.getLogger("armnn.cache")

SUFFIX = ".armnn"
"""Of every file that we write. No other file is ever listed or removed."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DEFAULT_MEGABYTES = 10_000
_BLOCK_BYTES = 4096  # What the smallest file takes on disk.


def cache_directory() -> Path:
    """The folder for disposable caches. It may not exist yet, and may not be writeable."""
    if named := os.environ.get("ARMNN_CACHE_DIR"):
        return Path(named)
    # Caches hold code, so a default must not depend on the working folder. Without a home,
    # `expanduser` leaves the tilde in place.
    for base in os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"):  # noqa: PTH111
        if Path(base).is_absolute():
            return Path(base, "armnn")
    return Path(os.path.abspath(os.devnull), "armnn")  # noqa: PTH100


def capacity() -> int:
    """The most bytes that the cache directory may hold. With 0, no model is stored there."""
    text = os.environ.get("ARMNN_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise InvalidArgumentException(f"ARMNN_CACHE_MB is {text!r}, not a number of megabytes")
    return int(text) * 1_000_000


def digest(*things: object) -> str:
    """A name for values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]


def is_trusted(status: os.stat_result) -> bool:
    """Whether no user but this one and root can have written the file. It may hold code."""
    if sys.platform == "win32":
        return True
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not shared


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that others see whole or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}.draft{SUFFIX}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> bool:
    """A process that has the file mapped keeps its pages. On Windows the file stays instead."""
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


class DiskCache:
    """Bytes by key, in a `folder` of the cache directory. Threads and processes may share one.

    `identity` names all else that the entries depend on, such as a device and its compiler.
    A file is a checksum, then the content.
    """

    def __init__(self, folder: str, identity: str) -> None:
        self._folder = folder
        self._identity = identity

    def get(self, key: str) -> bytes | None:
        """What was put under `key`, if it is there and whole."""
        path = self._path(key)
        try:
            with path.open("rb") as file:
                if not is_trusted(os.fstat(file.fileno())):
                    return None
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Eviction goes by this time.
        return content if checksum == _checksum(path, content) else None

    def put(self, key: str, content: bytes) -> None:
        """Keep `content` if the folder allows it. Readers see all of it or none."""
        try:
            with replacing(path := self._path(key)) as file:
                file.write(_checksum(path, content) + content)
        except OSError as error:
            log.debug("a cache entry cannot be written: %s", error)

    def _path(self, key: str) -> Path:
        return cache_directory() / self._folder / f"{digest(self._identity, key)}{SUFFIX}"


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


class _Notes(DiskCache):
    """What is known of other files, by their path. A note is read whenever its file is used."""

    def beside(self, file: Path) -> Path:
        return self._path(os.fspath(file.absolute()))


NOTES = _Notes("digests", "")


class CachedFile(NamedTuple):
    path: Path
    nbytes: int
    used: float
    """When it was last read or written, in seconds since 1970."""


def cached_files() -> list[CachedFile]:
    """Our files in the cache directory, from the least recently used."""
    found = {}
    for path in cache_directory().glob(f"*/**/*{SUFFIX}"):
        with contextlib.suppress(OSError):
            found[path] = path.stat()
    files = []
    for path, status in found.items():
        # A stored model is not touched when it is used, since its times show that it is intact.
        note = found.get(NOTES.beside(path), status) if path.parent.name == "models" else status
        used = max(status.st_mtime, note.st_mtime)
        files.append(CachedFile(path, max(status.st_size, _BLOCK_BYTES), used))
    return sorted(files, key=lambda file: file.used)


def evict() -> None:
    """Remove the least recently used files until the rest fit the capacity."""
    files = cached_files()
    excess = sum(file.nbytes for file in files) - capacity()
    for file in files:
        if excess > 0 and remove(file.path):
            excess -= file.nbytes
