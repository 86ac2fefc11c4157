"""Packs quantized matrices that are known only at run time."""

from typing import Any, NamedTuple

from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import Pointer, Value, Variable, at_most, covering, loop, opaque, select


class Strided(NamedTuple):
    """Consecutive matrices of `depth` by `columns`, as they lie in a tensor."""

    data: Any
    depth: Any
    columns: Any
    depth_stride: Any
    column_stride: Any


@exact_kernel
def pack_quantized(
    matrix: Value,
    source: Strided,
    zero_points: Pointer,
    target: Pointer,
    packed_size: Value,
    *,
    tile: Tile,
) -> None:
    """Pack one matrix, less the zero point of each column."""
    group, depth = tile.product.group, source.depth
    elements = source.data + matrix * depth * source.columns
    block = Variable(target + matrix * packed_size)
    for first in covering(source.columns, tile.columns):
        for position in loop(depth, step=group):
            for member in range(group):
                row = elements + at_most(position + member, depth - 1) * source.depth_stride
                element = row + first * source.column_stride
                for column in range(tile.columns):
                    value = element.load().to(target.dtype) - zero_points[first + column]
                    if member:
                        value = select(position + member < depth, value, 0)
                    block.value[column * group + member] = value
                    element = opaque(element + source.column_stride)
            block.value += tile.padded_columns * group
