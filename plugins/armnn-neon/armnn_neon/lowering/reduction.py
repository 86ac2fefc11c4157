"""Mean, Reduce, ArgMinMax and CumulativeSum."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.backend import Layer, Rule, Term, sizes, sum_scales, walks
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels import reduction
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.extremes import find_extremes
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.reduction import BYTES_OR_FLOATS, partial_vectors, search_vectors
from armnn_neon.kernels.stored import Indices
from armnn_neon.lowering import programs
from armnn_neon.lowering.axes import divide
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.operands import zero_point
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.lowering.scripts import is_plain, streams, summed_streams
from armnn_neon.lowering.vectors import tiered_vectors
from armnn_neon.simd import instruction_set

PRIMITIVES = {"sum": "add", "product": "multiply", "max": "maximum", "min": "minimum"}
_MOST_LINES_AT_ONCE, _FAR_APART = 16, 512
_FLOATS_IN_A_PART, _MOST_PARTS = 16 * 1024, 64
# So that the rarer dtypes need no kernels of their own.
_COMPARED_AS = {"bool": "u1", "int16": "i4", "uint16": "i4", "uint32": "i8", "float16": "f4"}


def identity(function: str, stored: np.dtype[Any], held: np.dtype[Any]) -> np.generic:
    """The result of reducing no `stored` values, in the dtype that they are `held` in."""
    dtype = stored if function in ("max", "min") else held
    lowest, highest = (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return held.type({"sum": 0, "product": 1, "max": lowest, "min": highest}[function])


def summand(x: Tensor, count: int) -> Term:
    """A stored value, less the zero point, in a dtype that holds the sum of `count` of them."""
    stored = given(x.dtype)
    if x.quantization:
        wide = np.int32 if sizes.bounds(count)[1] * 256**x.dtype.itemsize < 2**31 else np.float64
        return stored.cast(wide) - zero_point(x)
    return programs.to_real(x.info) if x.dtype.kind == "f" else stored.cast(f"{x.dtype.kind}8")


def comparand(x: Tensor) -> Term:
    """A stored value in a dtype that can be compared."""
    return given(x.dtype).cast(_COMPARED_AS.get(x.dtype.name, x.dtype))


def _arithmetic(real: Term) -> Term:
    """Integers wrap, so the low bits of their sums and products are those of int64's."""
    return real if real.dtype.kind == "f" else real.cast(np.int64)


def add_reduction(
    plan: Plan,
    function: str,
    stored: np.dtype[Any],
    source: Stream,
    target: Stream,
    shape: tuple[int, int, int],
) -> None:
    """Add the step that reduces the middle one of three axes."""
    outer, count, inner = shape
    cycles = outer * (count + 8) * inner // instruction_set().lanes
    neutral, primitive = identity(function, stored, source.dtype), PRIMITIVES[function]
    common = {"identity": neutral, "count": count, "vectors": partial_vectors(source.dtype)}
    common |= summed_streams(source, target)
    if inner == 1:
        tasks, band = plan.split(outer, cycles)
        rows = {"rows": outer, "band": band}
        plan.add(reduction.reduce_rows, tasks, cycles, primitive=primitive, **common, **rows)
        return
    grid, tasks = divide(plan, [walks.Axis(outer, (count * inner, inner))], inner, cycles, 64)
    plan.add(reduction.reduce_columns, tasks, cycles, primitive=primitive, grid=grid, **common)


def _passes(shape: Sequence[int], axes: Sequence[int]) -> list[tuple[int, int, int]]:
    """The three sizes for each run of adjacent axes to reduce, the outermost first."""
    kept, passes = 1, []
    wider = [axis for axis, size in enumerate(shape) if size != 1]
    for reduced, group in itertools.groupby(wider, lambda axis: axis in axes):
        run = list(group)
        size = math.prod(shape[axis] for axis in run)
        if reduced:
            passes += _in_stages(kept, size, math.prod(shape[run[-1] + 1 :]))
        else:
            kept *= size
    return passes or [(1, 1, kept)]


