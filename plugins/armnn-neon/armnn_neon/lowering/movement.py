"""Layers that only move values: views where that is enough, and else strided copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_core.backend import Layer, Rule, sizes, strided_copies, walks
from armnn_neon.compiler.plan import Plan, cycles_of
from armnn_neon.kernels import movement
from armnn_neon.kernels.arguments import Known, Tiered
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.lowering.axes import divide_axes, register_bytes
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.vectors import shortest, tiered_vectors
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
    if 0 in shape:
        return
    given = zip(shape, source_strides, target_strides)
    by_target = sorted(given, key=lambda axis: -sizes.typical(axis[2]))
    axes, itemsize = _widest_elements(walks.merged(*zip(*by_target)), source.dtype.itemsize)
    copy = _Copy(plan, source.view(f"u{itemsize}"), target.view(f"u{itemsize}"))
    *outer, last = axes
    contiguous = next((axis for axis in outer if axis.strides[0] == 1), None)
    if last.strides[1] == 1 and last.strides[0] in (-1, 0, 1):
        copy.runs(axes)
    elif last.strides[1] == 1 and contiguous:
        outer.remove(contiguous)
        copy.matrices(outer, last, contiguous)
    else:
        if outer and sizes.typical(last.size) < min(8, sizes.typical(outer[-1].size)):
            axes[-2:] = last, outer[-1]
        copy.elements(axes)


def _widest_elements(axes: list[walks.Axis], itemsize: int) -> tuple[list[walks.Axis], int]:
    """Take very short runs as single elements, which the other axes can then move in vectors."""
    *outer, (run, strides) = axes
    if not outer or strides != (1, 1) or run * itemsize not in (2, 4, 8):
        return axes, itemsize
    if any(sizes.known_factor(stride) % run for axis in outer for stride in axis.strides):
        return axes, itemsize
    scaled = [walks.Axis(size, tuple(step // run for step in steps)) for size, steps in outer]
    return scaled, run * itemsize


@dataclass(frozen=True)
class _Copy:
    plan: Plan
    source: Buffer
    target: Buffer

    @property
    def lanes(self) -> int:
        return register_bytes() // self.source.dtype.itemsize

    def add(self, kernel: Kernel, axes: list[walks.Axis], cycles: int, **arguments: object) -> None:
        tasks = divide_axes(self.plan, axes, cycles, 2 * register_bytes())
        ends = {"source": self.source, "target": self.target}
        self.plan.add(kernel, tasks.total, cycles, grid=tasks.grid, **ends, **arguments)

    def runs(self, axes: list[walks.Axis]) -> None:
        size, (step, _) = axes[-1]
        cycles = _count(axes[:-1]) + _count(axes) * self.source.dtype.itemsize // 16
        vectors = tiered_vectors(size, self.lanes, 2)
        self.add(movement.copy_runs, axes, cycles, vectors=vectors, step=step)

    def elements(self, axes: list[walks.Axis]) -> None:
        steps = axes[-1].strides
        cycles = cycles_of(_count(axes), 1.5)
        self.add(movement.copy_elements, axes, cycles, steps=steps)

    def matrices(self, outer: list[walks.Axis], down: walks.Axis, along: walks.Axis) -> None:
        """Transpose matrices whose source rows run `along`, and whose target rows run `down`."""
        itemsize = self.source.dtype.itemsize
        cycles = cycles_of(_count([*outer, down, along]), 0.1 + itemsize / 12)
        pitches = down.strides[0], along.strides[1]
        for kernel, few, many, packed_pitch, pitch in (
            (movement.interleave, down, along, *pitches[::-1]),
            (movement.deinterleave, along, down, *pitches),
        ):
            if few.size == packed_pitch and few.size in range(_MOST_WAYS + 1):
                vectors = ladder(self.lanes)
                self.add(
                    kernel, [*outer, many], cycles, pitch=pitch, vectors=vectors, ways=few.size
                )
                return
        # The tile suits the fixed sizes. Open ones that are too small for it go one by one.
        height, width = (self.lanes if sizes.is_open(x.size) else x.size for x in (down, along))
        side = lanes_within(min(height, width), PART_BYTES // itemsize)
        squares = min(lanes_within(height, self.lanes) // side, register_bytes() // PART_BYTES)
        tall = _length(down) >= _length(along)
        longer, shorter = (down, along) if tall else (along, down)
        short, narrow = _is_below(down.size, side * squares), _is_below(along.size, side)
        fits = sizes.equal(sizes.select(short | narrow, 1, 0), 0)
        with self.plan.only_where(fits):
            fitting = (x for x in movement.transposed_tiles(itemsize) if x[0] <= side)
            general = next(x for x in fitting if math.prod(x) <= side * squares)
            self.add(
                movement.transpose,
                [*outer, longer],
                cycles,
                pitches=pitches,
                breadth=shorter.size,
                tall=Known(tall),
                side=Tiered(general[0], side),
                squares=Tiered(general[1], squares),
            )
        if short is not False:
            with self.plan.only_where(short):
                self.elements([*outer, down, along])
        if narrow is not False:
            with self.plan.only_where(narrow & (down.size >= side * squares)):
                self.elements([*outer, along, down])


def _count(axes: Sequence[walks.Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _length(axis: walks.Axis) -> int:
    """An open side counts as long: the order of the tiles matters only if it turns out so."""
    return sizes.typical(axis.size) * (16 if sizes.is_open(axis.size) else 1)


def _is_below(size: int, bound: int) -> bool:
    return shortest(size) < bound and size < bound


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
