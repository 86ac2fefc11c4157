"""This parser's part of the parser protocol: a file's own tensors and signatures, by index."""

from .flatbuffer import ModelFile
from .records import Signature, TensorRecord
from .source import read_source
from .tensors import declared_tensor

__all__ = ["ModelFile", "Signature", "TensorRecord", "declared_tensor", "read_source"]
