"""GpuAcc, the OpenCL backend of Arm NN for Python. PyOpenCL loads when a Runtime starts it."""

from armnn_core.backend import IBackendInternal

__all__ = ["BackendFactory", "GetBackendId", "GetVersion"]


def GetBackendId() -> str:
    return "GpuAcc"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def BackendFactory() -> IBackendInternal:
    from .backend import GpuAccBackend

    return GpuAccBackend()
