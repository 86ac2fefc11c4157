"""Layers that compute nothing: the edges of a network, copies and placeholders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..graph.tensor import Array, TensorInfo
from .descriptor import Descriptor

EDGE_TYPES = ("Input", "Output", "Constant", "MemCopy")
"""The core looks after these, so no backend needs to."""


@dataclass(frozen=True)
class Input(Descriptor):
    """Where the caller's array enters. `Network.input` adds one."""

    info: TensorInfo

    def infer(self) -> TensorInfo:
        return self.info


@dataclass(frozen=True)
class Output(Descriptor):
    """Where a result leaves. `Network.output` adds one."""

    takes_strings = True

    def infer(self, x: TensorInfo) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class Constant(Descriptor):
    """The source of a tensor that has `data`. `Network.constant` adds one."""

    info: TensorInfo

    def infer(self) -> TensorInfo:
        return self.info


@dataclass(frozen=True)
class MemCopy(Descriptor):
    """A copy. The optimizer puts one wherever a tensor changes memory."""

    takes_strings = True

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x


@dataclass(frozen=True)
class Debug(Descriptor):
    """Passes its input on, and calls `callback(tensor name, copy of the values)` on each run."""

    takes_strings = True

    callback: Callable[[str, Array], object]

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x


@dataclass(frozen=True)
class StandIn(Descriptor):
    """An operator that no parser rule knows. A third-party backend may claim it."""

    takes_strings = True

    operator: str
    outputs: tuple[TensorInfo, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def infer(self, *inputs: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.outputs
