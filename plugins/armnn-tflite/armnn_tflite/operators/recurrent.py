"""Recurrent operators. Their state is in variable tensors, and their weights are dequantized."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from armnn_core import Tensor, layers

from ..node import FUSED_CLAMPS, Node, Rule, require
from ..schema import ActivationFunctionType, LSTMKernelType

_ACTIVATIONS = {
    **FUSED_CLAMPS,
    ActivationFunctionType.NONE: layers.Activation("identity"),
    ActivationFunctionType.TANH: layers.Activation("tanh"),
}

Cell: TypeAlias = Callable[[Node, Tensor], Tensor]
"""Runs over [batch, time, features], updates its state, and returns [batch, time, outputs]."""


def _activation(node: Node) -> layers.Activation:
    function = node.options.fused_activation_function
    require(function in _ACTIVATIONS, f"activation {function} is not supported")
    return _ACTIVATIONS[function]


def _real(node: Node, position: int) -> Tensor:
    return node.real_weights(node.scaled(position))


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

    def __call__(self, node: Node, x: Tensor) -> Tensor:
        first, options = self.first, node.options
        require(not options.diagonal_recurrent_tensors, "diagonal weights are not supported")
        cifg = not node.has(first)

        def joined(start: int, count: int = 4) -> Tensor:
            gates = range(start + cifg, start + count)
            return node.concatenate([_real(node, position) for position in gates], 0)

        input_weights = joined(first)
        if self.auxiliary_weights is not None and node.has(self.auxiliary_weights + 1):
            input_weights = node.concatenate([input_weights, joined(self.auxiliary_weights)], 1)
        extras = []
        if peephole := node.has(first + 10):
            extras.append(node.reshape(joined(first + 8, 3), (3 - cifg, -1)))
        layer_norm = False
        if self.layer_norm is not None and (layer_norm := node.has(self.layer_norm + 1)):
            extras.append(node.reshape(joined(self.layer_norm), (4 - cifg, -1)))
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

    def __call__(self, node: Node, x: Tensor) -> Tensor:
        weights, recurrent_weights, bias = (_real(node, self.first + i) for i in range(3))
        if self.auxiliary_weights is not None and node.has(self.auxiliary_weights):
            weights = node.concatenate([weights, _real(node, self.auxiliary_weights)], 1)
        batch, steps, _ = x.shape
        order = slice(None, None, -1 if self.reverse else 1)
        terms = node.add(layers.FullyConnected(), x, weights, bias)
        terms = node.slice(node.permute(terms, 1, 0, 2), order)

        def step(time: Tensor, hidden: Tensor) -> Sequence[Tensor]:
            recalled = node.add(layers.FullyConnected(), hidden, recurrent_weights)
            total = node.add(layers.Addition(), recalled, node.add(layers.Gather(), terms, time))
            hidden = node.add(_activation(node), total)
            return hidden, node.reshape(hidden, (1, *hidden.shape))

        hidden, sequence = node.repeat(steps, step, node.state(self.first + 3, batch))
        node.update_state(self.first + 3, hidden)
        return node.permute(node.slice(node.reshape(sequence, terms.shape), order), 1, 0, 2)


def _over_sequence(node: Node, cell: Cell, x: Tensor, time_major: bool) -> Tensor:
    """An input of rank 2 is a single step."""
    if x.info.rank == 2:
        result = cell(node, node.reshape(x, (x.shape[0], 1, x.shape[1])))
        return node.reshape(result, result.shape[::2])
    if time_major:
        return node.permute(cell(node, node.permute(x, 1, 0, 2)), 1, 0, 2)
    return cell(node, x)


def unidirectional(cell: Cell, node: Node) -> Tensor:
    return _over_sequence(node, cell, node.ranked(0, 2, 3), node.options.time_major)


def lstm(node: Node) -> Tensor:
    require(node.options.kernel_type == LSTMKernelType.FULL, "the basic kernel is not supported")
    return _over_sequence(node, LstmCell(layer_norm=20), node.ranked(0, 2, 3), time_major=True)


def bidirectional(
    forward: Cell, backward: Cell, auxiliary: int, auxiliary_weights: int, node: Node
) -> Sequence[Tensor]:
    """An auxiliary input goes to both cells if it has weights, else it is the backward one's."""
    inputs = [node.ranked(0, 3)] * 2
    if node.has(auxiliary) and node.has(auxiliary_weights):
        inputs = [node.concatenate([inputs[0], node.input(auxiliary)], 2)] * 2
    elif node.has(auxiliary):
        inputs[1] = node.ranked(auxiliary, 3)
    results = [
        _over_sequence(node, cell, x, node.options.time_major)
        for cell, x in zip((forward, backward), inputs)
    ]
    return [node.concatenate(results, 2)] if node.options.merge_outputs else results


def svdf(node: Node) -> Tensor:
    """Each filter keeps its last responses, [batch, filters, memory], and weighs them by age."""
    x, rank = node.ranked(0, 2), node.options.rank
    batch, (filters, memory) = x.shape[0], node.ranked(2, 2).shape
    require(rank > 0 and filters % rank == 0, f"rank {rank} does not divide {filters} filters")
    state = node.state(4, batch)
    responses = node.add(layers.FullyConnected(), node.real(x), _real(node, 1))
    newest = node.reshape(node.convert(responses, state.info), (batch, filters, 1))
    kept = node.slice(
        node.reshape(state, (batch, filters, memory)), slice(None), slice(None), slice(1, None)
    )
    history = node.concatenate([kept, newest] if memory > 1 else [newest], 2)
    node.update_state(4, node.reshape(history, state.shape))
    weighted = node.add(layers.Multiplication(), node.real(history), _real(node, 2))
    by_unit = node.reshape(weighted, (batch, filters // rank, rank * memory))
    total = node.add(layers.Reduce("sum", (2,)), by_unit)
    if node.has(3):
        total = node.add(layers.Addition(), total, _real(node, 3))
    # TFLite's integer kernel leaves the activation to the range of its output.
    return (
        node.convert(total, node.result) if x.quantization else node.add(_activation(node), total)
    )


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
