"""Layers that take int32 or int64 indices as data.

A negative index counts from the end. One that is out of range makes the run raise
`InvalidArgumentException`, on every backend.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..graph.tensor import Shape, TensorInfo, with_size
from .descriptor import (
    Composite,
    Descriptor,
    require,
    require_choice,
    require_equal,
    require_rank,
    require_same_type,
    require_shape,
)


def _check_indices(indices: TensorInfo) -> None:
    require(
        indices.dtype in ("int32", "int64") and not indices.quantization,
        f"indices must be int32 or int64, not {indices}",
    )


def _check_batch(x: TensorInfo, indices: TensorInfo, batch_dims: int, most: int) -> None:
    problem = f"shapes {x.shape} and {indices.shape} do not share {batch_dims} batch axes"
    require(0 <= batch_dims <= most, problem)
    require_equal(x.shape[:batch_dims], indices.shape[:batch_dims], problem)


def _addressed_shape(x: TensorInfo, indices: TensorInfo, batch_dims: int) -> Shape:
    """The shape of all the slices of `x` that the rows of `indices` point at."""
    _check_indices(indices)
    _check_batch(x, indices, batch_dims, indices.rank - 1)
    depth = batch_dims + int(indices.shape[-1])
    require(batch_dims < depth <= x.rank, f"indices {indices.shape} do not fit {x.shape}")
    return indices.shape[:-1] + x.shape[depth:]


def _check_elements(x: TensorInfo, indices: TensorInfo, axis: int) -> None:
    _check_indices(indices)
    require(indices.rank == x.rank, problem := f"indices {indices.shape} do not fit {x.shape}")
    for i in range(x.rank):
        require(i == axis or indices.shape[i] <= x.shape[i], problem)


def _check_updates(x: TensorInfo, updates: TensorInfo, shape: Shape, reduction: str) -> None:
    require_choice("reduction", reduction, ("none", "sum", "product", "max", "min"))
    require_same_type(x, updates)
    require_shape("updates", updates, shape)
    require(
        not x.quantization or reduction not in ("sum", "product"),
        f"it cannot take the {reduction} of quantized values",
    )


@dataclass(frozen=True, kw_only=True)
class Gather(Descriptor):
    """`numpy.take` along `axis`, separately for each index of the first `batch_dims` axes."""

    takes_strings = True

    axis: int = 0
    batch_dims: int = 0

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _check_indices(indices)
        _check_batch(x, indices, self.batch_dims, min(self.axis, indices.rank))
        taken = indices.shape[self.batch_dims :]
        return x.with_shape((*x.shape[: self.axis], *taken, *x.shape[self.axis + 1 :]))


@dataclass(frozen=True, kw_only=True)
class WeightedGather(Composite):
    """Interpolates floats along `axis`, by indices and weights of shape [outputs, taps].

    For axis 0, `output[i] = sum(weights[i, tap] * x[indices[i, tap]])`.
    """

    axis: int = 0

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2)

    def infer(self, x: TensorInfo, indices: TensorInfo, weights: TensorInfo) -> TensorInfo:
        require(x.dtype.kind == "f", f"it cannot interpolate {x}")
        _check_indices(indices)
        require_rank("indices", indices, 2)
        require_same_type(x, weights)
        require_shape("weights", weights, indices.shape)
        return x.with_shape(with_size(x.shape, self.axis, indices.shape[0]))


@dataclass(frozen=True, kw_only=True)
class GatherNd(Descriptor):
    """Each row of `indices` addresses a slice of `x`, after `batch_dims` shared axes."""

    takes_strings = True

    batch_dims: int = 0

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        return x.with_shape(_addressed_shape(x, indices, self.batch_dims))


@dataclass(frozen=True, kw_only=True)
class GatherElements(Descriptor):
    """`output[i, j] = x[indices[i, j], j]` for axis 0, and likewise for any axis and rank."""

    takes_strings = True

    axis: int = 0

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _check_elements(x, indices, self.axis)
        return x.with_shape(indices.shape)


@dataclass(frozen=True, kw_only=True)
class ScatterNd(Descriptor):
    """A copy of `x` with `updates` where GatherNd would read, applied in order.

    `reduction` combines them with what is there: "none" (replace), "sum", "product", "max", "min".
    """

    takes_strings = True

    reduction: str = "none"

    def infer(self, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
        _check_updates(x, updates, _addressed_shape(x, indices, 0), self.reduction)
        return x


@dataclass(frozen=True, kw_only=True)
class ScatterElements(Descriptor):
    """As ScatterNd, with `updates` where GatherElements would read."""

    takes_strings = True

    axis: int = 0
    reduction: str = "none"

    def infer(self, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
        _check_elements(x, indices, self.axis)
        _check_updates(x, updates, indices.shape, self.reduction)
        return x
