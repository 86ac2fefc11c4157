"""Pooling2d and ResizeBilinear."""

import math

import numpy as np

from armnn_core.backend import Array, Layer, Term, sum_scales
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.spatial import BLEND, WINDOW, Windows, pool, resize
from armnn_neon.lowering import programs, reduction
from armnn_neon.lowering.axes import register_bytes, row_major
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.native.memory import Scratch
from armnn_neon.simd import instruction_set, lanes_within

_MOST_UNROLLED = 3


def _through_batch(table: Array, layer: Layer, *offsets: str) -> Array:
    """A table of the rows of one image, repeated for each with its `offsets` moved along."""
    batch, *image = layer.inputs[0].shape
    tables = np.tile(table, (batch, 1))
    for field in offsets:
        tables[field] += np.arange(batch)[:, None] * math.prod(image)
    return tables.ravel()


def _windows(layer: Layer, axis: int) -> Windows:
    x, pooling = layer.inputs[0], layer.descriptor
    gap, stride = pooling.dilations[axis - 1], row_major(x.shape)[axis]
    positions = np.arange(layer.output.shape[axis])
    starts = positions * pooling.strides[axis - 1] - pooling.padding[axis - 1][0]
    edges = np.array([[0], [x.shape[axis]]])
    first, stop = np.clip(-((starts - edges) // gap), 0, pooling.size[axis - 1])
    table = np.zeros(len(starts), WINDOW)
    table["first"], table["cells"] = (starts + first * gap) * stride, stop - first
    table = _through_batch(table, layer, "first") if axis == 1 else table
    return Windows(table, len(table), gap * stride)


def _ends(layer: Layer, cells: int) -> tuple[Term, Term, Array | None]:
    """The terms before and after a window is combined, and the latter's factor for each pixel."""
    x, output = layer.inputs[0], layer.output
    if layer.descriptor.function == "max":
        first = reduction.comparand(x)
        return first, given(first.dtype).cast(output.dtype), None
    first = reduction.summand(x, cells)
    total = given(first.dtype)
    if output.quantization:
        steps = total.cast(FLOAT) * given(FLOAT, 1)
        return first, programs.from_steps(steps, output.info), sum_scales(layer)
    divisors = layer.descriptor.divisors(x.info).astype(first.dtype)
    return first, (total / given(first.dtype, 1)).cast(output.dtype), divisors


def _lower_pooling(context: Context, layer: Layer) -> None:
    down, across = _windows(layer, 1), _windows(layer, 2)
    sides = [windows.table["cells"] for windows in (down, across)]
    cells = math.prod(int(side.max()) for side in sides)
    first, last, factors = _ends(layer, cells)
    function = "max" if layer.descriptor.function == "max" else "sum"
    longest = max(int(side.max()) for side in sides)
    repeatable = function == "max" and all(side.all() for side in sides)
    _, height, _, channels = layer.output.shape
    lanes = reduction.column_lanes(channels, first.dtype)
    cycles = layer.output.info.size * (cells + 4) / min(lanes, instruction_set().lanes)
    tasks, band = context.plan.split(down.length, cycles)
    context.plan.add(
        pool,
        tasks,
        cycles,
        source=stream(context, layer.inputs[0], first),
        target=stream(context, layer.output, last),
        identity=reduction.identity(function, first.dtype),
        factors=factors,
        down=down,
        across=across,
        height=height,
        band=band,
        channels=channels,
        primitive=reduction.PRIMITIVES[function],
        lanes=lanes,
        unrolled=longest if repeatable and longest <= _MOST_UNROLLED else None,
    )


def _pooling_refusal(layer: Layer) -> str | None:
    return "it pools by maximum and by average" if layer.descriptor.function == "l2" else None


def _blends(layer: Layer, axis: int) -> Array:
    x = layer.inputs[0]
    low, high, weights = layer.descriptor.taps(x.info, axis)
    table = np.zeros(len(weights), BLEND)
    table["low"], table["high"] = np.array([low, high], np.int64) * row_major(x.shape)[axis]
    table["weight"] = weights
    return _through_batch(table, layer, "low", "high") if axis == 1 else table


def _lower_resize(context: Context, layer: Layer) -> None:
    batch, height, width, channels = layer.output.shape
    register, output = instruction_set().lanes, layer.output
    cycles = 4 * output.info.size / register
    tasks, band = context.plan.split(batch * height, cycles)
    context.plan.add(
        resize,
        tasks,
        cycles,
        source=programs.real_source(context, layer.inputs[0]),
        target=programs.real_target(context, output),
        down=_blends(layer, 1),
        across=_blends(layer, 2),
        lines=[Scratch(FLOAT, width * channels) for _ in range(2)],
        rows=batch * height,
        band=band,
        width=width,
        channels=channels,
        pixel=Vectors.covering(channels, register),
        lanes=lanes_within(width * channels, register_bytes() // min(output.dtype.itemsize, 2)),
    )


POOLING = Rule(_lower_pooling, _pooling_refusal)
RESIZE = Rule(_lower_resize, single_precision_refusal)
