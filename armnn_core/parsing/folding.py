"""A Network for parsers, which computes at once whatever depends on constants alone."""

from collections.abc import Mapping

import numpy as np

from ..backend import FunctionBackend, shared
from ..exceptions import ParseException
from ..graph.limits import Limits
from ..graph.network import Network
from ..graph.subgraph import Layer
from ..graph.tensor import Array, Tensor, constant
from .source import ValuesNeeded

# An input that decides a shape becomes part of a plan's key, so it must be small.
_MAX_DECIDING_ELEMENTS = 1024


class FoldingNetwork(Network):
    """`add` returns a constant, and keeps no layer, if all inputs are constants.

    `reference` is CpuRef, which computes them. `values` are the arrays of those inputs that
    `value_of` has asked for.
    """

    def __init__(
        self,
        reference: FunctionBackend,
        values: Mapping[str, Array],
        *,
        limits: Limits | None = None,
    ) -> None:
        super().__init__(limits=limits)
        self._functions = reference.functions
        self._values = values
        self._known: dict[Tensor, Array] = {}

    def value_of(self, tensor: Tensor, purpose: str) -> Array:
        """The values of a tensor that decides `purpose`, such as 'the shape of Reshape "x"'."""
        if tensor.data is not None:
            return tensor.data
        layers, sources = self._ancestry(tensor)
        for source in sources:
            if (
                self.inputs.get(source.name) is not source
                or source.info.size > _MAX_DECIDING_ELEMENTS
            ):
                raise ParseException(
                    f'{purpose} depends on the data in "{source.name}", which is not supported'
                )
        if missing := [source.name for source in sources if source.name not in self._values]:
            raise ValuesNeeded(missing)
        self._known.update({source: self._values[source.name] for source in sources})
        for layer in layers:
            if layer.type not in self._functions:
                raise ParseException(f"{purpose} depends on {layer}, which is not supported")
            arrays = [self._known[x] if x.data is None else x.data for x in layer.inputs]
            self._known.update(zip(layer.outputs, self._functions[layer.type](layer, *arrays)))
        return self._known[tensor]

    def _ancestry(self, tensor: Tensor) -> tuple[list[Layer], list[Tensor]]:
        """The layers, in order, and the inputs that `tensor` needs beyond known values."""
        layers: dict[Layer, None] = {}
        sources: dict[Tensor, None] = {}

        def is_settled(x: Tensor) -> bool:
            return (
                x.data is not None or x in self._known or x in sources or self.producer(x) in layers
            )

        stack = [tensor]
        while stack:
            producer = self.producer(stack[-1])
            if is_settled(stack[-1]):
                stack.pop()
            elif producer is None:
                sources[stack.pop()] = None
            elif pending := [x for x in producer.inputs if not is_settled(x)]:
                stack += pending
            else:
                layers[producer] = None
        return list(layers), list(sources)

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        arrays = [x.data for x in layer.inputs if x.data is not None]
        if len(arrays) < len(layer.inputs) or layer.type not in self._functions:
            return super()._append(layer)
        for tensor in layer.outputs:
            self.limits.check_tensor(tensor.name, tensor.info)
        if len(layer.outputs) == 1:
            key = (layer.descriptor, *(x.info for x in layer.inputs + layer.outputs))
            results = (
                shared(lambda: self._functions[layer.type](layer, *arrays)[0], *arrays, key=key),
            )
        else:
            results = self._functions[layer.type](layer, *arrays)  # type: ignore[assignment]
        return tuple(
            constant(np.asarray(array), tensor.quantization, tensor.name)
            for tensor, array in zip(layer.outputs, results)
        )
