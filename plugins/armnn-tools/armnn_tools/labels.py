"""Class names, and the best classes of an output."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnn_core.backend import Array

from .inputs.text import read_lines
from .report import Document


def read_labels(path: Path) -> list[str]:
    """One label a line. Blank lines do not count."""
    return [" ".join(line.split()) for line in read_lines(path) if line.strip()]


def labels_for(labels: Sequence[str], classes: int) -> Sequence[str] | None:
    """A label for each class, or None. ImageNet comes with and without a background class."""
    if (len(labels), classes) == (1001, 1000):
        return labels[1:]
    if (len(labels), classes) == (1000, 1001):
        return ["background", *labels]
    return labels if len(labels) == classes else None


def score_rows(output: Array) -> Array | None:
    """`output` as [rows, classes], if it has at most two axes longer than 1."""
    squeezed = output.squeeze()
    fits = squeezed.ndim <= 2 and output.size and output.dtype.kind in "fiu"
    return np.atleast_2d(squeezed) if fits else None


def best_classes(scores: Array, count: int, labels: Sequence[str] | None) -> list[Document]:
    best = np.argsort(-scores.astype(np.float64), stable=True)[:count].tolist()
    return [
        {"index": index, "score": scores[index].item(), "label": labels[index] if labels else None}
        for index in best
    ]
