"""What one session keeps from run to run: the values of an executable's variables.

A variable is state that the network declares, such as an LSTM's cells, or an input that `state=`
names. The first kind has a shape that follows from the inputs' sizes. The second kind is an input
like any other, so its shape helps to choose the executable.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..exceptions import InvalidArgumentException
from ..graph.sizes import Values
from ..graph.tensor import Array, Shape
from .cache_stacks import CacheStack, stacks_of
from .compiled_model import CompiledModel, Feedback
from .executable import Variable


class State(Mapping[str, Array]):
    """As a mapping, it gives copies on the host, without spare capacity."""

    def __init__(self, model: CompiledModel) -> None:
        self._model, self._feedback = model, model.feedback
        self.is_fresh = True
        """Whether no run has left anything yet, so that the first inputs decide its shapes."""
        self.variables: tuple[Variable, ...] = ()
        self.arrays: list[Array] = []
        """As an executable takes them. A cache's is its buffer, and some may lie on a device."""
        self.spare: list[Array] = []
        """The arrays before the latest run, if of the same shapes. The next run fills them."""
        self._shapes: list[Shape] = []
        self._stacks: list[CacheStack] = []

    def __getitem__(self, name: str) -> Array:
        for variable, array, shape in zip(self.variables, self.arrays, self._shapes):
            if variable.name == name:
                return np.array(np.asarray(array)[tuple(map(slice, shape))], order="C")
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (variable.name for variable in self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __contains__(self, name: object) -> bool:
        return any(variable.name == name for variable in self.variables)

    def joined(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
    ) -> tuple[dict[str, Shape], Mapping[str, Array]]:
        """A caller's inputs, and those that `state=` names, which are the first variables."""
        both: list[Any] = [arrays, self]
        return {**shapes, **dict(zip(self._feedback, self._shapes))}, ChainMap(*both)

    def start(self, shapes: Mapping[str, Shape]) -> None:
        """Make the inputs that are state zeros of these shapes."""
        zeros = {x: y.info.quantize(np.zeros(shapes[x], "f")) for x, y in self._feedback.items()}
        self._lay_out(tuple(Variable(x, y.info) for x, y in self._feedback.items()), zeros)

    def assign(self, values: Mapping[str, Array], variables: tuple[Variable, ...]) -> None:
        """Take over arrays that nobody else holds."""
        self._lay_out(variables, values)
        self.is_fresh = False

    def prepare(self, variables: tuple[Variable, ...], values: Values) -> None:
        """Get ready for an executable. Declared state starts again if its shape has changed."""
        self.spare, count = [], len(self._feedback)
        declared = variables[count:]
        shapes = [tuple(x.shape(values)) for x in declared if x.shape]
        if variables is self.variables and shapes == self._shapes[count:]:
            return
        layout = [(x.name, x.info, x.appending) for x in variables]
        if layout == [(x.name, x.info, x.appending) for x in self.variables]:
            self.variables = variables
            self.forget_devices()
            if shapes == self._shapes[count:]:
                return
        known = dict(self)
        for x, shape in zip(declared, shapes):
            if x.name not in known or (known[x.name].shape, known[x.name].dtype) != (
                shape,
                x.info.dtype,
            ):
                known[x.name] = np.full(shape, x.initial, x.info.dtype)
        self._lay_out(variables, known)

    def forget_devices(self) -> None:
        """Bring all to the host, in new views, so that no workload trusts a copy of its own."""
        self.arrays, self.spare = [np.asarray(x).view() for x in self.arrays], []

    def update(self, results: Sequence[Array]) -> bool:
        """Take the lengths and next values that a run gave. True if no shape has changed.

        All of the state changes, or none of it.
        """
        new = list(results[-len(self.arrays) :])
        if not self._stacks and [x.shape for x in new] == self._shapes:
            self.spare, self.arrays, self.is_fresh = self.arrays, new, False
            return True
        arrays, shapes = self.arrays.copy(), self._shapes.copy()
        for position, variable in enumerate(self.variables):
            if not variable.appending and self._takes(variable, shapes[position], new[position]):
                arrays[position], shapes[position] = new[position], new[position].shape
        stacks = [x.extended([new[i] for i in x.positions], results) for x in self._stacks]
        for old, stack in zip(self._stacks, stacks):
            for position in stack.positions:
                shapes[position] = stack.shape
            if stack.buffer is not old.buffer:
                for position, buffer in zip(stack.positions, stack.buffer):
                    arrays[position] = buffer
        self.arrays, self._shapes, self._stacks = arrays, shapes, stacks
        self.spare, self.is_fresh = [], False
        return False

    def length(self) -> int:
        """How many positions the caches hold: the size of the axis that started empty."""
        if self._stacks:
            return max(stack.shape[stack.how.axis] for stack in self._stacks)
        for feedback, shape in zip(self._feedback.values(), self._shapes):
            for label, size in zip(feedback.labels, shape):
                if self._model.starts[0].get(label) == 0:
                    return size
        return 0

    def rewind(self, count: int) -> None:
        """Drop the last `count` positions of every cache."""
        if other := next((x.name for x in self.variables if not x.appending), None):
            raise InvalidArgumentException(
                f'the state "{other}" is not a cache that runs only append to, so it cannot be '
                "rewound; keep a fork() of the earlier state instead"
            )
        if count > (held := min((x.shape[x.how.axis] for x in self._stacks), default=0)):
            raise InvalidArgumentException(f"cannot rewind {count} positions: the cache has {held}")
        self._stacks = [stack.shortened(count) for stack in self._stacks]
        for stack in self._stacks:
            for position, buffer in zip(stack.positions, stack.buffer):
                self.arrays[position], self._shapes[position] = buffer, stack.shape

    def _takes(self, variable: Variable, old: Shape, new: Array) -> bool:
        """Whether an output becomes the state, or is a placeholder.

        A merged encoder-decoder gives the encoder's keys once. Later calls give a batch of 0 in
        their place, although the call's own batch is not empty.
        """
        if not (feedback := self._feedback.get(variable.name)):
            return True
        info = feedback.info
        if self._is_batched(feedback) and old[0] and new.shape[:1] == (0,):
            return False
        if new.ndim != info.rank or any(m not in (None, n) for m, n in zip(info.shape, new.shape)):
            raise InvalidArgumentException(
                f'output "{feedback.output}" has shape {new.shape}, '
                f'but the state "{variable.name}" is {info}'
            )
        return True

    def _is_batched(self, feedback: Feedback) -> bool:
        """Whether the first axis is a batch, not one along which the state grows and shrinks."""
        return feedback.info.rank > 1 and self._model.starts[0].get(feedback.labels[0]) != 0

    def _lay_out(self, variables: tuple[Variable, ...], values: Mapping[str, Array]) -> None:
        arrays = [values[x.name] for x in variables]
        shapes, stacks = [x.shape for x in arrays], stacks_of(arrays, variables)
        for stack in stacks:
            for position, buffer in zip(stack.positions, stack.buffer):
                arrays[position] = buffer
        self.variables, self.arrays, self._shapes, self._stacks = variables, arrays, shapes, stacks
        self.spare = []
