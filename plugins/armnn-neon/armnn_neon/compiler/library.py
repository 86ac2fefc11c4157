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

from llvmlite import binding

from armnn_core.backend import BackendFault, DiskCache
from armnn_neon.compiler.machine_code import toolchain
from armnn_neon.simd.tracing import Body, Variant, trace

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


def function_address(name: str, details: str, body: Body) -> int:
    """The address of the code that `body` traces to."""
    return function_addresses([Variant(name, details, body)])[0]


def function_addresses(variants: Sequence[Variant], cores: int = 1) -> list[int]:
    """Those that this process lacks are compiled together, on up to `cores`, and linked at once."""
    identities = {x: x.identity for x in dict.fromkeys(variants)}
    if not all(identity in _addresses for identity in identities.values()):
        with _lock:
            check_executable_memory()  # A service may give up the right after it has started.
            new = {y: x for x, y in identities.items() if y not in _addresses}
            codes = _codes(list(new.values()), cores)
            adopt([Function(identity, x.symbol, codes[x]) for identity, x in new.items()])
    addresses = {x: _addresses[identity] for x, identity in identities.items()}
    return [addresses[x] for x in variants]


def function_count() -> int:
    """How many functions this process has compiled or read from the cache."""
    return len(_addresses)


def functions_at(addresses: Sequence[int]) -> list[Function]:
    return [_functions[address] for address in addresses]


def adopt(functions: Sequence[Function]) -> list[int]:
    """Link those that this process lacks, and give the addresses of all."""
    with _lock:
        check_executable_memory()
        engine, new = _engine(), [x for x in functions if x.identity not in _addresses]
        for function in new:
            engine.add_object_file(binding.ObjectFileRef.from_data(function.code))
        engine.finalize_object()
        for function in new:
            _functions[address := int(engine.get_function_address(function.symbol))] = function
            _addresses[function.identity] = address
    return [_addresses[function.identity] for function in functions]


def _codes(variants: Sequence[Variant], cores: int) -> dict[Variant, bytes]:
    """Look for the code by our sources, which is quick, then by its IR, which outlives edits."""
    disk = _disk_cache()
    source_keys = {x: f"{x.symbol} {_sources_digest()}" for x in variants}
    codes = {x: code for x in variants if (code := disk.get(source_keys[x]))}
    modules = {x: str(trace(x.body, x.symbol)) for x in variants if x not in codes}
    codes |= {x: code for x, module in modules.items() if (code := disk.get(module))}
    if missing := {module: x for x, module in modules.items() if x not in codes}:
        from armnn_neon.compiler.workers import compile_all

        line = "CpuAcc: compiling kernels, once only ({} left)"
        try:
            _show_progress(line.format(len(missing)))
            for module, code in compile_all(list(missing), cores):
                disk.put(module, code)
                codes[missing[module]] = code
                _show_progress(line.format(len(variants) - len(codes)))
        finally:
            _show_progress("")
    for variant in modules:
        disk.put(source_keys[variant], codes[variant])
    return codes


@cache
def _disk_cache() -> DiskCache:
    return DiskCache("cpuacc", toolchain())


@cache
def _sources_digest() -> str:
    """A name for all that decides what a kernel traces to."""
    package = Path(__file__).parent.parent
    folders = (package / name for name in ("simd", "kernels", "compiler", "runtime"))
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
