"""Disposable files: one that is missing, damaged or cannot be written costs only time."""

import hashlib
import logging
import os
import sys
from pathlib import Path

_log = logging.getLogger(__name__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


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
                if not _is_trusted(os.fstat(file.fileno())):
                    return None
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        return content if checksum == _checksum(path, content) else None

    def put(self, key: str, content: bytes) -> None:
        """Keep `content` if the folder allows it. Readers see all of it or none."""
        path = self._path(key)
        draft = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(path, content) + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            _log.debug("a cache entry cannot be written: %s", error)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{self._identity}\0{key}".encode()).hexdigest()[:32]
        return cache_directory() / self._folder / name


def _is_trusted(file: os.stat_result) -> bool:
    """Another user's files count only in a folder that this one has named: HOME may be /tmp."""
    if sys.platform == "win32" or os.environ.get("ARMNN_CACHE_DIR"):
        return True
    return file.st_uid in (0, os.geteuid())


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
