"""Lowers a group of layers by copying the steps of an earlier one that is just like it.

A transformer has dozens of identical blocks, and copying a step takes a tenth of making it.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer
from armnn_neon.compiler.layout import Step
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.lowering.context import Context

SMALL_BYTES = 512
"""A repeatable rule may read the values of constants up to this size, and only point to others."""


class _Earlier(NamedTuple):
    steps: Sequence[Step]
    buffers: dict[int, Buffer]
    """Those of the tensors that the steps name, by their positions in the group."""


class Repeats:
    """For one context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._earlier: dict[Hashable, _Earlier] = {}

    def lower(self, group: Sequence[Layer], lower: Callable[..., None]) -> None:
        context, plan = self._context, self._context.plan
        positions: dict[Tensor, int] = {}
        key = tuple(_likeness(layer, positions) for layer in group)
        tensors = list(positions)
        if earlier := self._earlier.get(key):
            moves = {
                x.storage: (x, context.buffer(tensors[at])) for at, x in earlier.buffers.items()
            }
            plan.add_copies(earlier.steps, _Mover(moves))
            return
        first = len(plan.steps)
        lower(context, *group)
        steps = plan.steps[first:]
        named = {buffer.storage for step in steps for buffer in step.occupied}
        placed = {at: y for at, x in enumerate(tensors) if (y := context.placed(x))}
        buffers = {at: x for at, x in placed.items() if x.storage in named}
        if len({x.storage for x in buffers.values()}) == len(buffers):  # Else they are ambiguous.
            self._earlier[key] = _Earlier(steps, buffers)


def _likeness(layer: Layer, positions: dict[Tensor, int]) -> Hashable:
    """Descriptors with 0.0 and -0.0 are equal, but their text is not."""
    tensors = (*layer.inputs, *layer.outputs)
    values = [
        np.asarray(x.data).tobytes()
        if x.is_constant and x.info.nbytes <= SMALL_BYTES
        else x.is_constant
        for x in layer.inputs
    ]
    wiring = [(positions.setdefault(x, len(positions)), x.info) for x in tensors]
    return layer.descriptor, repr(layer.descriptor), *wiring, *values


class _Mover:
    """Gives a copy's buffers. It shares the original's tables, and has temporaries of its own."""

    def __init__(self, moves: dict[Storage, tuple[Buffer, Buffer]]) -> None:
        self._moves = moves

    def __call__(self, buffer: Buffer) -> Buffer:
        storage = buffer.storage
        if storage not in self._moves:
            if storage.content is not None or storage.table:
                return buffer
            self._moves[storage] = (
                Buffer(storage, buffer.dtype),
                Buffer(Storage(storage.nbytes), buffer.dtype),
            )
        old, new = self._moves[storage]
        return Buffer(new.storage, buffer.dtype, new.offset + (buffer.offset - old.offset))
