"""What ONNX Runtime's native module has: the exceptions, the plain classes and the functions."""

# ruff: noqa: F401, F403
import sys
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

_NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"


def __getattr__(name: str) -> Any:
    """ONNX Runtime's tools for quantization call native routines, which have no part in a run."""
    if name.startswith("quantize_") or name == "get_all_operator_schema":
        return getattr(_native(), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@cache
def _native() -> ModuleType:
    folders = [str(Path(folder, "capi")) for folder in real_folders("onnxruntime")]
    spec = PathFinder.find_spec(_NATIVE, folders)  # Under its own name, it is set up only once.
    if not (spec and spec.loader):
        raise AttributeError("ONNX Runtime's routines for quantization need it to be installed")
    ours = sys.modules.get(_NATIVE)
    spec.loader.exec_module(module := module_from_spec(spec))
    if ours:  # Older builds put themselves there.
        sys.modules[_NATIVE] = ours
    return module
