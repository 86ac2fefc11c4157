"""What becomes of a panel's sums for one row. `width` is its columns that are not padding.

The sums come from the stack, so that a long program is not compiled for each of a tile's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Tap
from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.kernels.programs import Code, evaluate
from armnn_neon.kernels.stored import Floats
from armnn_neon.simd import Pointer, Value, Variable, branch, instruction_set, prefetch, when
from armnn_neon.simd.conversions import as_float32, cast


class Output(NamedTuple):
    """In a specialised kernel, sums gain the bias, become `dtype` and go through any program."""

    target: Any
    dtype: np.dtype[Any]
    bias: Any
    code: Code | None
    taps: Sequence[Tap]
    width: Any
    vectors: Vectors

    def prefetch(self, offset: Value) -> None:
        streams = [x.data for x in self.taps if x.data and not (x.per_column or x.single)]
        for stream in self.target, *streams:
            prefetch(stream + offset)

    def store(self, sums: Pointer, first: Value, first_column: Value) -> None:
        for start, lanes in self.vectors.blocks(self.width):
            value, offset, column = (sums + start).load(lanes), first + start, first_column + start
            if self.bias is not None:
                value += as_float32((self.bias + column).load(lanes))
            value = cast(value, self.dtype)
            if self.code is not None:
                inputs = [
                    value if x.data is None else x.read(offset, column, lanes) for x in self.taps
                ]
                value = evaluate(self.code, inputs).splat(lanes)
            (self.target + offset).store(value)


class PlainOutput(NamedTuple):
    """In a general kernel, sums gain any bias and are stored as float32 or float16."""

    target: Floats
    has_bias: Any
    bias: Floats
    width: Any

    def prefetch(self, offset: Value) -> None:
        prefetch(self.target.at(offset).halves)

    def store(self, sums: Pointer, first: Value, first_column: Value) -> None:
        for start, lanes in ladder(instruction_set().lanes, 16).blocks(self.width):
            value, target = Variable((sums + start).load(lanes)), self.target.at(first + start)
            with when(self.has_bias):
                value.value += self.bias.read(first_column + start, lanes)
            for is_single in branch(target.is_single):
                dtype = np.float32 if is_single else np.float16
                target.halves.view(dtype).store(cast(value.value, dtype))
