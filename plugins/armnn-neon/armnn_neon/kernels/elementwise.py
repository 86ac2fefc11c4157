"""A program applied to broadcast tensors. The target is the first tensor of the grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from armnn_neon.kernels.grid import Grid, Vectors
from armnn_neon.kernels.interpreter import TARGET, Script
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream, evaluate
from armnn_neon.simd import Value, loop, select

TENSOR_WORDS = 3


class Compiled(NamedTuple):
    """A source is `varying` along a row, or repeats one value."""

    sources: Sequence[Any]
    target: Stream
    vectors: Vectors
    varying: Sequence[bool]

    def compute(self, task: Value, grid: Grid) -> None:
        first, count = grid.span(task, self.vectors.lanes)
        for written, *read in grid.rows(task, 1 + len(self.sources)):
            rows = [source + offset for source, offset in zip(self.sources, read)]
            repeated = [None if varies else row.load() for row, varies in zip(rows, self.varying)]
            for start, lanes in self.vectors.blocks(count):
                column = first + start
                inputs = [
                    (row + column).load(lanes) if x is None else x for row, x in zip(rows, repeated)
                ]
                result = evaluate(self.target.code, inputs).splat(lanes)
                (self.target.data + written + column).store(result)


class Scripted(NamedTuple):
    """It computes no element twice, so the target may be one of the sources."""

    tensors: Any
    """For each: its address, its item size, and its stride along a row."""
    script: Script
    joins_rows: Any
    """Whether the script takes a plane's rows as one run, spreading the inputs that repeat."""
    places: Any

    def compute(self, task: Value, grid: Grid) -> None:
        (first, count), tensors = grid.span(task, 1), self.tensors.count // TENSOR_WORDS
        for plane, top, stop in grid.planes(task):
            for tensor in loop(tensors, nonempty=True):
                address, size, step = (self.tensors[TENSOR_WORDS * tensor + i] for i in range(3))
                (offset,) = grid.offsets(plane, [tensor], tensors)
                offset += top * grid.axes[1 + tensor] + first * step
                self.places[TARGET + tensor] = address + offset * size
            at_once = select(self.joins_rows, stop - top, 1)
            for _ in loop(stop, start=top, step=at_once, nonempty=True):
                self.script.run(self.places, at_once * count)
                for tensor in loop(tensors, nonempty=True):
                    size = self.tensors[TENSOR_WORDS * tensor + 1]
                    self.places[TARGET + tensor] += grid.axes[1 + tensor] * size


@exact_kernel
def map_elements(task: Value, grid: Grid, program: Compiled | Scripted) -> None:
    program.compute(task, grid)
