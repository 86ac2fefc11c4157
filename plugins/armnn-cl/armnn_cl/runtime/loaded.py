"""A plan with its programs and weights: on a device, and as data for another process."""

from dataclasses import dataclass
from functools import partial

import pyopencl as cl

from armnn_core.backend import Array, shared

from .device import Device
from .plan import Plan


@dataclass(frozen=True)
class LoadedPlan:
    """All that the workloads of one subgraph share. None of it changes."""

    plan: Plan
    device: Device
    programs: tuple[cl.Program, ...]
    weights: tuple[cl.Buffer, ...]
    kept: tuple[object, ...]
    """Results of the core's `shared`, which other plans find for as long as they live."""

    def saved(self) -> "SavedPlan":
        programs = tuple(map(self.device.programs.saved, self.programs))
        weights = tuple(map(self.device.download, self.weights))
        return SavedPlan(self.plan, self.device.identity, programs, weights)


@dataclass(frozen=True)
class SavedPlan:
    """Plain data. The choice of kernels, tuned or not, is in the programs and the plan."""

    plan: Plan
    identity: str
    """That of the device and its driver."""
    programs: tuple[bytes | str, ...]
    weights: tuple[Array, ...]

    def loaded(self, device: Device) -> LoadedPlan:
        programs = tuple(map(device.programs.get, self.programs))
        kept = tuple(shared(partial(_Uploaded, device, x), x, key=device) for x in self.weights)
        return LoadedPlan(self.plan, device, programs, tuple(x.memory for x in kept), kept)


class _Uploaded:
    """Weights that the restored plans of a model share."""

    def __init__(self, device: Device, content: Array) -> None:
        self.memory, _ = device.upload([content], "weights")
