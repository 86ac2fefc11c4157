"""The `.tflite` parser of Arm NN for Python. `armnn_core.load` finds it by its entry point."""

from armnn_core.parsing import ModelSource, ParseOptions

from .source import TfliteSource


def read_model(data: bytes, options: ParseOptions) -> ModelSource:
    """The model in `data`, checked as far as is possible without input shapes."""
    return TfliteSource(data, options)
