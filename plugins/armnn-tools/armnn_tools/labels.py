"""Class names, and the best classes of an output."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnn_core.backend import Array

from .inputs.tables import read_text
from .report import CommandError, Document

_IMAGENET_CLASSES = 1000
_FIRST_CLASS = re.compile(r"(?i)\btench\b|n01440764")
_BACKGROUND = re.compile(r"(?i)background|dummy|\?\?\?")


def read_labels(path: Path) -> list[str]:
    """One label a line. Blank lines do not count."""
    return [" ".join(line.split()) for line in read_text(path).split("\n") if line.strip()]


def labels_for(labels: Sequence[str], classes: int) -> Sequence[str] | None:
    """A label for each class, or None. ImageNet comes with and without a background class."""
    if {len(labels), classes} <= {_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1}:
        return _imagenet_labels(labels, classes)
    return labels if len(labels) == classes else None


def _imagenet_labels(labels: Sequence[str], classes: int) -> Sequence[str]:
    """The count alone cannot tell a file without the background from one that has lost a line."""
    first = next((i for i, label in enumerate(labels[:3]) if _FIRST_CLASS.search(label)), None)
    if first is None and len(labels) != classes:
        if _BACKGROUND.search(labels[0]):
            first = 1
        else:
            first = len(labels) - _IMAGENET_CLASSES
            logging.getLogger("armnn").warning(
                "there are %d labels for %d classes, so the first of the %d is taken for a "
                "background class; if a line is missing or extra instead, the names are wrong",
                *(len(labels), classes, _IMAGENET_CLASSES + 1),
            )
    if first is None:
        return labels
    if (found := len(labels) - first) != _IMAGENET_CLASSES:
        fault = "lost a line" if found < _IMAGENET_CLASSES else "one too many"
        raise CommandError(
            f'there are {found} labels from "{labels[first]}" on, but {_IMAGENET_CLASSES} such '
            f"classes; the label file has {fault}"
        )
    return ["background", *labels][-classes:]


def labels_by_class(labels: Sequence[str], first_class: int | None = None) -> dict[int, str]:
    """For outputs that give a class by number. Lines such as "17 cat" carry their own numbers.

    With `first_class`, that is the number of the first label that is not a background.
    """
    numbered = [re.fullmatch(r"([0-9]+)[\s:]+(\S.*)", label) for label in labels]
    if all(numbered):
        return {int(match[1]): match[2] for match in numbered if match}
    if first_class is None:
        return dict(enumerate(labels))
    return dict(enumerate(labels[bool(_BACKGROUND.search(labels[0])) :], first_class))


def score_rows(output: Array) -> Array | None:
    """`output` as [rows, classes], if it has at most two axes longer than 1."""
    squeezed = output.squeeze()
    fits = squeezed.ndim <= 2 and output.size and output.dtype.kind in "fiu"
    return np.atleast_2d(squeezed) if fits else None


def best_classes(scores: Array, count: int, labels: Sequence[str] | None) -> list[Document]:
    """A score of NaN is never among them."""
    order = np.argsort(-scores.astype(np.float64), stable=True)
    best = order[~np.isnan(scores[order])][:count].tolist()
    return [
        {"index": index, "score": scores[index].item(), "label": labels[index] if labels else None}
        for index in best
    ]
