"""Runs one block for several sessions in step, so that a part can serve them all at once."""

from collections.abc import Sequence
from typing import Any

from ..graph.tensor import Array
from .dispatcher import Dispatcher
from .executable import Block, Part
from .interpreter import Frame, Runners

_WIDTHS = (2, 4, 8, 16)
"""For how many sessions a part is compiled. One of the sessions fills the places that are left."""


def run_in_step(
    dispatcher: Dispatcher,
    block: Block,
    inputs: Sequence[Sequence[Array]],
    frames: Sequence[Frame],
    shared: Runners,
) -> list[list[Array]]:
    """As `run_block`, for each of `inputs` and `frames`. Branches and loops run one by one."""
    tables: list[list[Any]] = [[*x, *block.slots[len(x) :]] for x in inputs]
    for operation, reads, writes, spent, _ in block.instructions:
        operands = [[slots[slot] for slot in reads] for slots in tables]
        results: list[Sequence[Array]] = []
        for first in range(0, len(frames), _WIDTHS[-1]):
            some = slice(first, first + _WIDTHS[-1])
            if isinstance(operation, Part):
                results += _run_part(dispatcher, operation, operands[some], frames[some], shared)
            else:
                results += map(operation.run, operands[some], frames[some])
        for slots, outputs in zip(tables, results):
            for slot, result in zip(writes, outputs):
                slots[slot] = result
            for slot in spent:
                slots[slot] = None
    return [[slots[slot] for slot in block.outputs] for slots in tables]


def _run_part(
    dispatcher: Dispatcher,
    part: Part,
    operands: list[list[Array]],
    frames: Sequence[Frame],
    shared: Runners,
) -> list[Sequence[Array]]:
    if (count := len(frames)) > 1:
        least = min(range(count), key=lambda i: sum(frames[i].values.values()))
        places = [*range(count), *[least] * (next(x for x in _WIDTHS if x >= count) - count)]
        merged, values = dispatcher.find_batch(part, [frames[i].values for i in places])
        if merged:
            frame = Frame(shared, values, None, frames[0].watch)
            outputs = merged.run([x for i in places for x in operands[i]], frame)
            each = len(part.output_types)
            return [outputs[i * each : (i + 1) * each] for i in range(count)]
    return list(map(part.run, operands, frames))
