"""The program text and the kernel arguments that a launch stands for.

NVIDIA's driver spends time on every argument of every launch: about 0.5 us on a memory object and
0.1 us on a number. So a kernel takes each memory object once for reading and once for writing, and
one struct with all offsets and values. Its opening lines unpack these under their own names.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from armnn_core.backend import sizes

from .launch import C_TYPES, Divisor, Launch, Long, Region, Specialized, Storage, Value
from .records import Record

_POINTER_SIZE = 8


class Source(NamedTuple):
    text: str
    memories: tuple[cl.Buffer | None, ...]
    arguments: Record
    by_value: bool
    """Whether the last argument is the struct itself, or a buffer that holds it."""


class _Field(NamedTuple):
    name: str
    c_type: str
    alignment: int
    content: Record


def source_of(
    launch: Launch, placed: Mapping[Storage, Region], specialize: bool, room: int
) -> Source:
    """``room`` is the most bytes of arguments that the device takes."""
    lines = [f"#define {name} {_macro_text(text)}" for name, text in launch.defines.items()]
    memories: dict[tuple[str, cl.Buffer | None], str] = {}
    fields: list[_Field] = []
    declarations: dict[str, tuple[str, str]] = {}  # By name: the type, and the value.

    for space, buffers in ("__global const", launch.reads), ("__global", launch.writes):
        for name, buffer in buffers.items():
            memory, offset = placed[buffer.storage]
            base = memories.setdefault((space, memory), f"memory{len(memories)}")
            pointer = f"{space} {name}_t *"
            lines += _buffer_macros(name, buffer.dtype)
            fields.append(_field(name, Long(offset)))
            declarations[name] = pointer, f"({pointer})({base} + packed.{name})"
    for name, value in launch.values.items():
        if specialize and isinstance(value, Specialized) and not sizes.is_open(value.value):
            lines.append(f"enum {{ {name} = {int(value.value)} }};")
        else:
            fields.append(_field(name, value))
            declarations[name] = f"const {fields[-1].c_type}", f"packed.{name}"

    parameters = ", ".join(f"{c_type} {name}" for name, (c_type, _) in declarations.items())
    lines += [f"#define PARAMETERS {parameters}", f"#define FORWARD {', '.join(declarations)}"]
    definition, packed = _struct(fields)
    parts = [
        *lines,
        _kernel_file("prelude"),
        definition,
        launch.code,
        *map(_kernel_file, launch.files),
    ]

    pointers = "".join(f"{space} uchar *restrict {base}, " for (space, _), base in memories.items())
    if by_value := _POINTER_SIZE * len(memories) + packed.layout.size <= room:
        last = "const packed_arguments packed) {"
    else:
        last = "__constant packed_arguments *kept) { const packed_arguments packed = *kept;"
    opening = [f"__kernel void {launch.kernel}({pointers}{last}"]
    opening += [f"{c_type} {name} = {value};" for name, (c_type, value) in declarations.items()]
    source = "\n".join(parts).replace(f"KERNEL({launch.kernel}) {{", "\n".join(opening))
    return Source(source, tuple(memory for _, memory in memories), packed, by_value)


def _struct(fields: list[_Field]) -> tuple[str, Record]:
    """A struct's definition and content. With the widest fields first, only its end is padded."""
    ordered = sorted(fields, key=lambda field: -field.alignment)
    members = " ".join(f"{field.c_type} {field.name};" for field in ordered)
    content = Record.joined(field.content for field in ordered)
    padding = -content.layout.size % ordered[0].alignment
    if padding:  # Mesa 22 leaves a struct's own padding out of its size, and refuses the argument.
        members += "".join(f" uchar padding{index};" for index in range(padding))
    return f"typedef struct {{ {members} }} packed_arguments;", Record.joined(
        [content, Record(f"{padding}x")]
    )


def _field(name: str, value: Value) -> _Field:
    if isinstance(value, Divisor):
        return _Field(name, "divisor", 4, value.record())
    if isinstance(value, Long):
        return _Field(name, "long", 8, Record("q", [value.value]))
    if isinstance(value, float):
        value = np.float32(value)
    if isinstance(value, np.generic):
        content = Record(f"{value.itemsize}s", [value.tobytes()])
        return _Field(name, C_TYPES[value.dtype], value.itemsize, content)
    number = value.value if isinstance(value, Specialized) else value
    return _Field(name, "int", 4, Record("i", [number]))


def _macro_text(text: int | str) -> str:
    return text if isinstance(text, str) else str(int(text))


def _buffer_macros(name: str, dtype: np.dtype[Any]) -> list[str]:
    is_half = dtype == np.float16
    value_type = "float" if is_half else C_TYPES[dtype]
    return [
        f"#define {name}_t {C_TYPES[dtype]}",
        f"#define {name}_value {value_type}",
        f"#define {name}_is_float {int(dtype.kind == 'f')}",
        f"#define {name}_access {'HALF' if is_half else 'PLAIN'}",
    ]


@cache
def _kernel_file(name: str) -> str:
    return files(__package__).joinpath("kernels", f"{name}.cl").read_text(encoding="utf-8")
