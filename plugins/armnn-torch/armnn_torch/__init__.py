"""PyTorch models: the .pt2 parser and the `torch.compile` backend.

Both turn their input into a `graph.Graph` of ATen operators, which `lowering` turns into layers.
Only the package `dynamo` imports torch.
"""

from typing import BinaryIO

from armnn_core.compiler.parsing import ModelSource, ParseOptions

from .pt2.reader import read_program
from .source import TorchSource

__all__: list[str] = []


def read_model(file: BinaryIO, options: ParseOptions) -> ModelSource:
    return TorchSource(read_program(file, options), options)
