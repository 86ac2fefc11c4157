"""ONNX Runtime's inference interface."""

from ..aliases import ONNXRUNTIME_VERSION
from . import capi
from .binding import IOBinding
from .description import ModelMetadata, NodeArg
from .errors import NotImplemented as _NotImplemented
from .options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from .providers import get_all_providers, get_available_providers
from .session import InferenceSession
from .values import OrtValue

__version__ = ONNXRUNTIME_VERSION
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def get_device() -> str:
    """Where values live. Programs take "GPU" to mean CUDA, so this is "CPU" on any backend."""
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Arm NN for Python, with the interface of ONNX Runtime {__version__}"


def set_seed(seed: int) -> None:
    raise _NotImplemented("set_seed cannot be honoured: give the random operators a seed attribute")


def set_default_logger_severity(severity: int) -> None:
    """Arm NN logs through `logging`, as "armnn"."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Arm NN logs through `logging`, as "armnn"."""


def disable_telemetry_events() -> None:
    """There is no telemetry."""


def enable_telemetry_events() -> None:
    """There is no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """No backend needs those libraries."""
