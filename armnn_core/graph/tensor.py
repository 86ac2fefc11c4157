"""Tensors and their types."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..exceptions import InvalidArgumentException
from .expressions import Expression
from .scope import holds
from .sizes import is_open
from .weights import SMALL_BYTES, View

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

STRING = np.dtype(object)
"""Each element is a `str`. Bytes that are not UTF-8 are held as "surrogateescape" holds them."""
# complex64 only passes through the edges of a network: layers see it as pairs of float32.
DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 O".split()))  # noqa: SIM905
# NumPy takes microseconds for a name.
_DTYPE_NAMES = {dtype: dtype.name for dtype in DTYPES} | {STRING: "string"}
_QUANTIZED_DTYPES = frozenset(map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "int64")))


@dataclass(frozen=True)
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
            zero_points=tuple(zero_points.tolist() * (scales.size // zero_points.size)),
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


@dataclass(frozen=True)
class TensorInfo:
    """The type of a tensor.

    Only `Model.inputs` and `Model.outputs` may hold `None`, for an open dimension. A backend that
    takes open sizes sees expressions in their place; everybody else sees plain integers.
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
            sizes = tuple([size if type(size) is int else _as_size(size) for size in shape])
            dtype = np.dtype(dtype)
        except TypeError as error:
            raise InvalidArgumentException(f"not a shape and a dtype: {error}") from None
        for size in sizes:
            if size is None or (fits := size >= 0) is True:
                continue
            if not holds(fits, problem := f"shape {sizes} has a negative dimension"):
                raise InvalidArgumentException(problem)
        if dtype not in DTYPES and not is_narrow(dtype):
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
        sizes = ",".join([str(size) if type(size) is int else "?" for size in self.shape])
        name = _DTYPE_NAMES.get(self.dtype) or self.dtype.name
        return f"{'quantized ' if self.quantization else ''}{name}[{sizes}]"


def is_narrow(dtype: DType) -> bool:
    """Whether it is one of `ml_dtypes`, such as bfloat16. No layer but Bitcast takes those."""
    return dtype.type.__module__ == "ml_dtypes"


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in the place of `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _as_size(size: Any) -> Any:
    return size if size is None or isinstance(size, Expression) else operator.index(size)


def alike(a: TensorInfo, b: TensorInfo) -> bool:
    """Whether two types are the same but for how their open sizes are spelled."""
    return a == b or (
        (a.rank, a.dtype, a.quantization) == (b.rank, b.dtype, b.quantization)
        and all(m == n or is_open(m, n) for m, n in zip(a.shape, b.shape))
    )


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


class _DataOfView:
    """`Tensor.data` for a large constant. Other tensors have the attribute itself."""

    def __get__(self, tensor: Tensor | None, _: object) -> Array | None:
        return None if tensor is None else vars(tensor)["view"].array()


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a network, equal only to itself.

    A constant has read-only `data`, which may be a strided or unaligned view. Reading it can be
    slow, if a backend has packed the values and they must be unpacked: `is_constant` is not.
    """

    name: str
    info: TensorInfo
    data: Array | None = cast(None, _DataOfView())  # noqa: RUF009

    def __init__(self, name: str, info: TensorInfo, data: Array | None = None) -> None:
        if not isinstance(data, np.ndarray):
            vars(self).update(name=name, info=info, data=data)
        elif data.nbytes > SMALL_BYTES and data.dtype != STRING:
            vars(self).update(name=name, info=info, view=View.of(data))
        else:  # A small part of a weight must not keep all of it in memory.
            vars(self).update(name=name, info=info, data=_detached(data))

    @property
    def is_constant(self) -> bool:
        return vars(self).get("data", True) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.name, self.info, self.data)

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
        return f"<{'Constant' if self.is_constant else 'Tensor'} {self.name!r} {self.info}>"


def _detached(data: Array) -> Array:
    if data.base is None or not View.find(data):
        return data
    (copy := data.copy()).flags.writeable = False
    return copy


def content_of(array: Array) -> Hashable:
    """The same for arrays with the same elements. The bytes of strings would be their addresses."""
    return tuple(array.flat) if array.dtype == STRING else array.tobytes()


def view_of(tensor: Tensor) -> View | None:
    """Where the values of a large constant lie."""
    return vars(tensor).get("view")


def viewing(name: str, info: TensorInfo, view: View) -> Tensor:
    """A constant that shows `view`, made without reading it."""
    vars(tensor := object.__new__(Tensor)).update(name=name, info=info, view=view)
    return tensor


def retyped(tensor: Tensor, info: TensorInfo) -> Tensor:
    """A constant with another quantization, made without reading it."""
    if view := view_of(tensor):
        return viewing(tensor.name, info, view)
    return Tensor(tensor.name, info, tensor.data)


def constant(data: ArrayLike, quantization: Quantization | None = None, name: str = "") -> Tensor:
    """A constant tensor that takes `data` over, without a copy."""
    array = np.asarray(data)
    if array.dtype.kind == "U":
        array = np.asarray(data, STRING) if isinstance(data, list | str) else array.astype(STRING)
    array.flags.writeable = False
    return Tensor(name or "constant", TensorInfo(array.shape, array.dtype, quantization), array)
