"""Layers that move values without changing them, so outputs keep the input's quantization."""

import math
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from ..graph.sizes import ceil_divide, equal, is_open, maximum, minimum, select
from ..graph.tensor import STRING, Shape, TensorInfo, with_size
from .descriptor import (
    Descriptor,
    require,
    require_choice,
    require_equal,
    require_integers,
    require_pairs,
    require_same_type,
)
from .window import Padding


@dataclass(frozen=True)
class Reshape(Descriptor):
    """The same values in another `shape`, of which one size may be -1."""

    takes_strings = True

    shape: Shape

    def resolve(self, inputs: Sequence[TensorInfo]) -> Self:
        if self.shape.count(-1) != 1 or 0 in self.shape:
            return self
        missing = inputs[0].size // -math.prod(self.shape)
        return replace(self, shape=with_size(self.shape, self.shape.index(-1), missing))

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(equal(math.prod(self.shape), x.size), f"shape {x.shape} cannot become {self.shape}")
        return x.with_shape(self.shape)


@dataclass(frozen=True)
class Bitcast(Descriptor):
    """The same bytes as another type, which may differ in shape, dtype and quantization."""

    per_axis_inputs = (0,)

    info: TensorInfo

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(equal(x.nbytes, self.info.nbytes), f"{x} and {self.info} differ in size")
        require(self.info.dtype != bool or x.dtype == bool, f"the bytes of {x} are not bool")
        require(self.info.dtype != STRING, f"the bytes of {x} are not strings")
        return self.info


@dataclass(frozen=True)
class Permute(Descriptor):
    """Output axis `i` is input axis `order[i]`, as in `numpy.transpose`."""

    takes_strings = True

    order: Shape

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_integers("order", self.order, x.rank, 0)
        require(
            sorted(self.order) == list(range(x.rank)),
            f"order {self.order} is not a permutation of {x.rank} axes",
        )
        return x.with_shape(x.shape[axis] for axis in self.order)


@dataclass(frozen=True)
class StridedSlice(Descriptor):
    """`output[i] = x[begin + i * strides]` for each index `i` of `shape`."""

    takes_strings = True

    begin: Shape
    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, shape: Shape, *slices: slice) -> Self:
        """The layer that does `x[slices]` to a tensor of `shape`, by Python's rules."""
        require(len(slices) <= len(shape), f"{len(slices)} slices do not fit shape {shape}")
        require(all(part.step != 0 for part in slices), "a stride must not be 0")
        parts = [*slices, *[slice(None)] * (len(shape) - len(slices))]
        runs = list(map(_run_of, shape, parts))
        return cls(*(tuple(run[field] for run in runs) for field in range(3)))

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_integers("begin", self.begin, x.rank, 0)
        require_integers("shape", self.shape, x.rank, 0)
        require_integers("strides", self.strides, x.rank, -(2**31))
        for size, first, count, stride in zip(x.shape, self.begin, self.shape, self.strides):
            require(stride, "a stride must not be 0")
            last = first + (count - 1) * stride
            require(
                equal(count, 0) | ((first < size) & (last >= 0) & (last < size)),
                f"{count} steps of {stride} from {first} leave an axis of size {size}",
            )
        return x.with_shape(self.shape)


