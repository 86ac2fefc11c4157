"""The launches of a subgraph, as the rules add them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, shared, sizes

from ..runtime.device import Device
from .launch import Buffer, Launch, Region, Storage
from .records import Record
from .traits import Traits

T = TypeVar("T")
Group = Sequence[Layer]
"""A layer, and the elementwise chain after it."""

# Each arena has its own copy of a constant up to this size, which saves launches an argument.
_MOST_COPIED_BYTES = 4096


class Step(NamedTuple):
    """Layers that run together, by their positions in the subgraph, and their launches."""

    positions: tuple[int, ...]
    launches: list[Launch]


class Bundle(NamedTuple):
    """Layers of several groups that share launches, which are added at the time of ``anchor``."""

    layers: tuple[Layer, ...]
    anchor: Layer
    lower: Callable[["PlanBuilder"], None]


class Cache(NamedTuple):
    """An input that a run appends to on the device: how many positions it has before and after."""

    before: int
    after: int


class Fault(NamedTuple):
    """An error that a kernel can raise. Its message ends with the values of ``sizes``."""

    message: str
    sizes: Sequence[int]


class Limit(NamedTuple):
    """An open size that kernels can take only up to ``most``. Each call's sizes are checked."""

    size: int
    most: int
    unit: str


class _Uploaded(dict[str, Buffer]):
    """A dict that can be weakly referenced, as ``shared`` needs."""


class PlanBuilder:
    """What a rule works with: buffers for tensors, and a list to add its launches to."""

    def __init__(self, device: Device, traits: Traits, *, tune: bool = False) -> None:
        self.device = device
        self.traits = traits
        self.tune = tune
        self.steps: list[Step] = []
        self.fault_flag = Buffer.empty(1, np.int32)
        self.faults: list[Fault] = []
        self.limits: list[Limit] = []
        self.caches: dict[Storage, Cache] = {}
        self.kept: list[object] = []
        self.spare_bytes = 0
        """How far kernels may read from the start of a tensor that turns out to be empty."""
        self._changing: dict[tuple[int, ...], Buffer] = {}
        self._storages: dict[Tensor, Storage] = {}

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
        return Buffer(Storage(array.nbytes, content=array.tobytes()), array.dtype)

    def table(self, record: Record) -> Buffer:
        """Arguments that a kernel reads from memory, as ints, because their number varies."""
        content = record if record.is_open else record.packed()
        return Buffer(Storage(record.layout.size, content=content), np.dtype(np.int32))

    def changing(self, *numbers: int) -> Buffer:
        """Ints that many launches share and most calls change. One upload then sets them all."""
        if numbers not in self._changing:
            self._changing[numbers] = self.table(Record.of_ints(numbers))
        return self._changing[numbers]

    def derived(self, make: Callable[[Array], Array], constant: Tensor, key: Hashable) -> Buffer:
        """``make(data)`` on the device. Only the first plan reads a large constant."""
        if constant.info.nbytes <= _MOST_COPIED_BYTES:
            return self.constant(make(data_of(constant)))
        return self.shared(lambda: {"data": make(data_of(constant))}, constant, key=key)["data"]

    def shared(
        self, make: Callable[[], Mapping[str, Array]], *constants: Tensor | None, key: Hashable
    ) -> Mapping[str, Buffer]:
        """``make()`` in memory of its own, which all plans with these constants and key use."""
        return self.keep(shared(lambda: self._upload(make()), *constants, key=(self.device, key)))

    def keep(self, value: T) -> T:
        """Keep a result of the core's ``shared`` alive, and so open to other plans."""
        self.kept.append(value)
        return value

    def add(self, *launches: Launch) -> None:
        """Append launches to the current step. Those that never have work items are dropped."""
        self.steps[-1].launches.extend(launch for launch in launches if 0 not in launch.size)

    def limit(self, size: int, most: int, unit: str) -> None:
        """Make the calls raise in which an open size exceeds ``most``."""
        if sizes.is_open(size):
            self.limits.append(Limit(size, most, unit))

    def fault_code(self, fault: Fault) -> int:
        """A number that a kernel may store in ``fault_flag`` to make the run raise."""
        self.faults.append(fault)
        return len(self.faults)

    def _new_storage(self, tensor: Tensor) -> Storage:
        if tensor.is_constant:
            return self.derived(np.asarray, tensor, "unchanged").storage
        return Buffer.empty(tensor.info.size, tensor.dtype).storage

    def _upload(self, arrays: Mapping[str, Array]) -> _Uploaded:
        memory, offsets = self.device.upload(list(arrays.values()), "weights")
        return _Uploaded(
            (name, Buffer(Storage(array.nbytes, Region(memory, offset)), array.dtype))
            for (name, array), offset in zip(arrays.items(), offsets)
        )


def data_of(constant: Tensor) -> Array:
    """A constant's values. They may have to be unpacked, so read large ones within ``shared``."""
    data = constant.data
    assert data is not None
    return data
