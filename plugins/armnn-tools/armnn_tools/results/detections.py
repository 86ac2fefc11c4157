"""Boxes with classes and scores, from the layouts in which detectors give them.

A detector whose boxes are offsets from anchors is not read, since its file lacks the anchors.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array

from ..hints import NO_HINTS, BoxFormat, Hints, Labels
from ..inputs import Frame
from ..labels import labels_by_class
from ..options import ResultOptions
from ..report import Document

_DEFAULT_THRESHOLD = 0.5
_MAX_OVERLAP = 0.45  # The usual intersection over union, above which two boxes are one object.
_MAX_FRACTION = 2  # A box may stick out of the picture, but larger coordinates are pixels.
_TENSORFLOW = BoxFormat((1, 0, 3, 2))


@dataclass(frozen=True)
class _Candidates:
    boxes: Array
    classes: Array
    scores: Array
    box_format: BoxFormat
    may_repeat: bool = False
    """Whether the model leaves non-maximum suppression to its caller."""
    first_class: int | None = None
    """The number of the first class that is not background, where the layout tells."""


def find_detections(
    outputs: Mapping[str, Array],
    frame: Frame,
    hints: Hints,
    options: ResultOptions,
    user_labels: Labels | None,
) -> Document:
    """The run's "detections", best first, with boxes in the picture's pixels; or nothing."""
    found = (
        _ultralytics(outputs, hints)
        or _listed(outputs, frame, hints)
        or _per_anchor(outputs, frame)
    )
    if found is None:
        return {}
    stated = [hints.outputs.get(name, NO_HINTS) for name in outputs]
    labels = user_labels or next((x.labels for x in stated if x.labels), None)
    thresholds = (options.threshold, *(x.threshold for x in stated), _DEFAULT_THRESHOLD)
    threshold = next(x for x in thresholds if x is not None)
    first_class = found.first_class if user_labels else None
    names = labels_by_class(labels.names, first_class) if labels else {}

    corners = _corners(found, frame)
    order = np.argsort(-found.scores, stable=True)
    chosen = order[(found.scores[order] >= threshold) & np.isfinite(corners[order]).all(1)]
    if found.may_repeat:
        chosen = _without_repeats(chosen, corners, found.classes)
    pixels = np.rint(corners[chosen].clip(0, 1) * (frame.picture_size() * 2)).astype(int)
    detections = [
        {"index": int(index), "label": names.get(int(index)), "score": float(score), "box": box}
        for index, score, box in zip(found.classes[chosen], found.scores[chosen], pixels.tolist())
    ]
    document: Document = {"detections": detections[: options.top], "threshold": threshold}
    return document | {"labels": labels.source} if labels else document


def _listed(outputs: Mapping[str, Array], frame: Frame, hints: Hints) -> _Candidates | None:
    """Boxes [N, 4], classes [N], scores [N] and perhaps a count, in any order."""
    boxes = [name for name, x in outputs.items() if x.ndim in (2, 3) and x.shape[-1] == 4]
    if not boxes:
        return None
    name = max(boxes, key=lambda name: outputs[name].ndim)
    shape = outputs[name].shape[:-1]
    lists = [key for key, x in outputs.items() if x.shape == shape]
    if len(lists) != 2 or shape[:-1] not in ((), (1,)):
        return None

    def likeness_to_classes(key: str) -> tuple[bool, bool, bool]:
        values, words = outputs[key], f"{key} {hints.outputs.get(key, NO_HINTS).name}"
        whole = bool(np.all(values % 1 == 0))
        return whole, "score" not in words.lower(), bool(re.search("(?i)class|label|categ", words))

    classes, scores = (
        outputs[x].ravel() for x in sorted(lists, key=likeness_to_classes, reverse=True)
    )
    if np.any(classes % 1 != 0) or np.any((scores < 0) | (scores > 1)):
        return None
    counts = [x.item() for key, x in outputs.items() if x.size == 1 and key not in lists]
    count = int(counts[0]) if counts and 0 <= counts[0] <= len(scores) else len(scores)
    box_format = hints.outputs.get(name, NO_HINTS).box_format or _usual_format(frame)
    corners = outputs[name].reshape(-1, 4)
    # TensorFlow's detectors leave the background out, though their label files may list it.
    first = 0 if frame.channels_last else None
    return _Candidates(corners[:count], classes[:count], scores[:count], box_format, False, first)


def _per_anchor(outputs: Mapping[str, Array], frame: Frame) -> _Candidates | None:
    """Corners [1, A, 4] and probabilities [1, A, C]. If those sum to 1, class 0 is background."""
    arrays = [x[0] for x in outputs.values() if x.ndim == 3 and len(x) == 1 and x.size]
    if len(outputs) != 2 or len(arrays) != 2 or len(arrays[0]) != len(arrays[1]):
        return None
    for boxes, scores in arrays, arrays[::-1]:
        are_corners = boxes.shape[1] == 4 and np.all(boxes[:, 2:] >= boxes[:, :2])
        if are_corners and np.all((scores >= 0) & (scores <= 1)):
            first = int(scores.shape[1] > 1 and np.allclose(scores.sum(1), 1, atol=0.02))
            found = _best_of_each(boxes, scores[:, first:], _usual_format(frame))
            return replace(found, classes=found.classes + first, first_class=first or None)
    return None


def _ultralytics(outputs: Mapping[str, Array], hints: Hints) -> _Candidates | None:
    """[1, 4 + C, A] of centres, sizes and scores; or [1, N, 6] of corners, a score and a class."""
    name, output = next(iter(outputs.items()))
    labels = hints.outputs.get(name, NO_HINTS).labels
    if hints.task not in ("detect", "segment", "pose") or not labels or output.ndim != 3:
        return None
    table, end = output[0], 4 + len(labels.names)
    if table.shape[1] >= 6 and np.all(table[:, 5] % 1 == 0) and len(table) > table.shape[1]:
        return _Candidates(table[:, :4], table[:, 5], table[:, 4], BoxFormat(in_pixels=True))
    if len(table) < end:
        return None
    return _best_of_each(table[:4].T, table[4:end].T, BoxFormat(kind="CENTER", in_pixels=True))


def _best_of_each(boxes: Array, scores: Array, box_format: BoxFormat) -> _Candidates:
    return _Candidates(boxes, scores.argmax(1), scores.max(1), box_format, may_repeat=True)


def _usual_format(frame: Frame) -> BoxFormat:
    """TensorFlow's models, which have channels last, put y before x. PyTorch's put x first."""
    return _TENSORFLOW if frame.channels_last else BoxFormat()


def _corners(found: _Candidates, frame: Frame) -> Array:
    """Left, top, right and bottom, as fractions of the picture."""
    boxes, form = found.boxes[:, list(found.box_format.order)].astype(float), found.box_format
    if form.kind in ("CENTER", "UPPER_LEFT"):
        first = boxes[:, :2] - (boxes[:, 2:] / 2 if form.kind == "CENTER" else 0)
        boxes = np.hstack([first, first + boxes[:, 2:]])
    in_pixels = form.in_pixels
    if in_pixels is None:
        ends = boxes[boxes.any(1), 2:]
        in_pixels = bool(ends.size and np.median(ends) > _MAX_FRACTION)
    return boxes / (frame.size * 2) if in_pixels else boxes


def _without_repeats(order: Array, corners: Array, classes: Array) -> Array:
    """Non-maximum suppression within each class."""
    areas, kept = np.prod(corners[:, 2:] - corners[:, :2], axis=1), []
    while len(order):
        best, order = order[0], order[1:]
        kept.append(best)
        starts = np.maximum(corners[order, :2], corners[best, :2])
        ends = np.minimum(corners[order, 2:], corners[best, 2:])
        common = np.prod((ends - starts).clip(0), axis=1)
        apart = common <= _MAX_OVERLAP * (areas[order] + areas[best] - common)
        order = order[apart | (classes[order] != classes[best])]
    return np.array(kept, int)
