"""The division of a walk over several tensors into tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from armnn_core.backend import sizes, walks
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.grid import Grid
from armnn_neon.runtime.formulas.tasks import cut_grid
from armnn_neon.simd import instruction_set


class Tasks(NamedTuple):
    """A grid, and how many tasks it makes."""

    grid: Grid
    total: int


def register_bytes() -> int:
    return 4 * instruction_set().lanes


def divide(plan: Plan, rows: Sequence[walks.Axis], columns: int, cycles: float, unit: int) -> Tasks:
    """Cut rows into bands and, if they are too few, their columns into multiples of `unit`.

    Where there are no elements, there are no tasks.
    """
    rows = [*[walks.Axis(1, rows[0].strides)] * (2 - len(rows)), *rows]
    count = math.prod(axis.size for axis in rows)
    if plan.threads == 1:
        total, band, parts, part = sizes.minimum(count * columns, 1), count, 1, columns
    else:
        total, band, parts, part = sizes.computed(
            cut_grid, plan.threads, count, columns, cycles, unit
        )
    axes = Listed(x for axis in reversed(rows) for x in (axis.size, *axis.strides))
    return Tasks(Grid(axes, count, columns, band, parts, part), total)


def divide_axes(plan: Plan, axes: Sequence[walks.Axis], cycles: float, unit: int) -> Tasks:
    """As `divide`, with the last axis as the columns."""
    rows = axes[:-1] or [walks.Axis(1, axes[-1].strides)]
    return divide(plan, rows, axes[-1].size, cycles, unit)
