"""CpuRef: every layer in plain NumPy, as the readable definition of what it means."""

from armnn_core.backend import FunctionBackend


def GetBackendId() -> str:
    return "CpuRef"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def BackendFactory() -> FunctionBackend:
    from .backend import RefBackend

    return RefBackend()
