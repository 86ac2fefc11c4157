"""The rules for Lstm and Gru: one product for the inputs of all steps, then one launch for them."""

import math
from collections.abc import Mapping

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Array, Layer, shared, sizes

from ...runtime.device import DeviceClass
from ..builder import PlanBuilder, data_of
from ..launch import Buffer, Launch, Specialized, Value, always
from ..products import matmul
from . import copies, elementwise
from .operands import constant, derived_layer, quantization_values, reciprocal_refusal

# A work-group reads all of these at each step. Beyond this, whole launches for a step are faster,
# but a plan can hold those only for a fixed number of steps.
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
    batch, steps, _ = layer.inputs[0].shape
    if any(sizes.is_open(*x.shape) for x in parameters):
        return f"GpuAcc needs the weights of a {layer.type} to have fixed shapes"
    if recurrent_weights.info.size > _MOST_RECURRENT_WEIGHTS and not sizes.is_open(steps):
        return f"GpuAcc takes a long {layer.type} of up to {_MOST_RECURRENT_WEIGHTS:,} weights"
    if always(batch * steps * input_weights.shape[0] > 2**30):
        return f"GpuAcc cannot index the gates of all steps of this {layer.type}"
    return reciprocal_refusal(layer)


def lstm(plan: PlanBuilder, layer: Layer) -> None:
    descriptor = layer.descriptor
    _, hidden, cell, _, recurrent, bias, *rest = layer.inputs
    cells, outputs = recurrent.shape[0] // (3 if descriptor.cifg else 4), recurrent.shape[1]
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


def gru(plan: PlanBuilder, layer: Layer) -> None:
    _, hidden, _, recurrent, bias, recurrent_bias = layer.inputs
    cells, linear = recurrent.shape[1], layer.descriptor.linear_before_reset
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
    plan: PlanBuilder,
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
        is_matrix = name in ("recurrent", "projection")
        reads[name] = (
            _transposed(plan, parameter) if is_matrix else plan.buffer(_real(plan, parameter))
        )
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


def _project(plan: PlanBuilder, x: Tensor, weights: Tensor) -> Buffer:
    """The product of every step's input with the input weights, in float32."""
    product = derived_layer(layers.FullyConnected(), _real(plan, x), _real(plan, weights))
    matmul.lower(plan, product)
    return plan.buffer(product.output)


def _transposed(plan: PlanBuilder, matrix: Tensor) -> Buffer:
    """In float32."""
    if matrix.is_constant:
        key = _transposed, matrix.quantization
        return plan.derived(lambda data: _real_values(matrix, data).T, matrix, key)
    permute = derived_layer(layers.Permute((1, 0)), _real(plan, matrix))
    copies.lower(plan, permute)
    return plan.buffer(permute.output)


def _real(plan: PlanBuilder, x: Tensor) -> Tensor:
    """``x`` in float32. All plans get the same tensor for a constant, and so share uploads."""
    if x.dtype == np.float32:
        return x
    if x.is_constant:
        key = _real, x.quantization
        return plan.keep(shared(lambda: constant(_real_values(x, data_of(x))), x, key=key))
    widening = derived_layer(
        layers.Dequantize() if x.quantization else layers.ConvertFp16ToFp32(), x
    )
    elementwise.lower(plan, widening)
    return widening.output


def _real_values(parameter: Tensor, data: Array) -> Array:
    return parameter.info.dequantize(data).astype(np.float32, copy=False)
