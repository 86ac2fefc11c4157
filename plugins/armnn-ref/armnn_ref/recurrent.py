"""LSTM and GRU, step by step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Array, Layer

from .elementwise import activate
from .normalization import standardize
from .real import to_real

_SIGMOID = layers.Activation("sigmoid")
_LAYER_NORM_EPSILON = 1e-8


def _times(layer: Layer) -> range:
    return range(layer.output.shape[1])[:: -1 if layer.descriptor.reverse else 1]


def _clipped(x: Array, limit: float) -> Array:
    return np.clip(x, -limit, limit) if limit > 0 else x


def _as_stored(tensor: Tensor, real: Array) -> Array:
    """`real`, rounded to what `tensor` can hold."""
    return to_real(tensor, tensor.info.quantize(real))


def lstm(layer: Layer, *inputs: Array) -> tuple[Array, ...]:
    descriptor = layer.descriptor
    x, hidden, cell, input_weights, recurrent_weights, bias, *rest = map(
        to_real, layer.inputs, inputs
    )
    options = descriptor.options(rest)
    names = "fco" if descriptor.cifg else "ifco"
    biases = dict(zip(names, np.split(bias, len(names))))
    peepholes = dict(zip(names.replace("c", ""), options.get("peephole", ())))
    norms = dict(zip(names, options.get("layer_norm", ())))
    activation = layers.Activation(descriptor.activation)

    def gate(name: str, sums: dict[str, Array], cell: Array) -> Array:
        total = sums[name] + cell * peepholes[name] if name in peepholes else sums[name]
        if norms:
            total = standardize(total, _LAYER_NORM_EPSILON) * norms[name]
        return activate(activation if name == "c" else _SIGMOID, total + biases[name])

    sequence = np.empty(layer.output.shape, x.dtype)
    for time in _times(layer):
        products = x[:, time] @ input_weights.T + hidden @ recurrent_weights.T
        sums = dict(zip(names, np.split(products, len(names), axis=1)))
        keep = gate("f", sums, cell)
        admit = 1 - keep if descriptor.cifg else gate("i", sums, cell)
        cell = _clipped(keep * cell + admit * gate("c", sums, cell), descriptor.cell_clip)
        cell = _as_stored(layer.outputs[2], cell)
        hidden = gate("o", sums, cell) * activate(activation, cell)
        if descriptor.projection:
            hidden = hidden @ options["projection"].T + options["projection_bias"]
            hidden = _clipped(hidden, descriptor.projection_clip)
        sequence[:, time] = hidden = _as_stored(layer.output, hidden)
    results = zip(layer.outputs, (sequence, hidden, cell))
    return tuple(tensor.info.quantize(values) for tensor, values in results)


def gru(layer: Layer, *inputs: Array) -> tuple[Array, ...]:
    x, hidden, input_weights, recurrent_weights, input_bias, recurrent_bias = map(
        to_real, layer.inputs, inputs
    )
    weights, biases = np.split(recurrent_weights, 3), np.split(recurrent_bias, 3)
    sequence = np.empty(layer.output.shape, x.dtype)
    for time in _times(layer):
        projected = np.split(x[:, time] @ input_weights.T + input_bias, 3, axis=1)
        update, reset = (
            activate(_SIGMOID, projected[gate] + hidden @ weights[gate].T + biases[gate])
            for gate in (0, 1)
        )
        if layer.descriptor.linear_before_reset:
            recalled = reset * (hidden @ weights[2].T + biases[2])
        else:
            recalled = (reset * hidden) @ weights[2].T + biases[2]
        hidden = (1 - update) * np.tanh(projected[2] + recalled) + update * hidden
        sequence[:, time] = hidden
    return layer.output.info.quantize(sequence), layer.output.info.quantize(hidden)


FUNCTIONS: dict[str, Callable[..., Any]] = {"Lstm": lstm, "Gru": gru}
