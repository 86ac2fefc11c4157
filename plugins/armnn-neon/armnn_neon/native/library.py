"""The native functions of this process: each is read from the cache or compiled, once."""

import os
import sys
import threading
from functools import cache

from llvmlite import binding

from armnn_neon.native import cache as disk
from armnn_neon.native.compiler import Body, object_code, trace

_addresses: dict[str, int] = {}
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def function_address(name: str, variant: str, body: Body) -> int:
    """The address of the code that `body` traces to. `name` and `variant` must identify it."""
    identity = f"{name} {variant}"
    with _lock:
        if identity not in _addresses:
            symbol = f"armnn_{name}_{disk.digest(identity)}"
            engine = _engine()
            engine.add_object_file(binding.ObjectFileRef.from_data(_code(name, symbol, body)))
            engine.finalize_object()
            _addresses[identity] = engine.get_function_address(symbol)
        return _addresses[identity]


def _code(name: str, symbol: str, body: Body) -> bytes:
    """Look for the code by our sources, which is quick, then by its IR, which outlives edits."""
    source_key = disk.digest(symbol, disk.sources_digest())
    if code := disk.read(source_key):
        return code
    module = trace(body, symbol)
    ir_key = disk.digest(str(module))
    if not (code := disk.read(ir_key)):
        _show_progress(f"CpuAcc: compiling kernel {len(_addresses) + 1} ({name}), once only")
        code = object_code(module, symbol)
        _show_progress("")
        disk.write(ir_key, code)
    disk.write(source_key, code)
    return code


def _show_progress(line: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


@cache
def _engine() -> binding.ExecutionEngine:
    """It holds the code for good: llvmlite frees nothing at exit, when a worker may be spinning."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
