"""Disposable files: one that is missing, damaged or cannot be written costs only time."""

import hashlib
import logging
import tempfile
from pathlib import Path

from armnn_core.backend import cache_directory

_log = logging.getLogger(__name__)
_DIGEST_SIZE = hashlib.sha256().digest_size


class DiskCache:
    """Bytes by key, for one device and driver. A file is a checksum, then the content."""

    def __init__(self, kind: str, device_identity: str) -> None:
        self._kind = kind
        self._device_identity = device_identity

    def get(self, key: str) -> bytes | None:
        try:
            path = self._path(key)
            stored = path.read_bytes()
        except OSError:
            return None
        content = stored[_DIGEST_SIZE:]
        return content if stored[:_DIGEST_SIZE] == _checksum(path, content) else None

    def put(self, key: str, content: bytes) -> None:
        try:
            path = self._path(key)
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(_checksum(path, content) + content)
                draft.replace(path)
        except OSError as error:
            _log.debug("GpuAcc cannot write its cache: %s", error)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{self._device_identity}\0{key}".encode()).hexdigest()
        return cache_directory() / "gpuacc" / self._kind / name


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
