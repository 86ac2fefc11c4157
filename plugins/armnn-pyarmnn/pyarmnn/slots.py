"""The layers of a network that is built by hand, and the slots that connect them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from armnn_core import InvalidArgumentException

from .backing import Facade, backing
from .tensors import TensorInfo

__all__ = ["IConnectableLayer", "IInputSlot", "IOutputSlot"]

T = TypeVar("T")
_GUIDS = itertools.count()


@dataclass
class Connection:
    source: IOutputSlot | None = None


class IInputSlot(Facade[Connection]):
    def __init__(self) -> None:
        super().__init__(Connection())

    def GetConnection(self) -> IOutputSlot | None:
        return self._backing.source


class IOutputSlot:
    def __init__(self, owner: IConnectableLayer) -> None:
        self._owner = owner
        self._info: TensorInfo | None = None
        self._readers: list[IInputSlot] = []

    def Connect(self, destination: IInputSlot) -> int:
        if destination.GetConnection() is not None:
            raise InvalidArgumentException("that input slot has a connection already")
        backing(destination).source = self
        self._readers.append(destination)
        return len(self._readers) - 1

    def Disconnect(self, slot: IInputSlot) -> None:
        if slot.GetConnection() is self:
            backing(slot).source = None
            self._readers.remove(slot)

    def GetConnection(self, index: int) -> IInputSlot:
        return _at(self._readers, index, "connection")

    def GetNumConnections(self) -> int:
        return len(self._readers)

    def SetTensorInfo(self, tensorInfo: TensorInfo) -> None:
        self._info = TensorInfo(tensorInfo)

    def GetTensorInfo(self) -> TensorInfo:
        return self._info or TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self._info is not None

    def CalculateIndexOnOwner(self) -> int:
        return outputs_of(self._owner).index(self)

    def GetOwningLayerGuid(self) -> int:
        return self._owner.GetGuid()

    def __getitem__(self, index: int) -> IInputSlot:
        return self.GetConnection(index)

    def __iter__(self) -> Iterator[IInputSlot]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


class IConnectableLayer(Facade[Callable[..., Any]]):
    """`rule(site, *input tensors)` adds the core's layers for it, once the network is complete."""

    def __init__(
        self, rule: Callable[..., Any], name: str | None, inputs: int, outputs: int
    ) -> None:
        super().__init__(rule)
        self._name = name or ""
        self._guid = next(_GUIDS)
        self._inputs = [IInputSlot() for _ in range(inputs)]
        self._outputs = [IOutputSlot(self) for _ in range(outputs)]

    def GetName(self) -> str:
        return self._name

    def GetGuid(self) -> int:
        return self._guid

    def GetNumInputSlots(self) -> int:
        return len(self._inputs)

    def GetNumOutputSlots(self) -> int:
        return len(self._outputs)

    def GetInputSlot(self, index: int) -> IInputSlot:
        return _at(self._inputs, index, "input slot")

    def GetOutputSlot(self, index: int) -> IOutputSlot:
        return _at(self._outputs, index, "output slot")


def outputs_of(layer: IConnectableLayer) -> list[IOutputSlot]:
    return list(map(layer.GetOutputSlot, range(layer.GetNumOutputSlots())))


def _at(items: Sequence[T], index: int, kind: str) -> T:
    if index not in range(len(items)):
        raise InvalidArgumentException(f"there is no {kind} {index}, only {len(items)}")
    return items[index]
