"""What a file says about itself: its strings, its TFLITE_METADATA and the files packed after it."""

import logging
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from armnn_core import ParseException

from .schema import TABLES
from .tables import DAMAGE, Flatbuffer, describe, unpacked

_DESCRIPTION = "TFLITE_METADATA"
_STRINGS = ("name", "description", "version", "author", "license")
# Packed files are stored as they are, or are text, which shrinks to a tenth at best.
_MAX_UNPACKED_PER_BYTE = 32

# metadata_schema.fbs, as far as it tells how to use a tensor.
_DESCRIPTION_TABLES = describe(
    ModelMetadata="name:string description:string version:string "
    "subgraph_metadata:[SubGraphMetadata] author:string license:string associated_files:[File]",
    SubGraphMetadata="name:string description:string input_tensor_metadata:[TensorMetadata] "
    "output_tensor_metadata:[TensorMetadata] associated_files:[File]",
    TensorMetadata="name:string description:string dimension_names:[string] content:Content "
    "process_units:[ProcessUnit] stats:Stats associated_files:[File]",
    File="name:string description:string type:UNKNOWN|DESCRIPTIONS|TENSOR_AXIS_LABELS|"
    "TENSOR_VALUE_LABELS|TENSOR_AXIS_SCORE_CALIBRATION|VOCABULARY locale:string",
    Content="content_properties_type:NONE|FeatureProperties|ImageProperties|BoundingBoxProperties|"
    "AudioProperties content_properties:union",
    ImageProperties="color_space:UNKNOWN|RGB|GRAYSCALE",
    BoundingBoxProperties="index:[I] type:UNKNOWN|BOUNDARIES|UPPER_LEFT|CENTER "
    "coordinate_type:RATIO|PIXEL",
    AudioProperties="sample_rate:I channels:I",
    ProcessUnit="options_type:NONE|NormalizationOptions|ScoreCalibrationOptions|"
    "ScoreThresholdingOptions options:union",
    NormalizationOptions="mean:[f] std:[f]",
    ScoreThresholdingOptions="global_score_threshold:f",
    Stats="max:[f] min:[f]",
)
_ZIP_DAMAGE = (zlib.error, zipfile.BadZipFile, EOFError, OSError, RuntimeError)


def read_metadata(data: memoryview, file: BinaryIO) -> dict[str, str | bytes]:
    """Text as `str`, TFLITE_METADATA as JSON with the schema's names, and the rest as `bytes`.

    A model runs without any of this, so a damaged part is left out with a warning.
    """
    metadata: dict[str, str | bytes] = {}
    for part in _entries(data), _packed_files(file, len(data)):
        try:
            metadata.update(part)
        except (*DAMAGE, *_ZIP_DAMAGE, ParseException) as error:
            logging.getLogger("armnn").warning("some of the model's metadata is damaged: %s", error)
    return metadata


def _entries(data: memoryview) -> Iterator[tuple[str, str | bytes]]:
    model = Flatbuffer(data, TABLES).read("Model")
    if description := model["description"]:
        yield "description", description
    for entry in model["metadata"]:
        name, buffer = entry["name"], model["buffers"][entry["buffer"]]
        content = model.source.payload(buffer["data"], buffer["offset"], buffer["size"]).tobytes()
        if name == _DESCRIPTION:
            import json

            described = unpacked(Flatbuffer(content, _DESCRIPTION_TABLES).read("ModelMetadata"))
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
