"""The options of a CompiledModel. Those that only tune LiteRT are kept, and have no effect."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Self

from ..backends import Target, has_gpu


class HardwareAccelerator(IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(IntEnum):
    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class GpuOptions:
    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


class Options:
    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
    ) -> None:
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()


def target_of(options: Options) -> Target:
    """As in LiteRT, the CPU takes what the GPU declines only if it is among the accelerators."""
    wanted, cpu = HardwareAccelerator(options.hardware_accelerators), options.cpu_options
    target = Target(
        falls_back=HardwareAccelerator.CPU in wanted,
        threads=cpu.num_threads if cpu.num_threads > 0 else None,
    )
    if HardwareAccelerator.GPU in wanted and has_gpu():
        if options.gpu_options.infinite_float_capping:
            raise RuntimeError("infinite_float_capping would change results, and is not supported")
        target = target.then("GpuAcc")
    elif not target.falls_back:
        raise RuntimeError(f"there is no {wanted.name} here; add HardwareAccelerator.CPU")
    is_reference = target.falls_back and cpu.kernel_mode == CpuKernelMode.REFERENCE
    return target.then("CpuRef") if is_reference else target
