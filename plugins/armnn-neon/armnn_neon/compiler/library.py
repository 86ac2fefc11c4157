"""The native functions of this process: each is read from the cache or compiled, once."""

import contextlib
import hashlib
import marshal
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from armnn_core.backend import BackendFault, DiskCache
from armnn_neon.compiler.machine_code import toolchain
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.target import Processor, processor
from armnn_neon.simd.tracing import Variant, trace

_images: dict[Processor, dict[str, Image]] = {}
_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def images_of(variants: Sequence[Variant], cores: int = 1) -> list[Image]:
    """Those that this process lacks are compiled together, on up to `cores`."""
    known = _images.setdefault(processor(), {})
    identities = {x: x.identity for x in dict.fromkeys(variants)}
    if not all(identity in known for identity in identities.values()):
        with _lock:
            new = {y: x for x, y in identities.items() if y not in known}
            codes = _codes(list(new.values()), cores)
            known |= {identity: Image(*marshal.loads(codes[x])) for identity, x in new.items()}
    return [known[identities[x]] for x in variants]


def _codes(variants: Sequence[Variant], cores: int) -> dict[Variant, bytes]:
    """Look for the code by our sources, which is quick, then by its IR, which outlives edits."""
    disk = DiskCache("cpuacc", f"image {toolchain()}")
    source_keys = {x: f"{x.symbol} {processor().system} {_sources_digest()}" for x in variants}
    codes = {x: code for x in variants if (code := disk.get(source_keys[x]))}
    modules = {x: str(trace(x.body, x.symbol)) for x in variants if x not in codes}
    codes |= {x: code for x, module in modules.items() if (code := disk.get(module))}
    if missing := {module: x for x, module in modules.items() if x not in codes}:
        from armnn_neon.compiler.workers import compile_all

        line = "CpuAcc: compiling kernels, once only ({} left)"
        try:
            _show_progress(line.format(len(missing)))
            for module, image in compile_all(list(missing), cores):
                code = marshal.dumps(tuple(image), 2)  # Later versions vary with reference counts.
                disk.put(module, code)
                codes[missing[module]] = code
                _show_progress(line.format(len(variants) - len(codes)))
        except Exception as error:
            reason = f"Numba cannot compile a kernel: {type(error).__name__}: {error}"
            raise BackendFault(reason) from error
        finally:
            _show_progress("")
    for variant in modules:
        disk.put(source_keys[variant], codes[variant])
    return codes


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
