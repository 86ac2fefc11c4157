"""Execution providers, as choices of backends."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..backends import BEST, CPU, Target, backend_list, has_gpu

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]

CPU_PROVIDER, ARMNN = "CPUExecutionProvider", "ArmNNExecutionProvider"
_ON_THE_CPU = [f"{name}ExecutionProvider" for name in ("ACL", "Dnnl", "Xnnpack")]
_ON_A_GPU = [
    f"{name}ExecutionProvider"
    for name in ("CUDA", "Dml", "MIGraphX", "NvTensorRTRTX", "ROCM", "Tensorrt", "WebGpu")
]


def get_available_providers() -> list[str]:
    """Not the GPUs' providers: programs that see those go on to call their makers' libraries."""
    return [ARMNN, CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [*_ON_A_GPU, *_ON_THE_CPU, ARMNN, CPU_PROVIDER]


def choose(
    providers: Providers | None, options: ProviderOptions | None
) -> tuple[Target, dict[str, dict[str, str]]]:
    """The backends for `providers`, and those of them that are in use, with their options."""
    target = Target()
    used: dict[str, dict[str, str]] = {}
    for name, settings in _with_options(providers or (), options):
        if name in used:
            warnings.warn(f"{name} is listed twice, and the second is ignored", stacklevel=5)
            continue
        if name == ARMNN:
            target = target.then(*backend_list(settings.get("backends", BEST)))
        elif name in _ON_A_GPU and has_gpu():
            target = target.then("GpuAcc")
        elif name in (CPU_PROVIDER, *_ON_THE_CPU):
            target = target.then(CPU[0])
        else:
            warnings.warn(f"{name} is not available, so the next provider is used", stacklevel=5)
            continue
        used[name] = {} if name == CPU_PROVIDER else {key: str(x) for key, x in settings.items()}
    return target, used


def _with_options(
    providers: Providers, options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    listed = [providers] if isinstance(providers, str) else providers
    given = [*(options or ()), *[{}] * len(listed)]
    return [(x, y) if isinstance(x, str) else (x[0], x[1]) for x, y in zip(listed, given)]
