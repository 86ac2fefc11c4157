"""Compiles a model's functions, and joins them with its kernels and its data."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from armnn_core import InvalidArgumentException, UnsupportedOperatorException
from armnn_neon.bytecode.assembler import assembling
from armnn_neon.bytecode.numbers import UnboundedError
from armnn_neon.compiler.machine_code import image_of
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.memory import SLACK
from armnn_neon.runtime.target import Processor, processor, targeting
from armnn_neon.simd.tracing import Body, trace

from . import lifecycle
from .elf import RELRO, RODATA, TEXT, Section
from .interface import DTYPES, TENSOR_INFO, Port, offset_in
from .plans import Plans
from .running import Run
from .writer import Writer

_PUBLIC = ("create", "run", "reset", "error", "destroy")
_LARGEST_SIZE = 2**31 - 1
# The pool's code sleeps on Python's locks. Semaphores take the same first argument.
_RENAMED = {"PyThread_acquire_lock": "sem_wait", "PyThread_release_lock": "sem_post"}

# An image calls each import through a stub of 16 bytes, which now becomes one of these. Each has
# its instructions, and for each relocation an offset, a type and an addend.
_JUMPS = {
    "x86": (struct.pack("<Bi", 0xE9, 0), [(1, 4, -4)]),  # jmp
    "arm": (struct.pack("<I", 0x14000000), [(0, 282, 0)]),  # b
}
_ADDRESSES = {
    "x86": (struct.pack("<3BiB", 0x48, 0x8D, 0x05, 0, 0xC3), [(3, 2, -4)]),  # lea rax; ret
    "arm": (  # adrp x0; add x0; ret
        struct.pack("<3I", 0x90000000, 0x91000000, 0xD65F03C0),
        [(0, 275, 0), (4, 277, 0)],
    ),
}
_POINTERS = {"x86": 1, "arm": 257}  # R_X86_64_64, R_AARCH64_ABS64
# LLVM has these two instructions only as assembly, which llvmlite reads only for its own host.
_X86_QUERIES = {
    # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi; cpuid; [r8] = eax, ebx, ecx; pop rbx; ret
    "cpuid": "53 4989d0 89f8 89f1 0fa2 418900 41895804 41894808 5b c3",
    "xgetbv": "31c9 0f01d0 c3",  # xor ecx, ecx; xgetbv; ret
}


@dataclass(frozen=True)
class Library:
    sections: dict[str, Section]
    inputs: list[Port]
    outputs: list[Port]
    arena_bytes: int


def build_library(plans: Plans, prefix: str) -> Library:
    """For the processor that is being targeted. Public names start with `prefix`."""
    target, (run, writer, layout) = processor(), _bounded_run(plans)
    bodies: dict[str, Body] = {
        "create": partial(lifecycle.create, target, layout),
        "run": partial(lifecycle.run, layout),
        "reset": lifecycle.reset,
        "error": lifecycle.error,
        "destroy": lifecycle.destroy,
        "worker": lifecycle.worker,
        "interpret": lifecycle.interpret,
    }
    with targeting(baseline := replace(target, features=frozenset(), tuning="generic")):
        functions = {x: _compiled(baseline, str(trace(body, x))) for x, body in bodies.items()}
    if target.family == "x86":
        functions |= {name: Image(bytes.fromhex(x), ()) for name, x in _X86_QUERIES.items()}
    descriptions = Section()
    for name, ports in ("inputs", run.inputs), ("outputs", run.outputs):
        _describe(descriptions, f"{prefix}_{name}", ports, writer, target.family)
    if writer.data_bytes >= 2**31 - 2**26:
        raise UnsupportedOperatorException(
            f"the weights take {writer.data_bytes:,} bytes, and a linker reaches only 2 GB"
        )
    sections = {
        TEXT: _text(list(writer.kernels), functions, prefix, target.family),
        RODATA: Section(writer.data_bytes + SLACK, writer.chunks),
        RELRO: descriptions,
    }
    return Library(sections, run.inputs, run.outputs, layout.arena_bytes)


@lru_cache(64)
def _compiled(target: Processor, module: str) -> Image:
    return image_of(module)


def _written_run(plans: Plans, limits: Mapping[Any, int]) -> tuple[Run, Writer, lifecycle.Layout]:
    with assembling() as assembler:
        (run := Run(plans, writer := Writer(limits))).write()
        region_bytes, code = writer.lay_out(), assembler.finish()
    layout = lifecycle.Layout(
        threads=plans.threads,
        region_bytes=region_bytes,
        constant_count=len(code.constants),
        register_count=code.register_count,
        instructions=writer.offset_of(code.instructions.tobytes()),
        constants=writer.offset_of(code.constants.tobytes()),
        overflow_message=writer.text("a size does not fit in 64 bits"),
        draws_keys=writer.draws_keys,
    )
    return run, writer, layout


def _bounded_run(plans: Plans) -> tuple[Run, Writer, lifecycle.Layout]:
    """Sizes from data get no smaller bounds than they need: first 32 bits, then the maximum."""
    limits: dict[Any, int] = {}
    while True:
        try:
            return _written_run(plans, limits)
        except UnboundedError as error:
            names = {x: getattr(x, "name", x) for x in error.sources}
            if wide := [x for x in names if x not in limits and not isinstance(x, str)]:
                limits |= dict.fromkeys(wide, _LARGEST_SIZE)
            elif plans.most and any(limits.get(x, _LARGEST_SIZE) > plans.most for x in names):
                limits |= dict.fromkeys(names, plans.most)
            else:
                raise InvalidArgumentException(
                    f"a size depends on the data of {min(names.values())}, and needs a "
                    f"{'smaller ' * bool(plans.most)}maximum: give --max-size N"
                ) from None


def _text(
    kernels: Sequence[Image], functions: dict[str, Image], prefix: str, family: str
) -> Section:
    text, images = Section(), [*kernels, *functions.values()]
    starts = [text.append(bytearray(image.code)) for image in images]
    own = {f"armnn_{name}": start for name, start in zip(functions, starts[len(kernels) :])}
    addresses = {
        "armnn_data": (RODATA, 0),
        "armnn_code": (TEXT, 0),
        "armnn_worker_address": (TEXT, own["armnn_worker"]),
    }
    for image, (start, code) in zip(images, text.chunks):
        for name, slot in image.imports:
            stub, relocations = (_ADDRESSES if name in addresses else _JUMPS)[family]
            called = (TEXT, own[name]) if name in own else (_RENAMED.get(name, name), 0)
            symbol, offset = addresses.get(name, called)
            code[slot - 8 : slot - 8 + len(stub)] = stub
            text.relocations += [
                (start + slot - 8 + at, kind, symbol, offset + addend)
                for at, kind, addend in relocations
            ]
    text.exports = {f"{prefix}_{x}": (own[f"armnn_{x}"], len(functions[x].code)) for x in _PUBLIC}
    return text


def _describe(
    section: Section, name: str, ports: Sequence[Port], writer: Writer, family: str
) -> None:
    """Add an array of `armnn_tensor_info`."""
    infos, pointers = np.zeros(len(ports), TENSOR_INFO), []
    for position, (info, port) in enumerate(zip(infos, ports)):
        rank, offsets = len(port.sizes), {"name": writer.text(port.name)}
        info["dtype"], info["rank"] = DTYPES.index(port.info.dtype.name), rank
        info["shape"][:rank], info["max_shape"][:rank] = port.shape, port.max_shape
        info["max_size"], info["scale_axis"] = port.max_size, -1
        if quantization := port.info.quantization:
            scales = np.array(quantization.scales, np.float32)
            zero_points = np.full(len(scales), quantization.zero_points, np.int64)
            offsets["scales"] = writer.offset_of(scales.tobytes())
            offsets["zero_points"] = writer.offset_of(zero_points.tobytes())
            info["scale_count"] = len(scales)
            info["scale_axis"] = -1 if quantization.axis is None else quantization.axis
        at = position * TENSOR_INFO.itemsize
        pointers += [(at + offset_in(TENSOR_INFO, x), offset) for x, offset in offsets.items()]
    start = section.append(infos.tobytes())
    section.exports[name] = start, infos.nbytes
    section.relocations += [(start + at, _POINTERS[family], RODATA, x) for at, x in pointers]
