"""Convolutions and matrix products: the layers that accumulate.

Their operands are all of one plain dtype, or all quantized. A quantized layer sums
`(x - x's zero point) * (weight - its zero point)` and a bias of plain integers exactly, in int32
(int64 for a 16-bit input), and then requantizes. With `dtype=int32` and no quantization, the
output is that sum itself. Weights may be quantized per output channel.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from ..graph.sizes import equal, maximum, minimum
from ..graph.tensor import Shape, TensorInfo
from .descriptor import (
    Requantizing,
    broadcast_shapes,
    require,
    require_equal,
    require_integers,
    require_pairs,
    require_rank,
    require_same_type,
    require_shape,
)
from .window import NO_PADDING, SAME, Padding, same_padding, window_positions

MAX_PADDED_ELEMENTS = 2**31 - 1


def _is_affordable(padded: int, needed: int) -> bool:
    """Backends allocate padded images, so a large one must be near the size of real tensors."""
    return padded <= minimum(maximum(2**26, 64 * needed), MAX_PADDED_ELEMENTS)


@dataclass(frozen=True)
class Product(Requantizing):
    """A layer that sums products."""

    per_axis_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    bfloat16: bool = field(default=False, kw_only=True, repr=False)
    """A backend may round both float32 operands to bfloat16, and need not. Sums stay float32."""
    float16_sums: bool = field(default=False, kw_only=True, repr=False)
    """A backend may round the partial sums of float16 operands to float16, and need not."""

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2) if self.bfloat16 or self.float16_sums else (1, 0)

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        if wanted.quantization is None and inferred.quantization is not None:
            return wanted.dtype == np.int32 and inferred.dtype.itemsize == 1
        return super().can_produce(inferred, wanted)


def _check_operands(
    x: TensorInfo, weights: TensorInfo, channel_axis: int, bias: TensorInfo | None
) -> None:
    if bias:
        require_shape("bias", bias, (weights.shape[channel_axis],))
    if x.quantization is None:
        require(x.dtype.kind in "fiu", f"it cannot multiply {x}")
        require_same_type(x, weights, bias or x)
        return
    require(x.dtype in ("int8", "uint8", "int16"), f"it cannot multiply {x}")
    require(
        weights.quantization and weights.dtype in ("int8", "uint8", x.dtype),
        f"a quantized input needs quantized 8-bit weights, not {weights}",
    )
    require(
        weights.quantization and weights.quantization.axis in (None, channel_axis),
        f"weights may be quantized per tensor or along axis {channel_axis} only",
    )
    accumulators = ("int32", "int64") if x.dtype == np.int16 else ("int32",)
    require(not bias or bias.dtype in accumulators, f"the bias must be int32, not {bias}")


@dataclass(frozen=True, kw_only=True)
class Convolution(Product):
    """A product over a sliding window. Padding stands for real zeros."""

    kernel_axes: ClassVar[slice] = slice(1, -1)

    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Padding = NO_PADDING

    def resolve(self, inputs: Sequence[TensorInfo]) -> Self:
        if self.padding != SAME:
            return self
        sizes, kernel = inputs[0].shape[1:-1], inputs[1].shape[self.kernel_axes]
        return replace(self, padding=same_padding(sizes, kernel, self.strides, self.dilations))

    def _output(self, x: TensorInfo, weights: TensorInfo, channels: int) -> TensorInfo:
        sizes, kernel = x.shape[1:-1], weights.shape[self.kernel_axes]
        positions = window_positions(sizes, kernel, self.strides, self.dilations, self.padding)
        padded = math.prod(size + sum(pair) for size, pair in zip(sizes, self.padding))
        planes = x.shape[0] * x.shape[-1]
        require(
            _is_affordable(planes * padded, x.size + planes * math.prod(positions)),
            f"padding {self.padding} makes the input too large",
        )
        return x.with_shape((x.shape[0], *positions, channels))


def _check_groups(x: TensorInfo, weights: TensorInfo, groups: int) -> None:
    require_integers("groups", (groups,), 1, 1)
    require(
        equal(x.shape[-1], weights.shape[-1] * groups) & equal(weights.shape[0] % groups, 0),
        f"weights {weights.shape} in {groups} group(s) do not fit {x.shape[-1]} input channels",
    )


@dataclass(frozen=True, kw_only=True)
class Convolution2d(Convolution):
    """x [N, H, W, C], weights [O, KH, KW, C / groups] and bias [O] give [N, OH, OW, O]."""

    groups: int = 1

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank("input", x, 4)
        require_rank("weights", weights, 4)
        _check_groups(x, weights, self.groups)
        _check_operands(x, weights, 0, bias)
        return self._output(x, weights, weights.shape[0])


class DepthwiseConvolution(Convolution):
    """x [N, H, W, C], weights [KH, KW, C * M] and bias [C * M] give [N, OH, OW, C * M].

    Output channel `c * M + m` reads input channel `c`.
    """

    kernel_axes = slice(0, 2)

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank("input", x, 4)
        require_rank("weights", weights, 3)
        require(
            (channels := int(x.shape[3])) and equal(weights.shape[2] % channels, 0),
            f"weights {weights.shape} do not fit {x.shape[3]} input channels",
        )
        _check_operands(x, weights, 2, bias)
        return self._output(x, weights, weights.shape[2])


@dataclass(frozen=True, kw_only=True)
class Convolution3d(Convolution):
    """x [N, D, H, W, C], weights [O, KD, KH, KW, C] and bias [O] give [N, OD, OH, OW, O]."""

    strides: Shape = (1, 1, 1)
    dilations: Shape = (1, 1, 1)
    padding: Padding = ((0, 0),) * 3

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank("input", x, 5)
        require_rank("weights", weights, 5)
        _check_groups(x, weights, 1)
        _check_operands(x, weights, 0, bias)
        return self._output(x, weights, weights.shape[0])


@dataclass(frozen=True, kw_only=True)
class TransposeConvolution2d(Product):
    """x [N, H, W, C], weights [O, KH, KW, C / groups] and bias [O] give [N, OH, OW, O].

    Pixel `i` adds to pixel `i * stride + tap * dilation` of the full result, from which `crops`
    are cut. A negative crop adds pixels that hold only the bias.
    """

    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    crops: Padding = NO_PADDING
    groups: int = 1

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank("input", x, 4)
        require_rank("weights", weights, 4)
        require_integers("the input's size", x.shape[1:3], 2, 1)
        require_integers("the window", weights.shape[1:3], 2, 1)
        require_integers("strides", self.strides, 2, 1)
        require_integers("dilations", self.dilations, 2, 1)
        require_pairs("crops", self.crops, 2, -(2**31))
        _check_groups(x, weights, self.groups)
        _check_operands(x, weights, 0, bias)
        axes = zip(x.shape[1:3], weights.shape[1:3], self.strides, self.dilations)
        full = [(size - 1) * step + (taps - 1) * gap + 1 for size, taps, step, gap in axes]
        sizes = [size - sum(pair) for size, pair in zip(full, self.crops)]
        planes = x.shape[0] * weights.shape[0]
        require(
            _is_affordable(planes * math.prod(full), x.size + planes * math.prod(sizes)),
            f"strides {self.strides} and dilations {self.dilations} make the result too large",
        )
        for size, pair in zip(full, self.crops):
            problem = f"crops {self.crops} leave nothing of {tuple(full)}"
            require(maximum(*pair, sum(pair)) < size, problem)
        return x.with_shape((x.shape[0], *sizes, weights.shape[0]))


class FullyConnected(Product):
    """x [..., K], weights [N, K] and bias [N] give [..., N]."""

    def infer(
        self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        require_rank("weights", weights, 2)
        require_equal(
            x.shape[-1:], weights.shape[1:], f"weights {weights.shape} do not fit input {x.shape}"
        )
        _check_operands(x, weights, 0, bias)
        return x.with_shape((*x.shape[:-1], weights.shape[0]))


@dataclass(frozen=True)
class BatchMatMul(Product):
    """a [..., M, K] and b [..., K, N] give [..., M, N]. The leading axes broadcast.

    With `transpose_b`, b is [..., N, K].
    """

    per_axis_inputs = (1,)

    _: KW_ONLY
    transpose_b: bool = False

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        require(min(a.rank, b.rank) >= 2, f"it needs matrices, not {a.shape} and {b.shape}")
        depth_axis, column_axis = (-1, -2) if self.transpose_b else (-2, -1)
        require(
            equal(a.shape[-1], b.shape[depth_axis]), f"it cannot multiply {a.shape} by {b.shape}"
        )
        _check_operands(a, b, b.rank + column_axis, None)
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return a.with_shape((*batch, a.shape[-2], b.shape[column_axis]))
