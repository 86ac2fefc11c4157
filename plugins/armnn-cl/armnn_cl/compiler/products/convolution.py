"""The rule for products with constant weights: convolutions, and what reduces to one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, WindowAxis, shared, sizes

from ..builder import PlanBuilder, data_of
from ..launch import MOST_ELEMENTS, Buffer, Launch, Storage, always
from ..traits import Traits
from .choice import dense_variants, depthwise_variants
from .dense import Staged, TensorCores
from .epilogue import make_epilogue
from .packing import Filter, can_pack, needs_wide_sums
from .problem import Arithmetic, Geometry, Packer, Problem, Variant
from .tuner import fastest
from .winograd import Winograd

# Kernels work out addresses for the lanes of a tile that lie past the last window, too.
_MOST_REACH = 2**30
_VECTOR_BYTES = 16


def operand_refusal(layer: Layer) -> str | None:
    """Why a product's operands do not suit the kernels with packed weights."""
    x, *constants = layer.inputs
    if any(not tensor.is_constant for tensor in constants):
        return "GpuAcc needs a convolution's weights and bias to be constants"
    if x.dtype.kind != "f" and not x.quantization:
        return f"GpuAcc convolves floats and quantized tensors, not {x.info}"
    if 0 in (x.info.size, constants[0].info.size):
        return "GpuAcc does not convolve empty tensors"
    return None


def refusal(layer: Layer) -> str | None:
    if reason := operand_refusal(layer):
        return reason
    geometry = geometry_of(layer)
    if sizes.is_open(*layer.descriptor.strides, *layer.descriptor.dilations):
        return "GpuAcc needs a convolution's strides and dilations to be fixed"
    if always(_reach(geometry) > _MOST_REACH):
        return f"GpuAcc cannot address windows {_step(geometry)} pixels apart"
    if layer.type == "Convolution2d" and not can_pack(geometry):
        return f"GpuAcc cannot address weights of shape {layer.inputs[1].shape}"
    return None


def _step(geometry: Geometry) -> int:
    return max(max(axis.stride, axis.dilation) for axis in (geometry.y, geometry.x))


def _reach(geometry: Geometry) -> int:
    return _step(geometry) * geometry.x.size * geometry.channels


def lower(plan: PlanBuilder, layer: Layer, *chain: Layer) -> None:
    add(plan, problem_of(plan, layer, *chain))


def add(plan: PlanBuilder, problem: Problem, variants: Iterable[Variant] | None = None) -> None:
    """Add the launches of the first of ``variants``, or with tuning, of the fastest."""
    plan.add(*launches_of(chosen(plan, problem, variants), problem, plan.traits))


def launches_of(variant: Variant, problem: Problem, traits: Traits) -> list[Launch]:
    """Scratch memory only buys speed. Sizes at which it would crowd the arena do without it."""
    launches = variant.launches(problem, traits)
    scratch = [x.storage for launch in launches[:-1] for x in launch.writes.values()]
    needed, room = sum(x.size for x in scratch), min(traits.largest_allocation // 4, MOST_ELEMENTS)
    if always(needed <= room):
        return launches
    assert isinstance(variant, Winograd | Staged | TensorCores)
    tiles = variant.middle if isinstance(variant, Winograd) else variant
    (lean,) = replace(tiles, splits=1).launches(problem, traits)
    if always(needed > room):
        return [lean]
    optional = {x: Storage(sizes.select(needed <= room, x.size, 0)) for x in scratch}
    return [
        *(launch.moved(optional).only_if(needed <= room) for launch in launches),
        lean.only_if(needed > room),
    ]


def chosen(
    plan: PlanBuilder, problem: Problem, variants: Iterable[Variant] | None = None
) -> Variant:
    if variants is None:
        variants_of = depthwise_variants if problem.depthwise else dense_variants
        variants = variants_of(problem, plan.traits)
    return fastest(plan, problem, variants) if plan.tune else next(iter(variants))


def geometry_of(layer: Layer) -> Geometry:
    x, weights = layer.inputs[:2]
    descriptor = layer.descriptor
    depthwise = layer.type == "DepthwiseConvolution"
    axes = WindowAxis.both_of(layer, weights.shape[:2] if depthwise else weights.shape[1:3])
    groups = 1 if depthwise else descriptor.groups
    channels = x.shape[3] if depthwise else weights.shape[3] * groups
    return Geometry(x.shape[0], channels, layer.output.shape[3], *axes, groups)


def problem_of(plan: PlanBuilder, layer: Layer, *chain: Layer) -> Problem:
    geometry, x = geometry_of(layer), layer.inputs[0]
    plan.limit(_reach(geometry), _MOST_REACH, "elements between two rows of windows")
    if sizes.is_open(geometry.y.size, geometry.x.size):
        # For padding, kernels load the image's first pixel and drop it, even if there is none.
        pixel = max(_most_channels(geometry) * x.dtype.itemsize, _VECTOR_BYTES)
        plan.spare_bytes = max(plan.spare_bytes, pixel)
    arrange = _channels_first if layer.type == "DepthwiseConvolution" else np.asarray
    return make_problem(plan, layer, chain, geometry, arrange)


def _most_channels(geometry: Geometry) -> int:
    """Only a depthwise layer's input channels can be open, and its outputs are at least as many."""
    return geometry.out_channels if sizes.is_open(geometry.channels) else geometry.channels


def _channels_first(weights: Array) -> Array:
    return np.moveaxis(weights, -1, 0)


def make_problem(
    plan: PlanBuilder,
    layer: Layer,
    chain: Sequence[Layer],
    geometry: Geometry,
    arrange: Callable[[Array], Array],
) -> Problem:
    """``arrange``, a function of a module, makes the output channel the weights' first axis."""
    depthwise = layer.type == "DepthwiseConvolution"
    (x, weights), bias = layer.inputs[:2], bias_of(layer)
    zero_point = x.quantization.zero_point if x.quantization else 0
    zero_points = weights.quantization.zero_points if weights.quantization else (0,)
    layout = arrange, geometry.groups, geometry.typical().run, x.dtype, zero_point, zero_points

    def constants(pack: Packer, arithmetic: Arithmetic) -> Mapping[str, Buffer]:
        def packed() -> dict[str, Array]:
            arrays = arrange(data_of(weights)), data_of(bias) if bias else None
            filter = Filter(*arrays, x.dtype, zero_point, np.array(zero_points))
            return pack(filter, geometry.typical(), arithmetic)

        return plan.shared(packed, weights, bias, key=(pack, arithmetic, *layout))

    depth = weights.info.size // geometry.out_channels
    if x.dtype.kind == "f":
        arithmetic = Arithmetic.FLOAT
    elif needs_wide_sums(x.dtype, depth, largest_bias(plan, layer)):
        arithmetic = Arithmetic.WIDE
    else:
        arithmetic = Arithmetic.INTEGER if depthwise else Arithmetic.BYTES
    epilogue = make_epilogue(plan, layer, chain, geometry.out_channels, geometry.groups)
    return Problem(geometry, arithmetic, plan.buffer(x), zero_point, constants, epilogue, depthwise)


def bias_of(layer: Layer) -> Tensor | None:
    return layer.inputs[2] if len(layer.inputs) > 2 else None


def largest_bias(plan: PlanBuilder, layer: Layer) -> int:
    """The greatest magnitude in a quantized layer's bias."""
    if not (bias := bias_of(layer)):
        return 0

    def largest() -> Array:
        return np.array(np.abs(data_of(bias).astype(np.int64)).max())

    return int(plan.keep(shared(largest, bias, key=largest_bias)))
