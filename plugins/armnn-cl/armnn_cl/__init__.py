"""GpuAcc, the OpenCL backend of Arm NN for Python. PyOpenCL loads when a Runtime starts it."""

import os

from armnn_core.backend import IBackendInternal

__all__ = ["BackendFactory", "GetBackendId", "GetVersion"]


def GetBackendId() -> str:
    return "GpuAcc"


def GetVersion() -> tuple[int, int]:
    return 1, 0


def BackendFactory() -> IBackendInternal:
    # PyOpenCL's own caches raise if their folder is read-only or damaged. Ours never do.
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    from .backend import GpuAccBackend

    return GpuAccBackend()
