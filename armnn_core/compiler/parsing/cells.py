"""Recognises a loop whose body spells out one step of an LSTM or a GRU, and makes it that layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ... import layers
from ...graph.sizes import equal
from ...graph.tensor import Array, Tensor, constant, with_size
from .counting import Iteration, Line
from .folding import FoldingNetwork
from .gates import Arithmetic, Names, NoMatch, Pattern, WeightedSum

_PLUS, _MINUS, _TIMES = "Addition", "Subtraction", "Multiplication"
_KEPT = (_TIMES, ("sigmoid", "forget"), "cell")
_ADMITTED = (_TIMES, ("sigmoid", "input"), ("tanh", "candidate"))
_LSTM = (_TIMES, ("sigmoid", "output"), ("tanh", ("as", "new cell", (_PLUS, _KEPT, _ADMITTED))))

_UPDATE, _CANDIDATE = ("sigmoid", "update"), ("tanh", "candidate")
_RESET = (_TIMES, ("sigmoid", "reset"), "recalled")


def _blends(a: Pattern, b: Pattern) -> list[Pattern]:
    """The ways to write `update * a + (1 - update) * b`."""
    return [
        (_PLUS, (_TIMES, _UPDATE, a), (_TIMES, (_MINUS, 1, _UPDATE), b)),
        (_PLUS, b, (_TIMES, _UPDATE, (_MINUS, a, b))),
    ]


# Some authors' update gate keeps the state, as the layer's does. That of others replaces it.
_GRUS = {True: _blends("hidden", _CANDIDATE), False: _blends(_CANDIDATE, "hidden")}

_Later: TypeAlias = Callable[..., Tensor]
"""Adds layers to the network. That waits until the whole body has been accounted for."""


@dataclass(frozen=True)
class _Cell:
    descriptor: layers.Descriptor
    states: dict[Tensor, Tensor]
    """The body's input for the hidden state, then that for any cell state, each with its update."""
    gates: list[WeightedSum]
    recurrent_bias: list[Array]


