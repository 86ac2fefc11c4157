"""Pooling2d and ResizeBilinear."""

import math

import numpy as np

from armnn_core.backend import Array, Layer, Term, sum_scales
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.spatial import BLEND, WINDOW, Windows, pool, resize
from armnn_neon.lowering import programs, reduction
from armnn_neon.lowering.axes import register_bytes, row_major
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.normalization import single_precision_refusal
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.native.memory import Buffer, Scratch
from armnn_neon.native.plan import Plan
from armnn_neon.simd import instruction_set, lanes_within

_MOST_UNROLLED = 3


def _through_batch(table: Array, layer: Layer, *offsets: str) -> Array:
    """A table of the rows of one image, repeated for each with its `offsets` moved along."""
    batch, *image = layer.inputs[0].shape
    tables = np.tile(table, (batch, 1))
    for field in offsets:
        tables[field] += np.arange(batch)[:, None] * math.prod(image)
    return tables.ravel()


def _windows(layer: Layer, axis: int, stride: int) -> Windows:
    """The windows along axis 1 or 2, whose cells lie `stride` apart in the input."""
    pooling, gap = layer.descriptor, layer.descriptor.dilations[axis - 1]
    positions = np.arange(layer.output.shape[axis])
    starts = positions * pooling.strides[axis - 1] - pooling.padding[axis - 1][0]
    edges = np.array([[0], [layer.inputs[0].shape[axis]]])
    first, stop = np.clip(-((starts - edges) // gap), 0, pooling.size[axis - 1])
    table = np.zeros(len(starts), WINDOW)
    table["first"], table["cells"] = (starts + first * gap) * stride, stop - first
    table = _through_batch(table, layer, "first") if axis == 1 else table
    return Windows(table, len(table), gap * stride)


def _single_cells(count: int, stride: int = 0) -> Windows:
    """Windows that leave an axis as it is."""
    table = np.ones(count, WINDOW)
    table["first"] = np.arange(count) * stride
    return Windows(table, count, 0)


def _longest(windows: Windows) -> int:
    return int(windows.table["cells"].max())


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


def _add_pool(
    plan: Plan,
    layer: Layer,
    ends: tuple[Stream, Stream],
    windows: tuple[Windows, Windows],
    channels: int,
    factors: Array | None = None,
) -> None:
    (source, target), (down, across) = ends, windows
    function = "max" if layer.descriptor.function == "max" else "sum"
    sides, lanes = tuple(map(_longest, windows)), reduction.column_lanes(channels, source.dtype)
    repeatable = function == "max" and all(side.table["cells"].all() for side in windows)
    vectors = down.length * across.length * channels / min(lanes, instruction_set().lanes)
    cycles = vectors * (math.prod(sides) + 4)
    tasks, band = plan.split(down.length, cycles)
    plan.add(
        pool,
        tasks,
        cycles,
        source=source,
        target=target,
        identity=reduction.identity(function, source.dtype),
        factors=factors,
        down=down,
        across=across,
        height=layer.output.shape[1],
        band=band,
        channels=channels,
        primitive=reduction.PRIMITIVES[function],
        lanes=lanes,
        unrolled=sides if repeatable and max(sides) <= _MOST_UNROLLED else (None, None),
    )


def _lower_pooling(context: Context, layer: Layer) -> None:
    """All at once, or first down whole rows and then across, if that is less work."""
    x, plan = layer.inputs[0], context.plan
    channels, pitch = x.shape[3], row_major(x.shape)[1]
    down, across = _windows(layer, 1, pitch), _windows(layer, 2, channels)
    cells, separate_cells = _longest(down) * _longest(across), _longest(across) + 4
    separate_cells += _longest(down) * x.shape[2] // across.length
    first, last, factors = _ends(layer, cells)
    source, target = stream(context, x, first), stream(context, layer.output, last)
    narrow = factors is None and channels < 4 and cells > 1 and down.length >= 8
    if not narrow and cells <= 1.5 * separate_cells:
        _add_pool(plan, layer, (source, target), (down, across), channels, factors)
        return
    strips = programs.temporary(first.dtype, down.length * pitch)
    _add_pool(plan, layer, (source, strips), (down, _single_cells(1)), pitch)
    if narrow:
        _pool_across_transposed(plan, layer, strips, target)
    else:
        windows = _single_cells(down.length, pitch), across
        _add_pool(plan, layer, (strips, target), windows, channels, factors)


def _pool_across_transposed(plan: Plan, layer: Layer, source: Stream, target: Stream) -> None:
    """Where the channels are too few to fill a vector, those of all rows do."""
    batch, height, width, channels = layer.output.shape
    rows, columns = batch * height, layer.inputs[0].shape[2]
    line = rows * channels
    turned = source._replace(data=Buffer.empty(source.dtype, columns * line))
    pooled = target._replace(data=Buffer.empty(target.dtype, width * line))

    def swap_axes(before: Stream, after: Stream, *shape: int) -> None:
        swapped = (channels, shape[0] * channels, 1)
        add_copy(plan, before.data, after.data, shape, row_major(shape), swapped)

    swap_axes(source, turned, rows, columns, channels)
    _add_pool(plan, layer, (turned, pooled), (_windows(layer, 2, line), _single_cells(1)), line)
    swap_axes(pooled, target, width, rows, channels)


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
