"""Decoding of SSD boxes, and non-maximum suppression."""

from __future__ import annotations

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer

from .real import to_real


def _decode(descriptor: layers.DetectionPostProcess, encodings: Array, anchors: Array) -> Array:
    """[4, boxes] as (top, left, bottom, right): NumPy is quick only along a long last axis."""
    encodings, anchors = encodings.T[:4].copy(), anchors.T.copy()
    offsets = encodings / np.array(descriptor.scales, np.float32)[:, None]
    centres = offsets[:2] * anchors[2:] + anchors[:2]
    halves = np.exp(offsets[2:]) * anchors[2:] / 2
    return np.concatenate([centres - halves, centres + halves])


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, axis=-1, stable=True)


def _suppress(
    descriptor: layers.DetectionPostProcess, boxes: Array, scores: Array, limit: int
) -> list[int]:
    """The best boxes, without those that overlap a better one too much."""
    candidates = np.flatnonzero(scores >= descriptor.score_threshold)
    candidates = candidates[_best_first(scores[candidates])]
    starts, ends = np.split(boxes.take(candidates, axis=1), 2)
    areas, remaining = np.multiply(*(ends - starts)), np.ones(len(candidates), bool)
    kept: list[int] = []
    while remaining.any() and len(kept) < limit:
        best = remaining.argmax()
        kept.append(candidates[best])
        sides = np.minimum(ends[:, best, None], ends) - np.maximum(starts[:, best, None], starts)
        common = np.multiply(*np.maximum(sides, 0))
        overlap = np.where(common > 0, common / (areas[best] + areas - common), 0)
        remaining &= ~(overlap > descriptor.iou_threshold)
        remaining[best] = False
    return kept


def _detect_per_class(layer: Layer, boxes: Array, stored: Array) -> list[tuple[int, int]]:
    descriptor, scores = layer.descriptor, to_real(layer.inputs[1], stored)
    found = [
        (box, label)
        for label, column in enumerate(scores.T)
        for box in _suppress(descriptor, boxes, column, descriptor.detections_per_class)
    ]
    return sorted(found, key=lambda pair: -scores[pair])[: descriptor.max_detections]


def _detect_by_best_class(layer: Layer, boxes: Array, stored: Array) -> list[tuple[int, int]]:
    """Stored scores have the order of the real ones, so few of them need converting."""
    descriptor, best = layer.descriptor, to_real(layer.inputs[1], stored.max(axis=1))
    kept = _suppress(descriptor, boxes, best, descriptor.max_detections)
    ranked = _best_first(to_real(layer.inputs[1], stored[kept]))
    most = descriptor.max_classes_per_detection
    return [(box, label) for box, labels in zip(kept, ranked) for label in labels[:most]]


def detection_post_process(
    layer: Layer, encodings: Array, all_scores: Array, anchors: Array
) -> tuple[Array, ...]:
    descriptor = layer.descriptor
    encodings, anchors = to_real(layer.inputs[0], encodings), to_real(layer.inputs[2], anchors)
    corners, labels, confidences, counts = (np.zeros(x.shape, x.dtype) for x in layer.outputs)
    detect = _detect_per_class if descriptor.regular_nms else _detect_by_best_class
    per_box = min(descriptor.max_classes_per_detection, descriptor.num_classes)
    for image, scores in enumerate(all_scores[..., -descriptor.num_classes :]):
        boxes = _decode(descriptor, encodings[image], anchors)
        found = detect(layer, boxes, scores)
        box, label = np.array(found, np.intp).reshape(-1, 2).T
        corners[image, : len(found)] = boxes.T[box]
        labels[image, : len(found)] = label
        confidences[image, : len(found)] = to_real(layer.inputs[1], scores[box, label])
        counts[image] = len(found) // (1 if descriptor.regular_nms else per_box)
    return corners, labels, confidences, counts


FUNCTIONS = {"DetectionPostProcess": detection_post_process}