def _run_of(size: int, part: slice) -> tuple[int, int, int]:
    """The first index, the count and the stride of `range(size)[part]`."""
    step = 1 if part.step is None else operator.index(part.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(index: Any, default: int) -> int:
        if index is None:
            return default
        if not is_open(index):  # Exporters write "to the end" as a huge number.
            index = operator.index(index)
            if abs(index) >= 2**31 - 1:
                return high if index > 0 else low
        return select(index < 0, maximum(index + size, low), minimum(index, high))

    first = clamped(part.start, low if step > 0 else high)
    stop = clamped(part.stop, high if step > 0 else low)
    count = maximum(ceil_divide(stop - first if step > 0 else first - stop, abs(step)), 0)
    return 0 if count == 0 else maximum(first, 0), count, 1 if count in (0, 1) else step


@dataclass(frozen=True, kw_only=True)
class Merger(Descriptor):
    """Concatenation along `axis`."""

    takes_strings = True

    axis: int = -1

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        require_same_type(first, *others)
        for other in others:
            problem = f"shapes {first.shape} and {other.shape} do not join along axis {self.axis}"
            require(other.rank == first.rank, problem)
            require_equal(
                with_size(other.shape, self.axis), with_size(first.shape, self.axis), problem
            )
        total = sum(x.shape[self.axis] for x in (first, *others))
        return first.with_shape(with_size(first.shape, self.axis, total))


@dataclass(frozen=True)
class Splitter(Descriptor):
    """One output for each of `sizes`, cut along `axis`."""

    takes_strings = True

    sizes: Shape
    _: KW_ONLY
    axis: int = -1

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        require(
            self.sizes and equal(sum(self.sizes), x.shape[self.axis]),
            f"sizes {self.sizes} do not add up to axis {self.axis} of {x.shape}",
        )
        return tuple(x.with_shape(with_size(x.shape, self.axis, size)) for size in self.sizes)


@dataclass(frozen=True)
class BroadcastTo(Descriptor):
    """The input repeated to `shape`, as `numpy.broadcast_to` does."""

    takes_strings = True

    shape: Shape

    def infer(self, x: TensorInfo) -> TensorInfo:
        problem = f"shape {x.shape} does not broadcast to {self.shape}"
        require(x.rank <= len(self.shape), problem)
        for size, wanted in zip(x.shape[::-1], self.shape[::-1]):
            require(equal(size, 1) | equal(size, wanted), problem)
        return x.with_shape(self.shape)


@dataclass(frozen=True)
class Pad(Descriptor):
    """Borders on every axis, with the modes of `numpy.pad`.

    Mode "constant" fills them with a second input of one element, or else with real zeros or
    empty strings. "reflect", "symmetric" and "wrap" may cross the input once.
    """

    takes_strings = True

    padding: Padding
    _: KW_ONLY
    mode: str = "constant"

    def infer(self, x: TensorInfo, value: TensorInfo | None = None) -> TensorInfo:
        require_choice("mode", self.mode, ("constant", "edge", "reflect", "symmetric", "wrap"))
        require_pairs("padding", self.padding, x.rank)
        if value:
            require(self.mode == "constant", f'mode "{self.mode}" takes no value')
            require(value.size == 1, f"the value must be one element, not {value}")
            require_same_type(x, value)
        for size, pair in zip(x.shape, self.padding):
            if self.mode != "constant" and pair != (0, 0):
                most = maximum(*pair)
                needed = 1 if self.mode == "edge" else most + (self.mode == "reflect")
                require(
                    equal(most, 0) | (size >= needed),
                    f'padding {pair} in mode "{self.mode}" is too much for an axis of size {size}',
                )
        return x.with_shape(size + sum(pair) for size, pair in zip(x.shape, self.padding))


def _check_blocks(x: TensorInfo, block_shape: Shape, field: str, pairs: Padding) -> None:
    require_integers("block_shape", block_shape, len(pairs), 1)
    require_pairs(field, pairs, len(block_shape))
    require(len(block_shape) < x.rank, f"block_shape {block_shape} does not fit {x.shape}")


@dataclass(frozen=True)
class SpaceToBatchNd(Descriptor):
    """Pads the axes after the first with real zeros, and moves each block offset to the batch."""

    block_shape: Shape
    padding: Padding

    def infer(self, x: TensorInfo) -> TensorInfo:
        _check_blocks(x, self.block_shape, "padding", self.padding)
        padded = [size + sum(pair) for size, pair in zip(x.shape[1:], self.padding)]
        require_equal(
            [size % block for size, block in zip(padded, self.block_shape)],
            [0] * len(padded),
            f"block_shape {self.block_shape} does not divide the padded sizes {padded}",
        )
        sizes = [size // block for size, block in zip(padded, self.block_shape)]
        batch = x.shape[0] * math.prod(self.block_shape)
        return x.with_shape((batch, *sizes, *x.shape[1 + len(sizes) :]))


@dataclass(frozen=True)
class BatchToSpaceNd(Descriptor):
    """The inverse of SpaceToBatchNd."""

    block_shape: Shape
    crops: Padding

    def infer(self, x: TensorInfo) -> TensorInfo:
        _check_blocks(x, self.block_shape, "crops", self.crops)
        batch, rest = divmod(x.shape[0], math.prod(self.block_shape))
        require(
            equal(rest, 0),
            f"block_shape {self.block_shape} does not divide a batch of {x.shape[0]}",
        )
        axes = zip(x.shape[1:], self.block_shape, self.crops)
        sizes = [size * block - sum(pair) for size, block, pair in axes]
        return x.with_shape((batch, *sizes, *x.shape[1 + len(sizes) :]))
