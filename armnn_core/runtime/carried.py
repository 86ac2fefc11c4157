"""`load(state=...)`: outputs that a session feeds back as inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.sources.source import ModelSource
from ..exceptions import InvalidArgumentException
from ..graph.containers import ContainerInfo
from ..graph.signature import Appending
from ..graph.tensor import STRING, Array, Shape, TensorInfo
from .cache_stacks import CacheStack, stacks_of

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
        if isinstance(info, ContainerInfo) or info.dtype == STRING:
            raise InvalidArgumentException(f'state "{name}" is {info}; state must hold numbers')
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


class Carried:
    """One session's values of the inputs that are state."""

    def __init__(self, feedback: Mapping[str, Feedback]) -> None:
        self._feedback = feedback
        self._values: dict[str, Array] = {}
        """In the order of the inputs. A cache's is its buffer, with the spare capacity."""
        self._shapes: dict[str, Shape] = {}
        self._appended: Mapping[str, Appending] = {}
        self._stacks: list[CacheStack] = []
        self._is_fresh = True

    def reset(self) -> None:
        self._values, self._appended, self._stacks, self._is_fresh = {}, {}, [], True

    def shapes(self, given: Mapping[str, Shape]) -> Mapping[str, Shape]:
        """Those of the state, for a run whose other inputs have the `given` ones."""
        if self._is_fresh:
            self.reset()
            for name, (_, info, start) in self._feedback.items():
                shape = tuple(x if isinstance(x, int) else given[x[0]][x[1]] for x in start)
                self._values[name] = info.quantize(np.zeros(shape, np.float32))
                self._shapes[name] = shape
        return self._shapes

    def download(self) -> None:
        """Bring what lies on a device to the host."""
        self._values = {name: np.asarray(value) for name, value in self._values.items()}

    def values(self, names: Iterable[str]) -> dict[str, Array]:
        """On the host, and without spare capacity."""
        held = {name: np.asarray(self._values[name]) for name in names if name in self._values}
        return {x: np.array(held[x][tuple(map(slice, self._shapes[x]))], order="C") for x in held}

    def arrays(self, appended: Mapping[str, Appending]) -> Iterable[Array]:
        """As a program takes them."""
        if appended is not self._appended:
            if appended != self._appended:
                plain = self._values | self.values(self._appended)
                self._stacks = stacks_of(plain, appended)
                self._values = plain
            # New views, so that no workload trusts a copy that another program has left behind.
            self._values |= {x: y for stack in self._stacks for x, y in stack.buffers()}
            self._appended = appended
        return self._values.values()

    def update(self, outputs: dict[str, Array], lengths: Sequence[Array]) -> None:
        """Take the next values out of `outputs`. All of the state changes, or none of it."""
        values, feedback = {}, self._feedback
        for name in () if len(self._appended) == len(feedback) else feedback:
            if name not in self._appended:
                new = outputs.pop(feedback[name].output)
                if new.shape[:1] != (0,) or not self._shapes[name][0]:
                    values[name] = _checked(name, feedback[name], new)
        grown: list[CacheStack] = []
        for stack in self._stacks:
            added = [outputs.pop(feedback[name].output) for name in stack.names]
            grown.append(stack.extended(added, lengths))
        for old, new_stack in zip(self._stacks, grown):
            if new_stack.buffer is not old.buffer:
                values.update(new_stack.buffers())
        shapes = {name: value.shape for name, value in values.items()}
        for stack in grown:
            shapes.update(dict.fromkeys(stack.names, stack.shape))
        self._values, self._shapes = self._values | values, self._shapes | shapes
        self._stacks, self._is_fresh = grown, False


def _checked(name: str, feedback: Feedback, new: Array) -> Array:
    info = feedback.info
    if new.ndim != info.rank or any(m not in (None, n) for m, n in zip(info.shape, new.shape)):
        raise InvalidArgumentException(
            f'output "{feedback.output}" has shape {new.shape}, but the state "{name}" is {info}'
        )
    return new
