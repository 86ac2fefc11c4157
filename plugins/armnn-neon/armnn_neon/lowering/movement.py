"""Layers that only move values: views where that is enough, and else strided copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_core.backend import Layer, strided_copies
from armnn_neon.kernels import movement
from armnn_neon.kernels.grid import Vectors
from armnn_neon.lowering.axes import Axis, divide_axes, merged_axes, register_bytes
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.native.kernel import Kernel
from armnn_neon.native.memory import Buffer
from armnn_neon.native.plan import Plan
from armnn_neon.simd import lanes_within
from armnn_neon.simd.permutes import PART_BYTES

_MOST_WAYS = 4


def add_copy(
    plan: Plan,
    source: Buffer,
    target: Buffer,
    shape: Sequence[int],
    source_strides: Sequence[int],
    target_strides: Sequence[int],
) -> None:
    """Add `target[i . target_strides] = source[i . source_strides]` for each `i` of `shape`."""
    by_target = sorted(zip(shape, source_strides, target_strides), key=lambda axis: -axis[2])
    axes, itemsize = _widest_elements(merged_axes(*zip(*by_target)), source.dtype.itemsize)
    copy = _Copy(plan, source.view(f"u{itemsize}"), target.view(f"u{itemsize}"))
    *outer, last = axes
    contiguous = next((axis for axis in outer if axis.strides[0] == 1), None)
    if last.strides[1] == 1 and abs(last.strides[0]) <= 1:
        copy.runs(axes)
    elif last.strides[1] == 1 and contiguous:
        outer.remove(contiguous)
        copy.matrices(outer, last, contiguous)
    else:
        if outer and last.size < min(8, outer[-1].size):
            axes[-2:] = last, outer[-1]
        copy.add(movement.copy_elements, axes, 1.5, steps=axes[-1].strides)


def _widest_elements(axes: list[Axis], itemsize: int) -> tuple[list[Axis], int]:
    """Take very short runs as single elements, which the other axes can then move in vectors."""
    *outer, (run, strides) = axes
    aligned = not any(stride % run for axis in outer for stride in axis.strides)
    if outer and strides == (1, 1) and run * itemsize in (2, 4, 8) and aligned:
        scaled = [Axis(size, tuple(step // run for step in steps)) for size, steps in outer]
        return scaled, run * itemsize
    return axes, itemsize


@dataclass(frozen=True)
class _Copy:
    plan: Plan
    source: Buffer
    target: Buffer

    def add(self, kernel: Kernel, axes: list[Axis], cost: float, **arguments: object) -> None:
        """Add a step whose every index takes `cost` cycles."""
        cycles = cost * math.prod(axis.size for axis in axes)
        tasks = divide_axes(self.plan, axes, cycles, 2 * register_bytes())
        ends = {"source": self.source, "target": self.target}
        self.plan.add(
            kernel, tasks.total, cycles, grid=tasks.grid, strides=tasks.strides, **ends, **arguments
        )

    def runs(self, axes: list[Axis]) -> None:
        size, (step, _) = axes[-1]
        itemsize = self.source.dtype.itemsize
        vectors = Vectors.covering(size, register_bytes() // itemsize)
        self.add(movement.copy_runs, axes, 1 / size + itemsize / 16, vectors=vectors, step=step)

    def matrices(self, outer: list[Axis], down: Axis, along: Axis) -> None:
        """Transpose matrices whose source rows run `along`, and whose target rows run `down`."""
        itemsize = self.source.dtype.itemsize
        widest, cost = register_bytes() // itemsize, 0.1 + itemsize / 12
        pitches = down.strides[0], along.strides[1]
        for kernel, few, many, packed_pitch, pitch in (
            (movement.interleave, down, along, *pitches[::-1]),
            (movement.deinterleave, along, down, *pitches),
        ):
            if few.size == packed_pitch <= _MOST_WAYS:
                variant = {"lanes": lanes_within(many.size, widest), "ways": few.size}
                self.add(kernel, [*outer, many], cost * few.size, pitch=pitch, **variant)
                return
        longer, shorter = (down, along) if down.size >= along.size else (along, down)
        side = lanes_within(shorter.size, PART_BYTES // itemsize)
        self.add(
            movement.transpose,
            [*outer, longer],
            cost * shorter.size,
            pitches=pitches,
            breadth=shorter.size,
            side=side,
            squares=min(lanes_within(down.size, widest) // side, register_bytes() // PART_BYTES),
            tall=longer is down,
        )


def _lower(context: Context, layer: Layer) -> None:
    for copy in strided_copies(layer) or ():
        source = context.buffer(copy.source) + copy.source_offset
        contiguous = copy.source_strides == copy.target_strides == (1,)
        if contiguous and copy.shape[0] == copy.target.info.size:
            context.alias(copy.target, source)
            continue
        target = context.buffer(copy.target) + copy.target_offset
        if contiguous and copy.shape[0] == copy.source.info.size:
            context.plan.move(source, target, copy.source.info.nbytes)
        else:
            strides = copy.source_strides, copy.target_strides
            add_copy(context.plan, source, target, copy.shape, *strides)


RULE = Rule(_lower)
