"""Delegates, as choices of backends. No library is ever loaded."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..backends import CPU, Target, backend_list, has_gpu

# The options of Arm NN's delegate that only tune, log, or permit a loss of precision.
_TUNING = [
    "allow-expanded-dims",
    "cached-network-filepath",
    "debug-data",
    "enable-external-profiling",
    "enable-fast-math",
    "enable-internal-profiling",
    "file-only-external-profiling",
    "gpu-enable-profiling",
    "gpu-kernel-profiling-enabled",
    "gpu-mlgo-tuning-file",
    "gpu-tuning-file",
    "gpu-tuning-level",
    "incoming-capture-file",
    "infer-output-shape",
    "internal-profiling-detail",
    "logging-severity",
    "memory-import",
    "outgoing-capture-file",
    "profiling-file-format",
    "counter-capture-period",
    "save-cached-network",
    "serialize-to-dot",
    "timeline-profiling",
]


class DelegateUnavailableError(OSError, ValueError):
    """LiteRT raises the first for a missing library and the second for a missing device."""


class Delegate:
    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, Any] | None = None):
        name = PurePath(library).name.lower()
        if "armnn" in name:
            self.target = _armnn_target({key: str(x) for key, x in (options or {}).items()})
        elif "xnnpack" in name:
            self.target = Target(CPU[:1])
        elif "gpu" in name and has_gpu():
            self.target = Target(("GpuAcc",))
        else:
            raise DelegateUnavailableError(
                f"the delegate {library} is not available; choose backends with "
                'load_delegate("libarmnnDelegate.so", {"backends": "GpuAcc,CpuAcc"})'
            )


def load_delegate(
    library: str | os.PathLike[str], options: Mapping[str, Any] | None = None
) -> Delegate:
    return Delegate(library, options)


def _armnn_target(options: Mapping[str, str]) -> Target:
    target = Target(("CpuRef",))  # Arm NN's default.
    for key, value in options.items():
        is_set = value.lower() in ("1", "true")
        if key == "backends":
            target = replace(target, backends=backend_list(value))
        elif key == "dynamic-backends-path":
            target = replace(target, dynamic_backends_path=value)
        elif key == "number-of-threads":
            target = replace(target, threads=int(value) or None)
        elif key in ("reduce-fp32-to-fp16", "reduce-fp32-to-bf16"):
            if is_set and target.precision != "fp16":  # If both are set, float16 is used.
                target = replace(target, precision=key.rpartition("-")[2])
        elif key == "disable-tflite-runtime-fallback":
            target = replace(target, falls_back=not is_set)
        elif key not in _TUNING:
            raise ValueError(f"Arm NN's delegate has no option {key!r}")
    return target
