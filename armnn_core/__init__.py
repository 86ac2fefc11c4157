"""Arm NN for Python: an inference runtime whose backends are ordinary pip packages.

    model = armnn_core.load("net.tflite")
    outputs = model.run(image)

Backend authors import `armnn_core.backend` too.
"""

from . import layers
from .backend_id import BackendId, Compute
from .device_spec import BackendReport, DeviceSpec
from .dynamic_backend import DynamicBackend
from .exceptions import (
    ArmnnException,
    BackendUnavailableException,
    ClRuntimeUnavailableException,
    GraphValidationException,
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    RuntimeException,
)
from .limits import Limits
from .loaded_network import LoadedNetwork
from .model import Model, load
from .network import Network
from .optimizer import OptimizedNetwork, optimize
from .parsing import parse
from .placement import Placement
from .profiling import Profile, ProfileEvent
from .registry import BackendRegistry
from .runtime import CreationOptions, Runtime
from .tensor import Quantization, Tensor, TensorInfo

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
    "layers",
    "load",
    "optimize",
    "parse",
]
