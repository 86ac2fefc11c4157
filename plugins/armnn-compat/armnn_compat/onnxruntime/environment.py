"""ONNX Runtime's functions that concern the whole process."""

from dataclasses import dataclass
from typing import Any

from ..aliases import ONNXRUNTIME_VERSION

__all__ = [
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]


@dataclass
class _Settings:
    is_seeded: bool = False
    threads: int = 0
    """For sessions without `use_per_session_threads`."""


SETTINGS = _Settings()


def set_seed(seed: int) -> None:
    """It cannot be honoured, so from now on a model whose results it would decide is refused."""
    SETTINGS.is_seeded = True


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    SETTINGS.threads = intra_op_num_threads


def get_device() -> str:
    """Where values live. Programs take "GPU" to mean CUDA, so this is "CPU" on any backend."""
    return "CPU"


def get_version_string() -> str:
    return ONNXRUNTIME_VERSION


def get_build_info() -> str:
    return f"Arm NN for Python, with the interface of ONNX Runtime {ONNXRUNTIME_VERSION}"


def print_debug_info() -> None:
    print(f"{get_build_info()}. `armnn backends` lists the backends and their devices.")


def has_collective_ops() -> bool:
    return False


def _without_effect(*arguments: Any, **options: Any) -> None:
    """Arm NN has no telemetry, plans its own memory, and logs through `logging`, as "armnn"."""


create_and_register_allocator = create_and_register_allocator_v2 = preload_dlls = _without_effect
disable_telemetry_events = enable_telemetry_events = set_default_logger_callback = _without_effect
set_default_logger_severity = set_default_logger_verbosity = _without_effect
