"""Tensors of bfloat16, of 8- and 4-bit floats, and of 4- and 2-bit integers.

Layers see their values in float32 or in bytes, so every backend runs them. Rules need know nothing
of this: a node's results are rounded to its type afterwards. A narrow dtype occurs only at the
model's inputs and outputs, in a Bitcast from or to its codes: the bits of each element, as an
unsigned integer.
"""

from collections.abc import Hashable

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import DType, Value, widened

from .emitter import GraphEmitter
from .graph import Narrow
from .narrow_types import BFLOAT16, BY_NAME, NarrowType, codes_of_floats, values_of_codes


class Narrowed(Value):
    """`held` has only values that `kind` has too."""

    def __init__(self, held: Value, kind: NarrowType, stored: Tensor | None = None) -> None:
        super().__init__(held.emitter, held.info)
        assert isinstance(held.emitter, GraphEmitter)
        held.emitter.has_narrow_values = True
        self.held, self.kind = held, kind
        self.stored = stored
        """The bytes of a constant, as the file has them."""

    @property
    def tensor(self) -> Tensor:
        return self.held.tensor

    @property
    def is_constant(self) -> bool:
        return self.held.is_constant

    @property
    def identity(self) -> Hashable:
        return self.held.identity, self.kind


def kind_of(x: object) -> NarrowType | None:
    return x.kind if isinstance(x, Narrowed) else None


def held(x: Value) -> Value:
    return x.held if isinstance(x, Narrowed) else x


def constant_value(emitter: GraphEmitter, data: Tensor | Narrow) -> Value:
    if isinstance(data, Tensor):
        return emitter.wrap(data)
    kind, info, stored = BY_NAME[data.type], data.info, data.stored
    if kind.name in ("bfloat16", "int4", "uint4"):  # The types of large weights.
        return Narrowed(emitter.wrap(widened(kind.name, stored, info, stored.name)), kind, stored)
    codes = unpacked(emitter.wrap(stored), kind.bits).window(0, 0, info.size)
    return from_codes(codes.reshape(*info.shape), kind)


def unpacked(x: Value, bits: int) -> Value:
    """The values in the bytes along the last axis, low bits first."""
    if bits == 8:
        return x
    shifts = x.emitter.constant(np.arange(0, 8, bits, dtype=np.uint8))
    return (x.unsqueeze(-1).apply(layers.ShiftRight(), shifts) & (2**bits - 1)).flatten(x.rank - 1)


def as_type(x: Value, dtype: DType | str) -> Value:
    """The same bytes."""
    return x.apply(layers.Bitcast(TensorInfo(x.shape, dtype)))


def _looked_up(table: object, indices: Value) -> Value:
    return indices.emitter.constant(np.array(table)).take(indices.cast(np.int32), 0)


def from_codes(codes: Value, kind: NarrowType) -> Narrowed:
    if kind is BFLOAT16:
        return Narrowed(as_type(codes.cast(np.uint32) * 2**16, "float32"), kind)
    if kind.held.kind == "f":
        codes = codes if kind.bits == 8 else codes & (2**kind.bits - 1)
        return Narrowed(_looked_up(values_of_codes(kind), codes), kind)
    lowest, highest = kind.limits
    return Narrowed(((codes.cast(kind.held) - lowest) & (highest - lowest)) + lowest, kind)


def to_codes(x: Value, kind: NarrowType, saturate: bool = False, round_mode: str = "up") -> Value:
    if kind.held.kind != "f":
        return (x & (2**kind.bits - 1)).cast(np.uint8)
    if kind is BFLOAT16:
        x = x if kind_of(x) is kind else x.apply(layers.RoundToBfloat16())
    bits = as_type(x, "uint32")
    upper = bits.apply(layers.ShiftRight(), bits.like(16))
    # The last bit says whether any later one is set, which is all that a coarser rounding needs.
    # A NaN stays one that way, too.
    upper = upper | (bits & 0xFFFF).differs(0).cast(np.uint32)
    if kind is BFLOAT16:
        return upper.cast(np.uint16)
    return _looked_up(codes_of_floats(kind, saturate, round_mode), upper)


def rounded(x: Value, kind: NarrowType, saturate: bool = True, round_mode: str = "up") -> Narrowed:
    """`x` has the dtype that holds `kind`. Integers wrap."""
    if kind is BFLOAT16:
        return Narrowed(x.apply(layers.RoundToBfloat16()), kind)
    return from_codes(to_codes(x, kind, saturate, round_mode), kind)


def from_array(x: Value) -> Narrowed:
    """An input whose dtype is narrow."""
    return from_codes(as_type(x, f"u{x.dtype.itemsize}"), BY_NAME[x.dtype.name])


def to_array(x: Value, kind: NarrowType) -> Value:
    return as_type(to_codes(x, kind), kind.dtype)
