"""Outputs that are themselves images: maps of classes, and pictures."""

import numpy as np

from armnn_core.backend import Array

from ..hints import Labels
from ..inputs import Frame
from ..labels import labels_by_class
from ..report import Document

_SMALLEST_SIDE = 8


def as_image(output: Array, frame: Frame) -> Array | None:
    """`output` as [height, width, channels], if it has about the proportions of the input."""
    if output.ndim == 4 and len(output) == 1:
        layouts = [output[0], output[0].transpose(1, 2, 0)][:: 1 if frame.channels_last else -1]
    elif output.ndim == 3 and len(output) == 1:
        layouts = [output[0, ..., None]]
    elif output.ndim == 2:
        layouts = [output[..., None]]
    else:
        return None
    for image in layouts:
        (height, width, channels), (full_width, full_height) = image.shape, frame.size
        alike = abs(width * full_height - height * full_width) <= 0.15 * width * full_height
        if alike and channels and min(height, width) >= _SMALLEST_SIDE:
            return image
    return None


def class_map(output: Array, frame: Frame, labels: Labels | None) -> Array | None:
    """The class of each pixel, if `output` holds those, or a score for each of the `labels`."""
    image = as_image(output, frame)
    if image is None:
        return None
    if image.shape[2] == 1:
        # A plain uint8 image is as likely to be a grey picture.
        are_classes = image.dtype.kind in "iub" and (labels or image.dtype != np.uint8)
        return image[..., 0].astype(np.int64) if are_classes else None
    return image.argmax(2) if labels and len(labels.names) == image.shape[2] else None


def class_shares(classes: Array, labels: Labels | None) -> list[Document]:
    """How much of the picture each class covers, largest first."""
    names = labels_by_class(labels.names) if labels else {}
    indices, counts = np.unique(classes, return_counts=True)
    return [
        {"index": index, "label": names.get(index), "share": count / classes.size}
        for count, index in sorted(zip(counts.tolist(), indices.tolist()), reverse=True)
    ]
