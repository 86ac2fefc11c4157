"""From what a program asks for to our backends."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from armnn_core.store.digests import package_digest
from armnn_core.store.folder import DiskCache

from .aliases import BACKENDS_VARIABLE
from .files import File

if TYPE_CHECKING:
    from armnn_core import Model

CPU = ("CpuAcc", "CpuRef")
_GPU_PLUGIN = "armnn_cl"
BEST = "*"
"""As the first of a target's backends, it leaves the choice to `load`."""


def backend_list(text: str | Iterable[str]) -> tuple[str, ...]:
    names = text.split(",") if isinstance(text, str) else text
    return tuple(filter(None, map(str.strip, names)))


@cache
def has_gpu() -> bool:
    """GpuAcc ranks itself below CpuAcc where OpenCL only has a driver for the CPU.

    Many programs ask for a GPU first wherever they run. So that they need not wait for OpenCL at
    every start, the answer "no" is kept for as long as GpuAcc's environment stays the same.
    """
    import armnn_core as armnn

    if not find_spec(_GPU_PLUGIN):
        return False
    absences = DiskCache("gpus", package_digest(_GPU_PLUGIN))
    if absences.get(environment := import_module(_GPU_PLUGIN).GetEnvironment()):
        return False
    with armnn.Runtime(armnn.CreationOptions(backends=["GpuAcc", *CPU])) as runtime:
        if runtime.device_spec.supported_backends[:1] == ("GpuAcc",):
            return True
    absences.put(environment, b"none")
    return False


@dataclass(frozen=True)
class Target:
    """Where and how a model runs."""

    backends: tuple[str, ...] = ()
    falls_back: bool = True
    """Whether the CPU takes what `backends` decline, as it does in both runtimes."""
    threads: int | None = None
    precision: str = "fp32"
    dynamic_backends_path: str | None = None

    def then(self, *backends: str) -> Self:
        return replace(self, backends=self.backends + backends)

    def load(self, file: File, **options: Any) -> "Model":
        import armnn_core as armnn

        return armnn.load(
            file,
            backends=backend_list(os.environ.get(BACKENDS_VARIABLE, "")) or self._in_order(),
            threads=self.threads,
            precision=self.precision,
            dynamic_backends_path=self.dynamic_backends_path,
            **options,
        )

    def _in_order(self) -> list[str] | None:
        if self.backends[:1] == (BEST,):
            return None
        return [x for x in dict.fromkeys(self.backends + CPU * self.falls_back) if x != BEST]
