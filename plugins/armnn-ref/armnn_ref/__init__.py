"""CpuRef: every layer in plain NumPy, as the readable definition of what it means."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from armnn_core.backend import FunctionBackend


def GetBackendId() -> str:
    return "CpuRef"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def GetEnvironment() -> str:
    """It is the same everywhere."""
    return ""


def BackendFactory() -> FunctionBackend:
    from .backend import RefBackend

    return RefBackend()
