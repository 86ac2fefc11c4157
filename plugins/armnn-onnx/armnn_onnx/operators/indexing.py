"""Operators that pick or place values by indices."""

from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, settled, with_size
from armnn_core.compiler.parsing.operators.experts import pick
from armnn_core.layers import Descriptor

from ..call import Call, Rule

_REDUCTIONS = {"none": "none", "add": "sum", "mul": "product", "max": "max", "min": "min"}


def _scatter(
    call: Call, layer: Callable[..., Descriptor], x: Value, indices: Value, updates: Value
) -> Value:
    reduction = call.choice("reduction", (*_REDUCTIONS, "mean"))
    if reduction != "mean":
        descriptor = layer(reduction=_REDUCTIONS[reduction])
        if x.dtype == np.float16 and reduction in ("add", "mul"):  # The layer rounds each update.
            return x.widened().apply(descriptor, indices, updates.widened()).cast(x.dtype)
        return x.apply(descriptor, indices, updates)
    is_float = x.dtype.kind == "f"
    wide = (
        x.widened().dtype if is_float else np.dtype(np.uint64 if x.dtype.kind == "u" else np.int64)
    )
    sums = x.cast(wide).apply(layer(reduction="sum"), indices, updates.cast(wide))
    ones = [call.full(operand.shape, 1, wide) for operand in (x, updates)]
    counts = ones[0].apply(layer(reduction="sum"), indices, ones[1])
    return (sums / counts if is_float else sums.apply(layers.FloorDivision(), counts)).cast(x.dtype)


def gather(call: Call, x: Value, indices: Value) -> Value:
    axis = call.axis(call.integer("axis", 0), x.rank)
    index, size = indices.scalar, x.shape[axis]
    if isinstance(index, int) and settled((index >= -size) & (index < size)) is True:
        picked = x.window(axis, index if index >= 0 else size + index, 1)
        return picked.reshape(*with_size(x.shape, axis, *indices.shape))
    return (axis == 0 and pick(call, x, indices)) or x.take(indices, axis)


def gather_elements(call: Call, x: Value, indices: Value) -> Value:
    return x.apply(layers.GatherElements(axis=call.integer("axis", 0)), indices)


def gather_nd(call: Call, x: Value, indices: Value) -> Value:
    shared = call.integer("batch_dims", 0)
    is_plain = not shared and x.is_constant and indices.shape[-1:] == (1,)
    picked = is_plain and pick(call, x, indices.squeeze(-1))
    return picked or x.apply(layers.GatherNd(batch_dims=shared), indices)


def scatter_elements(call: Call, x: Value, indices: Value, updates: Value) -> Value:
    layer = partial(layers.ScatterElements, axis=call.integer("axis", 0))
    return _scatter(call, layer, x, indices, updates)


def scatter_nd(call: Call, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(call, layers.ScatterNd, x, indices, updates)


def tensor_scatter(call: Call, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = call.axis(call.integer("axis", -2), cache.rank)
    call.require_rank(update, cache.rank, cache.rank)
    indices = call.positions(update.shape[axis], axis, cache.rank)
    if starts:
        indices = indices + starts.along(0, cache.rank)
    if call.choice("mode", ("linear", "circular")) == "circular":
        indices = indices % call.numbers(cache.shape[axis])
    return cache.apply(
        layers.ScatterElements(axis=axis), indices.broadcast_to(update.shape), update
    )


def one_hot(call: Call, indices: Value, depth: Value, values: Value) -> Value:
    axis = call.axis(call.integer("axis", -1), indices.rank + 1)
    count = call.size_in("depth", depth.cast(np.int64))
    call.require(count >= 1, f"depth must be positive, not {count}")
    call.require(
        values.rank == 1 and sizes.equal(values.size, 2), f"it takes two values, not {values.info}"
    )
    classes = indices.cast(np.int64).unsqueeze(axis)
    positions = call.positions(count, axis, classes.rank)
    hits = classes.equals(positions) | classes.equals(positions - call.numbers(count))
    return hits.select(values.at(0, 1), values.at(0, 0))


def trilu(call: Call, x: Value, k: Value | None = None) -> Value:
    call.require_rank(x, 2)
    offsets = call.positions(x.shape[-1], 1, 2) - call.positions(x.shape[-2], 0, 2)
    diagonal = k.reshape() if k else 0
    return (offsets >= diagonal if call.flag("upper", True) else offsets <= diagonal).select(x, 0)


def reverse_sequence(call: Call, x: Value, lengths: Value) -> Value:
    axes = call.integer("batch_axis", 1), call.integer("time_axis", 0)
    batch_axis, time_axis = call.axes(axes, x.rank)
    times = call.positions(x.shape[time_axis], time_axis, x.rank)
    ends = lengths.along(batch_axis, x.rank)
    sources = (times < ends).select(ends - 1 - times, times)
    return x.apply(layers.GatherElements(axis=time_axis), sources.broadcast_to(x.shape))


RULES: dict[str, Rule] = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "OneHot": one_hot,
    "ReverseSequence": reverse_sequence,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "TensorScatter": tensor_scatter,
    "Trilu": trilu,
}
