"""Operators whose outputs have sizes that depend on data, and RoiAlign, which follows them."""

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate

from ..call import Call, Rule


def _counted(
    call: Call,
    descriptor: layers.NonZero | layers.Unique | layers.NonMaxSuppression,
    *inputs: Value | None,
) -> list[Value]:
    tensors = [x.tensor for x in inputs if x]
    outputs = call.emitter.network.add_counted(descriptor, *tensors, name=call.node.name)
    return list(map(call.emitter.wrap, outputs))


def non_zero(call: Call, x: Value) -> Value:
    (coordinates,) = _counted(call, layers.NonZero(), x)
    return coordinates.permute(1, 0)


def compress(call: Call, x: Value, condition: Value) -> Value:
    x, axis = (x, call.integer("axis")) if call.has("axis") else (x.flatten(), 0)
    return compress_along(call, x, condition, axis)


def compress_along(call: Call, x: Value, condition: Value, axis: int) -> Value:
    (indices,) = _counted(call, layers.NonZero(), condition.flatten())
    return x.take(indices.flatten(), axis)


def unique(call: Call, x: Value) -> list[Value]:
    x, axis = (x, call.axis(call.integer("axis"), x.rank)) if call.has("axis") else (x.flatten(), 0)
    found = _counted(call, layers.Unique(sorted=call.flag("sorted", True)), x.move_axis(axis, 0))
    return [x.take(found[0], axis), *(indices.cast(np.int64) for indices in found)]


def non_max_suppression(
    call: Call,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
) -> Value:
    call.require_rank(boxes, 3, 3)
    if call.flag("center_point_box"):
        centres, extents = boxes.split(2, -1)
        boxes = concatenate([centres - extents / 2, centres + extents / 2], -1)
    count = call.size_in("number of boxes", most, least=-(2**63), most=2**63) if most else 0
    descriptor = layers.NonMaxSuppression(sizes.minimum(sizes.maximum(count, 0), boxes.shape[1]))
    thresholds = [x and x.reshape() for x in (iou_threshold or scores.like(0), score_threshold)]
    return _counted(call, descriptor, boxes, scores, *thresholds)[0]


def roi_align(call: Call, x: Value, regions: Value, images: Value) -> Value:
    call.require_rank(x, 4, 4)
    modes = ("half_pixel", "output_half_pixel")
    descriptor = layers.RoiAlign(
        (call.integer("output_height", 1), call.integer("output_width", 1)),
        function="average" if call.choice("mode", ("avg", "max")) == "avg" else "max",
        scale=call.number("spatial_scale", 1),
        samples=call.integer("sampling_ratio", 0),
        half_pixel=call.opset >= 16
        and call.choice("coordinate_transformation_mode", modes) == modes[0],
    )
    return x.move_axis(1, -1).apply(descriptor, regions, images).move_axis(-1, 1)


RULES: dict[str, Rule] = {
    "Compress": compress,
    "NonMaxSuppression": non_max_suppression,
    "NonZero": non_zero,
    "RoiAlign": roi_align,
    "Unique": unique,
}
