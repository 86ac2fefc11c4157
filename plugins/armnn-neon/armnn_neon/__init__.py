"""CpuAcc: SIMD kernels for NEON, AVX2 and AVX-512, compiled by Numba."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Building the package imports its kernels, where there is no core.
    from armnn_core.backend import IBackendInternal

__all__ = ["BackendFactory", "GetBackendId", "GetVersion"]


def GetBackendId() -> str:
    return "CpuAcc"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def BackendFactory() -> "IBackendInternal":
    from armnn_neon.backend import CpuAccBackend

    return CpuAccBackend()
