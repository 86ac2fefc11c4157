"""Tensors whose dtype is one of a few, which a kernel learns as it runs."""

from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.arguments import Known
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.simd import Operand, Value, Variable, branch, constant, select
from armnn_neon.simd.conversions import as_float32


class Indices(NamedTuple):
    """int32 or int64 values."""

    data: Any
    is_wide: Any

    @classmethod
    def of(cls, buffer: Buffer) -> "Indices":
        return cls(buffer.view(np.int32), np.bool_(buffer.dtype.itemsize == 8))

    def read(self, offset: Operand) -> Value:
        index = Variable(constant(0))
        for is_wide in branch(self.is_wide):
            index.value = (self.data.view(np.int64) if is_wide else self.data)[offset].to(np.int64)
        return index.value

    def write(self, offset: Operand, indices: Value) -> None:
        for is_wide in branch(self.is_wide):
            data = self.data.view(np.int64) if is_wide else self.data
            (data + offset).store(indices.to(data.dtype))


class Floats(NamedTuple):
    """float32, float16, or bfloat16 as uint16."""

    halves: Any
    is_single: Any
    is_brain: Any

    @classmethod
    def of(cls, buffer: Buffer) -> "Floats":
        dtype = buffer.dtype
        return cls(buffer.view(np.uint16), Known(dtype.itemsize == 4), Known(dtype.kind == "u"))

    def at(self, offset: Operand) -> "Floats":
        return self._replace(halves=self.halves + offset * select(self.is_single, 2, 1))

    def read(self, offset: Operand, lanes: int = 1) -> Value:
        """As float32."""
        halves, values = self.at(offset).halves, Variable(constant(0, np.float32, lanes))
        for is_single in branch(self.is_single):
            if is_single:
                values.value = halves.view(np.float32).load(lanes)
                continue
            for is_brain in branch(self.is_brain):
                stored = halves if is_brain else halves.view(np.float16)
                values.value = as_float32(stored.load(lanes))
        return values.value
