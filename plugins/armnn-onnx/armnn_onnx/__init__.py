"""The .onnx parser."""

from armnn_core.parsing import ModelSource, ParseOptions


def read_model(data: bytes, options: ParseOptions) -> ModelSource:
    from .reader import read_file
    from .source import OnnxSource

    return OnnxSource(read_file(data, options), options)
