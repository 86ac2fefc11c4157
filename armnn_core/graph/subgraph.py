"""Layers, and ordered groups of them. Both are immutable: a pass builds new ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .tensor import STRING, Tensor, is_narrow


@dataclass(frozen=True, eq=False)
class Layer:
    """A descriptor applied to tensors. It is equal only to itself, and has been validated."""

    name: str
    descriptor: Any
    """An instance of the class in `armnn_core.layers` that `type` names."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def __init__(
        self, name: str, descriptor: Any, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]
    ) -> None:
        self.type: str  # Every pass asks every layer for it, so it is no property.
        kind = type(descriptor).__name__
        vars(self).update(
            name=name, descriptor=descriptor, inputs=inputs, outputs=outputs, type=kind
        )

    @property
    def output(self) -> Tensor:
        """The first output, which for most layers is the only one."""
        return self.outputs[0]

    @property
    def api_version(self) -> tuple[int, int]:
        """The oldest backend API that knows its type, its fields and its dtypes."""
        infos = [x.info for x in self.inputs + self.outputs]
        is_new = any(info.dtype == STRING or is_narrow(info.dtype) for info in infos)
        return max(self.descriptor.api_version(infos), (1, 2) if is_new else (1, 0))

    def __repr__(self) -> str:
        return f'{self.type} "{self.name}"'


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Layers in an order in which they can run.

    `inputs` are the tensors that come from outside, constants aside: those carry their data.
    `outputs` are the tensors that are needed outside.
    """

    layers: tuple[Layer, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def with_layers(self, layers: Iterable[Layer]) -> Subgraph:
        """The subgraph that computes the same outputs with other layers."""
        return Subgraph(tuple(layers), self.inputs, self.outputs)

    def producer(self, tensor: Tensor) -> Layer | None:
        return self._producers.get(tensor)

    def users(self, tensor: Tensor) -> Sequence[Layer]:
        """The layers here that read `tensor`, each once."""
        return self._users.get(tensor, ())

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def sole_user(self, tensor: Tensor) -> Layer | None:
        """The one layer that needs `tensor`, if nothing else does: it can be fused away."""
        users = self.users(tensor)
        return users[0] if len(users) == 1 and not self.is_output(tensor) else None

    @cached_property
    def _producers(self) -> dict[Tensor, Layer]:
        return {tensor: layer for layer in self.layers for tensor in layer.outputs}

    @cached_property
    def _users(self) -> dict[Tensor, list[Layer]]:
        users = defaultdict(list)
        for layer in self.layers:
            for tensor in dict.fromkeys(layer.inputs):
                users[tensor].append(layer)
        return users

    @cached_property
    def _outputs(self) -> frozenset[Tensor]:
        return frozenset(self.outputs)
