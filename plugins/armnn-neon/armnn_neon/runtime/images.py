"""Machine code as plain data, and the loader that makes it callable."""

import ctypes
import mmap
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from armnn_neon.runtime.locking import LOCK

ALIGNMENT = 64


class Image(NamedTuple):
    """One function, which starts at the first byte. It runs at any multiple of `ALIGNMENT`."""

    code: bytes
    imports: tuple[tuple[str, int], ...]
    """Each function of the C library or of Python that it calls, and where its address goes."""


_addresses: dict[Image, int] = {}


def load(images: Sequence[Image]) -> list[int]:
    """The address of each. Code stays for good: a worker may be running it as the process exits."""
    with LOCK:
        code, starts = bytearray(), {}
        for image in images:
            if image not in _addresses and image not in starts:
                starts[image] = start = len(code)
                code += image.code + bytes(-len(image.code) % ALIGNMENT)
                for name, at in image.imports:
                    code[start + at : start + at + 8] = _address_of(name).to_bytes(8, "little")
        if starts:
            base = _executable(bytes(code))
            _addresses.update({image: base + start for image, start in starts.items()})
        return [_addresses[image] for image in images]


def loaded_count() -> int:
    return len(_addresses)


@cache
def _address_of(name: str) -> int:
    for library in _libraries():
        if function := getattr(library, name, None):
            return ctypes.cast(function, ctypes.c_void_p).value or 0
    raise OSError(f"this process has no function {name}")


@cache
def _libraries() -> list[ctypes.CDLL]:
    if sys.platform == "win32":
        return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll"))]
    return [ctypes.pythonapi, ctypes.CDLL(None, use_errno=True)]


def _call(name: str, *arguments: int) -> int:
    """A C function whose arguments and result are words."""
    word = ctypes.c_ssize_t
    kind = ctypes.CFUNCTYPE(word, *[word] * len(arguments), use_errno=True)
    return int(kind(_address_of(name))(*arguments))


if sys.platform == "win32":

    def _executable(code: bytes) -> int:
        commit, read_write, execute_read, earlier = 0x3000, 0x04, 0x20, ctypes.c_uint32()
        if not (address := _call("VirtualAlloc", 0, len(code), commit, read_write)):
            raise MemoryError
        ctypes.memmove(address, code, len(code))
        protection = address, len(code), execute_read, ctypes.addressof(earlier)
        if not _call("VirtualProtect", *protection) % 2**32:
            raise OSError("this process may not make memory executable")
        _call("FlushInstructionCache", -1, address, len(code))
        return address

else:

    def _executable(code: bytes) -> int:
        size, runnable = len(code), mmap.PROT_READ | mmap.PROT_EXEC
        private = mmap.MAP_PRIVATE | mmap.MAP_ANON
        address = _call("mmap", 0, size, mmap.PROT_READ | mmap.PROT_WRITE, private, -1, 0)
        if address == -1:
            raise MemoryError
        ctypes.memmove(address, code, size)
        if _call("mprotect", address, size, runnable) % 2**32 == 0:
            if sys.platform == "darwin":  # Linux does this itself.
                _call("sys_icache_invalidate", address, size)
            return address
        _call("munmap", address, size)
        # systemd's MemoryDenyWriteExecute allows code from a file that is mapped read-only.
        if hasattr(os, "memfd_create"):
            with os.fdopen(os.memfd_create("armnn-kernels"), "wb") as file:
                file.write(code)
                file.flush()
                address = _call("mmap", 0, size, runnable, mmap.MAP_PRIVATE, file.fileno(), 0)
            if address != -1:
                return address
        reason = os.strerror(ctypes.get_errno())
        raise OSError(f"this process may not make memory executable ({reason})")
