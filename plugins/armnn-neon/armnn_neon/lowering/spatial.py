"""Pooling2d and ResizeBilinear."""

import math
from dataclasses import replace

import numpy as np

from armnn_core.backend import Layer, Rule, Term, WindowAxis, sizes, walks
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Tiered
from armnn_neon.kernels.buffers import NOTHING, Buffer, Scratch
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.kernels.reduction import partial_vectors
from armnn_neon.kernels.spatial import Windows, pool, resize
from armnn_neon.lowering import programs, reduction
from armnn_neon.lowering.axes import register_bytes
from armnn_neon.lowering.bands import cut_into_bands
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.lowering.scripts import is_of_bytes, streams, summed_streams
from armnn_neon.lowering.vectors import looping_vectors, tiered_vectors
from armnn_neon.runtime.formulas.windows import blend_table, factor_table, window_table
from armnn_neon.runtime.records import BLEND, WINDOW
from armnn_neon.simd import instruction_set, lanes_within

_MOST_UNROLLED = 3
_SINGLE = WindowAxis(1, 1)


def _longest(axis: WindowAxis) -> int:
    return sizes.minimum(axis.taps, sizes.ceil_divide(axis.size, axis.dilation))


def _ends(plan: Plan, layer: Layer, geometry: Geometry) -> tuple[Term, Term, Buffer | None]:
    """The terms before and after a window is combined, and the latter's factor for each pixel."""
    x, output, axes = layer.inputs[0], layer.output, (geometry.vertical, geometry.horizontal)
    if layer.descriptor.function == "max":
        first = reduction.comparand(x)
        return first, given(first.dtype).cast(output.dtype), None
    first = reduction.summand(x, int(sizes.bounds(math.prod(map(_longest, axes)))[1]))
    total = given(first.dtype)
    down, across = (
        axis._replace(size=before + axis.size + after, before=axis.before - before)
        for axis, (before, after) in zip(axes, layer.descriptor.counted_padding)
    )
    if output.quantization:
        with np.errstate(all="ignore"):
            scale = np.float32(x.quantization.scale if x.quantization else 1)
            scale /= np.float32(output.quantization.scale)
        last = programs.from_steps(total.cast(FLOAT) * given(FLOAT, 1), output.info)
        return first, last, plan.table(factor_table, FLOAT, FLOAT, float(scale), *down, *across)
    divisors = plan.table(factor_table, first.dtype, first.dtype, None, *down, *across)
    return first, (total / given(first.dtype, 1)).cast(output.dtype), divisors


def _add_pool(
    plan: Plan,
    layer: Layer,
    ends: tuple[Stream, Stream],
    geometry: Geometry,
    factors: Buffer | None = None,
) -> None:
    (source, target), channels = ends, geometry.channels
    axes = vertical, horizontal = geometry.vertical, geometry.horizontal
    down, across = (
        Windows(plan.table(window_table, WINDOW, pitch, *axis), axis.outputs, axis.dilation * pitch)
        for axis, pitch in zip(axes, (horizontal.size * channels, channels))
    )
    function = "max" if layer.descriptor.function == "max" else "sum"
    sides = tuple(int(sizes.bounds(_longest(axis))[1]) for axis in axes)
    unrolls = function == "max" and 0 < min(sides) <= max(sides) <= _MOST_UNROLLED
    elements = geometry.batch * down.length * across.length * channels
    widest = partial_vectors(source.dtype).lanes
    work = elements * (math.prod(map(_longest, axes)) + 4)
    cycles = work // lanes_within(sizes.typical(channels))
    tasks, bands = cut_into_bands(plan, geometry.batch, down.length, cycles)
    unused = NOTHING.view(np.float64 if source.dtype == np.float64 else FLOAT)
    with plan.only_where(channels > 0):
        plan.add(
            pool,
            tasks,
            cycles,
            **summed_streams(source, target),
            identity=reduction.identity(function, layer.output.dtype, source.dtype),
            factors=factors or unused,
            down=down,
            across=across,
            bands=bands,
            image_size=vertical.size * horizontal.size * channels,
            factor_rows=layer.output.shape[1],
            factor_pitch=across.length if factors else 0,
            channels=channels,
            primitive=reduction.PRIMITIVES[function],
            vectors=Tiered(ladder(widest), looping_vectors(channels, widest)),
            unrolled=Tiered((None, None), sides if unrolls else (None, None)),
        )


