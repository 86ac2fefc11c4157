"""Squeeze-and-excitation: its two small products and the scaling of the image, in one launch.

If a depthwise convolution makes the image, and that is small, its launch starts the pooling too.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Layer, Program, Subgraph, is_view, sizes

from ..builder import Bundle, Group, PlanBuilder
from ..formulas import translate
from ..launch import Buffer, Divisor, Launch, Value
from ..operators.operands import derived_layer
from ..traits import Traits
from . import convolution, matmul
from .depthwise import Depthwise
from .packing import pack_dense
from .problem import Arithmetic, ceil_div

_MOST_WEIGHTS = 2**17  # Of the first product, all of which each work-group reads.
_LOCAL_BYTES_PER_ITEM = 3 * 16
_LEAST_TILE_QUADS = 8
_LEAST_ELEMENTS = 2048  # Of the image, for each work-group.
_PART_PIXELS = 32
_MOST_POOLED = 2**19  # Elements. Each work-group reads the sums of all their parts.
_MOST_CHANNELS = 2048


class _Block(NamedTuple):
    first: Group
    second: Group
    scaling: Group
    image: Tensor


def bundles(graph: Subgraph, groups: Sequence[Group], traits: Traits) -> Iterator[Bundle]:
    size = traits.wide_group_size
    if not traits.specializes or size * _LOCAL_BYTES_PER_ITEM > traits.local_memory:
        return
    makers = {group[-1].output: group for group in groups if len(group[-1].outputs) == 1}
    for group in groups:
        block = _block(graph, makers, group)
        if block and block.first[0].output.shape[-1] <= 4 * size:
            partials = None
            if pooling := _pooling(graph, makers, block, traits):
                batch, height, width, channels = block.image.shape
                parts = ceil_div(height * width, _PART_PIXELS)
                partials = Buffer.empty(batch * parts * channels, np.float32)
                yield Bundle(pooling, pooling[0], partial(_lower_pooling, pooling[:-1], partials))
            own = (*block.first, *block.second, *group)
            yield Bundle(own, group[0], partial(_lower, block, partials))


def _block(graph: Subgraph, makers: Mapping[Tensor, Group], scaling: Group) -> _Block | None:
    if not isinstance(scaling[0].descriptor, layers.Elementwise):
        return None
    operands, shape = _operands(scaling), scaling[-1].output.shape
    if len(operands) != 2 or len(shape) < 3 or not _has_only_floats(scaling):
        return None
    image, gate = sorted(operands, key=lambda x: x.shape != shape)
    batch, *middle, channels = shape
    if image.shape != shape or gate.shape != (batch, *[1] * len(middle), channels):
        return None
    second = _small_product(graph, makers, gate, scaling)
    first = second and _small_product(graph, makers, second[0].inputs[0], second[:1])
    if not (first and second) or first[0].inputs[1].info.size > _MOST_WEIGHTS:
        return None
    has_row_per_image = all(
        x[0].output.info.size == batch * x[0].output.shape[-1] for x in (first, second)
    )
    if not has_row_per_image or sizes.is_open(channels) or channels % 4:
        return None
    return _Block(first, second, scaling, image)


def _pooling(
    graph: Subgraph, makers: Mapping[Tensor, Group], block: _Block, traits: Traits
) -> tuple[Layer, ...] | None:
    """The depthwise group that makes the image, and the Mean of it that the block alone reads."""
    image, depthwise = block.image, makers.get(block.image)
    mean = _maker(graph, makers, block.first[0].inputs[0], block.first[:1])
    if not (
        depthwise and depthwise[0].type == "DepthwiseConvolution" and _has_only_floats(depthwise)
    ):
        return None
    if not (mean and mean[0].type == "Mean" and mean[0].inputs[0] is image):
        return None
    size = _PART_PIXELS * _LEAST_TILE_QUADS
    suits = (
        set(mean[0].descriptor.axes) == {1, 2}
        and not sizes.is_open(*image.shape[1:])
        and 0 < sizes.typical(image.info.size) <= _MOST_POOLED
        and image.shape[-1] <= _MOST_CHANNELS
        and size <= traits.wide_group_size
        and size * _LOCAL_BYTES_PER_ITEM + 4 * _MOST_CHANNELS <= traits.local_memory
    )
    return (*depthwise, *mean) if suits else None


def _maker(
    graph: Subgraph, makers: Mapping[Tensor, Group], x: Tensor, readers: Group
) -> Group | None:
    """The group that gives `x`, perhaps through reshapes, for nothing but `readers`."""
    group = makers.get(x)
    if not group or graph.is_output(x) or any(user not in readers for user in graph.users(x)):
        return None
    source = group[0].inputs[:1]
    if is_view(group[0]) and source[0].dtype == x.dtype:
        return _maker(graph, makers, source[0], group)
    return group


def _small_product(
    graph: Subgraph, makers: Mapping[Tensor, Group], x: Tensor, readers: Group
) -> Group | None:
    """As `_maker`, if that is a product with nothing but an activation."""
    if not (group := _maker(graph, makers, x, readers)):
        return None
    product, *chain = group
    if product.type == "Convolution2d":
        geometry = convolution.geometry_of(product)
        is_plain = geometry.groups == 1 and geometry.y.is_pointwise and geometry.x.is_pointwise
    else:
        is_plain = product.type == "FullyConnected" and matmul.has_packed_weights(product)
    is_unary = not chain or _operands(chain) == [product.output]
    return group if is_plain and is_unary and _has_only_floats(group) else None


def _operands(chain: Group) -> list[Tensor]:
    """What it reads from outside, apart from single numbers."""
    made = {link.output for link in chain}
    read = dict.fromkeys(x for link in chain for x in link.inputs if x not in made)
    return [x for x in read if not x.is_constant or x.info.size != 1]


def _has_only_floats(group: Group) -> bool:
    return all(x.dtype.kind == "f" for layer in group for x in (*layer.inputs, *layer.outputs))


def _lower_pooling(depthwise: Group, partials: Buffer, plan: PlanBuilder) -> None:
    (launch,) = Depthwise(1, 1).launches(convolution.problem_of(plan, *depthwise), plan.traits)
    batch, height, width, channels = depthwise[0].output.shape
    tiles, parts = ceil_div(channels, 4 * _LEAST_TILE_QUADS), ceil_div(height * width, _PART_PIXELS)
    size = _PART_PIXELS * _LEAST_TILE_QUADS
    plan.add(
        replace(
            launch,
            size=(batch * parts * tiles * size,),
            group=(size,),
            writes={**launch.writes, "partials": partials},
            values={**launch.values, "tiles": Divisor(tiles), "parts": Divisor(parts)},
            defines={
                **launch.defines,
                "PART_PIXELS": _PART_PIXELS,
                "TILE_QUADS": _LEAST_TILE_QUADS,
            },
        )
    )


def _lower(block: _Block, partials: Buffer | None, plan: PlanBuilder) -> None:
    reads = {"input": plan.buffer(block.image)}
    values: dict[str, Value] = {}
    formulas = [translate(plan, scaling := Program.of(block.scaling))]
    for name, (product, *chain) in ("first", block.first), ("second", block.second):
        rule = convolution if product.type == "Convolution2d" else matmul
        constants = rule.problem_of(plan, product).constants(pack_dense, Arithmetic.FLOAT)
        reads |= {f"{name}_{kind}": buffer for kind, buffer in constants.items()}
        values[f"{name}_depth"] = product.inputs[0].shape[-1]
        chain = chain or [derived_layer(layers.Activation("identity"), product.output)]
        formulas.append(translate(plan, Program.of(chain), prefix=f"{name}_"))
    for formula in formulas:
        reads, values = reads | formula.reads, values | formula.values

    batch, *middle, channels = block.image.shape
    pixels, quads, size = math.prod(middle), channels // 4, plan.traits.wide_group_size
    tile_quads, part_pixels = _tile(block, plan.traits)
    tiles, parts = ceil_div(quads, tile_quads), ceil_div(pixels, part_pixels)
    operands = ", ".join("x" if x is block.image else "gate" for x in scaling.inputs)
    if partials:
        reads["partials"] = partials
        values["partial_count"] = ceil_div(pixels, _PART_PIXELS)
        values["mean_quads"] = Divisor(min(quads, size))
    else:
        reads["pooled"] = plan.buffer(block.first[0].inputs[0])
    plan.add(
        Launch(
            kernel="excite",
            files=("products", "excite"),
            size=(batch * parts * tiles * size,),
            group=(size,),
            reads=reads,
            writes={"output": plan.buffer(scaling.output)},
            values={
                "hidden_quads": Divisor(ceil_div(block.first[0].output.shape[-1], 4)),
                "quads": quads,
                "pixels": pixels,
                "tile_quads": Divisor(tile_quads),
                "tiles": Divisor(tiles),
                "part_pixels": part_pixels,
                "parts": Divisor(parts),
                **values,
            },
            defines={
                "ARITHMETIC": Arithmetic.FLOAT.name,
                "GROUP_SIZE": size,
                "MOST_CHANNELS": _MOST_CHANNELS,
                "GATED(x, gate)": f"formula(FORWARD, {operands})",
            },
            code="\n".join(formula.code for formula in formulas),
        )
    )


def _tile(block: _Block, traits: Traits) -> tuple[int, int]:
    """A work-group's quads and pixels: as many as repay computing the first product again."""
    _, *middle, channels = block.image.shape
    share = sizes.typical(block.image.info.size) // (2 * traits.compute_units)
    elements = max(share, _LEAST_ELEMENTS, block.first[0].inputs[1].info.size // 32)
    wanted = max(elements // 4 // max(sizes.typical(math.prod(middle)), 1), _LEAST_TILE_QUADS)
    quads = min(
        wanted // _LEAST_TILE_QUADS * _LEAST_TILE_QUADS, channels // 4, traits.wide_group_size
    )
    return quads, ceil_div(elements, 4 * quads)
