"""Tells from its first bytes what a file is."""

import re

from ...exceptions import FileFormatException

HEAD_BYTES = 512

_EXPORT = "export the model as .tflite, .onnx or .pt2"
_NOT_MODELS = {
    rb"\Z": "empty",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)": (
        "an HTML or XML page; download the raw file, not the page that shows it"
    ),
    rb"(?s)PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights)": f"a Keras file; {_EXPORT}",
    rb"(?s)PK\x03\x04.{26}[^/]*/data\.pkl|\x80[\x02-\x05]": f"a PyTorch or pickle file; {_EXPORT}",
    # MediaPipe pads its archives, so that the models inside are aligned.
    rb"(?s)\x00{1,8}PK\x03\x04|PK\x03\x04.{26}[ -~]*\.(tflite|task)": (
        "a zip of models, such as a MediaPipe .task bundle; unpack this zip archive with "
        "`python -m zipfile -e FILE FOLDER`, and pass one of its .tflite files"
    ),
    rb"PK\x03\x04|PK\x05\x06": "a zip archive; unpack the model from it",
    rb"\x1f\x8b": "a gzip archive; unpack the model from it",
    rb"\x89HDF": f"an HDF5 file, as Keras writes; {_EXPORT}",
    rb"GGUF": f"a GGUF file; {_EXPORT}",
    rb"(?s).{4}ORTM": "in ONNX Runtime's own .ort format; use the .onnx file that it was made from",
    rb'(?s).{4}\x00{4}\{"': f"a safetensors file, which holds only weights; {_EXPORT}",
    rb"\xff\xd8\xff|\x89PNG": "a picture; pass the model first",
}
# A zip archive whose first entry is one of these, in a folder of any name.
_PT2 = (
    rb"(?s)PK\x03\x04.{26}[^/]*/(data/(weights|constants|sample_inputs|aotinductor)/"
    rb"|models/[^/]*\.json|archive_format|serialized_exported_program\.json)"
)
_MODELS = {
    rb"(?s).{4}TFL3": "tflite",
    # A protocol buffer has no signature. These are the tags of the fields of ONNX's ModelProto.
    rb"\x08|[\x12\x1a\x22\x28\x32\x3a\x42](?![ -~\s]{64})": "onnx",
}


def recognise(head: bytes, label: str) -> str:
    """The parser for a file that starts with `head`, or an error that says what it is instead."""
    if re.match(_PT2, head):
        return "pt2"
    if head[4:8] != b"TFL3":
        for pattern, description in _NOT_MODELS.items():
            if re.match(pattern, head):
                raise FileFormatException(f"{label} is not a model: it is {description}")
    for pattern, file_format in _MODELS.items():
        if re.match(pattern, head):
            return file_format
    raise FileFormatException(
        f"{label} is not a TFLite, ONNX or .pt2 model: it starts with {head[:16]!r}"
    )
