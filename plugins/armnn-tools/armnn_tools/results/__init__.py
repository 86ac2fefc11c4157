"""From a run's output arrays to answers: the best classes, boxes, or a map of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..hints import NO_HINTS, Hints, Labels
from ..inputs import Sample
from ..labels import best_classes, labels_for, score_rows
from ..options import ResultOptions
from ..report import CommandError, Document
from .detections import find_detections
from .segments import class_map, class_shares

_DEFAULT_TOP = 5
# The sizes of embeddings are multiples of this, and the usual numbers of classes are not.
_EMBEDDING_MULTIPLE = 64


@dataclass(frozen=True)
class Reader:
    """Reads the outputs of one model. `labels` are the user's, which win over the model's."""

    infos: Mapping[str, TensorInfo]
    hints: Hints
    options: ResultOptions
    labels: Labels | None

    def results(
        self, outputs: Mapping[str, Array], keys: Mapping[str, Sequence[Any]], sample: Sample
    ) -> Document:
        """`keys` are those of the outputs that were dicts."""
        real = self.real(outputs)
        document: Document = {"outputs": []}
        if sample.frame and not self.options.tensor:
            document |= find_detections(real, sample.frame, self.hints, self.options, self.labels)
        for name, stored in outputs.items():
            values = real[name] if self.options.dequantize else stored
            dtype = "string" if values.dtype.kind == "U" else str(values.dtype)
            entry: Document = {
                "name": name,
                "shape": values.shape,
                "dtype": dtype,
                "values": values,
            }
            if name in keys:
                entry["keys"] = keys[name]
            if name in keys and values.ndim == 2 and not self.labels:
                entry["top"] = self._best(values, list(map(str, keys[name])))
            elif "detections" not in document:
                entry |= self._segments(name, real[name], sample) or self._top(name, real, sample)
            elif self.options.top and (rows := score_rows(real[name])) is not None:
                entry["top"] = self._best(rows, None)
            document["outputs"].append(entry)
        if self.labels and not any("labels" in x for x in (document, *document["outputs"])):
            shapes = ", ".join(str(array.shape) for array in outputs.values())
            raise CommandError(
                f"{self.labels.source} has {len(self.labels.names)} labels, but no output has one "
                f"score for each: their shapes are {shapes}"
            )
        return document

    def real(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        quantized = {name: info for name, info in self.infos.items() if info.quantization}
        return {
            name: quantized[name].with_shape(x.shape).dequantize(x) if name in quantized else x
            for name, x in outputs.items()
        }

    def labels_of(self, output: str) -> Labels | None:
        return self.labels or self.hints.outputs.get(output, NO_HINTS).labels

    def _segments(self, name: str, real: Array, sample: Sample) -> Document:
        labels = self.labels_of(name)
        classes = class_map(real, sample.frame, labels) if sample.frame else None
        if classes is None or self.options.tensor:
            return {}
        shares = {"segments": class_shares(classes, labels)}
        return shares | {"labels": labels.source} if labels else shares

    def _top(self, name: str, real: Mapping[str, Array], sample: Sample) -> Document:
        labels, rows = self.labels_of(name), score_rows(real[name])
        if rows is None or (sample.lines and len(rows) != len(sample.lines)):
            return {}
        if labels and (names := self._fitting(labels, rows.shape[1])):
            return {"top": self._best(rows, names), "labels": labels.source}
        if not self.labels and (self.options.top or self._are_scores(name, rows, sample)):
            return {"top": self._best(rows, None)}
        return {}

    def _fitting(self, labels: Labels, classes: int) -> Sequence[str] | None:
        if labels is self.labels:
            return labels_for(labels.names, classes)
        return labels.names if len(labels.names) == classes else None

    def _best(self, rows: Array, names: Sequence[str] | None) -> list[list[Document]]:
        return [best_classes(row, self.options.top or _DEFAULT_TOP, names) for row in rows]

    def _are_scores(self, name: str, rows: Array, sample: Sample) -> bool:
        """Whether an output that nobody has described looks like a classifier's."""
        info, classes = self.infos.get(name), rows.shape[1]
        if self.options.tensor or classes < 2 or rows.dtype.kind != "f" or len(self.infos) > 1:
            return False
        batches = {len(sample.windows), *(len(x) for x in sample.arrays.values() if np.ndim(x))}
        if len(rows) not in batches:
            return False
        # Quantizing rounds the many small probabilities to 0.
        slack = 0.25 if info and info.quantization else 0.01
        if rows.min() >= 0 and np.all(np.abs(rows.sum(1, np.float64) - 1) <= slack):
            return True
        return bool(sample.pictures and len(rows) == 1 and classes % _EMBEDDING_MULTIPLE)
