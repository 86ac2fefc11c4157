"""LSTM, GRU and RNN.

The usual forms become the layers Lstm and Gru. With other activations, a clip or sequences of
different lengths, a step is the body of a loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate, stack

from ..call import Call, Rule
from ..containers import Item, tensors_of
from ..nesting import repeat
from .widening import in_float32

Function = Callable[[Value], Value]

# Each with the defaults of the parameters that it takes: none, alpha, or alpha and beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (lambda x: x.activate("relu"), ()),
    "tanh": (lambda x: x.activate("tanh"), ()),
    "sigmoid": (lambda x: x.activate("sigmoid"), ()),
    "softplus": (lambda x: x.activate("softplus"), ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "elu": (lambda x, alpha: x.activate("elu", alpha), (1.0,)),
    "leakyrelu": (lambda x, alpha: x.activate("leaky_relu", alpha), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: (x > alpha).select(x, 0), (1.0,)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "hardsigmoid": (lambda x, alpha, beta: x.activate("hard_sigmoid", alpha, beta), (0.2, 0.5)),
    "scaledtanh": (lambda x, alpha, beta: (x * beta).activate("tanh") * alpha, (1.0, 1.0)),
}


@dataclass(frozen=True)
class _Direction:
    """The operands of one pass over x [batch, time, features], with gates in ONNX's order."""

    call: Call
    x: Value
    input_weights: Value
    recurrent_weights: Value
    input_bias: Value
    recurrent_bias: Value
    peepholes: Value | None
    activations: Sequence[Function]
    reverse: bool

    def clipped(self, x: Value) -> Value:
        return (
            x.clamp(-self.call.number("clip"), self.call.number("clip"))
            if self.call.has("clip")
            else x
        )

    def recall(self, hidden: Value) -> Value:
        return hidden.apply(layers.FullyConnected(), self.recurrent_weights, self.recurrent_bias)


@dataclass(frozen=True)
class _Cell:
    gates: int
    activations: tuple[str, ...]
    step: Callable[[_Direction, Value, list[Value]], list[Value]]
    """From one time's projected input and the states to the next states, the hidden one first."""
    as_layer: Callable[[_Direction, list[Value]], list[Value]] | None = None
    """From the first states to the sequence and the last states."""


def _rnn_step(run: _Direction, projected: Value, states: list[Value]) -> list[Value]:
    return [run.activations[0](run.clipped(projected + run.recall(states[0])))]


def _gru_step(run: _Direction, projected: Value, states: list[Value]) -> list[Value]:
    (gate, squash), (hidden,) = run.activations, states
    given, recalled = projected.split(3, 1), run.recall(hidden).split(3, 1)
    update, reset = (gate(run.clipped(given[i] + recalled[i])) for i in (0, 1))
    if run.call.flag("linear_before_reset"):
        memory = reset * recalled[2]
    else:
        memory = run.recall(reset * hidden).split(3, 1)[2]
    return [(1 - update) * squash(run.clipped(given[2] + memory)) + update * hidden]


def _lstm_step(run: _Direction, projected: Value, states: list[Value]) -> list[Value]:
    (gate, squash, squash_cell), (hidden, cell) = run.activations, states
    sums = (projected + run.recall(hidden)).split(4, 1)
    peepholes = run.peepholes.split(3, 0) if run.peepholes else None

    def opening(index: int, cell: Value) -> Value:
        return gate(
            run.clipped(sums[index] + cell * peepholes[index] if peepholes else sums[index])
        )

    admit = opening(0, cell)
    keep = 1 - admit if run.call.flag("input_forget") else opening(2, cell)
    cell = keep * cell + admit * squash(run.clipped(sums[3]))
    return [opening(1, cell) * squash_cell(cell), cell]


def _gru_layer(run: _Direction, states: list[Value]) -> list[Value]:
    descriptor = layers.Gru(
        linear_before_reset=run.call.flag("linear_before_reset"), reverse=run.reverse
    )
    weights = run.input_weights, run.recurrent_weights, run.input_bias, run.recurrent_bias
    return run.x.apply_many(descriptor, *states, *weights)


def _lstm_layer(run: _Direction, states: list[Value]) -> list[Value]:
    def reordered(x: Value, count: int) -> list[Value]:
        """ONNX has the output gate second, and the layer has it last."""
        first, output, *others = x.split(count, 0)
        return [first, *others, output]

    weights = run.input_weights, run.recurrent_weights, run.input_bias + run.recurrent_bias
    peepholes = run.peepholes and stack(reordered(run.peepholes, 3), 0)
    descriptor = layers.Lstm(peephole=peepholes is not None, reverse=run.reverse)
    return run.x.apply_many(
        descriptor, *states, *(concatenate(reordered(x, 4), 0) for x in weights), peepholes
    )


