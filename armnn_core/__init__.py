"""Arm NN for Python: an inference runtime whose backends are ordinary pip packages.

    model = armnn_core.load("net.tflite")
    outputs = model.run(image)

Backend authors import `armnn_core.backend` too.
"""

from . import layers
from .exceptions import (
    ArmnnException,
    BackendUnavailableException,
    ClRuntimeUnavailableException,
    GraphValidationException,
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    RuntimeException,
    UnsupportedOperatorException,
)
from .graph.limits import Limits
from .graph.network import Network
from .graph.tensor import Quantization, Tensor, TensorInfo
from .planning.optimizer import OptimizedNetwork, optimize
from .planning.placement import Placement
from .plugins.backend_id import BackendId, Compute
from .plugins.device_spec import BackendReport, DeviceSpec
from .plugins.dynamic_backend import DynamicBackend
from .plugins.options import CreationOptions
from .plugins.registry import BackendRegistry
from .running.loaded_network import LoadedNetwork
from .running.loading import load
from .running.model import Model
from .running.profiling import Profile, ProfileEvent
from .running.runtime import Runtime
from .sources.reading import parse

__all__ = [
    "ArmnnException",
    "BackendId",
    "BackendRegistry",
    "BackendReport",
    "BackendUnavailableException",
    "ClRuntimeUnavailableException",
    "Compute",
    "CreationOptions",
    "DeviceSpec",
    "DynamicBackend",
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
