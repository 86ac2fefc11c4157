"""Copies the part of an input that a task needs, with its padding, in the dtype it is used in."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from armnn_neon.simd import Pointer, Value, Variable, covering, instruction_set, loop


class Staging(NamedTuple):
    """How input rows become the rows of `window`. Lengths count elements."""

    window: Any
    shift: Any = None
    """Added to each converted element."""
    fill: Any = None
    """The value of padding, if there is any."""
    left: Any = 0
    right: Any = 0


def stage(staging: Staging, source: Pointer, task: SimpleNamespace, lanes: int) -> None:
    """Write `task.above` of padding, `task.runs` padded rows of `task.run`, and `task.below`."""
    cursor: Variable[Pointer] = Variable(staging.window)

    def pad(count: Value) -> None:
        """May write too much, which what follows overwrites."""
        if staging.fill is not None:
            width = 4 * instruction_set().lanes // staging.fill.dtype.itemsize
            for index in loop(count, step=width):
                (cursor.value + index).store(staging.fill.splat(width))
            cursor.value += count

    pad(task.above)
    for run in loop(task.runs):
        pad(staging.left)
        row = source + run * task.run
        for index in covering(task.run, lanes):
            value = (row + index).load(lanes).to(staging.window.dtype)
            (cursor.value + index).store(value if staging.shift is None else value + staging.shift)
        cursor.value += task.run
        pad(staging.right)
    pad(task.below)
