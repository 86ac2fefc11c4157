"""Recurrent operators. Their state is in variable tensors, and their weights are dequantized."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, concatenate

from ..conversions import convert, real, signed
from ..node import FUSED_CLAMPS, Node, Rule, require
from ..schema import ActivationFunctionType, LSTMKernelType

_ACTIVATIONS = {
    **FUSED_CLAMPS,
    ActivationFunctionType.NONE: layers.Activation("identity"),
    ActivationFunctionType.TANH: layers.Activation("tanh"),
}

Cell: TypeAlias = Callable[[Node, Value], Value]
"""Runs over [batch, time, features], updates its state, and returns [batch, time, outputs]."""


def _activation(node: Node) -> layers.Activation:
    function = node.options.fused_activation_function
    require(function in _ACTIVATIONS, f"activation {function} is not supported")
    return _ACTIVATIONS[function]


def _real(node: Node, position: int) -> Value:
    return real(signed(node.scaled(position)))


@dataclass(frozen=True, kw_only=True)
class LstmCell:
    """Where an LSTM's operands are among the operator's inputs.

    From `first` on come 4 input weights, 4 recurrent weights, 3 peepholes, 4 biases, and the
    projection's weights and bias. The gates are input, forget, cell and output.
    """

    first: int = 1
    state: int = 18
    layer_norm: int | None = None
    auxiliary_weights: int | None = None
    reverse: bool = False

    def __call__(self, node: Node, x: Value) -> Value:
        first, options = self.first, node.options
        require(not options.diagonal_recurrent_tensors, "diagonal weights are not supported")
        if cifg := not node.has(first):  # LiteRT lets the input gate's other weights stay.
            node.ignore(first + 8, self.auxiliary_weights or first)

        def joined(start: int, count: int = 4) -> Value:
            gates = range(start + cifg, start + count)
            return concatenate([_real(node, position) for position in gates], 0)

        input_weights = joined(first)
        if self.auxiliary_weights is not None and node.has(self.auxiliary_weights + 1):
            input_weights = concatenate([input_weights, joined(self.auxiliary_weights)], 1)
        extras = []
        if peephole := node.has(first + 10):
            extras.append(joined(first + 8, 3).reshape(3 - cifg, -1))
        layer_norm = False
        if self.layer_norm is not None and (layer_norm := node.has(self.layer_norm + 1)):
            extras.append(joined(self.layer_norm).reshape(4 - cifg, -1))
        if projection := node.has(first + 15):
            weights = _real(node, first + 15)
            no_bias = node.constant(np.zeros(weights.shape[:1], np.float32))
            extras += weights, _real(node, first + 16) if node.has(first + 16) else no_bias
        descriptor = layers.Lstm(
            cifg=cifg,
            peephole=peephole,
            layer_norm=layer_norm,
            projection=projection,
            activation=_activation(node).function,
            cell_clip=options.cell_clip,
            projection_clip=options.proj_clip,
            reverse=self.reverse,
        )
        state = (node.state(self.state + i, x.shape[0]) for i in (0, 1))
        sequence, hidden, cell = node.add_many(
            descriptor, x, *state, input_weights, joined(first + 4), joined(first + 11), *extras
        )
        node.update_state(self.state, hidden)
        node.update_state(self.state + 1, cell)
        return sequence


@dataclass(frozen=True, kw_only=True)
class RnnCell:
    """From `first` on, the inputs are input weights, recurrent weights, bias and state."""

    first: int = 1
    auxiliary_weights: int | None = None
    reverse: bool = False

    def __call__(self, node: Node, x: Value) -> Value:
        weights, recurrent_weights, bias = (_real(node, self.first + i) for i in range(3))
        if self.auxiliary_weights is not None and node.has(self.auxiliary_weights):
            weights = concatenate([weights, _real(node, self.auxiliary_weights)], 1)
        batch, steps, _ = x.shape
        order, activation = slice(None, None, -1 if self.reverse else 1), _activation(node)
        terms = x.apply(layers.FullyConnected(), weights, bias).permute(1, 0, 2).sliced(order)

        def step(time: Value, hidden: Value) -> Sequence[Value]:
            recalled = hidden.apply(layers.FullyConnected(), recurrent_weights)
            hidden = (recalled + terms.take(time, 0)).apply(activation)
            return hidden, hidden.unsqueeze(0)

        hidden, sequence = node.repeat(steps, step, node.state(self.first + 3, batch))
        node.update_state(self.first + 3, hidden)
        return sequence.reshape(*terms.shape).sliced(order).permute(1, 0, 2)


def _over_sequence(node: Node, cell: Cell, x: Value, time_major: bool) -> Value:
    """An input of rank 2 is a single step."""
    if x.rank == 2:
        return cell(node, x.unsqueeze(1)).squeeze(1)
    return cell(node, x.permute(1, 0, 2)).permute(1, 0, 2) if time_major else cell(node, x)


def unidirectional(cell: Cell, node: Node) -> Value:
    return _over_sequence(node, cell, node.ranked(0, 2, 3), node.options.time_major)


def lstm(node: Node) -> Value:
    require(node.options.kernel_type == LSTMKernelType.FULL, "the basic kernel is not supported")
    return _over_sequence(node, LstmCell(layer_norm=20), node.ranked(0, 2, 3), time_major=True)


def bidirectional(
    forward: Cell, backward: Cell, auxiliary: int, auxiliary_weights: int, node: Node
) -> Sequence[Value]:
    """An auxiliary input goes to both cells if it has weights, else it is the backward one's."""
    inputs = [node.ranked(0, 3)] * 2
    if node.has(auxiliary) and node.has(auxiliary_weights):
        inputs = [concatenate([inputs[0], node.input(auxiliary)], 2)] * 2
    elif node.has(auxiliary):
        inputs[1] = node.ranked(auxiliary, 3)
    results = [
        _over_sequence(node, cell, x, node.options.time_major)
        for cell, x in zip((forward, backward), inputs)
    ]
    return [concatenate(results, 2)] if node.options.merge_outputs else results


