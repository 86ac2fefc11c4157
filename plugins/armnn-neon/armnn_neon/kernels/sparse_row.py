"""One float row times packed weights, leaving out the weights that meet a zero.

With one row, reading the weights takes all the time, and a ReLU makes half of them needless.
"""

import numpy as np

from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.products import Operands, Task
from armnn_neon.simd import Pointer, Value, Variable, constant, instruction_set, loop, multiply_add


@exact_kernel
def sparse_row(
    index: Value, operands: Operands, positions: Pointer, *, tile: Tile, side_by_side: int
) -> None:
    """As `gemv`, for one segment and finite weights."""
    task, row = Task(index, operands), constant(0)
    (source,) = task.inputs(row, 1)
    count = Variable(constant(0))
    for position in loop(operands.right.depth.length):
        positions[count.value] = position
        count.value += source.view(np.int32)[position].differs(0).to(np.int64)
    lanes = instruction_set().lanes
    starts = range(0, tile.columns, lanes)
    for blocks in task.blocks(side_by_side):
        sums = [[Variable((x.bias + start).load(lanes)) for start in starts] for x in blocks]
        for number in loop(count.value):
            position = positions[number]
            factor = source[position]
            for block, totals in zip(blocks, sums):
                weights = block.weights + position * tile.padded_columns
                for start, total in zip(starts, totals):
                    total.value = multiply_add(factor, (weights + start).load(lanes), total.value)
        for block, totals in zip(blocks, sums):
            results = [total.value[: tile.columns - start] for start, total in zip(starts, totals)]
            task.finish([results], row, block.column)