def _in_stages(outer: int, count: int, inner: int) -> list[tuple[int, int, int]]:
    """Two passes, where columns are too few to fill vectors or too far apart for the cache."""
    lines = max(n for n in range(1, _MOST_LINES_AT_ONCE + 1) if sizes.known_factor(count) % n == 0)
    if lines > 1 and sizes.typical(count) > 4 * _MOST_LINES_AT_ONCE:
        if 1 < sizes.typical(inner) < instruction_set().lanes:
            return [(outer, count // lines, lines * inner), (outer, lines, inner)]
        if sizes.typical(inner) >= _FAR_APART and lines >= 4:
            return [(outer * count // lines, lines, inner), (outer, count // lines, inner)]
    return [(outer, count, inner)]


def _ends(layer: Layer, function: str) -> tuple[Term, Term]:
    """What the stored values become before they are combined, and the results afterwards."""
    x, output = layer.inputs[0], layer.output
    if function == "product":
        first = _arithmetic(programs.to_real(x.info))
        return first, programs.from_real(given(first.dtype), output.info)
    if function != "sum":
        return comparand(x), given(comparand(x).dtype).cast(output.dtype)
    count = math.prod(x.shape[axis] for axis in layer.descriptor.axes)
    first = summand(x, count)
    total = given(first.dtype)
    if output.quantization:
        return first, programs.from_steps(total.cast(FLOAT) * _sum_scale(layer, count), output.info)
    mean = total / programs.of_size(count, total.dtype)
    return first, (mean if layer.type == "Mean" else total).cast(output.dtype)


def _sum_scale(layer: Layer, count: int) -> Term | float:
    """`sum_scales`, whose last division is left to the kernel where the count is open."""
    if layer.type != "Mean" or not sizes.is_open(count):
        return float(sum_scales(layer))
    of_sum = replace(layer, descriptor=layers.Reduce("sum", layer.descriptor.axes))
    return float(sum_scales(of_sum)) / programs.of_size(count, FLOAT)


def _extremes_of_parts(context: Context, x: Tensor, function: str) -> tuple[Buffer, int]:
    """The "min" or "max" of each part of `x`, and the number of parts.

    Dynamic quantization asks for both of a whole tensor. They share one pass, on all threads.
    """
    count, key = x.info.size, ("extremes", x)
    parts = sizes.maximum(sizes.minimum(count // _FLOATS_IN_A_PART, _MOST_PARTS), 1)
    if key not in context.prepared:
        found = context.prepared[key] = Buffer.empty(FLOAT, 2 * _MOST_PARTS)
        context.plan.add(
            find_extremes,
            parts,
            count // 8,
            source=context.buffer(x),
            count=count,
            part=sizes.ceil_divide(count, 64 * parts) * 64,
            least=found,
            greatest=found + _MOST_PARTS,
        )
    return context.prepared[key] + _MOST_PARTS * (function == "max"), parts


def _lower(context: Context, layer: Layer) -> None:
    function = "sum" if layer.type == "Mean" else layer.descriptor.function
    first, last = _ends(layer, function)
    x = layer.inputs[0]
    source = stream(context, x, first)
    *early, final = _passes(x.shape, layer.descriptor.axes)
    is_large = x.dtype == FLOAT and sizes.typical(x.info.size) >= _FLOATS_IN_A_PART
    if function in ("min", "max") and is_large and len(layer.descriptor.axes) == x.info.rank:
        extremes, parts = _extremes_of_parts(context, x, function)
        source, final = source._replace(data=extremes), (1, parts, 1)
    for outer, count, inner in early:
        partial = programs.temporary(first.dtype, outer * inner)
        add_reduction(
            context.plan, function, layer.output.dtype, source, partial, (outer, count, inner)
        )
        source = partial
    add_reduction(
        context.plan,
        function,
        layer.output.dtype,
        source,
        stream(context, layer.output, last),
        final,
    )


def _lower_arg_min_max(context: Context, layer: Layer) -> None:
    x, plan = layer.inputs[0], context.plan
    outer, count, inner = walks.around(x.shape, layer.descriptor.axis)
    source = stream(context, x, comparand(x))
    vectors = search_vectors(source.dtype)
    cycles = 2 * x.info.size // vectors.lanes + (12 * outer if inner == 1 else 0)
    common = {
        **streams(source=source, plain=BYTES_OR_FLOATS),
        "target": Indices.of(context.buffer(layer.output)),
        "count": count,
        "primitive": PRIMITIVES[layer.descriptor.function],
    }
    if inner == 1:
        tasks, band = plan.split(outer, cycles)
        kernel, widths = reduction.find_in_rows, tiered_vectors(count, vectors.lanes)
        if is_plain(source, (np.uint8, np.int8)) and not sizes.is_open(count) and count <= 256:
            kernel, widths = reduction.find_in_short_byte_rows, tiered_vectors(count, 32, 2)
        plan.add(kernel, tasks, cycles, **common, rows=outer, band=band, vectors=widths)
        return
    grid, tasks = divide(plan, [walks.Axis(outer, (count * inner, inner))], inner, cycles, 64)
    plan.add(reduction.find_in_columns, tasks, cycles, **common, grid=grid, vectors=vectors)


def _lower_cumulative_sum(context: Context, layer: Layer) -> None:
    x, descriptor = layer.inputs[0], layer.descriptor
    outer, count, inner = walks.around(x.shape, descriptor.axis)
    first = _arithmetic(programs.to_real(x.info))
    last = programs.from_real(given(first.dtype), layer.output.info)
    source, target = stream(context, x, first), stream(context, layer.output, last)
    vectors = partial_vectors(first.dtype)
    cycles = 4 * outer * count * sizes.ceil_divide(inner, vectors.lanes)
    tasks = divide(context.plan, [walks.Axis(outer, (count * inner,))], inner, cycles, 64)
    start, step = ((count - 1) * inner, -inner) if descriptor.reverse else (0, inner)
    context.plan.add(
        reduction.accumulate,
        tasks.total,
        cycles,
        grid=tasks.grid,
        **streams(target.at(start), source=source.at(start)),
        count=count,
        step=step,
        vectors=vectors,
        exclusive=np.bool_(descriptor.exclusive),
    )


RULE = Rule(_lower)
ARG_MIN_MAX = Rule(_lower_arg_min_max)
CUMULATIVE_SUM = Rule(_lower_cumulative_sum)
