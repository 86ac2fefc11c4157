"""Machine code on disk. Whatever goes wrong here costs only the time to compile again."""

import contextlib
import hashlib
import sys
import uuid
from functools import cache
from pathlib import Path

import llvmlite

from armnn_core.backend import cache_directory
from armnn_neon.simd.target import processor

_CHECKSUM_BYTES = 32


def digest(*parts: object) -> str:
    """A name for code that `parts` describe, on this processor and with this LLVM."""
    target = processor()
    toolchain = (llvmlite.__version__, target.triple, target.name, sorted(target.features))
    return hashlib.sha256(repr((toolchain, parts)).encode()).hexdigest()[:32]


@cache
def sources_digest() -> str:
    """A name for all that decides what a kernel traces to."""
    package = Path(__file__).parent.parent
    folders = (package / name for name in ("simd", "kernels", "native"))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join([sys.version.encode(), *sources])).hexdigest()


def read(key: str) -> bytes | None:
    """What was written under `key`, if it is there and whole."""
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Keep `payload` if the folder allows it. Readers see all of it or none."""
    path = _path(key)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(key, payload) + payload)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _path(key: str) -> Path:
    return cache_directory() / "cpuacc" / f"{key}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
