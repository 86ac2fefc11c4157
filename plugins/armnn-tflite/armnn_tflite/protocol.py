"""This parser's part of the parser protocol: a file's own tensors and signatures, by index.

With `parser_options={"subgraph": index}`, the model is that subgraph as `entry_of` gives it. Its
inputs and outputs have the names of their `TensorRecord`s.
"""

from .entry import entry_of
from .flatbuffer import ModelFile
from .records import TensorRecord
from .tensors import declared_tensor

__all__ = ["ModelFile", "TensorRecord", "declared_tensor", "entry_of"]
