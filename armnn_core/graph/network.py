"""A whole network, built by hand or by a parser."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..exceptions import GraphValidationException, InvalidArgumentException
from ..layers import Constant, Input, Output
from .builder import Builder
from .limits import Limits
from .subgraph import Layer
from .tensor import Array, Quantization, Tensor, TensorInfo, alike, view_of


@dataclass
class State:
    """A value kept between runs: `tensor` holds it during a run, and `update` becomes the next."""

    tensor: Tensor
    initial: Array
    """If the tensor has open sizes, the one value of all its elements."""
    update: Tensor


class Network(Builder):
    """Layers with static shapes, between named inputs and outputs.

    >>> from armnn_core import layers
    >>> network = Network()
    >>> x = network.input("x", (1, 4))
    >>> network.output("y", network.add(layers.Activation("relu"), x))

    Each layer is validated as it is added, and can only read tensors that exist already.
    """

    def __init__(self, *, limits: Limits | None = None) -> None:
        super().__init__()
        self.limits = limits or Limits()
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.states: dict[str, State] = {}
        self._producers: dict[Tensor, Layer | None] = {}
        self._within_limits: set[object] = set()

    def input(
        self,
        name: str,
        shape: Iterable[int],
        dtype: DTypeLike = np.float32,
        *,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Add an Input layer."""
        _require_new("input", name, self.inputs)
        self.inputs[name] = self._source(name, TensorInfo(shape, dtype, quantization))
        return self.inputs[name]

    def output(self, name: str, tensor: Tensor) -> None:
        """Add an Output layer, which returns `tensor` under `name`."""
        _require_new("output", name, self.outputs)
        self._require_known(tensor, f'output "{name}"')
        self.outputs[name] = tensor

    def state(
        self, name: str, initial: ArrayLike, *, quantization: Quantization | None = None
    ) -> Tensor:
        """Add a tensor that a `Model` keeps between runs. `update_state` gives its next value."""
        _require_new("state", name, self.states)
        value = np.array(initial, order="C")
        tensor = self._source(name, TensorInfo(value.shape, value.dtype, quantization))
        self.states[name] = State(tensor, value, tensor)
        return tensor

    def update_state(self, name: str, tensor: Tensor) -> None:
        """Make `tensor` the value that the state `name` has in the next run."""
        if name not in self.states:
            raise InvalidArgumentException(f'the network has no state "{name}"')
        self._require_known(tensor, f'state "{name}"')
        expected = self.states[name].tensor.info
        if not alike(tensor.info, expected):
            raise GraphValidationException(f'state "{name}" is {expected}, not {tensor.info}')
        self.states[name].update = tensor

    def producer(self, tensor: Tensor) -> Layer | None:
        """The layer that computes `tensor`; None for inputs, state and constants."""
        return self._producers.get(tensor)

    def _source(self, name: str, info: TensorInfo) -> Tensor:
        self._require_static(name, info)
        tensor = Tensor(name, info)
        self._producers[tensor] = None
        return tensor

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        if isinstance(layer.descriptor, Input | Output | Constant):
            raise InvalidArgumentException(f"add {layer} with Network.{layer.type.lower()}()")
        self.limits.check("max_layers", len(self.layers) + 1, "the number of layers")
        for tensor in layer.inputs:
            self._require_known(tensor, layer)
        for tensor in layer.outputs:
            self._require_static(tensor.name, tensor.info)
        self._producers.update(dict.fromkeys(layer.outputs, layer))
        return super()._append(layer)

    def _require_static(self, name: str, info: TensorInfo) -> None:
        if None in info.shape:
            raise GraphValidationException(f'tensor "{name}" needs a static shape, not {info}')
        self._check_limits(name, info)

    def _check_limits(self, name: str, info: TensorInfo) -> None:
        if (key := (info.shape, info.dtype)) not in self._within_limits:
            self.limits.check_tensor(name, info)
            self._within_limits.add(key)

    def _require_known(self, tensor: Tensor, reader: object) -> None:
        if not isinstance(tensor, Tensor):
            raise InvalidArgumentException(f"{reader} needs a Tensor, not {type(tensor).__name__}")
        if tensor.is_constant:
            stored: Any = view.layout if (view := view_of(tensor)) else tensor.data
            if (stored.shape, stored.dtype) != (tensor.shape, tensor.dtype):
                raise GraphValidationException(f"the data of {tensor} is not of that type")
            self.limits.check_weights(tensor.name, tensor.info)
        elif tensor not in self._producers:
            raise GraphValidationException(f"{reader} reads {tensor}, which is not in this network")


def _require_new(kind: str, name: str, taken: Iterable[str]) -> None:
    if name in taken:
        raise GraphValidationException(f'the network has two {kind}s named "{name}"')
