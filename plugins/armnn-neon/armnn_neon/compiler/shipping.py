"""Compiles the general kernels for a platform: `python -m armnn_neon.compiler.shipping`.

The package's build hook runs this, where the core is not installed.
"""

import argparse
import gc
import importlib
import multiprocessing
import os
import pickle
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

from armnn_neon.catalogue import general_variants, minor_variants
from armnn_neon.compiler import shipped
from armnn_neon.compiler.machine_code import image_of
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.target import INSTRUCTION_SETS, PRODUCT_EXTRAS, Processor, targeting
from armnn_neon.simd.tracing import Variant, trace

_MOST_PROCESSES = 8  # Each grows to between 200 and 450 MB.


def processors(system: str, machine: str) -> Iterator[Processor]:
    """One for each instruction set of a platform."""
    for chosen in INSTRUCTION_SETS:
        target = Processor.of(system, machine, chosen.name)
        if target.instruction_set == chosen:
            yield target


@cache
def _listed(target: Processor) -> Mapping[str, Variant]:
    with targeting(target):
        return general_variants()


def _with_extras(target: Processor) -> Processor:
    """Only a processor that has them asks for the kernels that use them."""
    return replace(
        target, features=target.features.union(PRODUCT_EXTRAS.get(target.instruction_set.name, ()))
    )


def own_symbols(target: Processor) -> list[str]:
    """Those of a processor's general kernels that it does not share with a simpler one."""
    _, *simpler = shipped.lineage(target)
    return [
        x
        for x in _listed(_with_extras(target))
        if not any(x in _listed(_with_extras(other)) for other in simpler)
    ]


@cache
def _minor(target: Processor) -> Container[Variant]:
    with targeting(target):
        return minor_variants()


def _start_worker() -> None:
    """Tracing makes many objects, and each collection would visit all of Numba's again."""
    importlib.import_module("numba")
    gc.freeze()


def _compiled(target: Processor, symbol: str) -> Image:
    """Level 2 takes a quarter less time than level 3, which copies a loop for each flag in it."""
    target = target if symbol in _listed(target) else _with_extras(target)
    variant = _listed(target)[symbol]
    is_minor = variant in _minor(target) or target.instruction_set.name == "portable"
    with targeting(target):
        return image_of(str(trace(variant.body, symbol)), 2 if is_minor else 3)


def build(folder: Path, targets: list[Processor]) -> None:
    """Write the file of each target."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(cores or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker) as pool:
        jobs = {x: {y: pool.submit(_compiled, x, y) for y in own_symbols(x)} for x in targets}
        for target, images in jobs.items():
            content = shipped.sources_digest(), {x: job.result() for x, job in images.items()}
            (folder / shipped.file_name(target)).write_bytes(pickle.dumps(content, protocol=5))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("system", choices=("linux", "darwin", "win32"))
    parser.add_argument("machine", choices=("x86_64", "aarch64"))
    arguments = parser.parse_args()
    build(arguments.folder, list(processors(arguments.system, arguments.machine)))
