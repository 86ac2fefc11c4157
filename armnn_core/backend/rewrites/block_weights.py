"""Layers with packed weights, as the same layers with float weights."""

from functools import partial

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Array, Tensor, TensorInfo
from ..sharing import derived_constant, lazy_constant
from .real import from_real, to_real


def block_fully_connected(builder: Builder, layer: Layer) -> Tensor:
    x, weights, scales, zero_points, *bias = layer.inputs
    x, *bias = (to_real(builder, tensor) for tensor in (x, *bias))
    bits, depth = layer.descriptor.bits, x.shape[-1]
    if is_open(depth):  # A constant has a fixed shape, so zeros fill the last block.
        depth = weights.shape[1] * weights.shape[2] * (8 // bits)
        x = builder.add(layers.Pad((*[(0, 0)] * (x.info.rank - 1), (0, depth - x.shape[-1]))), x)
    real = _real_weights(builder, bits, depth, weights, scales, zero_points)
    return from_real(
        builder, builder.add(layers.FullyConnected(), x, real, *bias), layer.output.info
    )


def block_gather(builder: Builder, layer: Layer) -> Tensor:
    """The rows are picked while they are still packed."""
    (*operands, indices), descriptor = layer.inputs, layer.descriptor
    listed = builder.add(layers.Reshape((indices.info.size,)), indices)
    picked = [builder.add(layers.Gather(), x, listed) for x in operands]
    rows = _real_weights(builder, descriptor.bits, descriptor.depth, *picked)
    return builder.add(layers.Reshape(layer.output.shape), rows)


def expert_fully_connected(builder: Builder, layer: Layer) -> Tensor:
    """Every expert multiplies every row. That is more arithmetic, but copies no weights."""
    (x, choices, weights, *blocks), bits = layer.inputs, layer.descriptor.bits
    stacked = [_stacked(builder, operand) for operand in (weights, *blocks)]
    if bits:
        every = builder.add(layers.BlockFullyConnected(bits), x, *stacked)
    else:
        every = builder.add(layers.FullyConnected(), x, to_real(builder, stacked[0]))
    every = builder.add(layers.Reshape((x.shape[0], *weights.shape[:2])), every)
    return builder.add(layers.Gather(axis=1, batch_dims=1), every, choices)


def _stacked(builder: Builder, x: Tensor) -> Tensor:
    """With the rows of all experts along one axis."""
    shape = (x.shape[0] * x.shape[1], *x.shape[2:])
    if not x.is_constant:
        return builder.add(layers.Reshape(shape), x)
    info = x.info.with_shape(shape)
    return derived_constant(lambda: np.asarray(x.data).reshape(shape), x, key="stacked", info=info)


def _real_weights(builder: Builder, bits: int, depth: int, *operands: Tensor) -> Tensor:
    weights, add = operands[0], builder.add
    rows, blocks, width = weights.shape
    if all(x.is_constant for x in operands):
        return lazy_constant(
            partial(_dequantized, bits, depth, *operands),
            *operands,
            key=("real weights", bits, depth),
            info=TensorInfo((rows, depth)),
        )
    if bits == 4:
        pairs = add(layers.Reshape((rows, blocks, width, 1)), weights)
        halves = add(layers.And(), add(layers.ShiftRight(), pairs, [0, 4]), 15)
        weights = add(layers.Reshape((rows, blocks, width := 2 * width)), halves)
    columns = (add(layers.Reshape((rows, blocks, 1)), x) for x in operands[1:])
    values, scales, zeros = (add(layers.Cast(), x, dtype=np.float32) for x in (weights, *columns))
    real = add(layers.Multiplication(), add(layers.Subtraction(), values, zeros), scales)
    real = add(layers.Reshape((rows, blocks * width)), real)
    return add(layers.StridedSlice((0, 0), (rows, depth), (1, 1)), real)


def _dequantized(bits: int, depth: int, *operands: Tensor) -> Array:
    weights, scales, zeros = (np.asarray(x.data) for x in operands)
    if bits == 4:
        weights = np.stack([weights & 15, weights >> 4], -1).reshape(*scales.shape, -1)
    real = weights.astype(np.float32)
    real -= zeros[..., None]
    real *= scales[..., None].astype(np.float32)
    return real.reshape(len(real), -1)[:, :depth]
