"""A kernel launch as plain data, and the program text that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

# Kernels index with int, and may look a few tiles past the last element before they check.
MOST_ELEMENTS = 2**31 - 2**20

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.bool_): "uchar",
    np.dtype(np.int8): "char",
    np.dtype(np.uint8): "uchar",
    np.dtype(np.int16): "short",
    np.dtype(np.uint16): "ushort",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "uint",
    np.dtype(np.int64): "long",
    np.dtype(np.uint64): "ulong",
    np.dtype(np.float16): "half",
    np.dtype(np.float32): "float",
}


@dataclass(frozen=True, eq=False)
class Storage:
    """Bytes on the device: a constant's own memory, or a part of the arena placed later."""

    size: int
    constant: cl.Buffer | None = None


class Buffer(NamedTuple):
    """Storage as a kernel sees it: a flat array of one type, aligned to 16 bytes."""

    storage: Storage
    dtype: np.dtype[Any]

    @classmethod
    def empty(cls, count: int, dtype: DTypeLike) -> "Buffer":
        return cls(Storage(count * np.dtype(dtype).itemsize), np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> "Buffer":
        return Buffer(self.storage, np.dtype(dtype))


class Specialized(NamedTuple):
    """An int that is a compile-time constant on GPUs and an argument on CPU drivers."""

    value: int


class Divisor(NamedTuple):
    """A positive int that a kernel divides by: ``divide(n, name)``, ``name.value``."""

    value: int

    def packed(self) -> bytes:
        """The fields of ``divisor`` in prelude.cl: n / value = (hi(n * magic) + n) >> shift."""
        value = max(self.value, 1)
        shift = (value - 1).bit_length()
        magic = (((1 << shift) - value) << 32) // value + 1
        return np.array([value, magic, shift], np.uint32).tobytes()


Value = int | float | np.generic | Specialized | Divisor
Argument = Storage | bytes


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One run of the kernel that begins ``KERNEL(name) {`` in one of ``kernels/<file>.cl``.

    The kernel's parameter list is made from ``reads``, ``writes`` and ``values``, under their
    names; prelude.cl tells how a kernel uses them. The program is the prelude, ``code``, then
    each of ``files``. Launches that differ only in storage, values and sizes share a program.
    """

    kernel: str
    files: tuple[str, ...]
    size: tuple[int, ...]
    """Work items in each dimension. Rounded up to whole groups, so kernels check their index."""
    group: tuple[int, ...] | None = None
    """The work-group's shape. By default, ``Traits.group_size`` along the first dimension."""
    reads: Mapping[str, Buffer] = field(default_factory=dict)
    writes: Mapping[str, Buffer] = field(default_factory=dict)
    values: Mapping[str, Value] = field(default_factory=dict)
    defines: Mapping[str, int | str] = field(default_factory=dict)
    code: str = ""

    @property
    def storages(self) -> list[Storage]:
        return [buffer.storage for buffer in (*self.reads.values(), *self.writes.values())]

    def program(self, specialize: bool) -> tuple[str, list[Argument]]:
        """The program's source, and the kernel's arguments in order.

        A storage stands for two: a memory object, and the offset in bytes at which it lies there.
        """
        lines = [f"#define {name} {_macro_text(text)}" for name, text in self.defines.items()]
        declarations: dict[str, str] = {}
        entry, placing = [], []
        arguments: list[Argument] = []
        for qualifier, buffers in ("const ", self.reads), ("", self.writes):
            for name, buffer in buffers.items():
                lines += _buffer_macros(name, buffer.dtype)
                declarations[name] = f"__global {qualifier}{name}_t *"
                # Not for helpers: Oclgrind fails on inlined functions with restrict parameters.
                entry.append(f"{declarations[name]}restrict {name}, const ulong {name}_place")
                placing.append(f"{name} += {name}_place / {buffer.dtype.itemsize};")
                arguments.append(buffer.storage)
        for name, value in self.values.items():
            if specialize and isinstance(value, Specialized):
                lines.append(f"enum {{ {name} = {int(value.value)} }};")
            else:
                c_type, packed = _scalar(value)
                declarations[name] = f"const {c_type}"
                entry.append(f"const {c_type} {name}")
                arguments.append(packed)
        parameters = ", ".join(f"{declared} {name}" for name, declared in declarations.items())
        lines += [f"#define PARAMETERS {parameters}", f"#define FORWARD {', '.join(declarations)}"]
        source = "\n".join(
            [*lines, _kernel_file("prelude"), self.code, *map(_kernel_file, self.files)]
        )
        opening = f"__kernel void {self.kernel}({', '.join(entry)}) {{ {' '.join(placing)}"
        return source.replace(f"KERNEL({self.kernel}) {{", opening), arguments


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


def _scalar(value: Value) -> tuple[str, bytes]:
    if isinstance(value, Divisor):
        return "divisor", value.packed()
    if isinstance(value, Specialized):
        value = np.int32(value.value)
    elif isinstance(value, float):
        value = np.float32(value)
    elif isinstance(value, int):
        value = np.int32(value)
    return C_TYPES[value.dtype], value.tobytes()


@cache
def _kernel_file(name: str) -> str:
    return files(__package__).joinpath("kernels", f"{name}.cl").read_text(encoding="utf-8")
