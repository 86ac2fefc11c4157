"""Hands many iterations of a loop to its backend at once, where the body is a single part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backend.interface import Iterations
from ..graph.tensor import Array
from .executable import Block, Part
from .interpreter import Frame


def repeat(
    body: Block, operands: Sequence[Array], carried: int, most: int, frame: Frame
) -> tuple[int, list[Array]]:
    """Run up to `most` iterations, and give their number and results like those of one.

    A collected value has the rows of all of them. The body's other instructions depend only on
    sizes that the loop does not change, so they run once.
    """
    own = [np.array(x) for x in operands[: 1 + carried]]
    slots: list[Any] = [*own, *operands[1 + carried :], *body.slots[len(operands) :]]
    for operation, reads, writes, *_ in body.instructions:
        inputs = [slots[slot] for slot in reads]
        if isinstance(operation, Part):
            runner = frame.runners.of(operation, frame.values)
            part_inputs, results = inputs, (part_outputs := runner.new_outputs())
        else:
            results = list(operation.run(inputs, frame))
        for slot, result in zip(writes, results):
            slots[slot] = result
    condition, *results = (slots[slot] for slot in body.outputs)
    goes_on, rows = np.array(True), [np.empty((most, *x.shape), x.dtype) for x in results[carried:]]
    copies, last_copies = [(condition, goes_on)], []
    for source, target in zip(results, own[1:]):
        if source is not target and any(source is x for x in own):
            # As in `a, b = b, a`, it must be read before any carried value is replaced.
            copies.append((source, source := np.empty_like(source)))
        last_copies += [(source, target)] * (source is not target)
    collected = [*zip(results[carried:], rows)]
    iterations = Iterations(most, collected, copies + last_copies, own[0], goes_on)
    done = runner.repeat(part_inputs, part_outputs, iterations, frame)
    joined = [x[:done].reshape(done * x.shape[1], *x.shape[2:]) for x in rows]
    return done, [goes_on, *own[1:], *joined]
