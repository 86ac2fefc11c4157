"""The SimNpu plugin. Every Runtime imports this module, so the rest waits for the factory."""

from armnn_core.backend import IBackendInternal


def GetBackendId() -> str:
    return "SimNpu"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def BackendFactory() -> IBackendInternal:
    from .backend import NpuBackend

    return NpuBackend()
