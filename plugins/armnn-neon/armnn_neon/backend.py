"""The backend as the Runtime sees it. LLVM and the kernels are imported when first needed."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from armnn_core.backend import (
    BackendFault,
    BackendOptions,
    IBackendInternal,
    ILayerSupport,
    Layer,
    Option,
    Rates,
    Subgraph,
    Support,
    Workload,
)
from armnn_neon.options import DECLARED, Options


class CpuAccBackend(IBackendInternal, ILayerSupport):
    """Runs each subgraph as one native call."""

    takes_open_sizes = True
    is_stand_in_supported = None

    def get_id(self) -> str:
        return "CpuAcc"

    def get_priority(self) -> int:
        return 100

    def get_device_name(self) -> str:
        from armnn_neon.runtime.target import instruction_set, processor

        return f"{processor().name} ({instruction_set().name})"

    def get_options(self) -> Mapping[str, Option]:
        return DECLARED

    def create_backend_context(self, options: BackendOptions) -> None:
        if find_spec("numba") is None:
            raise BackendFault("CpuAcc needs Numba: pip install numba")
        try:
            from armnn_neon.compiler.library import check_executable_memory
        except (ImportError, OSError) as error:
            raise BackendFault(f"LLVM cannot be loaded: {error}") from error
        check_executable_memory()

    def get_rates(self, options: BackendOptions) -> Rates:
        """For a core of 2.3 GHz that averages one multiply-add of a register in each cycle."""
        from armnn_neon.runtime.cores import thread_count
        from armnn_neon.runtime.target import instruction_set

        multiplied, threads = 2.3e9 * instruction_set().lanes, thread_count(options.threads)
        return Rates(call=4e-6, step=0.5e-6, multiplied=multiplied, moved=6e9, workers=threads)

    def get_layer_support(self) -> ILayerSupport:
        return self

    def is_layer_supported(self, layer: Layer) -> Support:
        from armnn_neon.lowering.rules import refusal

        reason = refusal(layer)
        return Support.no(reason) if reason else Support.yes()

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support:
        from armnn_neon.lowering.rules import lower
        from armnn_neon.runtime.cores import thread_count
        from armnn_neon.runtime.workload import NativeWorkload

        threads = thread_count(options.threads)
        return NativeWorkload(lower(subgraph, threads, Options(**options.settings)))

    def restore(self, subgraph: Subgraph, saved: Any, options: BackendOptions) -> Workload | None:
        from armnn_neon.runtime.cores import thread_count
        from armnn_neon.runtime.workload import NativeWorkload

        schedule = saved.restored(thread_count(options.threads))
        return schedule and NativeWorkload(schedule)
