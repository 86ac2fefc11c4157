"""The native functions of this process: each came with the package, or is cached or compiled."""

import contextlib
import marshal
import os
import sys
import threading
from collections.abc import Iterator, Sequence

from armnn_core.backend import BackendFault
from armnn_neon.compiler.machine_code import toolchain
from armnn_neon.compiler.shipped import shipment
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.specialising import KERNEL_CACHE, cached_image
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
            images = _found(list(new.values()), cores)
            known |= {identity: images[x] for identity, x in new.items()}
    return [known[identities[x]] for x in variants]


def cache_key(variant: Variant) -> str:
    target = processor()
    return (
        f"{variant.symbol} {target.system} {target.triple} {target.flags} {shipment(target).stamp}"
    )


def _found(variants: Sequence[Variant], cores: int) -> dict[Variant, Image]:
    """Look for the code by our sources, which is quick, then by its IR, which outlives edits."""
    shipped = shipment(processor()).images
    images = {x: y for x in variants if (y := shipped.get(x.symbol) or cached_image(cache_key(x)))}
    try:
        modules = {str(trace(x.body, x.symbol)): x for x in variants if x not in images}
        for module, image in _compiled(list(modules), cores) if modules else ():
            images[modules[module]] = image
            _keep(cache_key(modules[module]), image)
    except Exception as error:
        reason = f"Numba cannot compile a kernel: {type(error).__name__}: {error}"
        raise BackendFault(reason) from error
    return images


def _compiled(modules: Sequence[str], cores: int) -> Iterator[tuple[str, Image]]:
    keys = {module: f"{toolchain()} {module}" for module in modules}
    cached = {module: image for module, key in keys.items() if (image := cached_image(key))}
    yield from cached.items()
    if missing := [module for module in modules if module not in cached]:
        from armnn_neon.compiler.workers import compile_all

        line = "CpuAcc: compiling kernels, once only ({} left)"
        try:
            _show_progress(line.format(len(missing)))
            for done, (module, image) in enumerate(compile_all(missing, cores), 1):
                _keep(keys[module], image)
                yield module, image
                _show_progress(line.format(len(missing) - done))
        finally:
            _show_progress("")


def _keep(key: str, image: Image) -> None:
    KERNEL_CACHE.put(
        key, marshal.dumps(tuple(image), 2)
    )  # Later versions vary with reference counts.


def _show_progress(line: str) -> None:
    # Standard error may be None, closed, or any object with a `write` method.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty():
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
