"""Sample arguments. Whatever is not named is a size."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.bands import Bands
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.epilogue import Clamping, Requantizing
from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.grid import Grid
from armnn_neon.kernels.interpreter import Interpreted, Script
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.kernels.reduction import BYTES_OR_FLOATS
from armnn_neon.kernels.stored import Floats, Indices
from armnn_neon.runtime.records import FAULT
from armnn_neon.simd.tracing import Variant

Record = TypeVar("Record")
Variants = Iterator[Variant]

BYTES = (np.int8, np.uint8)
UNSIGNED = [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
INTEGERS = [*UNSIGNED, *(np.dtype(f"i{size}") for size in (1, 2, 4, 8))]
DTYPES = [np.dtype(bool), *INTEGERS, *(np.dtype(f"f{size}") for size in (2, 4, 8))]


def variant(kernel: Kernel, /, **given: object) -> Variant:
    _, *names = inspect.signature(kernel.function).parameters
    return kernel.bind(dict.fromkeys(names, 0) | given).general


def record(kind: type[Record], /, **given: object) -> Record:
    """A named tuple."""
    return kind(**dict.fromkeys(kind._fields, 0) | given)  # type: ignore[attr-defined]


def buffer(dtype: DTypeLike = np.float32) -> Buffer:
    return Buffer.empty(dtype, 0)


def scratch(dtype: DTypeLike = np.float32) -> Scratch:
    return Scratch(dtype, 0)


def plain(dtype: DTypeLike = np.float32) -> Stream:
    return Stream(buffer(dtype), Code.casting(dtype, dtype))


def interpreted(read_as: DTypeLike | None = None) -> Interpreted:
    return Interpreted(buffer(np.uint8), 0, SCRIPT, read_as and np.dtype(read_as))


def streams(
    *sources: str, dtype: DTypeLike = np.float32, is_plain: bool | None = None
) -> Iterator[dict[str, Any]]:
    """Each way in which lowering passes a `target`, and `sources` that are read as `dtype`."""
    yield dict.fromkeys(sources, interpreted(dtype)) | {"target": interpreted()}
    if np.dtype(dtype) == np.float32 if is_plain is None else is_plain:
        for target in plain(dtype), interpreted():
            yield dict.fromkeys(sources, plain(dtype)) | {"target": target}


def summed_streams(dtype: np.dtype[Any], primitive: str) -> Iterator[dict[str, Any]]:
    """The same for reductions and pooling."""
    yield from streams("source", dtype=dtype, is_plain=is_among(dtype, BYTES_OR_FLOATS))
    for stored in BYTES if primitive == "add" and dtype == np.int32 else ():
        yield {"source": Stream(buffer(stored), Code.centring(stored)), "target": interpreted()}


def buffers(*names: str, dtype: DTypeLike = np.float32) -> dict[str, Buffer]:
    return dict.fromkeys(names, buffer(dtype))


def is_among(dtype: DTypeLike, dtypes: Sequence[DTypeLike]) -> bool:
    return any(np.dtype(dtype) == other for other in dtypes)


def ending(dtype: DTypeLike, *, width: int | None) -> Clamping | Requantizing:
    """For a layer of floats of `dtype`, or of any integers."""
    if (dtype := np.dtype(dtype)).kind == "f":
        return Clamping(buffer(dtype), dtype.type(0), dtype.type(0), width)
    levels = [np.int32(0)] * 3
    return Requantizing._make([buffer(np.int8), 0, buffer(), *levels, np.int8(0), width])


FLAG = np.False_
SCRIPT = Script(Listed())
GRID = record(Grid, axes=Listed())
BANDS = record(Bands)
CHECK = Check(buffer(FAULT), 0)
INDICES = Indices.of(buffer(np.int32))
FLOATS = Floats.of(buffer())
