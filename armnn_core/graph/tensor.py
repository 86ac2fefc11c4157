"""Tensors and their types."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..exceptions import InvalidArgumentException

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

# complex64 only passes through the edges of a network: layers see it as pairs of float32.
DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8".split()))  # noqa: SIM905
_QUANTIZED_DTYPES = frozenset(map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "int64")))


@dataclass(frozen=True, init=False)
class Quantization:
    """`real = (stored - zero_point) * scale`, for a whole tensor or for each index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, *, axis: int | None = None
    ) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            scales = np.asarray(scale, np.float32).ravel()
        zero_points = np.asarray(zero_point, np.int64).ravel()
        bad = scales[~((scales > 0) & np.isfinite(scales))]
        if bad.size:
            raise InvalidArgumentException(
                f"a quantization scale must be positive and finite, not {bad[0]}"
            )
        if not scales.size or zero_points.size not in (1, scales.size):
            raise InvalidArgumentException(
                f"quantization has {scales.size} scales and {zero_points.size} zero points"
            )
        if scales.size > 1 and axis is None:
            raise InvalidArgumentException("quantization with several scales needs an axis")
        vars(self).update(
            scales=tuple(scales.tolist()),
            zero_points=tuple(np.broadcast_to(zero_points, scales.shape).tolist()),
            axis=int(axis) if axis is not None and scales.size > 1 else None,
        )

    @property
    def scale(self) -> float:
        """The one scale of per-tensor quantization."""
        self._require_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """The one zero point of per-tensor quantization."""
        self._require_per_tensor()
        return self.zero_points[0]

    def _require_per_tensor(self) -> None:
        if self.axis is not None:
            raise InvalidArgumentException("quantization is per axis: use scales and zero_points")

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quantization({self.scale:.9g}, {self.zero_point})"
        return f"Quantization(<{len(self.scales)} scales>, axis={self.axis})"


@dataclass(frozen=True, init=False)
class TensorInfo:
    """The type of a tensor.

    Shapes are static inside a network. Only `Model.inputs` and `Model.outputs` may hold `None`,
    for an open dimension.
    """

    shape: Shape
    dtype: DType
    quantization: Quantization | None

    def __init__(
        self,
        shape: Iterable[int | None],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> None:
        try:
            sizes = tuple([None if size is None else operator.index(size) for size in shape])
            dtype = np.dtype(dtype)
        except TypeError as error:
            raise InvalidArgumentException(f"not a shape and a dtype: {error}") from None
        if any(size is not None and size < 0 for size in sizes):
            raise InvalidArgumentException(f"shape {sizes} has a negative dimension")
        if dtype not in DTYPES:
            raise InvalidArgumentException(f"tensors of dtype {dtype} are not supported")
        if quantization is not None:
            _check_quantization(sizes, dtype, quantization)
        vars(self).update(shape=cast(Shape, sizes), dtype=dtype, quantization=quantization)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Iterable[int | None]) -> TensorInfo:
        return TensorInfo(shape, self.dtype, self.quantization)

    def quantize(self, real: ArrayLike) -> Array:
        """Real values as this tensor stores them. Ties go to even, and NaN to the zero point."""
        with np.errstate(all="ignore"):
            if self.quantization is None:
                return np.asarray(real).astype(self.dtype, copy=False)
            scales, zero_points = self._parameters(self.quantization)
            values, reciprocals = np.asarray(real, np.float32), np.float32(1) / scales
            scaled = values * reciprocals
            if np.isinf(reciprocals).any():  # Scales below 3e-39 have none, and so divide.
                scaled = np.where(np.isinf(reciprocals), values / scales, scaled)
            return round_and_saturate(scaled, zero_points, self.dtype)

    def dequantize(self, stored: ArrayLike) -> Array:
        """The real values of `stored`, in float32 if this tensor is quantized."""
        if self.quantization is None:
            return np.asarray(stored)
        scales, zero_points = self._parameters(self.quantization)
        return np.asarray((np.asarray(stored, np.int64) - zero_points).astype(np.float32) * scales)

    def _parameters(self, quantization: Quantization) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against the tensor."""
        axis = quantization.axis
        shape = () if axis is None else (-1,) + (1,) * (self.rank - axis - 1)
        return (
            np.array(quantization.scales, np.float32).reshape(shape),
            np.array(quantization.zero_points, np.int64).reshape(shape),
        )

    def __str__(self) -> str:
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{'quantized ' if self.quantization else ''}{self.dtype}[{sizes}]"


def round_and_saturate(scaled: Array, zero_point: ArrayLike, dtype: DType) -> Array:
    """The last step of all quantization: `clip(round_half_even(scaled) + zero_point)`."""
    limits = np.iinfo(dtype)
    wide = np.float32 if dtype.itemsize < 4 else np.float64
    shifted = np.rint(np.where(np.isnan(scaled), 0, scaled)) + np.asarray(zero_point, wide)
    highest = min(limits.max, 2**63 - 1024)  # The largest int64 that float64 holds.
    return np.asarray(np.clip(shifted, limits.min, highest)).astype(dtype)


def _check_quantization(
    shape: tuple[int | None, ...], dtype: DType, quantization: Quantization
) -> None:
    if dtype not in _QUANTIZED_DTYPES:
        raise InvalidArgumentException(f"a {dtype} tensor cannot be quantized")
    limits = np.iinfo(dtype)
    for zero_point in min(quantization.zero_points), max(quantization.zero_points):
        if not limits.min <= zero_point <= limits.max:
            raise InvalidArgumentException(f"zero point {zero_point} does not fit {dtype}")
    axis, count = quantization.axis, len(quantization.scales)
    if axis is not None and not (0 <= axis < len(shape) and shape[axis] == count):
        raise InvalidArgumentException(f"{count} scales do not fit axis {axis} of shape {shape}")


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a network, equal only to itself.

    A constant holds its read-only `data`, which may be a strided or unaligned view.
    """

    name: str
    info: TensorInfo
    data: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def dtype(self) -> DType:
        return self.info.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self.info.quantization

    def __repr__(self) -> str:
        return f"<{'Tensor' if self.data is None else 'Constant'} {self.name!r} {self.info}>"


def constant(data: ArrayLike, quantization: Quantization | None = None, name: str = "") -> Tensor:
    """A constant tensor that takes `data` over, without a copy."""
    array = np.asarray(data)
    array.flags.writeable = False
    return Tensor(name or "constant", TensorInfo(array.shape, array.dtype, quantization), array)
