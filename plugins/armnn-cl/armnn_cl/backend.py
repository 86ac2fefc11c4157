"""GpuAcc as the Runtime sees it. Each half is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from armnn_core import ClRuntimeUnavailableException
from armnn_core.backend import (
    BackendFault,
    BackendOptions,
    IBackendInternal,
    ILayerSupport,
    Option,
    Rates,
    Support,
    Workload,
)

from . import GetBackendId
from .options import DECLARED, Options
from .runtime.loader import WHAT_TO_INSTALL, has_driver

if TYPE_CHECKING:
    import numpy as np

    from armnn_core.backend import Layer, Subgraph

    from .compiler.traits import Traits
    from .runtime.device import Device
    from .runtime.loaded import SavedPlan
    from .runtime.transfers import DeviceTensor


@dataclass(frozen=True)
class Context:
    """A Runtime's device, and its options."""

    device: Device
    options: Options

    @cached_property
    def traits(self) -> Traits:
        from .compiler.traits import traits_of

        return traits_of(self.device, self.options)


class LayerSupport(ILayerSupport):
    is_stand_in_supported = None

    def __init__(self, device: Device) -> None:
        self._device = device

    def is_layer_supported(self, layer: Layer) -> Support:
        from .compiler.lowering import refusal

        reason = refusal(layer, self._device)
        return Support.no(reason) if reason else Support.yes()


class GpuAccBackend(IBackendInternal):
    context: Context
    uses_host_memory = False
    takes_open_sizes = True

    def get_id(self) -> str:
        return GetBackendId()

    def get_options(self) -> Mapping[str, Option]:
        return DECLARED

    def create_backend_context(self, options: BackendOptions) -> Context:
        settings = Options(**options.settings)
        if not has_driver():
            raise ClRuntimeUnavailableException(f"no OpenCL driver was found; {WHAT_TO_INSTALL}")
        from .runtime.device import open_device

        return Context(open_device(settings.device), settings)

    def get_priority(self) -> int:
        return 50 if self.context.device.device_class.name == "CPU" else 200

    def get_device_name(self) -> str:
        return self.context.device.name

    def get_rates(self, options: BackendOptions) -> Rates:
        return self.context.traits.rates

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceTensor:
        from .runtime.transfers import DeviceTensor

        return DeviceTensor(self.context.device, shape, dtype)

    def get_layer_support(self) -> ILayerSupport:
        return LayerSupport(self.context.device)

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload:
        from .compiler.lowering import plan_of
        from .runtime.faults import driver_call
        from .runtime.workload import DeviceWorkload

        context = self.context
        with driver_call("compiling"):
            loaded = plan_of(subgraph, context.device, context.traits, tune=context.options.tune)
            return DeviceWorkload(loaded, subgraph)

    def restore(
        self, subgraph: Subgraph, saved: SavedPlan, options: BackendOptions
    ) -> Workload | None:
        from .runtime.faults import driver_call
        from .runtime.workload import DeviceWorkload

        if saved.identity != self.context.device.identity:
            return None
        try:
            with driver_call("loading a saved plan"):
                return DeviceWorkload(saved.loaded(self.context.device), subgraph)
        except BackendFault:  # A driver may refuse what an earlier build of it wrote.
            return None
