"""The layers that fill a part of their outputs, and say how much."""

from collections.abc import Callable

import numpy as np

from armnn_core.backend import Array, Layer


def _filled(layer: Layer, count: int, *parts: Array) -> tuple[Array, ...]:
    outputs = [np.zeros(x.shape, x.dtype) for x in layer.outputs[:-1]]
    for output, part in zip(outputs, parts):
        output[: len(part)] = part[: len(output)]
    return *outputs, np.array(count, np.int32)


def non_zero(layer: Layer, x: Array) -> tuple[Array, ...]:
    return _filled(layer, len(found := np.argwhere(x)), found)


def unique(layer: Layer, x: Array) -> tuple[Array, ...]:
    # Ranks in the place of values make a NaN equal to another within rows too.
    ranks = np.unique(x.ravel(), return_inverse=True)[1].reshape(len(x), x.size // max(len(x), 1))
    rows = ranks if ranks.shape[1] > 1 else ranks.sum(1)
    _, firsts, inverse, counts = np.unique(rows, True, True, True, axis=0)
    order = np.arange(len(firsts)) if layer.descriptor.sorted else np.argsort(firsts)
    inverse = np.argsort(order)[inverse.ravel()]
    return _filled(layer, len(order), firsts[order], inverse, counts[order])


def _kept(boxes: Array, candidates: Array, threshold: Array, most: int) -> list[int]:
    """`candidates` are in order, and `boxes` are [4, N]."""
    starts, ends = np.minimum(boxes[:2], boxes[2:]), np.maximum(boxes[:2], boxes[2:])
    areas = np.multiply(*(ends - starts))
    kept: list[int] = []
    while len(candidates) and len(kept) < most:
        best, candidates = candidates[0], candidates[1:]
        kept.append(best)
        first = np.maximum(starts[:, best, None], starts[:, candidates])
        last = np.minimum(ends[:, best, None], ends[:, candidates])
        common = np.multiply(*np.maximum(last - first, 0))
        overlap = common / (areas[best] + areas[candidates] - common)
        candidates = candidates[~((common > 0) & (overlap > threshold))]
    return kept


def non_max_suppression(
    layer: Layer, boxes: Array, scores: Array, iou_threshold: Array, least: Array | None = None
) -> tuple[Array, ...]:
    rows = []
    for image, label in np.ndindex(scores.shape[:2] if scores.size else (0, 0)):
        row = scores[image, label]
        candidates = np.flatnonzero(~np.isnan(row) if least is None else row > least)
        candidates = candidates[np.argsort(-row[candidates], stable=True)]
        kept = _kept(boxes[image].T, candidates, iou_threshold, layer.descriptor.most)
        rows += [(image, label, box) for box in kept]
    return _filled(layer, len(rows), np.array(rows, np.int64).reshape(-1, 3))


FUNCTIONS: dict[str, Callable[..., tuple[Array, ...]]] = {
    "NonMaxSuppression": non_max_suppression,
    "NonZero": non_zero,
    "Unique": unique,
}
