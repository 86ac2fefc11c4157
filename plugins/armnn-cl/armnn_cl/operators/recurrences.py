"""The rules for Lstm and Gru: one product for the inputs of all steps, then one launch for them."""

import math
from collections.abc import Mapping

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Array, Layer, shared

from ..launch import Buffer, Launch, Specialized, Value
from ..plan import Plan
from ..products import matmul
from ..traits import DeviceClass
from . import elementwise
from .operands import constant, derived_layer, quantization_values, reciprocal_refusal

# A work-group reads all of these at each step. Beyond this, whole launches for a step are faster.
_MOST_RECURRENT_WEIGHTS = 2**19
_GROUP_SIZES = {DeviceClass.CPU: 1, DeviceClass.MOBILE: 64, DeviceClass.DISCRETE: 256}
_ACTIVATIONS = {
    "tanh": "saturating_tanh(x)",
    "sigmoid": "sigmoid(x)",
    "relu": "within(x, 0, INFINITY)",
    "relu6": "within(x, 0, 6)",
    "identity": "x",
}


def refusal(layer: Layer) -> str | None:
    input_weights, recurrent_weights, *_ = parameters = layer.inputs[len(layer.outputs) :]
    if any(x.data is None for x in parameters):
        return f"GpuAcc needs the weights of a long {layer.type} to be constants"
    if recurrent_weights.info.size > _MOST_RECURRENT_WEIGHTS:
        return f"GpuAcc takes a long {layer.type} of up to {_MOST_RECURRENT_WEIGHTS:,} weights"
    if math.prod(layer.inputs[0].shape[:2]) * input_weights.shape[0] > 2**30:
        return f"GpuAcc cannot index the gates of all steps of this {layer.type}"
    return reciprocal_refusal(layer)


def lstm(plan: Plan, layer: Layer) -> None:
    descriptor = layer.descriptor
    _, hidden, cell, _, recurrent, bias, *rest = layer.inputs
    cells, outputs = cell.shape[1], hidden.shape[1]
    _add(
        plan,
        layer,
        states={"hidden": hidden, "cell": cell},
        parameters={"recurrent": recurrent, "bias": bias, **descriptor.options(rest)},
        state_size=6 * cells + outputs,
        values={
            "cells": cells,
            "outputs": outputs,
            "cifg": Specialized(descriptor.cifg),
            "cell_clip": _limit(descriptor.cell_clip),
            "projection_clip": _limit(descriptor.projection_clip),
        },
        ACTIVATION=_ACTIVATIONS[descriptor.activation],
    )


def gru(plan: Plan, layer: Layer) -> None:
    _, hidden, _, recurrent, bias, recurrent_bias = layer.inputs
    cells, linear = hidden.shape[1], layer.descriptor.linear_before_reset
    _add(
        plan,
        layer,
        states={"hidden": hidden},
        parameters={"recurrent": recurrent, "bias": bias, "recurrent_bias": recurrent_bias},
        state_size=4 * cells,
        values={"cells": cells, "linear_before_reset": Specialized(linear)},
    )


def _limit(clip: float) -> float:
    return float(clip) if clip > 0 else math.inf


def _add(
    plan: Plan,
    layer: Layer,
    *,
    states: Mapping[str, Tensor],
    parameters: Mapping[str, Tensor],
    state_size: int,
    values: Mapping[str, Value],
    **defines: int | str,
) -> None:
    x, traits = layer.inputs[0], plan.traits
    batch, steps, _ = x.shape
    inputs = {f"first_{name}": state for name, state in states.items()}
    outputs = dict(zip(["sequence", *(f"last_{name}" for name in states)], layer.outputs))
    reads = {name: plan.buffer(state) for name, state in inputs.items()}
    reads["projected"] = _project(plan, x, layer.inputs[1 + len(states)])
    for name, parameter in parameters.items():
        real = _real(plan, parameter)
        reads[name] = plan.buffer(constant(real.T if name in ("recurrent", "projection") else real))
    writes = {name: plan.buffer(y) for name, y in outputs.items()}

    group = min(_GROUP_SIZES[traits.device_class], traits.max_work_group_size)
    if traits.specializes and 4 * state_size <= traits.local_memory // 2:
        defines["STATE_SIZE"] = state_size
    else:
        writes["scratch"] = Buffer.empty(batch * state_size, np.float32)
    kernel = layer.type.lower()
    plan.add(
        Launch(
            kernel=kernel,
            files=("primitives", "elements", "recurrent", kernel),
            size=(batch * group,),
            group=(group,),
            reads=reads,
            writes=writes,
            values={
                "steps": steps,
                "reverse": int(layer.descriptor.reverse),
                "state_size": state_size,
                **values,
                **quantization_values(**inputs, **outputs),
            },
            defines={"GROUP": group, **defines},
        )
    )


def _project(plan: Plan, x: Tensor, weights: Tensor) -> Buffer:
    """The product of every step's input with the input weights, in float32."""
    if x.dtype != np.float32:
        widen = layers.Dequantize() if x.quantization else layers.ConvertFp16ToFp32()
        widening = derived_layer(widen, x)
        elementwise.lower(plan, widening)
        x = widening.output
    product = derived_layer(layers.FullyConnected(), x, constant(_real(plan, weights)))
    matmul.lower(plan, product)
    return plan.buffer(product.output)


def _real(plan: Plan, parameter: Tensor) -> Array:
    """A constant's values in float32: the same array for all plans, so that they share uploads."""
    data = parameter.data
    assert data is not None
    real = shared(
        lambda: parameter.info.dequantize(data).astype(np.float32, copy=False),
        data,
        key=(_real, parameter.quantization),
    )
    plan.keep(real)
    return real
