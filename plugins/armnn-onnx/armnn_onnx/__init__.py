"""The .onnx parser."""

from typing import BinaryIO

from armnn_core.parsing import ModelSource, ParseOptions


def read_model(file: BinaryIO, options: ParseOptions) -> ModelSource:
    from .reader import read_file
    from .source import OnnxSource

    return OnnxSource(read_file(file, options), options)
