"""`llvmlite.ir`, imported when a kernel is first traced. Shipped kernels need no LLVM."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    globals()[name] = found = getattr(import_module("llvmlite.ir"), name)
    return found
