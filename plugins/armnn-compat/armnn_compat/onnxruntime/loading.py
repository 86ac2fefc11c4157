"""Reading and loading a model, with the exception that ONNX Runtime has for each fault."""

import os
import re
from pathlib import Path

from armnn_core import ArmnnException, Model
from armnn_core.compiler.parsing import ParseOptions, read_source
from armnn_onnx.protocol import OnnxSource

from ..backends import Target
from . import errors

_SIGNS = {
    errors.InvalidProtobuf: r"protobuf|not a model|nor an ONNX|not a file",
    errors.Fail: r"(supported:|operators) (?!com\.microsoft|ai\.onnx)\w+\.\w",  # A custom operator.
    errors.NotImplemented: r"support",
}


def read(model: object) -> OnnxSource:
    if not isinstance(model, str | os.PathLike | bytes):
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
    if model == b"":
        raise errors.InvalidArgument("the model is empty")
    if not isinstance(model, bytes) and not Path(model).exists():
        raise errors.NoSuchFile(f"there is no file {model}")
    try:
        source = read_source(model, ParseOptions())
    except OSError as error:
        raise errors.Fail(str(error)) from error
    except ArmnnException as error:
        raise _for_the_file(error) from error
    if not isinstance(source, OnnxSource):
        raise errors.InvalidProtobuf("the model is not in ONNX's format")
    return source


def load(source: OnnxSource, target: Target, shapes: dict[str, list[int | None]]) -> Model:
    try:
        return target.load(source, input_shapes=shapes)
    except ArmnnException as error:
        raise _for_the_file(error) from error


def _for_the_file(error: ArmnnException) -> Exception:
    """The core has one exception for all faults of a file, so its message tells them apart."""
    kinds = (kind for kind, sign in _SIGNS.items() if re.search(sign, str(error)))
    return next(kinds, errors.Fail)(str(error))
