"""Decoding of SSD boxes, and non-maximum suppression."""

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer

from .real import to_real

Descriptor = layers.DetectionPostProcess


def _decode(descriptor: Descriptor, encodings: Array, anchors: Array) -> Array:
    """[boxes, 4] as (top, left, bottom, right)."""
    offsets = encodings[:, :4] / np.array(descriptor.scales, np.float32)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, axis=-1, stable=True)


def _suppress(descriptor: Descriptor, boxes: Array, scores: Array, limit: int) -> list[int]:
    """The best boxes, without those that overlap a better one too much."""
    candidates = np.flatnonzero(scores >= descriptor.score_threshold)
    candidates = candidates[_best_first(scores[candidates])]
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    kept: list[int] = []
    while candidates.size and len(kept) < limit:
        best, rest = candidates[0], candidates[1:]
        kept.append(best)
        starts = np.maximum(boxes[best, :2], boxes[rest, :2])
        ends = np.minimum(boxes[best, 2:], boxes[rest, 2:])
        common = np.prod(np.maximum(ends - starts, 0), axis=1)
        overlap = np.where(common > 0, common / (areas[best] + areas[rest] - common), 0)
        candidates = rest[~(overlap > descriptor.iou_threshold)]
    return kept


def _detect_per_class(descriptor: Descriptor, boxes: Array, scores: Array) -> list[tuple[int, int]]:
    found = [
        (box, label)
        for label, column in enumerate(scores.T)
        for box in _suppress(descriptor, boxes, column, descriptor.detections_per_class)
    ]
    return sorted(found, key=lambda pair: -scores[pair])[: descriptor.max_detections]


def _detect_by_best_class(
    descriptor: Descriptor, boxes: Array, scores: Array
) -> list[tuple[int, int]]:
    kept = _suppress(descriptor, boxes, scores.max(axis=1), descriptor.max_detections)
    most = descriptor.max_classes_per_detection
    return [(box, label) for box in kept for label in _best_first(scores[box])[:most]]


def detection_post_process(layer: Layer, *inputs: Array) -> tuple[Array, ...]:
    descriptor = layer.descriptor
    encodings, all_scores, anchors = map(to_real, layer.inputs, inputs)
    corners, labels, confidences, counts = (np.zeros(x.shape, x.dtype) for x in layer.outputs)
    detect = _detect_per_class if descriptor.regular_nms else _detect_by_best_class
    per_box = min(descriptor.max_classes_per_detection, descriptor.num_classes)
    for image, scores in enumerate(all_scores[..., -descriptor.num_classes :]):
        boxes = _decode(descriptor, encodings[image], anchors)
        found = detect(descriptor, boxes, scores)
        for row, (box, label) in enumerate(found):
            corners[image, row] = boxes[box]
            labels[image, row] = label
            confidences[image, row] = scores[box, label]
        counts[image] = len(found) // (1 if descriptor.regular_nms else per_box)
    return corners, labels, confidences, counts


FUNCTIONS = {"DetectionPostProcess": detection_post_process}