def _lower_pooling(context: Context, layer: Layer) -> None:
    """All at once, or first down whole rows and then across, if that is less work."""
    x, plan = layer.inputs[0], context.plan
    geometry = Geometry.of(layer, layer.descriptor.size, groups=1)
    usual = geometry.typical
    height, width = _longest(usual.vertical), _longest(usual.horizontal)
    separate_cells = width + 4 + height * usual.horizontal.size // usual.horizontal.outputs
    first, last, factors = _ends(plan, layer, geometry)
    source, target = stream(context, x, first), stream(context, layer.output, last)
    few_channels = sizes.typical(geometry.channels) < 4
    tall = usual.batch * usual.vertical.outputs >= 8
    narrow = factors is None and few_channels and tall and height * width > 1
    if not narrow and height * width <= 1.5 * separate_cells:
        _add_pool(plan, layer, (source, target), geometry, factors)
        return
    rows, pitch = geometry.batch * geometry.vertical.outputs, walks.row_major(x.shape)[1]
    strips = programs.temporary(first.dtype, rows * pitch)
    _add_pool(plan, layer, (source, strips), replace(geometry, horizontal=_SINGLE, channels=pitch))
    across = replace(geometry, batch=rows, vertical=_SINGLE)
    if narrow:
        _pool_across_transposed(plan, layer, strips, target, across)
    else:
        _add_pool(plan, layer, (strips, target), across, factors)


def _pool_across_transposed(
    plan: Plan, layer: Layer, source: Stream, target: Stream, across: Geometry
) -> None:
    """Where the channels are too few to fill a vector, those of all rows do."""
    rows, axis, channels = across.batch, across.horizontal, across.channels
    line = rows * channels
    turned = source._replace(data=Buffer.empty(source.dtype, axis.size * line))
    pooled = target._replace(data=Buffer.empty(target.dtype, axis.outputs * line))

    def swap_axes(before: Stream, after: Stream, *shape: int) -> None:
        swapped = (channels, shape[0] * channels, 1)
        add_copy(plan, before.data, after.data, shape, walks.row_major(shape), swapped)

    with plan.only_where(axis.size > 0):
        swap_axes(source, turned, rows, axis.size, channels)
    _add_pool(plan, layer, (turned, pooled), Geometry(1, axis, _SINGLE, line))
    swap_axes(pooled, target, axis.outputs, rows, channels)


def _pooling_refusal(layer: Layer) -> str | None:
    return "it pools by maximum and by average" if layer.descriptor.function == "l2" else None


def _lower_resize(context: Context, layer: Layer) -> None:
    x, output, plan = layer.inputs[0], layer.output, context.plan
    batch, height, width, channels = output.shape
    register, pitches = instruction_set().lanes, walks.row_major(x.shape)
    cycles = 4 * output.info.size // register
    tasks, bands = cut_into_bands(plan, batch, height, cycles)
    convention = layer.descriptor.align_corners, layer.descriptor.half_pixel_centers
    down, across = (
        plan.table(blend_table, BLEND, *convention, x.shape[i], output.shape[i], pitches[i])
        for i in (1, 2)
    )
    widest = register_bytes() // min(output.dtype.itemsize, 2)
    source, target = programs.real_source(context, x), programs.real_target(context, output)
    ends = streams(target, source=source)
    if (
        x.dtype == output.dtype
        and is_of_bytes(source, Code.dequantizing)
        and is_of_bytes(target, Code.quantizing)
    ):
        ends = {"source": source, "target": target}
    plan.add(
        resize,
        tasks,
        cycles,
        **ends,
        down=down,
        across=across,
        lines=[Scratch(FLOAT, width * channels) for _ in range(2)],
        bands=bands,
        image_size=pitches[0],
        width=width,
        channels=channels,
        pixel=tiered_vectors(channels, register),
        vectors=Tiered(ladder(register_bytes()), looping_vectors(width * channels, widest)),
    )


POOLING = Rule(_lower_pooling, _pooling_refusal)
RESIZE = Rule(_lower_resize, single_precision_refusal)
