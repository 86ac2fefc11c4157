"""The native functions of this process: each is read from the cache or compiled, once."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import NamedTuple, TypeVar

import llvmlite
from llvmlite import binding

from armnn_core.backend import BackendFault, DiskCache
from armnn_neon.native.compiler import Body, object_code, trace
from armnn_neon.simd.target import processor

T = TypeVar("T")


class Function(NamedTuple):
    identity: str
    symbol: str
    code: bytes


_addresses: dict[str, int] = {}
_functions: dict[int, Function] = {}
_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def once(make: Callable[[], T]) -> Callable[[], T]:
    """`functools.cache` for an object whose address native code keeps.

    That alone lets racing threads each make one, and frees all but the last.
    """
    cached = cache(make)

    @wraps(make)
    def made() -> T:
        with _lock:
            return cached()

    return made


def check_executable_memory() -> None:
    """LLVM does not notice when the system refuses to run its code, and the process crashes."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise BackendFault(
            f"this process may not make memory executable ({os.strerror(error.errno or 0)}); "
            "see systemd's MemoryDenyWriteExecute, or SELinux's execmem"
        ) from error


def function_address(name: str, variant: str, body: Body) -> int:
    """The address of the code that `body` traces to. `name` and `variant` must identify it."""
    identity = f"{name} {variant}"
    if identity not in _addresses:
        with _lock:
            if identity not in _addresses:
                symbol = f"armnn_{name}_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
                adopt([Function(identity, symbol, _code(name, symbol, body))])
    return _addresses[identity]


def function_count() -> int:
    """How many functions this process has compiled or read from the cache."""
    return len(_addresses)


def functions_at(addresses: Sequence[int]) -> list[Function]:
    return [_functions[address] for address in addresses]


def adopt(functions: Sequence[Function]) -> list[int]:
    """Link those that this process lacks, and give the addresses of all."""
    with _lock:
        check_executable_memory()  # A service may give up the right after it has started.
        engine, new = _engine(), [x for x in functions if x.identity not in _addresses]
        for function in new:
            engine.add_object_file(binding.ObjectFileRef.from_data(function.code))
        engine.finalize_object()
        for function in new:
            _functions[address := int(engine.get_function_address(function.symbol))] = function
            _addresses[function.identity] = address
    return [_addresses[function.identity] for function in functions]


def toolchain() -> str:
    """All that machine code depends on, beyond what it was traced from."""
    target = processor()
    return repr((llvmlite.__version__, target.triple, target.name, target.flags))


def _code(name: str, symbol: str, body: Body) -> bytes:
    """Look for the code by our sources, which is quick, then by its IR, which outlives edits."""
    disk = _disk_cache()
    source_key = f"{symbol} {_sources_digest()}"
    if code := disk.get(source_key):
        return code
    module = trace(body, symbol)
    ir_key = str(module)
    if not (code := disk.get(ir_key)):
        _show_progress(f"CpuAcc: compiling kernel {len(_addresses) + 1} ({name}), once only")
        try:
            code = object_code(module)
        finally:
            _show_progress("")
        disk.put(ir_key, code)
    disk.put(source_key, code)
    return code


@cache
def _disk_cache() -> DiskCache:
    return DiskCache("cpuacc", toolchain())


@cache
def _sources_digest() -> str:
    """A name for all that decides what a kernel traces to."""
    package = Path(__file__).parent.parent
    folders = (package / name for name in ("simd", "kernels", "native"))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join([sys.version.encode(), *sources])).hexdigest()


def _show_progress(line: str) -> None:
    # Standard error may be None, closed, or any object with a `write` method.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty():
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


@once
def _engine() -> binding.ExecutionEngine:
    """It holds the code for good: llvmlite frees nothing at exit, when a worker may be spinning."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
