"""A whole backend from one Python function per layer type."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import TypeAlias

import numpy as np

from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Array, Tensor
from ..layers.descriptor import LAYER_TYPES
from ..layers.structure import EDGE_TYPES
from .interface import BackendOptions, IBackendInternal, Timing, Workload
from .support import ILayerSupport, Support

LayerFunction: TypeAlias = Callable[..., Array | tuple[Array, ...]]


class FunctionBackend(IBackendInternal):
    """Runs a layer as `functions[layer.type](layer, *input arrays)`.

    A function returns the output array, or a tuple of them, and leaves its inputs alone. The
    backend takes each layer that has a function, if `layer_support`, where given, agrees.
    """

    def __init__(
        self,
        backend_id: str,
        functions: Mapping[str, LayerFunction],
        *,
        layer_support: ILayerSupport | None = None,
        priority: int = 300,
    ) -> None:
        if unknown := sorted(set(functions) - set(LAYER_TYPES)):
            raise InvalidArgumentException(
                f"{backend_id}: no such layer type: {', '.join(unknown)}"
            )
        self._id = backend_id
        self.functions = functions
        self._support = _FunctionSupport(functions, layer_support)
        self._priority = priority

    def get_id(self) -> str:
        return self._id

    def get_priority(self) -> int:
        return self._priority

    def get_layer_support(self) -> ILayerSupport:
        return self._support

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support:
        return _FunctionWorkload(subgraph, self.functions)


class _FunctionSupport(ILayerSupport):
    def __init__(self, functions: Mapping[str, LayerFunction], refined: ILayerSupport | None):
        self._functions = functions
        self._refined = refined

    def is_layer_supported(self, layer: Layer) -> Support | bool:
        answer = self._refined.is_layer_supported(layer) if self._refined else True
        if answer and layer.type not in self._functions and layer.type not in EDGE_TYPES:
            return Support.no(f"it has no function for {layer.type} layers")
        return answer

    def _wants_to_be_asked(self, layer_type: str) -> bool:
        return self._refined is not None and self._refined._wants_to_be_asked(layer_type)


class _FunctionWorkload(Workload):
    def __init__(self, subgraph: Subgraph, functions: Mapping[str, LayerFunction]) -> None:
        self._subgraph = subgraph
        self._functions = functions
        self._last_user = {tensor: layer for layer in subgraph.layers for tensor in layer.inputs}

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for _ in self._steps(inputs, outputs):
            pass

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        timings = []
        origin = start = perf_counter()
        for layer in self._steps(inputs, outputs):
            end = perf_counter()
            timings.append(Timing((layer,), start - origin, end - start))
            start = end
        return timings

    def _steps(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[Layer]:
        """Run the layers, yielding each when it is done."""
        values = dict(zip(self._subgraph.inputs, inputs))
        targets = dict(zip(self._subgraph.outputs, outputs))
        for layer in self._subgraph.layers:
            arrays = [values[x] if x.data is None else x.data for x in layer.inputs]
            result = self._functions[layer.type](layer, *arrays)
            for tensor, array in _checked(layer, result):
                values[tensor] = array
                if tensor in targets:
                    targets[tensor][...] = array
            for tensor in layer.inputs:
                if self._last_user[tensor] is layer:
                    values.pop(tensor, None)
            yield layer


def _checked(layer: Layer, result: Array | tuple[Array, ...]) -> Iterator[tuple[Tensor, Array]]:
    arrays = list(map(np.asarray, result if isinstance(result, tuple) else (result,)))
    found = [(array.dtype, array.shape) for array in arrays]
    if found != [(tensor.dtype, tensor.shape) for tensor in layer.outputs]:
        raise RuntimeException(
            f"the function of {layer} gave {', '.join(f'{d}{list(s)}' for d, s in found)} "
            f"for {', '.join(str(tensor.info) for tensor in layer.outputs)}"
        )
    return zip(layer.outputs, arrays)
