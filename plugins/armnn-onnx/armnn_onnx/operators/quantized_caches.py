"""The caches of GroupQueryAttention, which may hold integers of 8 or 4 bits.

Attention works on the levels, as floats. The scale of the keys goes into the queries, and that of
the values into the result.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import DType, Value

from ..call import Call
from ..narrowed import unpacked
from .heads import repeated

_NIBBLE_ZERO = 8


class CacheFormat(NamedTuple):
    """That of the keys, or of the values."""

    dtype: DType
    scale: Value | None = None
    """One number, or [key heads, depth]. None for a cache of floats."""
    bits: int = 0

    @classmethod
    def of(cls, call: Call, part: str, scale: Value | None, new: Value) -> CacheFormat:
        """`part` is "k" or "v", and `new` is [B, S, key heads, depth]."""
        kind = call.choice(f"{part}_quant_type", ("NONE", "PER_TENSOR", "PER_CHANNEL"))
        bits = call.integer("kv_cache_bit_width", 0)
        call.require(bool(scale) == (kind != "NONE"), f"{part}_scale goes with {part}_quant_type")
        if scale is None:
            return cls(new.dtype)
        call.require(bits in (4, 8), f"kv_cache_bit_width is {bits}; it must be 4 or 8")
        call.require(bits == 8 or sizes.equal(new.shape[3] % 2, 0), "4 bits need an even head size")
        shape = () if kind == "PER_TENSOR" else new.shape[2:]
        fits = sizes.equal(scale.size, shape[0] * shape[1] if shape else 1)
        call.require(fits, f"{part}_scale {scale.shape} does not fit {kind}")
        return cls(new.dtype, scale.reshape(*shape).cast(np.float32), bits)

    def levels(self, call: Call, stored: Value) -> Value:
        if self.scale is None:
            return stored
        wanted = "int8" if self.bits == 8 else "uint8"
        call.require(stored.dtype == wanted, f"a cache of {self.bits} bits must be {wanted}")
        levels = unpacked(stored, self.bits).cast(self.dtype)
        return levels - _NIBBLE_ZERO if self.bits == 4 else levels

    def rounded(self, new: Value) -> Value:
        """The levels of new positions. As in ONNX Runtime, attention reads them rounded."""
        if self.scale is None:
            return new
        levels = (new.widened() * self.scale.equals(0).select(1, 1 / self.scale)).round()
        return levels.clamp(-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1).cast(self.dtype)

    def stored(self, levels: Value) -> Value:
        if self.scale is None:
            return levels
        if self.bits == 8:
            return levels.cast(np.int8)
        low, high = (levels.part(3, first, None, 2) + _NIBBLE_ZERO for first in (0, 1))
        return (low + 16 * high).cast(np.uint8)

    def scaled(self, x: Value) -> Value:
        """`x` [B, S, heads, depth] times the scale of each head's cache."""
        if self.scale is None:
            return x
        scale = repeated(self.scale, 0, x.shape[2]) if self.scale.rank else self.scale
        return (x.widened() * scale).cast(x.dtype)
