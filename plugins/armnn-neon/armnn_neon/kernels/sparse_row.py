"""One float row times packed weights, leaving out the weights that meet a zero.

With one row, reading the weights takes all the time, and a ReLU makes half of them needless.
"""

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.kernels.gemm import Tile
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    constant,
    instruction_set,
    loop,
    multiply_add,
)


@exact_kernel
def sparse_row(
    task: Value,
    source: Pointer,
    depth: Value,
    positions: Pointer,
    weights: Pointer,
    bias: Pointer,
    block_columns: Pointer,
    block_count: Value,
    blocks_per_task: Value,
    epilogue: Epilogue,
    *,
    tile: Tile,
) -> None:
    """Compute a task's blocks of columns. The weights must be finite."""
    count = Variable(constant(0))
    for position in loop(depth):
        positions[count.value] = position
        count.value += source.view(np.int32)[position].differs(0).to(np.int64)
    lanes, first = instruction_set().lanes, task * blocks_per_task
    starts = range(0, tile.columns, lanes)
    for block in loop(at_most(first + blocks_per_task, block_count), start=first):
        column = block_columns[block]
        sums = [Variable((bias + column + start).load(lanes)) for start in starts]
        for index in loop(count.value):
            position = positions[index]
            row = weights + (block * depth + position) * tile.padded_columns
            factor = source[position]
            for start, total in zip(starts, sums):
                total.value = multiply_add(factor, (row + start).load(lanes), total.value)
        results = [total.value[: tile.columns - start] for start, total in zip(starts, sums)]
        store_tile(epilogue, [results], constant(0), 0, column)
