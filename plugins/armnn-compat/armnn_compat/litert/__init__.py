"""LiteRT's interpreter interface, which is also that of `tflite_runtime`."""

from ..aliases import LITERT_VERSION
from . import interpreter
from .interpreter import (
    Delegate,
    Interpreter,
    InterpreterWithCustomOps,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)

__version__ = LITERT_VERSION
__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "interpreter",
    "load_delegate",
]
