"""The rule for products with constant weights: convolutions, and what reduces to one."""

from collections.abc import Iterable, Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, shared

from ..launch import Buffer
from ..plan import Plan
from .choice import dense_variants, depthwise_variants
from .epilogue import make_epilogue
from .packing import Filter, can_pack, needs_wide_sums
from .problem import Arithmetic, Axis, Geometry, Packer, Problem, Variant
from .tuner import fastest

# Kernels work out addresses for the lanes of a tile that lie past the last window, too.
_MOST_REACH = 2**30


class _Constants(dict[str, Buffer]):
    """A dict that can be weakly referenced, as ``shared`` needs."""


def operand_refusal(layer: Layer) -> str | None:
    """Why a product's operands do not suit the kernels with packed weights."""
    x, *constants = layer.inputs
    if any(tensor.data is None for tensor in constants):
        return "GpuAcc needs a convolution's weights and bias to be constants"
    if x.dtype.kind != "f" and not x.quantization:
        return f"GpuAcc convolves floats and quantized tensors, not {x.info}"
    if not (x.info.size and constants[0].info.size):
        return "GpuAcc does not convolve empty tensors"
    return None


def refusal(layer: Layer) -> str | None:
    if reason := operand_refusal(layer):
        return reason
    geometry = geometry_of(layer)
    step = max(*layer.descriptor.strides, *layer.descriptor.dilations)
    if step * geometry.x.size * geometry.channels > _MOST_REACH:
        return f"GpuAcc cannot address windows {step} pixels apart"
    if layer.type == "Convolution2d" and not can_pack(geometry):
        return f"GpuAcc cannot address weights of shape {layer.inputs[1].shape}"
    return None


def lower(plan: Plan, layer: Layer, *chain: Layer) -> None:
    add(plan, problem_of(plan, layer, *chain))


def add(plan: Plan, problem: Problem, variants: Iterable[Variant] | None = None) -> None:
    """Add the launches of the first of ``variants``, or with tuning, of the fastest."""
    if variants is None:
        variants_of = depthwise_variants if problem.depthwise else dense_variants
        variants = variants_of(problem, plan.traits)
    variant = fastest(plan, problem, variants) if plan.tune else next(iter(variants))
    plan.add(*variant.launches(problem, plan.traits))


def geometry_of(layer: Layer) -> Geometry:
    x, weights = layer.inputs[:2]
    descriptor = layer.descriptor
    depthwise = layer.type == "DepthwiseConvolution"
    y_axis, x_axis = map(
        Axis,
        x.shape[1:3],
        layer.output.shape[1:3],
        weights.shape[:2] if depthwise else weights.shape[1:3],
        descriptor.strides,
        descriptor.dilations,
        (before for before, _ in descriptor.padding),
    )
    groups = 1 if depthwise else descriptor.groups
    return Geometry(x.shape[0], x.shape[3], layer.output.shape[3], y_axis, x_axis, groups)


def problem_of(plan: Plan, layer: Layer, *chain: Layer) -> Problem:
    weights = data_of(layer.inputs[1])
    if layer.type == "DepthwiseConvolution":
        weights = np.moveaxis(weights, -1, 0)
    return make_problem(plan, layer, chain, geometry_of(layer), weights)


def make_problem(
    plan: Plan, layer: Layer, chain: Sequence[Layer], geometry: Geometry, weights: Array
) -> Problem:
    """``weights`` are a view of the layer's, with the output channel as first axis."""
    depthwise = layer.type == "DepthwiseConvolution"
    x, quantization = layer.inputs[0], layer.inputs[1].quantization
    bias = bias_of(layer)
    zero_point = x.quantization.zero_point if x.quantization else 0
    zero_points = quantization.zero_points if quantization else (0,)
    filter = Filter(weights, bias, x.dtype, zero_point, np.array(zero_points))
    layout = plan.device, geometry.groups, geometry.run, x.dtype, zero_point, zero_points

    def constants(pack: Packer, arithmetic: Arithmetic) -> _Constants:
        def upload() -> _Constants:
            return _Constants(plan.upload(pack(filter, geometry, arithmetic)))

        kept = shared(upload, weights, bias, key=(pack, arithmetic, *layout))
        plan.keep(kept)
        return kept

    if x.dtype.kind == "f":
        arithmetic = Arithmetic.FLOAT
    elif needs_wide_sums(x.dtype, weights[0].size, bias):
        arithmetic = Arithmetic.WIDE
    else:
        arithmetic = Arithmetic.INTEGER if depthwise else Arithmetic.BYTES
    epilogue = make_epilogue(plan, layer, chain, geometry.groups)
    return Problem(geometry, arithmetic, plan.buffer(x), zero_point, constants, epilogue, depthwise)


def bias_of(layer: Layer) -> Array | None:
    return data_of(layer.inputs[2]) if len(layer.inputs) > 2 else None


def data_of(constant: Tensor) -> Array:
    assert constant.data is not None
    return constant.data
