"""The `.tflite` parser of Arm NN for Python. `armnn_core.load` finds it by its entry point."""

from typing import BinaryIO

from armnn_core.compiler.parsing import ModelSource, ParseOptions

from .flatbuffer import ModelFile
from .source import read_source


def read_model(file: BinaryIO, options: ParseOptions) -> ModelSource:
    """The model in `file`, checked as far as is possible without input shapes."""
    return read_source(ModelFile(file, options), options)
