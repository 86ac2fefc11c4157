"""What ONNX Runtime's native module has: the exceptions, the plain classes and the functions."""

# ruff: noqa: F401, F403
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ...aliases import real_folders
from ..binding import IOBinding as SessionIOBinding
from ..description import ModelMetadata, NodeArg
from ..devices import *
from ..environment import *
from ..errors import *
from ..options import *
from ..providers import get_all_providers, get_available_providers
from ..values import OrtValue, copy_tensors


def __getattr__(name: str) -> Any:
    """ONNX Runtime's tools for quantization call native routines, which have no part in a run."""
    if name.startswith("quantize_") or name == "get_all_operator_schema":
        return getattr(_native(), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@cache
def _native() -> ModuleType:
    folders = [str(Path(folder, "capi")) for folder in real_folders("onnxruntime")]
    spec = PathFinder.find_spec("onnxruntime_pybind11_state", folders)
    if not (spec and spec.loader):
        raise AttributeError("ONNX Runtime's routines for quantization need it to be installed")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module
