"""The weights of a depthwise convolution, read once for all of a model's programs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array, Layer
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.lowering import operands
from armnn_neon.lowering.sharing import shared
from armnn_neon.runtime.formulas.products import block_starts


@dataclass(frozen=True)
class Summary:
    """What the choice of a kernel, and its bias, need to know of quantized weights."""

    least: int
    greatest: int
    largest_sums: Array
    """For each channel, a bound on its partial sums."""
    totals: Array
    """[tap row, channel]: the sum of each row of taps."""


@dataclass(frozen=True)
class Taps:
    """A layer's weights as [channel, tap row, tap column], less their zero points."""

    layer: Layer
    transposed: bool
    """Whether the layer's rows are the kernel's columns."""

    def summary(self, plan: Plan) -> Summary:
        def make() -> Summary:
            weights = self._read()
            totals = weights.sum(axis=2, dtype=np.int64).T
            largest = operands.largest_sums(self.layer, weights)
            return Summary(int(weights.min()), int(weights.max()), largest, totals)

        x, *constants = self.layer.inputs
        key = ("CpuAcc depthwise summary", self._key, x.dtype, operands.zero_point(x))
        plan.kept.append(summary := shared(make, *constants, key=key))
        return summary

    def packed(
        self,
        lanes: int,
        fold: int,
        arrange: Callable[[Array], Array],
        rearrange: Callable[[Array], Array],
        *layout: Hashable,
    ) -> Buffer:
        """The only copy: `arrange` of [block, lane, tap row, tap column], which `rearrange` undoes.

        The blocks cover the channels, repeated `fold` times. `rearrange` is given bytes.
        """
        weights = self.layer.inputs[1]
        count = weights.shape[2]
        channels = np.add.outer(block_starts(fold * count, lanes), np.arange(lanes)) % count
        order = (2, 1, 0) if self.transposed else (1, 2, 0)

        restore = partial(_restored, rearrange, channels, order, weights.info)
        storage = shared(
            lambda: Buffer.of(arrange(self._read()[channels])).storage,
            weights,
            key=("CpuAcc depthwise", self._key, lanes, fold, *layout),
            restore=restore,
        )
        return Buffer(storage, np.dtype(np.uint8))

    @property
    def _key(self) -> Hashable:
        return self.transposed, self.layer.inputs[1].quantization

    def _read(self) -> Array:
        weights = operands.centred(self.layer.inputs[1], 2)
        return weights.transpose(0, 2, 1) if self.transposed else weights


def _restored(
    rearrange: Callable[[Array], Array],
    channels: Array,
    order: tuple[int, ...],
    info: TensorInfo,
    storage: Storage,
) -> Array:
    blocks = rearrange(np.asarray(storage.content))
    values = np.empty((info.shape[2], *blocks.shape[2:]), blocks.dtype)
    values[channels] = blocks
    values = values.transpose(order)
    return (values + info.quantization.zero_points if info.quantization else values).astype(
        info.dtype
    )
