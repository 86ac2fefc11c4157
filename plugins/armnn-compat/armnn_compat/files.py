"""A model as a program gives it, and descriptions of it that are kept for later processes."""

import io
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from armnn_core.store.records import recall

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
File: TypeAlias = Path | bytes


def opened(file: File) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def described(file: File, function: str, *arguments: object, parser: str) -> Any:
    """What `function(file, *arguments)` gives, from the store if it is there.

    The function is named as "module:name" inside this package, so that its module and the package
    `parser` are imported only when the store has no answer. The store writes the result in another
    thread, so it must not be changed.
    """
    module, name = function.split(":")

    def make() -> Any:
        describe: Callable[..., Any] = getattr(import_module(f"armnn_compat.{module}"), name)
        return describe(file, *arguments)

    return recall(file, (function, arguments), make, packages=("armnn_compat", parser))
