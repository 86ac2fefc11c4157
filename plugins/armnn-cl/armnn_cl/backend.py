"""GpuAcc as the Runtime sees it. The lowering is imported when a layer is first offered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_core.backend import (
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

from . import GetBackendId
from .capabilities import layer_refusal
from .device import Device, open_device
from .faults import driver_call
from .options import DECLARED, Options
from .traits import DeviceClass, Traits
from .transfers import DeviceTensor


@dataclass(frozen=True)
class Context:
    """A Runtime's device, as its options shape it."""

    device: Device
    traits: Traits
    tune: bool


class LayerSupport(ILayerSupport):
    is_stand_in_supported = None

    def __init__(self, traits: Traits) -> None:
        self._traits = traits

    def is_layer_supported(self, layer: Layer) -> Support:
        from .lowering import refusal

        reason = refusal(layer) or layer_refusal(layer, self._traits)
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
        device = open_device(settings.device)
        return Context(device, device.traits(settings), settings.tune)

    def get_priority(self) -> int:
        return 50 if self.context.traits.device_class is DeviceClass.CPU else 200

    def get_device_name(self) -> str:
        return self.context.device.name

    def get_rates(self, options: BackendOptions) -> Rates:
        """A discrete GPU's are fitted to an H200; the others' are a guess."""
        traits = self.context.traits
        if traits.device_class is DeviceClass.DISCRETE:
            work = 5e10 * traits.compute_units, 1e10 * traits.compute_units
            return Rates(70e-6, 9e-6, *work, transferred=1.2e10)
        return Rates(150e-6, 20e-6, 8e9 * traits.compute_units, 1e10, transferred=4e9)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceTensor:
        return DeviceTensor(self.context.device, shape, dtype)

    def get_layer_support(self) -> ILayerSupport:
        return LayerSupport(self.context.traits)

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload:
        from .binding import fitted
        from .builder import PlanBuilder
        from .lowering import plan_of
        from .workload import DeviceWorkload

        def workload(traits: Traits) -> Workload:
            builder = PlanBuilder(self.context.device, traits, tune=self.context.tune)
            return DeviceWorkload(plan_of(subgraph, builder))

        with driver_call("compiling"):
            return fitted(workload, self.context.traits)
