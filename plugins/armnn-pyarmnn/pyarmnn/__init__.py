"""PyArmNN's interface, as of Arm NN 20.08, over `armnn_core`."""

# ruff: noqa: F403
from .descriptors import *
from .enums import *
from .network import *
from .parsers import *
from .profiler import *
from .quantization import *
from .runtime import *
from .slots import *
from .tensors import *
from .views import *

__version__ = "22.0.0"
"""The version of the interface, which is what programs ask for."""


def GetVersion() -> str:
    return __version__


def GetMajorVersion() -> str:
    return __version__.split(".")[0]


def GetMinorVersion() -> str:
    return __version__.split(".")[1]
