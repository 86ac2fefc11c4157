"""The launches of a subgraph, as the rules add them."""

from typing import NamedTuple

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, shared

from .device import Device
from .launch import Buffer, Launch, Storage
from .traits import Traits


class Step(NamedTuple):
    """Layers that run together, and the launches that they became."""

    layers: tuple[Layer, ...]
    launches: list[Launch]


class Plan:
    """What a rule works with: buffers for tensors, and a list to add its launches to."""

    def __init__(self, device: Device, traits: Traits, *, tune: bool = False) -> None:
        self.device = device
        self.traits = traits
        self.tune = tune
        self.steps: list[Step] = []
        self.fault_flag = Buffer.empty(1, np.int32)
        self.fault_messages: list[str] = []
        self._storages: dict[Tensor, Storage] = {}
        self._kept: list[object] = []

    def buffer(self, tensor: Tensor) -> Buffer:
        """Where a tensor's elements lie, in C order."""
        if tensor not in self._storages:
            data = tensor.data
            self._storages[tensor] = (
                Storage(tensor.info.nbytes)
                if data is None
                else shared(lambda: self.constant(data).storage, data, key=self.device)
            )
        return Buffer(self._storages[tensor], tensor.dtype)

    def alias(self, view: Tensor, source: Tensor) -> None:
        """Let ``view``, which nothing has used yet, be the very bytes of ``source``."""
        self._storages[view] = self.buffer(source).storage

    def constant(self, array: Array) -> Buffer:
        """Upload an array that a rule has made, such as a table."""
        return Buffer(Storage(array.nbytes, self.device.upload(array)), array.dtype)

    def keep(self, value: object) -> None:
        """Keep a result of ``shared`` alive, and so open to other plans, as long as this one."""
        self._kept.append(value)

    def add(self, *launches: Launch) -> None:
        """Append launches to the current step. Those with no work items are dropped."""
        self.steps[-1].launches.extend(launch for launch in launches if all(launch.size))

    def fault_code(self, message: str) -> int:
        """A number that a kernel may store in ``fault_flag`` to make the run raise ``message``."""
        self.fault_messages.append(message)
        return len(self.fault_messages)
