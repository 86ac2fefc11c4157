"""CpuRef: every layer in plain NumPy, as the readable definition of what it means."""

from armnn_core.backend import IBackendInternal


def GetBackendId() -> str:
    return "CpuRef"


def GetVersion() -> tuple[int, int]:
    return (1, 0)


def BackendFactory() -> IBackendInternal:
    from .backend import RefBackend

    return RefBackend()
