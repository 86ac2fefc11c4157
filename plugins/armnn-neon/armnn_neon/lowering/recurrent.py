"""Small LSTMs as one step. The core unrolls the others into products, which threads can share."""

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Array, Layer, Term
from armnn_neon.kernels.programs import Code
from armnn_neon.kernels.recurrent import Gates, State, lstm
from armnn_neon.lowering import programs
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, encode_term, given
from armnn_neon.native.memory import Scratch
from armnn_neon.simd import instruction_set, lanes_within

# The kernel reads all the weights at each step, again for each sequence of the batch.
_MOST_WEIGHTS = 2**17
_MOST_STEPS_TO_UNROLL = 256


def _real_values(x: Tensor) -> Array:
    assert x.data is not None
    return x.info.dequantize(x.data).astype(FLOAT)


def _in_blocks(values: Array, cells: int, lanes: int) -> Array:
    """[gate and then cell, ...] as [block, ..., gate, lane]."""
    picked = np.minimum(np.arange(0, cells, lanes), cells - lanes)[:, None] + np.arange(lanes)
    return values.reshape(len(values) // cells, cells, -1)[:, picked].transpose(1, 3, 0, 2)


def _activation(function: str) -> Code:
    return encode_term(layers.Activation(function).formula(given(FLOAT)))


def _state(context: Context, initial: Tensor, final: Tensor, clip: float = 0) -> State:
    value: Term = given(FLOAT)
    if clip > 0:
        value = layers.Activation("clamp", -clip, clip).formula(value)
    rounded = programs.to_real(final.info, programs.from_real(value, final.info))
    ends = programs.real_source(context, initial), programs.real_target(context, final)
    cells = final.shape[1]
    return State(*ends, encode_term(rounded), (Scratch(FLOAT, cells), Scratch(FLOAT, cells)))


def _lower(context: Context, layer: Layer) -> None:
    x, hidden, cell, *parameters = layer.inputs
    input_weights, recurrent_weights, bias, *peepholes = map(_real_values, parameters)
    descriptor, (batch, steps, features), cells = layer.descriptor, x.shape, cell.shape[1]
    lanes = lanes_within(cells, 2 * instruction_set().lanes)
    weights = np.hstack([input_weights, recurrent_weights])
    gates = Gates(
        _in_blocks(weights, cells, lanes),
        _in_blocks(bias, cells, lanes),
        _in_blocks(peepholes[0].ravel(), cells, lanes) if peepholes else None,
        _activation("sigmoid"),
        _activation(descriptor.activation),
    )
    context.plan.add(
        lstm,
        batch,
        batch * steps * (200 + weights.size / instruction_set().lanes),
        source=programs.real_source(context, x),
        target=programs.real_target(context, layer.output),
        hidden=_state(context, hidden, layer.outputs[1]),
        cell=_state(context, cell, layer.outputs[2], descriptor.cell_clip),
        gates=gates,
        inputs=Scratch(FLOAT, features),
        steps=steps,
        features=features,
        cells=cells,
        names="fco" if descriptor.cifg else "ifco",
        lanes=lanes,
        reverse=descriptor.reverse,
    )


def _refusal(layer: Layer) -> str | None:
    x, _, _, *parameters = layer.inputs
    if layer.descriptor.projection or layer.descriptor.layer_norm:
        return "its LSTM kernel has no projection and no layer normalization"
    if any(tensor.data is None for tensor in parameters):
        return "its weights and bias must be constants"
    weights = x.shape[0] * sum(tensor.info.size for tensor in parameters)
    if weights > _MOST_WEIGHTS and x.shape[1] <= _MOST_STEPS_TO_UNROLL:
        return "it is too large for the LSTM kernel"
    return single_precision_refusal(layer)


LSTM = Rule(_lower, _refusal)
