"""What the exported functions share while they are traced: constants, memory, and errors."""

from __future__ import annotations

import hashlib
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir

from armnn_core import InvalidArgumentException
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.memory import ALIGNMENT, SLACK
from armnn_neon.simd import Pointer, Value, constant, when
from armnn_neon.simd.threads import call
from armnn_neon.simd.values import builder

from . import numbers
from .numbers import Number, word

_MOST_BYTES = 1 << 36


class Status(IntEnum):
    """`armnn_status` of the header."""

    OK = 0
    BAD_ARGUMENT = 1
    BAD_SHAPE = 2
    BAD_SIZE = 3
    BAD_DATA = 4
    OVER_LIMIT = 5
    NO_MEMORY = 6
    NO_THREADS = 7
    WRONG_PROCESSOR = 8


MESSAGE_BYTES = 512
INSTANCE = np.dtype(
    [
        ("message", np.uint8, MESSAGE_BYTES),
        ("allocation", np.int64),
        ("pool", np.int64),
        ("threads", np.int64),
        ("has_state", np.int64),
        ("stop", np.int64),
    ]
)
"""The start of an instance's memory. Its regions follow."""


def aligned(count: int) -> int:
    return count + -count % ALIGNMENT


class Region:
    """Memory of an instance. Its size is known only when all the code has been traced."""

    def __init__(self, writer: Writer, index: int) -> None:
        self._writer, self._index = writer, index
        self.nbytes = 0

    def holding(self, nbytes: Any) -> Value:
        """Its address, for a use that needs so many bytes."""
        if (sources := numbers.sources_of(nbytes)) and nbytes.high >= 1 << 30:
            raise numbers.UnboundedError(sources)
        self.nbytes = max(self.nbytes, numbers.bounds(nbytes)[1])
        if self.nbytes > _MOST_BYTES:
            raise InvalidArgumentException(
                f"the largest sizes may need {self.nbytes:,} bytes of memory; give smaller maxima"
            )
        offsets = self._writer.data + Pointer.at(self._writer.data, np.int64)[0]
        return self._writer.instance.address + Pointer.at(offsets, np.int64)[self._index]


class Writer:
    """The library's read-only data, its kernels, and the regions of an instance."""

    instance: Pointer
    data: Value
    code: Value

    def __init__(self) -> None:
        self.chunks: list[tuple[int, Any]] = []
        """Each constant, with its offset. The first word is the offset of the regions' offsets."""
        self.data_bytes = 8
        self.kernels: dict[Image, int] = {}
        self._code_bytes = 0
        self._offsets: dict[bytes, int] = {}
        self._regions: list[Region] = []
        self.arena, self.scratch, self.fault = self.region(), self.region(), self.region()
        self.records, self.terms = self.region(), self.region()

    def begin(self, instance: Value) -> None:
        """At the start of the function that runs the model."""
        self.instance = Pointer.at(instance, INSTANCE)
        self.data, self.code = call("armnn_data"), call("armnn_code")

    def constant(self, content: Any, alignment: int = ALIGNMENT) -> int:
        """The offset of these bytes in the data. Equal ones are kept once."""
        if (key := hashlib.sha256(content).digest() + bytes([alignment])) not in self._offsets:
            self._offsets[key] = offset = self.data_bytes + -self.data_bytes % alignment
            self.chunks.append((offset, content))
            self.data_bytes = offset + memoryview(content).nbytes
        return self._offsets[key]

    def text(self, text: str) -> int:
        return self.constant(text.encode(errors="replace") + b"\0", 1)

    def kernel(self, image: Image) -> int:
        """Its offset in the code, where the kernels come first."""
        if image not in self.kernels:
            self.kernels[image] = self._code_bytes
            self._code_bytes += aligned(len(image.code))
        return self.kernels[image]

    def region(self) -> Region:
        self._regions.append(Region(self, len(self._regions)))
        return self._regions[-1]

    def lay_out(self, start: int) -> int:
        """Place the regions from an offset on, and give their end."""
        ends = np.cumsum([aligned(start), *(aligned(x.nbytes + SLACK) for x in self._regions)])
        table = self.constant(ends.astype(np.int64).tobytes())
        self.chunks.insert(0, (0, table.to_bytes(8, "little")))
        return int(ends[-1])

    def require(self, condition: Any, status: Status, message: str, *values: Any) -> None:
        """Unless the condition holds, the run ends. Each `%lld` in `message` takes a value."""
        if isinstance(condition, Number):
            condition = condition.value.differs(0)
        elif not isinstance(condition, Value):
            if condition:
                return
            condition = constant(False, bool)
        with when(~condition):
            arguments = self.instance.address, MESSAGE_BYTES, self.data + self.text(message)
            _call_snprintf([word(x).ir for x in (*arguments, *values)])
            builder().ret(constant(status).ir)


def literal(text: object) -> str:
    """Text that a message shows as it is."""
    return str(text).replace("%", "%%").replace("\0", "\\0")


def leave_if(condition: Value, status: Status) -> None:
    with when(condition):
        builder().ret(constant(status).ir)


def _call_snprintf(arguments: list[Any]) -> None:
    module, kind = builder().module, ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 3, True)
    builder().call(
        module.globals.get("snprintf") or ir.Function(module, kind, "snprintf"), arguments
    )
