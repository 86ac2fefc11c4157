"""The custom operators that published models rely on."""

import struct
from collections.abc import Sequence

from armnn_core import layers
from armnn_core.compiler.parsing import NO_PADDING, SAME, Value

from ..node import Node, Rule, require
from .products import product, transposed_crops

_TRANSPOSE_OPTIONS = struct.Struct("<3i")
_PADDINGS = {1: SAME, 2: NO_PADDING}


def detection_post_process(node: Node) -> Sequence[Value]:
    options = {"detections_per_class": 100, "use_regular_nms": False, **node.operator.options}

    def number(field: str) -> float:
        value = options.get(field)
        require(isinstance(value, int | float) and abs(value) < 2**31, f"it lacks a valid {field}")
        return options[field]

    descriptor = layers.DetectionPostProcess(
        num_classes=int(number("num_classes")),
        max_detections=int(number("max_detections")),
        score_threshold=number("nms_score_threshold"),
        iou_threshold=number("nms_iou_threshold"),
        scales=(number("y_scale"), number("x_scale"), number("h_scale"), number("w_scale")),
        max_classes_per_detection=int(number("max_classes_per_detection")),
        detections_per_class=int(number("detections_per_class")),
        regular_nms=bool(number("use_regular_nms")),
    )
    return node.add_many(descriptor, *node.inputs())


def convolution_2d_transpose_bias(node: Node) -> Value:
    """MediaPipe's transposed convolution. Its options are a C struct: padding and two strides."""
    data = node.operator.options["custom_options"]
    require(len(data) >= _TRANSPOSE_OPTIONS.size, "its options are cut short")
    padding, stride_w, stride_h = _TRANSPOSE_OPTIONS.unpack_from(data)
    require(padding in _PADDINGS, f"padding {padding} is unknown")
    x, weights = node.ranked(0, 4), node.ranked(1, 4)
    kernel, strides = weights.shape[1:3], (stride_h, stride_w)
    sizes = tuple(
        count * stride if _PADDINGS[padding] == SAME else (count - 1) * stride + taps
        for count, stride, taps in zip(x.shape[1:3], strides, kernel)
    )
    crops = transposed_crops(x, sizes, kernel, strides, (1, 1), _PADDINGS[padding])
    descriptor = layers.TransposeConvolution2d(strides=strides, crops=crops)
    return product(node, descriptor, x, weights, node.optional(2))


RULES: dict[str, Rule] = {
    "Convolution2DTransposeBias": convolution_2d_transpose_bias,
    "TFLite_Detection_PostProcess": detection_post_process,
}
