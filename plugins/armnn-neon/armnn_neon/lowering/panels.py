"""Weights, rearranged into the panels that kernels read. The panels are their only copy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Tensor
from armnn_core.backend import Array, weight_bytes
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.kernels.panels import Format, Panels, panel_columns
from armnn_neon.kernels.stored import Floats
from armnn_neon.lowering.packing import copy_transposed
from armnn_neon.lowering.sharing import shared
from armnn_neon.lowering.threads import in_parts
from armnn_neon.simd import instruction_set
from armnn_neon.simd.conversions import converts_float16
from armnn_neon.simd.packed import stored_shift

_SIGN = np.uint8(0x80)
_HALVES = np.dtype([("low", np.uint16), ("high", np.uint16)])
BFLOAT16 = np.dtype(np.uint16)
_CACHED_ELEMENTS = 1 << 16


@dataclass(eq=False, kw_only=True)
class _Interleaved(Storage):
    """A matrix as [panel][element][row of the panel]."""

    dtype: np.dtype[Any]
    rows: int

    @classmethod
    def of(cls, matrix: Array, dtype: np.dtype[Any] | None) -> "_Interleaved":
        dtype = matrix.dtype if dtype is None else dtype
        (rows, length), width = matrix.shape, panel_columns()
        content = weight_bytes(-(-rows // width) * width * length * dtype.itemsize)
        panels = content.view(dtype).reshape(-1, length, width).swapaxes(1, 2)
        whole = matrix[: rows - rows % width].reshape(-1, width, length)
        ends = panels[: len(whole)].swapaxes(1, 2), whole.swapaxes(1, 2)
        in_parts(lambda part: copy_transposed(*(x[part] for x in ends)), len(whole), content.nbytes)
        panels[-1, :rows] = matrix[-width:]
        return cls(content.nbytes, content, dtype=dtype, rows=rows)

    def matrix(self) -> Array:
        width = panel_columns()
        values = np.asarray(self.content).view(self.dtype)
        panels = values.reshape(-(-self.rows // width), -1, width).swapaxes(1, 2)
        matrix = np.empty((len(panels) * width, panels.shape[2]), self.dtype)
        matrix.reshape(panels.shape)[...] = panels
        matrix[: self.rows][-width:] = panels[-1, : self.rows]
        return matrix[: self.rows]


def block_panels(bits: int, weights: Tensor, scales: Tensor, zero_points: Tensor) -> Panels:
    """The panels of a layer's constants. Layers that have the same constants share them."""
    columns, blocks, nbytes = weights.shape
    size = nbytes * 8 // bits
    span = _span(bits, size)
    spans = -(-size // span)
    words = _words(weights, spans * span * bits // 8, np.int8 if stored_shift(bits) else np.uint8)
    several = spans if spans > 1 else None
    zeros = _zero_points(zero_points)
    return Panels(
        words, Floats.of(_scales(scales)), zeros, columns, blocks, several, Format(bits, span)
    )


def float_panels(weights: Tensor, stored: np.dtype[Any]) -> Panels:
    """The panels of float weights, in a dtype that holds them exactly."""
    (columns, depth), dtype = weights.shape, weights.dtype
    span = max(8, instruction_set().lanes)

    def arrange(values: Array) -> Array:
        values = _halves(values, stored)
        return np.pad(values, [(0, 0), (0, -depth % span)]) if depth % span else values

    restore = partial(_widened, dtype=dtype, length=depth)
    words = _interleaved(weights, "floats", arrange, restore, stored)
    form = Format(8 * stored.itemsize, span)
    return Panels(words, None, None, columns, 1, -(-depth // span), form)


def narrowest_dtype(values: Array) -> np.dtype[Any]:
    """What holds a matrix of floats exactly. A model trained in 16 bits is often saved in 32."""
    if values.dtype == np.float16:
        return values.dtype
    if values.dtype == np.float32:
        for rows in values[:1], values:  # Nearly always, the first row says no.
            if (dtype := _narrowest_of_float32(rows)) == np.float32:
                break
        return dtype
    return np.dtype(np.float32)


def _narrowest_of_float32(values: Array) -> np.dtype[Any]:
    used_bits = np.bitwise_or.reduce(values.view(np.uint32), None)
    if not used_bits & 0xFFFF:
        return BFLOAT16
    if not used_bits & 0x1FFF and converts_float16():  # A float16 has 13 bits fewer.
        step = max(_CACHED_ELEMENTS // values[0].size, 1)
        if all(_has_float16_range(values[i : i + step]) for i in range(0, len(values), step)):
            return np.dtype(np.float16)
    return np.dtype(np.float32)


def _has_float16_range(values: Array) -> bool:
    """Whether all are multiples of the least float16, up to the greatest. A cast is far slower."""
    half = np.finfo(np.float16)
    if not np.abs(values).max() <= half.max:
        return False
    multiples = values / np.float32(half.smallest_subnormal)
    return bool((np.rint(multiples) == multiples).all())


def _halves(values: Array, stored: np.dtype[Any]) -> Array:
    """Floats as what a cast turns into `stored`: a bfloat16 is the upper half of a float32."""
    return values.view(_HALVES)["high"] if stored == BFLOAT16 else values


def _widened(values: Array, dtype: np.dtype[Any], length: int | None = None) -> Array:
    values = values[:, :length]
    if values.dtype == BFLOAT16:
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    return np.asarray(values, dtype)


def _span(bits: int, block_size: int) -> int:
    """The longest that pads a block by at most an eighth. A span's sum is scaled as a whole."""
    longest = (32,) if bits == 4 else (64, 32)
    return next((span for span in longest if -block_size % span <= block_size // 8), 16)


def _interleaved(
    x: Tensor,
    role: Hashable,
    arrange: Callable[[Array], Array],
    restore: Callable[[Array], Array] | None,
    dtype: np.dtype[Any] | None = None,
) -> Buffer:
    storage = shared(
        lambda: _Interleaved.of(arrange(np.asarray(x.data)), dtype),
        x,
        key=("CpuAcc panels", role),
        restore=restore and partial(_restored, restore),
    )
    return Buffer(storage, storage.dtype)


def _restored(from_matrix: Callable[[Array], Array], storage: _Interleaved) -> Array:
    return from_matrix(storage.matrix())


def _recoded(values: Array, dtype: DTypeLike) -> Array:
    """Bytes as int8 or as uint8, where the same level is 128 more."""
    return values if values.dtype == dtype else (values.view(np.uint8) ^ _SIGN).view(dtype)


def _words(weights: Tensor, padded: int, stored: DTypeLike) -> Buffer:
    columns, _, nbytes = weights.shape

    def arrange(values: Array) -> Array:
        if padded > nbytes:
            values = np.pad(values, [(0, 0), (0, 0), (0, padded - nbytes)])
        return np.ascontiguousarray(_recoded(values, stored)).reshape(columns, -1).view(np.uint32)

    restore = partial(_from_words, weights.shape, weights.dtype, stored)
    return _interleaved(weights, ("words", padded, np.dtype(stored).name), arrange, restore)


def _from_words(shape: tuple[int, ...], dtype: DTypeLike, stored: DTypeLike, words: Array) -> Array:
    return _recoded(words.view(stored).reshape(*shape[:2], -1)[..., : shape[2]], dtype)


def _scales(scales: Tensor) -> Buffer:
    dtype = scales.dtype
    restore = None if dtype == np.float64 else partial(_widened, dtype=dtype)

    def arrange(values: Array) -> Array:
        stored = narrowest_dtype(values)
        return np.asarray(_halves(values, stored), stored)

    return _interleaved(scales, "scales", arrange, restore)


def _zero_points(zero_points: Tensor) -> Buffer | np.int32:
    values, dtype = np.asarray(zero_points.data), zero_points.dtype
    if not any(values.strides) or values.min() == values.max():
        return np.int32(_recoded(values[:1, :1], np.uint8).item())
    arrange, restore = (partial(_recoded, dtype=x) for x in (np.dtype(np.uint8), dtype))
    return _interleaved(zero_points, "zero points", arrange, restore)
