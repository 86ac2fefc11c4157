"""Layers that combine the values along some axes."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..graph.tensor import Shape, TensorInfo, with_size
from .descriptor import (
    Descriptor,
    Requantizing,
    real_kind,
    require,
    require_choice,
    require_integers,
)


def _reduced(x: TensorInfo, axes: Shape, keep_dims: bool) -> TensorInfo:
    if keep_dims:
        return x.with_shape(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return x.with_shape(size for axis, size in enumerate(x.shape) if axis not in axes)


def _require_numbers(x: TensorInfo) -> None:
    require(real_kind(x) in "fiu", f"it takes numbers, not {x}")


@dataclass(frozen=True)
class Mean(Requantizing):
    """The mean along `axes`. That of plain integers is truncated."""

    axes: Shape
    _: KW_ONLY
    keep_dims: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_numbers(x)
        return _reduced(x, self.axes, self.keep_dims)


@dataclass(frozen=True)
class Reduce(Requantizing):
    """The "sum", "product", "max" or "min" along `axes`. For bool, max is any and min is all."""

    function: str
    axes: Shape
    _: KW_ONLY
    keep_dims: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_choice("function", self.function, ("sum", "product", "max", "min"))
        if x.dtype != bool or self.function in ("sum", "product"):
            _require_numbers(x)
        return _reduced(x, self.axes, self.keep_dims)

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return self.function in ("sum", "product") and super().can_produce(inferred, wanted)


@dataclass(frozen=True)
class ArgMinMax(Descriptor):
    """The index of the first "min" or "max" along `axis`, as int32 or int64. A NaN wins."""

    function: str
    _: KW_ONLY
    axis: int = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_choice("function", self.function, ("min", "max"))
        require(x.dtype.kind != "c", f"it cannot order {x}")
        require(x.shape[self.axis] > 0, f"axis {self.axis} is empty")
        return TensorInfo(with_size(x.shape, self.axis), np.int32)

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return wanted.dtype == np.int64 and wanted.quantization is None


@dataclass(frozen=True, kw_only=True)
class CumulativeSum(Descriptor):
    """Running sums along `axis`. An `exclusive` one leaves out the element's own value."""

    axis: int = -1
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype.kind in "fiu" and not x.quantization, f"it takes plain numbers, not {x}")
        return x


@dataclass(frozen=True)
class TopK(Descriptor):
    """The `k` largest or smallest values along `axis`, in order, and their int32 indices.

    Among equal values, the lower index comes first.
    """

    k: int
    _: KW_ONLY
    axis: int = -1
    largest: bool = True

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
        _require_numbers(x)
        require_integers("k", (self.k,), 1, 0)
        require(self.k <= x.shape[self.axis], f"k is {self.k}, more than axis {self.axis} of {x}")
        shape = with_size(x.shape, self.axis, self.k)
        return x.with_shape(shape), TensorInfo(shape, np.int32)
