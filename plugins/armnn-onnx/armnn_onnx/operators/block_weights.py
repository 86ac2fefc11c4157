"""Products and gathers whose weights are small integers in blocks, which stay packed."""

from typing import NamedTuple

import numpy as np

from armnn_core import TensorInfo, layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from ..narrowed import Narrowed, unpacked
from ..packed import zero_points_for
from .quantization import dequantize_linear


class Blocks(NamedTuple):
    """The weight operands of BlockFullyConnected and BlockGather."""

    weights: Value
    scales: Value
    zero_points: Value


def _by_rows(call: Call, what: str, x: Value, *shape: int) -> Value:
    wanted = TensorInfo(shape).size
    call.require(sizes.equal(x.size, wanted), f"its {what} have {x.size} elements, not {wanted}")
    return x.reshape(*shape)


def _blocks(
    call: Call, weights: Value, scales: Value, zeros: Value | None, rows: int, depth: int
) -> Blocks:
    """Zero points are packed like the weights, or are floats like the scales."""
    bits, block = call.integer("bits", 4), call.integer("block_size", 128)
    call.require(bits in (2, 4, 8), f"bits is {bits}; it must be 2, 4 or 8")
    call.require(block > 0 and block * bits % 8 == 0, f"block_size cannot be {block}")
    call.require(weights.dtype == np.uint8, f"its weights must be uint8, not {weights.info}")
    count = sizes.ceil_divide(depth, block)
    weights = _by_rows(call, "weights", weights, rows, count, block * bits // 8)
    scales = _by_rows(call, "scales", scales, rows, count)
    if zeros is None:
        return Blocks(weights, scales, zero_points_for(weights, 2 ** (bits - 1)))
    if zeros.dtype != np.uint8:
        return Blocks(weights, scales, _by_rows(call, "zero points", zeros, rows, count))
    zeros = _by_rows(call, "zero points", zeros, rows, sizes.ceil_divide(count * bits, 8))
    zeros = unpacked(zeros, bits).window(1, 0, count)
    return Blocks(weights, scales, zero_points_for(weights, zeros))


def _real(call: Call, blocks: Blocks, depth: int, groups: Value | None = None) -> Value:
    """The rows in float32. `groups` names the block of each column, if they are not in order."""
    values = unpacked(blocks.weights, call.integer("bits", 4)).cast(np.float32)
    scales, zeros = blocks.scales.cast(np.float32), blocks.zero_points.cast(np.float32)
    if groups is None:
        return ((values - zeros.unsqueeze(2)) * scales.unsqueeze(2)).flatten(1).window(1, 0, depth)
    groups = groups.flatten().window(0, 0, depth)
    return (values.flatten(1).window(1, 0, depth) - zeros.take(groups, 1)) * scales.take(groups, 1)


def mat_mul_n_bits(
    call: Call,
    x: Value,
    weights: Value,
    scales: Value,
    zero_points: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Value:
    bits, rows, depth = call.integer("bits", 4), call.integer("N"), call.integer("K")
    call.require(not call.flag("weight_prepacked"), "weights packed for CUDA are not supported")
    call.require_shape(x.shape[-1:], [depth], f"K is {depth}, but its input is {x.info}")
    x = x.reshape(*x.shape[:-1], depth)
    may_round = call.integer("accuracy_level", 0) == 4
    if weights.size == 0:  # The projection is left out, as that of an adapter may be.
        call.ignore("block_size")
        return (bias or x.like(0)).broadcast_to((*x.shape[:-1], rows))
    blocks = _blocks(call, weights, scales, zero_points, rows, depth)
    if bits != 2 and groups is None and blocks.zero_points.dtype == np.uint8:
        return x.apply(layers.BlockFullyConnected(bits, may_round=may_round), *blocks, bias)
    y = mat_mul(call, x.widened(), _real(call, blocks, depth, groups).permute(1, 0))
    return (y + bias.widened() if bias else y).cast(x.dtype)


def gather_block_quantized(
    call: Call, data: Value, indices: Value, scales: Value, zero_points: Value | None = None
) -> Value:
    """Unlike Gather, it gives zeros for an index that is out of range."""
    axis = call.axis(call.integer("gather_axis", 0), data.rank)
    size = call.numbers(data.shape[axis], indices.dtype)
    exists = (indices >= -size) & (indices < size)
    y = _gathered(call, data, exists.select(indices, 0), scales, zero_points)
    return exists.reshape(*exists.shape, *[1] * (data.rank - axis - 1)).select(y, 0)


def _gathered(
    call: Call, data: Value, indices: Value, scales: Value, zero_points: Value | None
) -> Value:
    bits, block = call.integer("bits", 4), call.integer("block_size", 128)
    axes = call.integer("gather_axis", 0), call.integer("quantize_axis", 1)
    if isinstance(data, Narrowed):
        axis = call.axis(axes[1], data.rank)
        block = block or data.shape[axis]
        blocked = call.with_attributes(axis=axis, block_size=block)
        real = dequantize_linear(blocked, data, scales, zero_points)
        return real.take(indices, call.axis(axes[0], data.rank))
    call.require_rank(data, 2)
    call.require(
        [call.axis(axis, data.rank) for axis in axes] == [0, data.rank - 1],
        "with uint8 data, it gathers along the first axis, and has blocks along the last",
    )
    call.require(bits > 0 and block > 0, "bits and block_size must be positive")
    rows, depth = data.flatten(0, -1), data.shape[-1] * 8 // bits
    rows = rows.pad_axis(1, 0, -depth % block * bits // 8)
    blocks = _blocks(call, rows, scales, zero_points, rows.shape[0], depth)
    if bits != 2 and data.rank == 2 and blocks.zero_points.dtype == np.uint8:
        y = call.emitter.add(layers.BlockGather(bits, depth), *blocks, indices)
    else:
        y = _real(call, blocks, depth).reshape(*data.shape[:-1], depth).take(indices, 0)
    return y.cast(scales.dtype)


RULES: dict[str, Rule] = {
    "com.microsoft.GatherBlockQuantized": gather_block_quantized,
    "com.microsoft.MatMulNBits": mat_mul_n_bits,
}
