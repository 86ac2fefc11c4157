"""The backend as the Runtime sees it. Only its layer support and compiling load the compiler."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from armnn_core import InvalidArgumentException
from armnn_core.backend import BackendFault, IBackendInternal, ILayerSupport, Rates, Support
from armnn_neon.options import DECLARED, KERNELS, Options
from armnn_neon.runtime import target
from armnn_neon.runtime.cores import thread_count
from armnn_neon.runtime.workload import NativeWorkload

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from armnn_core import TensorInfo
    from armnn_core.backend import (
        BackendOptions,
        ControlWorkload,
        Layer,
        Option,
        Subgraph,
        Workload,
        control,
    )


class CpuAccBackend(IBackendInternal, ILayerSupport):
    """Runs each subgraph as one native call."""

    takes_open_sizes = True
    is_stand_in_supported = None

    def get_id(self) -> str:
        return "CpuAcc"

    def get_priority(self) -> int:
        return 100

    def get_device_name(self) -> str:
        return target.processor().name

    def get_options(self) -> Mapping[str, Option]:
        return DECLARED

    def create_backend_context(self, options: BackendOptions) -> None:
        try:
            target.host()
        except target.UnsupportedPlatformError as error:
            raise BackendFault(str(error)) from error

    def get_rates(self, options: BackendOptions) -> Rates:
        """For a core of 2.3 GHz that averages one multiply-add of a register in each cycle."""
        multiplied, threads = 2.3e9 * target.instruction_set().lanes, thread_count(options.threads)
        return Rates(call=4e-6, step=0.5e-6, multiplied=multiplied, moved=6e9, workers=threads)

    def get_layer_support(self) -> ILayerSupport:
        return self

    def is_layer_supported(self, layer: Layer) -> Support:
        from armnn_neon.lowering.rules import EXPANSION

        reason = EXPANSION.refusal(layer)
        return Support.no(reason) if reason else Support.yes()

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support:
        from armnn_neon.lowering.rules import lower

        settings = Options(**options.settings)
        if settings.kernels not in KERNELS:
            raise InvalidArgumentException(
                f"CpuAcc's option kernels must be one of {KERNELS}, not {settings.kernels!r}"
            )
        if settings.kernels == "tiered" and options.ahead_of_time:
            settings = settings._replace(kernels="specialised")
        schedule = lower(subgraph, thread_count(options.threads), settings)
        return NativeWorkload(schedule, subgraph)

    def compile_control(
        self,
        block: control.Block,
        inputs: Sequence[TensorInfo],
        workloads: Mapping[control.Part, Workload],
    ) -> Callable[[Sequence[Workload]], ControlWorkload] | None:
        from armnn_neon.bytecode.hosted import translate

        schedules = {
            part: x.save() for part, x in workloads.items() if isinstance(x, NativeWorkload)
        }
        program = translate(block, inputs, schedules) if len(schedules) == len(workloads) else None
        return program.start if program else None

    def restore(self, subgraph: Subgraph, saved: Any, options: BackendOptions) -> Workload | None:
        made_for = target.processor().name, thread_count(options.threads)
        if (saved.processor, saved.most_threads) != made_for:
            return None
        return NativeWorkload.restored(saved, subgraph)
