"""`load(state=...)`: outputs that a session feeds back as inputs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..exceptions import InvalidArgumentException
from ..graph.signature import Appending
from ..graph.tensor import Array, Shape, TensorInfo
from ..layers.descriptor import with_size
from ..parsing.source import ModelSource
from ..passes.caches import capacity_for

Dimension = tuple[str, int]
"""An input's name, and one of its axes."""


class Feedback(NamedTuple):
    """One input that is state."""

    output: str
    info: TensorInfo
    start: tuple[int | Dimension, ...]
    """Its first shape, some sizes of which are those of other inputs."""


def feedback_of(
    source: ModelSource, inputs: Mapping[str, TensorInfo], state: Mapping[str, str]
) -> dict[str, Feedback]:
    if not isinstance(state, Mapping):
        raise InvalidArgumentException(f"state maps inputs to outputs; it is {state!r}")
    for kind, names, known in ("input", state, inputs), ("output", state.values(), source.outputs):
        if unknown := [name for name in names if name not in known]:
            raise InvalidArgumentException(
                f'state names the {kind} "{unknown[0]}", which does not exist'
            )
    if len(set(state.values())) < len(state):
        raise InvalidArgumentException("state gives one output to two inputs")
    given = {name: info for name, info in inputs.items() if name not in state}
    feedback = {}
    for name, output in state.items():
        info = inputs[name]
        if info.dtype != source.outputs[output].dtype:
            raise InvalidArgumentException(
                f'state "{name}" is {info}, but "{output}" is {source.outputs[output]}'
            )
        feedback[name] = Feedback(output, info, _start(source, given, name, info, output))
    return feedback


def _start(
    source: ModelSource, given: Mapping[str, TensorInfo], name: str, info: TensorInfo, output: str
) -> tuple[int | Dimension, ...]:
    def labels(tensor: str) -> Sequence[str]:
        return (*source.dimension_names.get(tensor, ()), *[""] * info.rank)

    named = {
        labels(x)[axis]: (x, axis)
        for x in given
        for axis in range(min(given[x].rank, len(labels(x))))
    }
    batches = [(x, 0) for x in given if given[x].rank > 1 and given[x].shape[0] is None]
    sizes: list[int | Dimension | None] = list(info.shape)
    for axis, label in zip(range(info.rank), labels(name)):
        if sizes[axis] is None and label and label in named:
            sizes[axis] = named[label]
    unknown = [axis for axis, size in enumerate(sizes) if size is None]
    if unknown[:1] == [0] and info.rank > 1 and (batches or unknown[1:]):
        sizes[unknown.pop(0)] = batches[0] if batches else 1
    if len(unknown) > 1:
        axis = max(unknown, key=lambda axis: (labels(name)[axis] == labels(output)[axis], axis))
        raise InvalidArgumentException(
            f'nothing tells the size of axis {axis} of the state "{name}", {info}: give it in '
            "input_shapes, with None for the batch and for the axis that grows"
        )
    return tuple(0 if size is None else size for size in sizes)


@dataclass
class _Value:
    """The first `shape` elements of `buffer`, which may have spare capacity along one axis."""

    buffer: Array
    shape: Shape

    def held_as(self, shape: Shape) -> Array:
        if self.buffer.shape != shape:
            buffer, contents = np.zeros(shape, self.buffer.dtype), tuple(map(slice, self.shape))
            buffer[contents] = self.buffer[contents]
            self.buffer = buffer
        return self.buffer

    def with_room(self, axis: int, length: int) -> Array:
        if self.buffer.shape[axis] == (capacity := capacity_for(length)):
            return self.buffer
        return self.held_as(with_size(self.shape, axis, capacity))


class Carried:
    """One session's values of the inputs that are state."""

    def __init__(self, feedback: Mapping[str, Feedback]) -> None:
        self._feedback = feedback
        self._values: dict[str, _Value] = {}
        self._is_fresh = True

    def reset(self) -> None:
        self._values, self._is_fresh = {}, True

    def shapes(self, given: Mapping[str, Shape]) -> dict[str, Shape]:
        """Those of the state, for a run whose other inputs have the `given` ones."""
        for name, (_, info, start) in self._feedback.items() if self._is_fresh else ():
            shape = tuple(x if isinstance(x, int) else given[x[0]][x[1]] for x in start)
            self._values[name] = _Value(info.quantize(np.zeros(shape, np.float32)), shape)
        return {name: value.shape for name, value in self._values.items()}

    def download(self) -> None:
        """Bring what lies on a device to the host."""
        for value in self._values.values():
            value.buffer = np.asarray(value.buffer)

    def values(self, names: Container[str]) -> dict[str, Array]:
        return {
            x: np.asarray(value.held_as(value.shape))
            for x, value in self._values.items()
            if x in names
        }

    def arrays(self, appended: Mapping[str, Appending]) -> list[Array]:
        """As a program takes them."""
        return [
            value.with_room(how.axis, value.shape[how.axis])
            if (how := appended.get(name))
            else value.held_as(value.shape)
            for name, value in self._values.items()
        ]

    def update(
        self, appended: Mapping[str, Appending], outputs: dict[str, Array], lengths: Sequence[Array]
    ) -> None:
        """Take the next values out of `outputs`. All of the state changes, or none of it."""
        values = {}
        for name, old in self._values.items():
            new = outputs.pop(self._feedback[name].output)
            if how := appended.get(name):
                own = None if how.lengths is None else lengths[how.lengths]
                values[name] = _extended(old, new, how.axis, own)
            elif new.shape[:1] == (0,) and old.shape[0]:
                values[name] = old
            else:
                values[name] = _Value(_checked(name, self._feedback[name], new), new.shape)
        self._values, self._is_fresh = values, False


def _extended(old: _Value, new: Array, axis: int, lengths: Array | None) -> _Value:
    """Only spare capacity is written, so `old` stays valid."""
    if lengths is not None:
        new = new.swapaxes(1, 2)
    start, count = old.shape[axis], new.shape[axis]
    buffer = old.with_room(axis, start + count)
    if lengths is None or lengths.tolist() == [start] * len(lengths):
        buffer[(slice(None),) * axis + (slice(start, start + count),)] = new
    else:
        for sequence, first in enumerate(lengths.clip(0, start)):
            buffer[sequence, :, first : first + count] = new[sequence]
    return _Value(buffer, with_size(old.shape, axis, start + count))


def _checked(name: str, feedback: Feedback, new: Array) -> Array:
    info = feedback.info
    if new.ndim != info.rank or any(m not in (None, n) for m, n in zip(info.shape, new.shape)):
        raise InvalidArgumentException(
            f'output "{feedback.output}" has shape {new.shape}, but the state "{name}" is {info}'
        )
    return new