def svdf(node: Node) -> Value:
    """Each filter keeps its last responses, [batch, filters, memory], and weighs them by age."""
    x, rank = node.ranked(0, 2), node.options.rank
    batch, (filters, memory) = x.shape[0], node.ranked(2, 2).shape
    require(rank > 0 and filters % rank == 0, f"rank {rank} does not divide {filters} filters")
    state = node.state(4, batch)
    responses = real(x).apply(layers.FullyConnected(), _real(node, 1))
    newest = convert(responses, state.info).reshape(batch, filters, 1)
    kept = state.reshape(batch, filters, memory).part(2, 1, None)
    history = concatenate([kept, newest] if memory > 1 else [newest], 2)
    node.update_state(4, history.reshape(*state.shape))
    by_unit = (real(history) * _real(node, 2)).reshape(batch, filters // rank, rank * memory)
    total = by_unit.reduce("sum", [2], keep_dims=False)
    if node.has(3):
        total += _real(node, 3)
    # TFLite's integer kernel leaves the activation to the range of its output.
    activation = _activation(node)
    return convert(total, node.result) if x.info.quantization else total.apply(activation)


RULES: dict[str, Rule] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": partial(
        bidirectional,
        LstmCell(state=35, auxiliary_weights=40),
        LstmCell(first=18, state=37, auxiliary_weights=44, reverse=True),
        39,
        41,
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": partial(
        bidirectional,
        RnnCell(auxiliary_weights=10),
        RnnCell(first=5, auxiliary_weights=11, reverse=True),
        9,
        10,
    ),
    "LSTM": lstm,
    "RNN": partial(unidirectional, RnnCell()),
    "SVDF": svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": partial(unidirectional, LstmCell(layer_norm=20)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": partial(unidirectional, RnnCell()),
}
