"""Softmax, LogSoftmax and the normalizations along the last axis."""

import math
from collections.abc import Mapping

import numpy as np

from armnn_core.backend import Layer, Rule
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.normalization import normalize, normalize_energy, row_vectors, softmax
from armnn_neon.kernels.programs import Stream
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import FLOAT, real_source, real_target, stream, to_real
from armnn_neon.lowering.scripts import streams
from armnn_neon.simd import instruction_set


def _add_rows(
    context: Context,
    layer: Layer,
    kernel: Kernel,
    count: int,
    cost: int,
    sources: Mapping[str, Stream],
    **arguments: object,
) -> None:
    """Add a step over rows of `count` values, of which a register's worth take `cost` cycles."""
    register, rows = instruction_set().lanes, layer.output.info.size // count
    cycles = rows * 30 + layer.output.info.size * cost // register
    tasks, band = context.plan.split(rows, cycles)
    shape = {"rows": rows, "band": band, "count": count}
    arguments |= streams(real_target(context, layer.output), **sources)
    context.plan.add(kernel, tasks, cycles, vectors=row_vectors(), **shape, **arguments)


def _lower_softmax(context: Context, layer: Layer) -> None:
    x, beta = layer.inputs[0], layer.descriptor.beta
    count, real = x.shape[layer.descriptor.axis], to_real(x.info)
    source = stream(context, x, real if beta == 1 else real * beta)
    powers = Scratch(FLOAT, count) if layer.type == "Softmax" else None
    _add_rows(context, layer, softmax, count, 10, {"source": source}, powers=powers)


def _lower_layer_normalization(context: Context, layer: Layer) -> None:
    sources = {
        name: real_source(context, x) for name, x in zip(("source", "gamma", "beta"), layer.inputs)
    }
    count, epsilon = layer.output.shape[-1], float(layer.descriptor.epsilon)
    _add_rows(context, layer, normalize, count, 5, sources, epsilon=epsilon)


def _lower_rms_normalization(context: Context, layer: Layer) -> None:
    sources = {name: real_source(context, x) for name, x in zip(("source", "gamma"), layer.inputs)}
    count, epsilon = layer.output.shape[-1], float(layer.descriptor.epsilon)
    _add_rows(context, layer, normalize_energy, count, 3, sources, epsilon=epsilon)


def single_precision_refusal(layer: Layer) -> str | None:
    """Why a kernel that computes in float32 will not do."""
    wide = any(x.dtype == np.float64 for x in layer.inputs)
    return f"its {layer.type} kernel does not compute in float64" if wide else None


def _softmax_refusal(layer: Layer) -> str | None:
    if math.prod(layer.output.shape[layer.descriptor.axis + 1 :]) not in (0, 1):
        return "its values must be adjacent along the axis"
    return single_precision_refusal(layer)


SOFTMAX = Rule(_lower_softmax, _softmax_refusal)
LAYER_NORMALIZATION = Rule(_lower_layer_normalization, single_precision_refusal)
RMS_NORMALIZATION = Rule(_lower_rms_normalization, single_precision_refusal)
