"""Layers that move stored values, by position or by index."""

import math

import numpy as np

from armnn_core.backend import Layer

from .products import pads
from .writer import Inexpressible, Rule, Wire, Writer

_REDUCTIONS = {"sum": "add", "product": "mul"}


def bitcast(w: Writer, layer: Layer) -> Wire:
    x, output = layer.inputs[0], layer.output
    are_integers = x.dtype.kind in "iub" and output.dtype.kind in "iu"
    if x.dtype != output.dtype and not (are_integers and x.dtype.itemsize == output.dtype.itemsize):
        raise Inexpressible(f"opset 21 cannot read the bytes of {x.dtype} as {output.dtype}")
    return w.stored(x, shape=None if x.shape == output.shape else output.shape)


def strided_slice(w: Writer, layer: Layer) -> Wire:
    x, descriptor = w.stored(layer.inputs[0]), layer.descriptor
    runs = zip(descriptor.begin, descriptor.shape, descriptor.strides)
    ends = [first + count * stride for first, count, stride in runs]
    ends = [end if end >= 0 else np.iinfo(np.int64).min for end in ends]
    axes = list(range(len(ends)))
    return w("Slice", x, descriptor.begin, ends, axes, descriptor.strides) if axes else x


def splitter(w: Writer, layer: Layer) -> list[Wire]:
    inputs = w.stored(layer.inputs[0]), layer.descriptor.sizes
    return w.many("Split", inputs, [x.dtype for x in layer.outputs], axis=layer.descriptor.axis)


def pad(w: Writer, layer: Layer) -> Wire:
    (source, *given), descriptor = layer.inputs, layer.descriptor
    x = w.stored(source)
    if descriptor.mode == "constant" and descriptor.padding:
        value = w.stored(given[0], shape=()) if given else w.constant(source.info.quantize(0))
        x, value = (w.widened(y) if y.dtype.itemsize == 2 else y for y in (x, value))
        return w("Pad", x, pads(descriptor.padding), value)
    for axis, (size, pair) in enumerate(zip(source.shape, descriptor.padding)):
        if any(pair):
            x = w("Gather", x, np.pad(np.arange(size), pair, descriptor.mode), axis=axis)
    return x


def gather(w: Writer, layer: Layer) -> Wire:
    (x, indices), axis, shared = layer.inputs, layer.descriptor.axis, layer.descriptor.batch_dims
    if not shared:
        return w("Gather", w.stored(x), w.stored(indices), axis=axis)
    parts = x.shape[:shared], x.shape[shared:axis], [x.shape[axis]], x.shape[axis + 1 :]
    shape = list(map(math.prod, parts))
    tables = w.transpose(w.stored(x, shape=shape), (0, 2, 1, 3))
    rows = w.cast(w.stored(indices, shape=(shape[0], -1, 1)), np.int64)
    taken = w("GatherND", tables, rows, batch_dims=1)
    return w.reshape(w.transpose(taken, (0, 2, 1, 3)), layer.output.shape)


def gather_nd(w: Writer, layer: Layer) -> Wire:
    x, indices = map(w.stored, layer.inputs)
    return w("GatherND", x, w.cast(indices, np.int64), batch_dims=layer.descriptor.batch_dims)


def scatter(w: Writer, layer: Layer) -> Wire:
    (x, indices, updates), descriptor = map(w.stored, layer.inputs), layer.descriptor
    operands = w.widened(x), w.cast(indices, np.int64), w.widened(updates)
    reduction = _REDUCTIONS.get(descriptor.reduction, descriptor.reduction)
    if layer.type == "ScatterNd":
        return w("ScatterND", *operands, reduction=reduction)
    return w("ScatterElements", *operands, reduction=reduction, axis=descriptor.axis)


def _along_axis(operator: str) -> Rule:
    return lambda w, layer: w(operator, *map(w.stored, layer.inputs), axis=layer.descriptor.axis)


def non_zero(w: Writer, layer: Layer) -> list[Wire]:
    if not layer.inputs[0].shape:
        raise Inexpressible("engines differ on the coordinates of a scalar")
    is_set = w.cast(w.stored(layer.inputs[0]), bool)
    return _filled(w, layer, w.transpose(w("NonZero", is_set, dtype=np.int64), (1, 0)))


def non_max_suppression(w: Writer, layer: Layer) -> list[Wire]:
    boxes, scores, *thresholds = (w.stored(x, shape=x.shape or (1,)) for x in layer.inputs)
    operands = boxes, scores, [layer.descriptor.most], *thresholds
    return _filled(w, layer, w("NonMaxSuppression", *operands, dtype=np.int64))


def _filled(w: Writer, layer: Layer, rows: Wire) -> list[Wire]:
    """`rows` with zeros after them, and their count."""
    padded = w("Concat", rows, w("Expand", w.constant(0, rows.dtype), layer.output.shape), axis=0)
    count = w.reshape(w("Shape", rows, dtype=np.int64, end=1), ())
    return [w("Slice", padded, [0], layer.output.shape[:1]), count]


RULES: dict[str, Rule] = {
    "Reshape": lambda w, layer: w.stored(layer.inputs[0], shape=layer.output.shape),
    "Permute": lambda w, layer: w.stored(layer.inputs[0], layer.descriptor.order),
    "MemCopy": lambda w, layer: w.stored(layer.inputs[0]),
    "BroadcastTo": lambda w, layer: w("Expand", w.stored(layer.inputs[0]), layer.output.shape),
    "Bitcast": bitcast,
    "StridedSlice": strided_slice,
    "Merger": _along_axis("Concat"),
    "Splitter": splitter,
    "Pad": pad,
    "Gather": gather,
    "GatherNd": gather_nd,
    "GatherElements": _along_axis("GatherElements"),
    "ScatterNd": scatter,
    "ScatterElements": scatter,
    "NonZero": non_zero,
    "NonMaxSuppression": non_max_suppression,
}
