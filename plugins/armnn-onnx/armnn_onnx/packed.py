"""Keeps constant weights packed, where a blocked DequantizeLinear leads to a product or a gather.

Rules know nothing of this. They get a `Packed` value, which becomes floats only if read otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import DType, Value, nibble_blocks, per_block
from armnn_core.layers import Descriptor

from .narrowed import Narrowed, kind_of
from .quantized import QuantizingEmitter


def zero_points_for(weights: Value, given: Value | int) -> Value:
    """One for each block."""
    if not weights.is_constant or (isinstance(given, Value) and not given.is_constant):
        return weights.like(given).broadcast_to(weights.shape[:2])
    values = given.tensor if isinstance(given, Value) else np.array(given, weights.dtype)
    return weights.emitter.wrap(per_block(weights.tensor, values))


class Blocked(NamedTuple):
    """The operands of a DequantizeLinear of a constant matrix, with blocks along `axis`."""

    x: Value
    scales: Value
    zero_points: Value | None
    axis: int
    block: int

    @classmethod
    def of(
        cls, x: Value, scales: Value, zeros: Value | None, axis: int, block: int
    ) -> Blocked | None:
        """None if the block layers cannot hold these."""
        if x.rank != 2 or not -2 <= axis < 2 or block < 1 or block % 2 or scales.dtype.kind != "f":
            return None
        if x.dtype not in ("int8", "uint8") or not x.is_constant or not x.size:
            return None
        shape = list(x.shape)
        shape[axis] = -(-shape[axis] // block)
        if any(y.shape != tuple(shape) or not y.is_constant for y in (scales, zeros) if y):
            return None
        if zeros and (zeros.dtype, kind_of(zeros)) != (x.dtype, kind_of(x)):
            return None
        return cls(x, scales, zeros, axis % 2, block)

    @property
    def bits(self) -> int:
        return 4 if isinstance(self.x, Narrowed) and self.x.stored else 8

    def operands(self) -> list[Value]:
        """The weights, scales and zero points of a block layer."""
        x, axis, block, offset = self.x, self.axis, self.block, 0
        rows, depth = x.shape[1 - axis], x.shape[axis]
        if isinstance(x, Narrowed) and x.stored:
            kind, stored, offset = x.kind.name, x.stored, -x.kind.limits[0]
            tensor = nibble_blocks(kind, stored, (rows, depth), block, transposed=not axis)
            weights = x.emitter.wrap(tensor)
        else:
            weights = x.move_axis(axis, 1).pad_axis(1, 0, -depth % block)
            weights = weights.reshape(rows, -(-depth // block), block)
        zeros = self.zero_points and (self.zero_points.move_axis(axis, 1) + offset)
        zeros = zero_points_for(weights, zeros.cast(weights.dtype) if zeros else offset)
        return [weights, self.scales.move_axis(axis, 1), zeros]


class Packed(Value):
    """The real values of `blocked`, or their transpose. `real` adds the layers that give them."""

    def __init__(
        self, blocked: Blocked, dtype: DType, real: Callable[[], Value], *, transposed: bool = False
    ) -> None:
        shape = blocked.x.shape[::-1] if transposed else blocked.x.shape
        super().__init__(blocked.x.emitter, TensorInfo(shape, dtype))
        self.blocked, self.real, self.transposed = blocked, real, transposed

    @property
    def has_blocks_in_rows(self) -> bool:
        return self.blocked.axis != self.transposed

    @property
    def is_constant(self) -> bool:
        return True

    @property
    def tensor(self) -> Tensor:
        return (self.real().permute(1, 0) if self.transposed else self.real()).tensor


class PackingEmitter(QuantizingEmitter):
    def add(
        self, descriptor: Descriptor, *operands: Value, dtype: DTypeLike | None = None
    ) -> Value:
        if Packed not in map(type, operands):
            return super().add(descriptor, *operands, dtype=dtype)
        match descriptor, operands:
            case layers.Permute((1, 0)), [Packed() as x]:
                return Packed(x.blocked, x.dtype, x.real, transposed=not x.transposed)
            case layers.Gather(axis=0, batch_dims=0), [Packed(has_blocks_in_rows=True) as x, rows]:
                gather = layers.BlockGather(x.blocked.bits, x.shape[1])
                return super().add(gather, *x.blocked.operands(), rows).cast(x.dtype)
            case layers.FullyConnected(), [
                x,
                Packed(has_blocks_in_rows=True) as weights,
                *bias,
            ] if x.dtype == weights.dtype != np.float64 and x.shape[-1:] == weights.shape[1:]:
                product = layers.BlockFullyConnected(weights.blocked.bits)
                return super().add(product, x, *weights.blocked.operands(), *bias)
        return super().add(descriptor, *operands, dtype=dtype)
