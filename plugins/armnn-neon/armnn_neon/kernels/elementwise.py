"""A program applied to broadcast tensors."""

from collections.abc import Sequence

from armnn_neon.kernels.grid import Grid, Vectors
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream, evaluate
from armnn_neon.simd import Pointer, Value


@exact_kernel
def map_elements(
    task: Value,
    grid: Grid,
    strides: Sequence[Sequence[Value]],
    sources: Sequence[Pointer],
    target: Stream,
    *,
    vectors: Vectors,
    varying: Sequence[bool],
) -> None:
    """The target's strides come first. A source is `varying` along a row, or repeats one value."""
    first, count = grid.span(task, vectors.lanes)
    for written, *read in grid.rows(task, *strides):
        rows = [source + offset for source, offset in zip(sources, read)]
        repeated = [None if varies else row.load() for row, varies in zip(rows, varying)]
        for start, lanes in vectors.blocks(count):
            column = first + start
            inputs = [
                (row + column).load(lanes) if x is None else x for row, x in zip(rows, repeated)
            ]
            (target.data + written + column).store(evaluate(target.code, inputs).splat(lanes))