def _as_loop(
    run: _Direction, cell: _Cell, initial: list[Value], lengths: Value | None
) -> list[Value]:
    call, steps = run.call, run.x.shape[1]
    projected = run.x.apply(layers.FullyConnected(), run.input_weights, run.input_bias)
    ends, last = lengths and lengths.along(0, 2).cast(np.int64), call.numbers(steps - 1)

    def step(iteration: Value, carried: list[Item]) -> tuple[None, list[Value], list[Value]]:
        time, states = (
            last - iteration if run.reverse else iteration,
            tensors_of(call, carried, "its states"),
        )
        updated = cell.step(run, projected.take(time, 1), states)
        output = updated[0]
        if ends:
            active = ends > time
            output = active.select(output, 0)
            updated = [active.select(new, old) for new, old in zip(updated, states)]
        return None, updated, [output.unsqueeze(0)]

    carried, (outputs,) = repeat(call, call.numbers(steps), initial, step)
    states = tensors_of(call, carried, "its states")
    if ends:
        states = [(ends > 0).select(state, 0) for state in states]
    return [(outputs.flip(0) if run.reverse else outputs).move_axis(0, 1), *states]


def _activations(call: Call, names: Sequence[str]) -> list[Function]:
    """Each function takes the next alpha and beta, if it needs them."""
    given = [iter(call.items(f"activation_{name}", float, ())) for name in ("alpha", "beta")]

    def bound(name: str) -> Function:
        call.require(name in _ACTIVATIONS, f'activation "{name}" is not supported')
        function, defaults = _ACTIVATIONS[name]
        parameters = [next(values, default) for values, default in zip(given, defaults)]
        return lambda x: function(x, *parameters)

    return list(map(bound, names))


def _recur(
    call: Call,
    cell: _Cell,
    x: Value,
    weights: tuple[Value, Value, Value | None],
    lengths: Value | None,
    initial: Sequence[Value | None],
    peepholes: Value | None = None,
) -> list[Value]:
    direction = call.choice("direction", ("forward", "reverse", "bidirectional"))
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    input_weights, recurrent_weights, bias = weights
    for operand in x, input_weights, recurrent_weights:
        call.require_rank(operand, 3, 3)
    batch_first, count, each = call.flag("layout"), len(reversals), len(cell.activations)
    x = x if batch_first else x.permute(1, 0, 2)
    (batch, steps, features), cells = x.shape, recurrent_weights.shape[2]
    call.require(steps > 0, "the sequence is empty")
    problem = f"hidden_size does not fit recurrent weights {recurrent_weights.shape}"
    call.require(
        not call.has("hidden_size") or sizes.equal(call.integer("hidden_size"), cells), problem
    )
    rows = cell.gates * cells
    bias = bias or call.full((count, 2 * rows), 0, x.dtype)
    state_shape = (batch, count, cells) if batch_first else (count, batch, cells)
    states = [state or call.full(state_shape, 0, x.dtype) for state in initial]
    for what, tensor, shape in [
        ("input weights", input_weights, (count, rows, features)),
        ("recurrent weights", recurrent_weights, (count, rows, cells)),
        ("bias", bias, (count, 2 * rows)),
        ("peepholes", peepholes, (count, 3 * cells)),
        ("sequence lengths", lengths, (batch,)),
        *(("initial state", state, state_shape) for state in states),
    ]:
        if tensor:
            problem = f"its {what} must have shape {shape}, not {tensor.shape}"
            call.require_shape(tensor.shape, shape, problem)
    known = call.emitter.network.known_sizes(lengths.tensor) if lengths else None
    if known is not None and all(length == steps for length in known.ravel().tolist()):
        lengths = None

    usual = cell.activations * count
    names = tuple(name.lower() for name in call.items("activations", str, usual))
    call.require(len(names) >= len(usual), f"it needs {len(usual)} activations, not {names}")
    functions = _activations(call, names)
    is_usual = names == usual and not (call.flag("input_forget") or lengths or call.has("clip"))
    results = []
    for index, reverse in enumerate(reversals):
        input_bias, recurrent_bias = bias.at(0, index).split(2, 0)
        run = _Direction(
            call,
            x,
            input_weights.at(0, index),
            recurrent_weights.at(0, index),
            input_bias,
            recurrent_bias,
            peepholes and peepholes.at(0, index),
            functions[index * each : (index + 1) * each],
            reverse,
        )
        first = [state.at(int(batch_first), index) for state in states]
        if cell.as_layer and is_usual and x.size != 0:
            results.append(cell.as_layer(run, first))
        else:
            results.append(_as_loop(run, cell, first, lengths))
    sequences, *last = zip(*results)
    y = stack(sequences, 2)
    return [
        y if batch_first else y.move_axis(0, 2),
        *(stack(state, int(batch_first)) for state in last),
    ]


def _with_one_state(cell: _Cell) -> Rule:
    @in_float32
    def rule(
        call: Call,
        x: Value,
        input_weights: Value,
        recurrent_weights: Value,
        bias: Value | None = None,
        lengths: Value | None = None,
        hidden: Value | None = None,
    ) -> list[Value]:
        return _recur(call, cell, x, (input_weights, recurrent_weights, bias), lengths, [hidden])

    return rule


@in_float32
def lstm(
    call: Call,
    x: Value,
    input_weights: Value,
    recurrent_weights: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value]:
    kind = _Cell(4, ("sigmoid", "tanh", "tanh"), _lstm_step, _lstm_layer)
    weights = input_weights, recurrent_weights, bias
    return _recur(call, kind, x, weights, lengths, [hidden, cell], peepholes)


RULES: dict[str, Rule] = {
    "GRU": _with_one_state(_Cell(3, ("sigmoid", "tanh"), _gru_step, _gru_layer)),
    "LSTM": lstm,
    "RNN": _with_one_state(_Cell(1, ("tanh",), _rnn_step)),
}
