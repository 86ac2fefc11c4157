"""Packs quantized matrices that are known only at run time."""

from typing import Any, NamedTuple

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import Pointer, Value, Variable, at_most, covering, loop, select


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
    columns: Value,
    pitch: Value,
    *,
    group: int,
) -> None:
    """Pack one matrix, less each column's zero point, in blocks of `columns` padded to `pitch`."""
    depth = source.depth
    elements = source.data + matrix * depth * source.columns
    block = Variable(target + matrix * packed_size)
    for first in covering(source.columns, columns):
        for position in loop(depth, step=group):
            for member in range(group):
                row = elements + at_most(position + member, depth - 1) * source.depth_stride
                for column in loop(columns, nonempty=True):
                    element = row + (first + column) * source.column_stride
                    value = element.load().to(target.dtype) - zero_points[first + column]
                    if member:
                        value = select(position + member < depth, value, 0)
                    block.value[column * group + member] = value
            block.value += pitch * group
