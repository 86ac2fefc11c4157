"""The matrix product in float64, for classic models. Each sum runs along the depth in order."""

from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    instruction_set,
    loop,
    multiply_add,
)

ROWS = 4


class Extents(NamedTuple):
    """Each matrix has `rows`, cut into `bands` of `band`. A task is one of those."""

    rows: Any
    band: Any
    bands: Any
    depth: Any
    columns: Any


@exact_kernel
def multiply_doubles(
    task: Value, left: Pointer, right: Pointer, pairs: Pointer, target: Pointer, extents: Extents
) -> None:
    """`pairs` name the operands of each matrix of the target. All are in row-major order."""
    rows, band, bands, depth, columns = extents
    matrix, first = task // bands, task % bands * band
    pair, stop = (pairs + matrix).record(), at_most(first + band, rows)
    left, right = left + pair.image * rows * depth, right + pair.matrix * depth * columns
    for column, lanes in ladder(instruction_set().lanes, 2).blocks(columns):
        for is_single in branch((stop - first).equals(1)):
            for top in loop(stop, start=first, step=ROWS):
                tile = [at_most(top + row, stop - 1) for row in range(1 if is_single else ROWS)]
                sums = [Variable(constant(0, np.float64, lanes)) for _ in tile]
                for position in loop(depth):
                    weights = (right + position * columns + column).load(lanes)
                    for row, total in zip(tile, sums):
                        total.value = multiply_add(
                            left[row * depth + position], weights, total.value
                        )
                for row, total in zip(tile, sums):
                    (target + (matrix * rows + row) * columns + column).store(total.value)
