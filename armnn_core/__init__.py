"""Arm NN for Python: an inference runtime whose backends are ordinary pip packages.

    model = armnn_core.load("net.tflite")
    outputs = model.run(image)

Backend authors import `armnn_core.backend` too.
"""

from typing import TYPE_CHECKING

from .exceptions import (
    ArmnnException,
    BackendUnavailableException,
    CancelledException,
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
from .graph.tensor import Quantization, Tensor, TensorInfo
from .lazy_names import on_first_use

if TYPE_CHECKING:
    from . import layers
    from .compiler.planning.optimizer import OptimizedNetwork, optimize
    from .compiler.sources.reading import parse
    from .graph.network import Network
    from .loading import load
    from .plugins.backend_id import BackendId, Compute
    from .plugins.device_spec import BackendReport, DeviceSpec
    from .plugins.dynamic_backend import DynamicBackend
    from .plugins.options import CreationOptions
    from .plugins.registry import BackendRegistry
    from .plugins.runtime import Runtime
    from .runtime.loaded_network import LoadedNetwork
    from .runtime.model import Model
    from .runtime.placement import Placement
    from .runtime.profiling import Profile, ProfileEvent
    from .runtime.session import Session
else:
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "BackendId": ".plugins.backend_id",
            "BackendRegistry": ".plugins.registry",
            "BackendReport": ".plugins.device_spec",
            "Compute": ".plugins.backend_id",
            "CreationOptions": ".plugins.options",
            "DeviceSpec": ".plugins.device_spec",
            "DynamicBackend": ".plugins.dynamic_backend",
            "LoadedNetwork": ".runtime.loaded_network",
            "Model": ".runtime.model",
            "Network": ".graph.network",
            "OptimizedNetwork": ".compiler.planning.optimizer",
            "Placement": ".runtime.placement",
            "Profile": ".runtime.profiling",
            "ProfileEvent": ".runtime.profiling",
            "Runtime": ".plugins.runtime",
            "Session": ".runtime.session",
            "backend": "",
            "layers": "",
            "load": ".loading",
            "optimize": ".compiler.planning.optimizer",
            "parse": ".compiler.sources.reading",
        },
    )

__all__ = [
    "ArmnnException",
    "BackendId",
    "BackendRegistry",
    "BackendReport",
    "BackendUnavailableException",
    "CancelledException",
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
    "Session",
    "Tensor",
    "TensorInfo",
    "UnsupportedOperatorException",
    "layers",
    "load",
    "optimize",
    "parse",
]
