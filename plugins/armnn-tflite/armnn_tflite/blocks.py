"""Integer weights beside float activations, as the operands of the block layers."""

from typing import NamedTuple

import numpy as np

from armnn_core.compiler.parsing import Value, nibble_blocks, per_block

from .conversions import signed, stored
from .node import Node
from .tensors import block_parameters, stored_integers


class Blocks(NamedTuple):
    bits: int
    depth: int
    operands: tuple[Value, ...]
    """The weights, scales and zero points."""


def blocks_of(node: Node, position: int, *, transposed: bool = False) -> Blocks | None:
    """For an input that is a constant, quantized matrix whose rows have scales of their own."""
    matrix, record = node.input(position), node.record(position)
    if not matrix.is_constant or matrix.rank != 2 or 0 in matrix.shape:
        return None
    rows, depth = matrix.shape[::-1] if transposed else matrix.shape
    quantization = matrix.info.quantization
    if record.blocks and not transposed:
        block, (scales, zeros) = record.blocks.size, block_parameters(record)
    elif (
        quantization and quantization.axis in (None, int(transposed)) and matrix.dtype.itemsize == 1
    ):
        block, scales = depth, np.array(quantization.scales, np.float32)[:, None]
        zeros = np.array(quantization.zero_points)[:, None]
    else:
        return None
    is_packed = record.type == "INT4" and not record.sparsity and block % 2 == 0
    if record.buffer and is_packed and zeros.min() >= -8 and zeros.max() < 8:
        bits, zeros = 4, zeros + 8
        weights = nibble_blocks("int4", record.buffer, (rows, depth), block, transposed=transposed)
    else:
        values = node.wrap(stored_integers(record)) if record.blocks else signed(matrix)
        values = stored(values).permute(1, 0) if transposed else stored(values)
        bits, weights = 8, values.reshape(rows, depth // block, block).tensor
    operands = weights, per_block(weights, scales), per_block(weights, zeros.astype(weights.dtype))
    return Blocks(bits, depth, tuple(map(node.wrap, operands)))
