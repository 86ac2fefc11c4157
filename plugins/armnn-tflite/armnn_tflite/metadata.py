"""What a file says about itself: its strings, its TFLITE_METADATA and the files packed after it."""

import json
import logging
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from .tables import Table

_DESCRIPTION = "TFLITE_METADATA"
_STRINGS = ("name", "description", "version", "author", "license")
# Packed files are stored as they are, or are text, which shrinks to a tenth at best.
_MAX_UNPACKED_PER_BYTE = 32

# The fields of metadata_schema.fbs in slot order, as far as they tell how to use a tensor. A field
# is a scalar's `struct` code, "string", a table's name, a tuple of an enum's names, or a list of
# one of those. A union takes two slots: the name of its table, and then "union".
_TABLES: dict[str, dict[str, Any]] = {
    "ModelMetadata": {
        **dict.fromkeys(("name", "description", "version"), "string"),
        "subgraph_metadata": ["SubGraphMetadata"],
        **dict.fromkeys(("author", "license"), "string"),
        "associated_files": ["AssociatedFile"],
    },
    "SubGraphMetadata": {
        **dict.fromkeys(("name", "description"), "string"),
        "input_tensor_metadata": ["TensorMetadata"],
        "output_tensor_metadata": ["TensorMetadata"],
        "associated_files": ["AssociatedFile"],
    },
    "TensorMetadata": {
        **dict.fromkeys(("name", "description"), "string"),
        "dimension_names": ["string"],
        "content": "Content",
        "process_units": ["ProcessUnit"],
        "stats": "Stats",
        "associated_files": ["AssociatedFile"],
    },
    "AssociatedFile": {
        **dict.fromkeys(("name", "description"), "string"),
        "type": (
            *("UNKNOWN", "DESCRIPTIONS", "TENSOR_AXIS_LABELS", "TENSOR_VALUE_LABELS"),
            *("TENSOR_AXIS_SCORE_CALIBRATION", "VOCABULARY"),
        ),
        "locale": "string",
    },
    "Content": {
        "content_properties_type": (
            *("NONE", "FeatureProperties", "ImageProperties"),
            *("BoundingBoxProperties", "AudioProperties"),
        ),
        "content_properties": "union",
    },
    "ImageProperties": {"color_space": ("UNKNOWN", "RGB", "GRAYSCALE")},
    "BoundingBoxProperties": {
        "index": ["I"],
        "type": ("UNKNOWN", "BOUNDARIES", "UPPER_LEFT", "CENTER"),
        "coordinate_type": ("RATIO", "PIXEL"),
    },
    "AudioProperties": {"sample_rate": "I", "channels": "I"},
    "ProcessUnit": {
        "options_type": (
            *("NONE", "NormalizationOptions"),
            *("ScoreCalibrationOptions", "ScoreThresholdingOptions"),
        ),
        "options": "union",
    },
    "NormalizationOptions": {"mean": ["f"], "std": ["f"]},
    "ScoreThresholdingOptions": {"global_score_threshold": "f"},
    "Stats": {"max": ["f"], "min": ["f"]},
}


def read_metadata(data: memoryview, file: BinaryIO) -> dict[str, str | bytes]:
    """Text as `str`, TFLITE_METADATA as JSON with the schema's names, and the rest as `bytes`.

    A model runs without any of this, so a damaged part is left out with a warning.
    """
    metadata: dict[str, str | bytes] = {}
    for part in _entries(data), _packed_files(file, len(data)):
        try:
            metadata.update(part)
        except (
            *(struct.error, zlib.error, zipfile.BadZipFile, EOFError, OSError, RuntimeError),
            *(IndexError, OverflowError, TypeError, ValueError),
        ) as error:
            logging.getLogger("armnn").warning("some of the model's metadata is damaged: %s", error)
    return metadata


def _entries(data: memoryview) -> Iterator[tuple[str, str | bytes]]:
    model = Table.root("Model", data)
    if description := model.string("description"):
        yield "description", description.decode(errors="replace")
    allowance = len(data)
    for index in range(model.length("metadata")):
        entry = model.item("metadata", "Metadata", index)
        name = entry.string("name").decode(errors="replace")
        buffer = model.item("buffers", "Buffer", entry.number("buffer", "I"))
        if (offset := buffer.number("offset", "Q")) > 1:
            content = bytes(data[offset : offset + buffer.number("size", "Q")])
        else:
            content = buffer.string("data")
        if (allowance := allowance - len(content) - len(name) - 4) < 0:
            raise ValueError("its entries are larger than the file")
        if name == _DESCRIPTION:
            described = _Decoder(content).value("ModelMetadata", 0)
            yield from ((key, described[key]) for key in _STRINGS if key in described)
            yield name, json.dumps(described)
        else:
            text = content.rstrip(b"\0").decode(errors="replace")
            yield name, text if text.isprintable() and "\ufffd" not in text else content


def _packed_files(file: BinaryIO, size: int) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(x.file_size for x in members) > _MAX_UNPACKED_PER_BYTE * size:
                raise ValueError("its packed files are far larger than the file")
            yield from ((member.filename, archive.read(member)) for member in members)


class _Decoder:
    """Reads a flatbuffer into dicts and lists, by `_TABLES`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._allowance = 4 * len(data)  # Tables may be shared, so a small buffer can be vast.

    def value(self, kind: Any, position: int) -> Any:
        if isinstance(kind, tuple):
            number = self._scalar("B", position)
            return kind[number] if number < len(kind) else str(number)
        if kind in ("I", "f"):
            return self._scalar(kind, position)
        start = position + self._scalar("I", position)
        if isinstance(kind, list):
            return [self.value(kind[0], start + 4 + 4 * i) for i in range(self._scalar("I", start))]
        if kind == "string":
            self._spend(length := self._scalar("I", start))
            return self._data[start + 4 : start + 4 + length].decode(errors="replace")
        return self._table(kind, start)

    def _table(self, name: str, start: int) -> dict[str, Any]:
        slots = start - self._scalar("i", start)
        count = self._scalar("H", slots) // 2 - 2
        fields: dict[str, Any] = {}
        for slot, (field, kind) in zip(range(count), _TABLES.get(name, {}).items()):
            if offset := self._scalar("H", slots + 4 + 2 * slot):
                actual = fields.get(f"{field}_type", "NONE") if kind == "union" else kind
                fields[field] = self.value(actual, start + offset)
        return fields

    def _scalar(self, code: str, position: int) -> Any:
        self._spend(1)
        return struct.unpack_from(f"<{code}", self._data, position)[0]

    def _spend(self, count: int) -> None:
        self._allowance -= count
        if self._allowance < 0:
            raise ValueError(f"{_DESCRIPTION} describes far more than it holds")