def as_recurrent_layer(
    network: FoldingNetwork, iteration: Iteration, count: int, carried: Sequence[Tensor], name: str
) -> tuple[Tensor, ...] | None:
    """The outputs of a loop of `count` iterations, if it does nothing but run one cell."""
    for update in iteration.body.outputs[1 : 1 + len(carried)]:
        if update.dtype == np.float32 and update.shape and type(update.shape[-1]) is int:
            arithmetic = Arithmetic(iteration.body, update.info.size // max(update.shape[-1], 1))
            loop = _Loop(network, iteration, count, carried, arithmetic, name)
            with suppress(NoMatch, RecursionError):
                for cell in loop.cells(arithmetic.origin(update)):
                    return loop.replaced_by(cell) if count > 0 else None
    return None


@dataclass(frozen=True)
class _Loop:
    network: FoldingNetwork
    iteration: Iteration
    count: int
    carried: Sequence[Tensor]
    arithmetic: Arithmetic
    name: str

    def cells(self, new_hidden: Tensor) -> Iterator[_Cell]:
        arithmetic = self.arithmetic
        for names in arithmetic.matches(_LSTM, new_hidden, {}):
            order = ("input", "forget", "candidate", "output")
            gates = [arithmetic.weighted_sum(names[gate]) for gate in order]
            for hidden in (x for x in gates[0].weights if self._update_of(x) is new_hidden):
                states = {hidden: new_hidden, names["cell"]: names["new cell"]}
                yield _Cell(layers.Lstm(), states, gates, [])
        for keeps, patterns in _GRUS.items():
            for pattern in patterns:
                for names in arithmetic.matches(pattern, new_hidden, {}):
                    yield from self._grus(names, new_hidden, keeps)

    def _grus(self, names: Names, new_hidden: Tensor, keeps: bool) -> Iterator[_Cell]:
        weighted_sum, hidden = self.arithmetic.weighted_sum, names["hidden"]
        update, candidate = weighted_sum(names["update"]), weighted_sum(names["candidate"])
        zeros = np.zeros_like(candidate.bias)
        for x, weights in candidate.weights.items() if hidden not in candidate.weights else ():
            for found in self.arithmetic.matches(_RESET, x, {}):
                if found["recalled"] is hidden:
                    recalled = WeightedSum({hidden: weights}, zeros)
                elif np.array_equal(weights, np.eye(len(weights))):
                    recalled = weighted_sum(found["recalled"])
                else:
                    continue
                if [*recalled.weights] != [hidden]:
                    continue
                terms = {y: w for y, w in candidate.weights.items() if y is not x}
                new = WeightedSum(terms | recalled.weights, candidate.bias)
                yield _Cell(
                    layers.Gru(linear_before_reset=found["recalled"] is not hidden),
                    {hidden: new_hidden},
                    [update if keeps else -update, weighted_sum(found["reset"]), new],
                    [np.concatenate([zeros, zeros, recalled.bias])],
                )

    def replaced_by(self, cell: _Cell) -> tuple[Tensor, ...]:
        body, rows, (hidden, *_) = self.iteration.body, self.arithmetic.rows, cell.states
        read = [*{x: None for gate in cell.gates for x in gate.weights if x is not hidden}]
        if (
            not read
            or any(self._update_of(x) is not new for x, new in cell.states.items())
            or any(len(gate.bias) != hidden.shape[-1] for gate in cell.gates)
        ):
            raise NoMatch
        sequences = [self._sequence(x) for x in read]
        outputs = [self._output(position, cell) for position in range(len(body.outputs) - 1)]

        x = self._add(layers.Merger(), *(sequence() for sequence in sequences))
        first = [self.carried[body.inputs.index(state) - 1] for state in cell.states]
        parameters = [
            np.block([[gate.weights_of(y) for y in read] for gate in cell.gates]),
            np.concatenate([gate.weights_of(hidden) for gate in cell.gates]),
            np.concatenate([gate.bias for gate in cell.gates]),
            *cell.recurrent_bias,
        ]
        sequence, *last = self.network.add_many(
            cell.descriptor,
            x,
            *(self._reshaped(state, rows, hidden.shape[-1]) for state in first),
            *map(constant, parameters),
            name=self.name,
        )
        by_time = self._add(layers.Permute((1, 0, 2)), sequence)
        return tuple(output(by_time, last) for output in outputs)

    def _sequence(self, row: Tensor) -> _Later:
        """[batch, time, features], of which the body reads `row` in each iteration."""
        layer = self.iteration.body.producer(row)
        while layer and layer.type == "Reshape":
            layer = self.iteration.body.producer(layer.inputs[0])
        if not layer or layer.type not in ("Gather", "StridedSlice"):
            raise NoMatch
        source, descriptor = self._outside(layer.inputs[0]), layer.descriptor
        if layer.type == "Gather":
            index = self.iteration.body.producer(layer.inputs[1])
            if not index or index.type != "Sizes" or descriptor.batch_dims:
                raise NoMatch
            axis, places = descriptor.axis, index.descriptor.elements
        else:
            axis = next((axis for axis, first in enumerate(descriptor.begin) if first != 0), 0)
            places = tuple(first for first in descriptor.begin if first != 0)
            if descriptor.shape != with_size(source.shape, axis, 1):
                raise NoMatch
        line = self._line(places[0] if len(places) == 1 else 0)
        if not all(0 <= line.at(end) < source.shape[axis] for end in (0, self.count - 1)):
            raise NoMatch

        def sequence() -> Tensor:
            steps = self._along(source, axis, line)
            order = (axis, *with_size(tuple(range(source.info.rank)), axis))
            steps = self._add(layers.Permute(order), steps)
            steps = self._reshaped(steps, self.count, self.arithmetic.rows, row.shape[-1])
            return self._add(layers.Permute((1, 0, 2)), steps)

        return sequence

    def _output(self, position: int, cell: _Cell) -> _Later:
        """From the layer's sequence, [time, batch, cells], and its last states."""
        body, new_states = self.iteration.body, [*cell.states.values()]
        result = body.outputs[1 + position]
        origin = self.arithmetic.origin(result)
        if position >= len(self.carried):
            if origin is not new_states[0]:
                raise NoMatch
            shape = (self.count * result.shape[0], *result.shape[1:])
            return lambda sequence, _: self._reshaped(sequence, *shape)
        if counter := self.iteration.counters.get(position):
            last = np.full(result.shape, counter.at(self.count), object)
            return lambda *_: self.network.sizes(last, result.dtype, self.name)
        if result is body.inputs[1 + position]:
            return lambda *_: self.carried[position]
        if origin in new_states:
            return lambda _, last: self._reshaped(last[new_states.index(origin)], *result.shape)
        return self._filled(body.inputs[1 + position], result, new_states[0])

    def _filled(self, buffer: Tensor, result: Tensor, new_hidden: Tensor) -> _Later:
        """A buffer in which each iteration replaces one place by its hidden state."""
        join = self.iteration.body.producer(result)
        if not join or join.type != "Merger" or len(join.inputs) != 3:
            raise NoMatch
        (before, row, after), axis = join.inputs, join.descriptor.axis
        place, length = before.shape[axis], buffer.shape[axis]
        line = self._line(place)
        if not (
            self.arithmetic.origin(row) is new_hidden
            and row.shape[axis] == 1
            and self._is_part(before, buffer, axis, Line(0, 0))
            and self._is_part(after, buffer, axis, Line(line.at(0) + 1, line.step))
            and self.iteration.line(after.shape[axis] + place + 1, self.count) == (length, 0)
            and equal(self.count, length)
            and equal(line.first, 0 if line.step == 1 else length - 1)
            and abs(line.step) == 1
        ):
            raise NoMatch
        order = [*range(1, buffer.info.rank)]
        order.insert(axis, 0)

        def filled(sequence: Tensor, _: object) -> Tensor:
            steps = self._reshaped(sequence, self.count, *with_size(row.shape, axis))
            return self._add(layers.Permute(tuple(order)), self._along(steps, 0, line))

        return filled

    def _is_part(self, x: Tensor, whole: Tensor, axis: int, start: Line) -> bool:
        layer = self.iteration.body.producer(x)
        if not layer or layer.type != "StridedSlice" or layer.inputs[0] is not whole:
            return False
        cut = layer.descriptor
        return (
            set(cut.strides) == {1}
            and with_size(cut.shape, axis) == with_size(whole.shape, axis)
            and self.iteration.line(cut.begin[axis], self.count) == start
        )

    def _update_of(self, x: Tensor) -> Tensor | None:
        body = self.iteration.body
        if x not in body.inputs[1 : 1 + len(self.carried)]:
            return None
        return self.arithmetic.origin(body.outputs[body.inputs.index(x)])

    def _outside(self, x: Tensor) -> Tensor:
        """The network's tensor for one that is the same in every iteration."""
        body = self.iteration.body
        if x.is_constant or x in body.inputs[1 + len(self.carried) :]:
            return x
        if x not in body.inputs[1:] or body.outputs[body.inputs.index(x)] is not x:
            raise NoMatch
        return self.carried[body.inputs.index(x) - 1]

    def _line(self, size: Any) -> Line:
        if not (line := self.iteration.line(size, self.count)) or not line.step:
            raise NoMatch
        return line

    def _along(self, x: Tensor, axis: int, line: Line) -> Tensor:
        begin, strides = (0,) * x.info.rank, (1,) * x.info.rank
        fields = zip((begin, x.shape, strides), (line.first, self.count, line.step))
        return self._add(layers.StridedSlice(*(with_size(a, axis, b) for a, b in fields)), x)

    def _reshaped(self, x: Tensor, *shape: int) -> Tensor:
        return self._add(layers.Reshape(shape), x)

    def _add(self, descriptor: layers.Descriptor, *inputs: Tensor) -> Tensor:
        return self.network.add(descriptor, *inputs, name=self.name)
