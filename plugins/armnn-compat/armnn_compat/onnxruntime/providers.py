"""Execution providers, as choices of backends."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..backends import CPU, Target, backend_list, has_gpu

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]

_CPU, _ARMNN = "CPUExecutionProvider", "ArmNNExecutionProvider"
_ON_THE_CPU = [f"{name}ExecutionProvider" for name in ("ACL", "Dnnl", "Xnnpack")]
_ON_A_GPU = [
    f"{name}ExecutionProvider"
    for name in ("CUDA", "Dml", "MIGraphX", "NvTensorRTRTX", "ROCM", "Tensorrt", "WebGpu")
]


def get_available_providers() -> list[str]:
    """Not the GPUs' providers: programs that see those go on to call their makers' libraries."""
    return [_ARMNN, _CPU]


def get_all_providers() -> list[str]:
    return [*_ON_A_GPU, *_ON_THE_CPU, _ARMNN, _CPU]


def choose(
    providers: Providers | None, options: ProviderOptions | None
) -> tuple[Target, dict[str, dict[str, str]]]:
    """The backends for `providers`, and the providers that are in use, with their options."""
    target, used = Target(), {}
    for name, settings in _with_options(providers or (), options):
        if name == _ARMNN and "backends" in settings:
            target = target.then(*backend_list(settings["backends"]))
        elif name in (_ARMNN, *_ON_A_GPU) and has_gpu():
            target = target.then("GpuAcc")
        elif name in (_ARMNN, _CPU, *_ON_THE_CPU):
            target = target.then(CPU[0])
        else:
            warnings.warn(f"{name} is not available, so the next provider is used", stacklevel=4)
            continue
        used[name] = {} if name == _CPU else {key: str(x) for key, x in settings.items()}
    return target, used | {_CPU: {}}


def _with_options(
    providers: Providers, options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    listed = [providers] if isinstance(providers, str) else providers
    given = [*(options or ()), *[{}] * len(listed)]
    return [(x, y) if isinstance(x, str) else (x[0], x[1]) for x, y in zip(listed, given)]
