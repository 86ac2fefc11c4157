"""The launches of a subgraph, as the rules add them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, shared

from .device import Device
from .launch import Buffer, Launch, Region, Storage
from .traits import Traits

_LEAST_SHARED_SIZE = 64 * 1024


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
            self._storages[tensor] = self._new_storage(tensor)
        return Buffer(self._storages[tensor], tensor.dtype)

    def alias(self, view: Tensor, source: Tensor) -> None:
        """Let ``view``, which nothing has used yet, be the very bytes of ``source``."""
        self._storages[view] = self.buffer(source).storage

    def constant(self, array: Array) -> Buffer:
        """An array that a rule has made, such as a table. It lies in this plan's arena."""
        return Buffer(Storage(array.nbytes, content=array), array.dtype)

    def upload(self, arrays: Mapping[str, Array]) -> dict[str, Buffer]:
        """Constants in one piece of memory of their own, which other plans can use too."""
        memory, offsets = self.device.upload(list(arrays.values()), "weights")
        return {
            name: Buffer(Storage(array.nbytes, Region(memory, offset)), array.dtype)
            for (name, array), offset in zip(arrays.items(), offsets)
        }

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

    def _new_storage(self, tensor: Tensor) -> Storage:
        data = tensor.data
        if data is None or data.nbytes < _LEAST_SHARED_SIZE:
            return Storage(tensor.info.nbytes, content=data)
        return shared(lambda: self.upload({"data": data})["data"].storage, data, key=self.device)
