"""Index spaces that several tensors share, and their division into tasks."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from armnn_core.backend import sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.grid import Grid
from armnn_neon.runtime.formulas.tasks import cut_grid
from armnn_neon.simd import instruction_set


class Axis(NamedTuple):
    """A size, and each tensor's stride along it, in elements."""

    size: int
    strides: tuple[int, ...]


class Tasks(NamedTuple):
    """A grid, and how many tasks it makes."""

    grid: Grid
    total: int


def register_bytes() -> int:
    return 4 * instruction_set().lanes


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides of a contiguous tensor."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast_strides(shape: Sequence[int]) -> list[int]:
    """The same, but 0 along the axes whose size is always 1."""
    return [0 if size == 1 else stride for size, stride in zip(shape, row_major(shape))]


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """A shape as three sizes: what comes before an axis, the axis, and what comes after."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def merged_axes(shape: Iterable[int], *strides: Iterable[int]) -> list[Axis]:
    """As few axes as visit the same elements in the same order, but at least one."""
    axes: list[Axis] = []
    for size, *steps in zip(shape, *strides):
        if size == 1:
            continue
        continues = axes and axes[-1].strides == tuple(size * step for step in steps)
        axes.append(Axis(size * (axes.pop().size if continues else 1), tuple(steps)))
    return axes or [Axis(1, (1,) * len(strides))]


def divide(plan: Plan, rows: Sequence[Axis], columns: int, cycles: float, unit: int) -> Tasks:
    """Cut rows into bands and, if they are too few, their columns into multiples of `unit`.

    Where there are no elements, there are no tasks.
    """
    rows = [*[Axis(1, rows[0].strides)] * (2 - len(rows)), *rows]
    count = math.prod(axis.size for axis in rows)
    if plan.threads == 1:
        total, band, parts, part = sizes.minimum(count * columns, 1), count, 1, columns
    else:
        total, band, parts, part = sizes.computed(
            cut_grid, plan.threads, count, columns, cycles, unit
        )
    axes = Listed(x for axis in reversed(rows) for x in (axis.size, *axis.strides))
    return Tasks(Grid(axes, count, columns, band, parts, part), total)


def divide_axes(plan: Plan, axes: Sequence[Axis], cycles: float, unit: int) -> Tasks:
    """As `divide`, with the last axis as the columns."""
    rows = axes[:-1] or [Axis(1, axes[-1].strides)]
    return divide(plan, rows, axes[-1].size, cycles, unit)
