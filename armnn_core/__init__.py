"""Arm NN for Python: an inference runtime whose backends are ordinary pip packages.

    model = armnn_core.load("net.tflite")
    outputs = model.run(image)

Backend authors import `armnn_core.backend` too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import layers
from .exceptions import (
    ArmnnException,
    BackendUnavailableException,
    ClRuntimeUnavailableException,
    FileFormatException,
    GraphValidationException,
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    RuntimeException,
    UnsupportedOperatorException,
)
from .graph.containers import ContainerInfo
from .graph.limits import Limits
from .graph.network import Network
from .graph.tensor import Quantization, Tensor, TensorInfo

if TYPE_CHECKING:
    from .compiler.planning.optimizer import OptimizedNetwork, optimize
    from .compiler.planning.placement import Placement
    from .compiler.sources.reading import parse
    from .plugins.backend_id import BackendId, Compute
    from .plugins.device_spec import BackendReport, DeviceSpec
    from .plugins.dynamic_backend import DynamicBackend
    from .plugins.options import CreationOptions
    from .plugins.registry import BackendRegistry
    from .runtime.loaded_network import LoadedNetwork
    from .runtime.loading import load
    from .runtime.model import Model
    from .runtime.profiling import Profile, ProfileEvent
    from .runtime.runtime import Runtime

__all__ = [
    "ArmnnException",
    "BackendId",
    "BackendRegistry",
    "BackendReport",
    "BackendUnavailableException",
    "ClRuntimeUnavailableException",
    "Compute",
    "ContainerInfo",
    "CreationOptions",
    "DeviceSpec",
    "DynamicBackend",
    "FileFormatException",
    "GraphValidationException",
    "InvalidArgumentException",
    "LayerValidationException",
    "Limits",
    "LoadedNetwork",
    "Model",
    "Network",
    "OptimizedNetwork",
    "ParseException",
    "Placement",
    "Profile",
    "ProfileEvent",
    "Quantization",
    "Runtime",
    "RuntimeException",
    "Tensor",
    "TensorInfo",
    "UnsupportedOperatorException",
    "layers",
    "load",
    "optimize",
    "parse",
]

# These are imported on first use, so a program pays only for the steps that it takes.
_HOMES = {
    "BackendId": "plugins.backend_id",
    "BackendRegistry": "plugins.registry",
    "BackendReport": "plugins.device_spec",
    "Compute": "plugins.backend_id",
    "CreationOptions": "plugins.options",
    "DeviceSpec": "plugins.device_spec",
    "DynamicBackend": "plugins.dynamic_backend",
    "LoadedNetwork": "runtime.loaded_network",
    "Model": "runtime.model",
    "OptimizedNetwork": "compiler.planning.optimizer",
    "Placement": "compiler.planning.placement",
    "Profile": "runtime.profiling",
    "ProfileEvent": "runtime.profiling",
    "Runtime": "runtime.runtime",
    "load": "runtime.loading",
    "optimize": "compiler.planning.optimizer",
    "parse": "compiler.sources.reading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "backend":
            return import_module(".backend", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        member = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals().setdefault(name, member)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
