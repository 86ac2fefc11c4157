"""Rotary embedding: pairs of a row's values are turned by angles from a table."""

import numpy as np

from armnn_neon.kernels.grid import Grid, ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
    Value,
    constant,
    covering,
    instruction_set,
    lane_numbers,
    multiply_add,
    select,
    when,
)


@exact_kernel
def rotate(
    task: Value,
    grid: Grid,
    source: Stream,
    cos: Stream,
    sin: Stream,
    target: Stream,
    width: Value,
    rest: Value,
    *,
    interleaved: bool,
) -> None:
    """A row has `width` values that turn, and `rest` that stay. Its strides precede the tables'."""
    vectors = ladder(instruction_set().lanes, narrowest=2 if interleaved else 1)
    for lanes in vectors.widths(width if interleaved else width // 2):
        for row, angles in grid.rows(task, 2):

            def write(
                start: Value,
                x: Value,
                turned: Value,
                row: Value = row,
                angles: Value = angles,
                lanes: int = lanes,
            ) -> None:
                cosines, sines = (table.read(angles + start, lanes) for table in (cos, sin))
                target.write(row + start, multiply_add(x, cosines, turned * sines))

            if interleaved:
                signs = select(
                    (lane_numbers(lanes) & 1).equals(0), constant(-1, np.float32, lanes), 1
                )
                for start in covering(width, lanes):
                    x = source.read(row + start, lanes)
                    write(start, x, x.shuffle([lane ^ 1 for lane in range(lanes)]) * signs)
            else:
                for start in covering(width // 2, lanes):
                    a, b = (source.read(row + start + half, lanes) for half in (0, width // 2))
                    write(start, a, -b)
                    write(start + width // 2, b, a)
            with when(rest > 0):
                for start, count in ladder(instruction_set().lanes).blocks(rest):
                    target.write(row + width + start, source.read(row + width + start, count))
