"""What a model's metadata says about preparing its inputs and reading its outputs."""

import ast
import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from armnn_core import Model

Metadata = Mapping[str, str | bytes]

# ONNX has no rule for these keys; they are the ones that exporters use.
_LABEL_KEYS = ("names", "labels", "classes", "class_names", "id2label")
_RATE_KEYS = ("sample_rate", "sampling_rate")
# The values of ONNX's Image.NominalPixelRange, as a mean and a deviation.
_PIXEL_RANGES = {
    "nominalrange_0_255": (0.0, 1.0),
    "normalized_0_1": (0.0, 255.0),
    "normalized_1_1": (127.5, 127.5),
}


@dataclass(frozen=True)
class Labels:
    names: Sequence[str]
    source: str
    """Where they are from, for people to read."""


@dataclass(frozen=True)
class BoxFormat:
    """`order` has the positions of left, top, right and bottom, or of what `kind` has instead."""

    order: Sequence[int] = (0, 1, 2, 3)
    kind: str = "BOUNDARIES"
    """Or "UPPER_LEFT" or "CENTER", for such a point and then a width and a height."""
    in_pixels: bool | None = None
    """Of the input, and not fractions of it. With None, the values tell."""


@dataclass(frozen=True, kw_only=True)
class TensorHints:
    name: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    sample_rate: int | None = None
    channels: int = 1
    """Of a sound."""
    labels: Labels | None = None
    box_format: BoxFormat | None = None
    threshold: float | None = None


NO_HINTS = TensorHints()


@dataclass(frozen=True)
class Hints:
    """By the names of the model's inputs and outputs."""

    inputs: Mapping[str, TensorHints] = field(default_factory=dict)
    outputs: Mapping[str, TensorHints] = field(default_factory=dict)
    task: str = ""
    """As Ultralytics' exports state it, such as "detect"."""


def hints_of(model: Model) -> Hints:
    metadata = model.metadata
    try:
        if "TFLITE_METADATA" in metadata:
            return _from_tflite(metadata, list(model.inputs), list(model.outputs))
        return _from_strings(metadata, list(model.inputs), list(model.outputs))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        logging.getLogger("armnn").warning("the model's metadata is not usable: %r", error)
        return Hints()


def _from_tflite(metadata: Metadata, inputs: Sequence[str], outputs: Sequence[str]) -> Hints:
    graph, *_ = json.loads(metadata["TFLITE_METADATA"]).get("subgraph_metadata") or [{}]

    def match(names: Sequence[str], key: str) -> dict[str, TensorHints]:
        tensors = graph.get(key, ())
        pairs = zip(names, tensors) if len(names) == len(tensors) else ()
        return {name: _tflite_tensor(tensor, metadata) for name, tensor in pairs}

    return Hints(match(inputs, "input_tensor_metadata"), match(outputs, "output_tensor_metadata"))


def _tflite_tensor(tensor: Mapping[str, Any], metadata: Metadata) -> TensorHints:
    options = {x.get("options_type"): x.get("options", {}) for x in tensor.get("process_units", ())}
    normalization = options.get("NormalizationOptions", {})
    content = tensor.get("content", {})
    properties = content.get("content_properties", {})
    box_format = None
    if content.get("content_properties_type") == "BoundingBoxProperties":
        order = properties.get("index") or (0, 1, 2, 3)
        if sorted(order) != [0, 1, 2, 3]:
            raise ValueError(f"boxes cannot have the order {order}")
        in_pixels = properties.get("coordinate_type") == "PIXEL"
        box_format = BoxFormat(order, properties.get("type", "BOUNDARIES"), in_pixels)
    return TensorHints(
        name=tensor.get("name", ""),
        mean=tuple(normalization.get("mean", ())),
        std=tuple(normalization.get("std", ())),
        sample_rate=properties.get("sample_rate"),
        channels=properties.get("channels", 1),
        labels=_packed_labels(tensor.get("associated_files", ()), metadata),
        box_format=box_format,
        threshold=options.get("ScoreThresholdingOptions", {}).get("global_score_threshold"),
    )


def _packed_labels(files: Sequence[Mapping[str, str]], metadata: Metadata) -> Labels | None:
    """Where a file has ids and names in several languages, the English names."""
    lists = [x for x in files if x.get("type", "").endswith("_LABELS")]
    for file in sorted(lists, key=lambda file: not file.get("locale", "").startswith("en")):
        if isinstance(content := metadata.get(file["name"]), bytes):
            lines = content.decode("utf-8-sig", "replace").rstrip().split("\n")
            return Labels([" ".join(x.split()) for x in lines], f"the model's {file['name']}")
    return None


def _from_strings(metadata: Metadata, inputs: Sequence[str], outputs: Sequence[str]) -> Hints:
    strings = {key.lower(): text for key, text in metadata.items() if isinstance(text, str)}
    task = strings.get("task", "") if strings.get("author") == "Ultralytics" else ""
    pixel_range = "normalized_0_1" if task else strings.get("image.nominalpixelrange", "").lower()
    scaling = _PIXEL_RANGES.get(pixel_range, ())
    rate = next((strings[key] for key in _RATE_KEYS if key in strings), None)
    key = next((key for key in _LABEL_KEYS if key in strings), None)
    for_inputs = TensorHints(
        mean=scaling[:1],
        std=scaling[1:],
        bgr=strings.get("image.bitmappixelformat", "").lower().startswith("bgr"),
        sample_rate=int(float(rate)) if rate else None,
    )
    labels = Labels(_listed_names(strings[key]), f'the model\'s "{key}"') if key else None
    for_outputs = TensorHints(labels=labels)
    return Hints(dict.fromkeys(inputs, for_inputs), dict.fromkeys(outputs, for_outputs), task)


def _listed_names(text: str) -> list[str]:
    """From a list or a dict by number, in Python or JSON; or from lines, or words and commas."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        return [name.strip() for name in re.split("\n" if "\n" in text else ",", text)]
    try:
        names = ast.literal_eval(text)
    except (SyntaxError, MemoryError, RecursionError):
        raise ValueError("its labels are not a list") from None
    if isinstance(names, dict):
        by_number = {int(number): name for number, name in names.items()}
        names = [by_number[number] for number in range(len(names))]
    return list(map(str, names))
