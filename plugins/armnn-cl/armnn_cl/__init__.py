"""GpuAcc, the OpenCL backend of Arm NN for Python. PyOpenCL loads when a Runtime starts it."""

import os
import sys
from pathlib import Path

from armnn_core.backend import IBackendInternal

__all__ = ["BackendFactory", "GetBackendId", "GetEnvironment", "GetVersion"]

_VARIABLES = (
    "PYOPENCL_CTX",
    "OCL_ICD_",
    "OPENCL_",
    "POCL_DEVICES",
    "RUSTICL_ENABLE",
    "GPU_DEVICE_",
)
_DEVICE_NODES = ("nvidia[0-9]*", "dri/render*", "kfd", "mali*", "kgsl*", "dxg")


def GetBackendId() -> str:
    return "GpuAcc"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def GetEnvironment() -> str:
    """What decides which device it gets, as far as that shows without opening a driver."""
    variables = [
        f"{name}={value}"
        for name, value in os.environ.items()
        if name.startswith(_VARIABLES) or name.endswith("_VISIBLE_DEVICES")
    ]
    vendors = os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    drivers = [*Path(vendors).glob("*.icd"), *Path(sys.prefix).glob("etc/OpenCL/vendors/*.icd")]
    nodes = [node for pattern in _DEVICE_NODES for node in Path("/dev").glob(pattern)]
    return "\n".join(sorted(map(str, (*variables, *drivers, *nodes))))


def BackendFactory() -> IBackendInternal:
    from .backend import GpuAccBackend

    return GpuAccBackend()
