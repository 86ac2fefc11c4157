"""A whole backend from one Python function per layer type."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import TypeAlias

import numpy as np

from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.sizes import Values
from ..graph.subgraph import Layer, Subgraph
from ..graph.substitution import Substitution
from ..graph.tensor import Array
from ..layers.listing import LAYER_TYPES
from .interface import BackendOptions, IBackendInternal, Split, Timing, Workload
from .layer_support import FunctionSupport
from .support import ILayerSupport, Support

LayerFunction: TypeAlias = Callable[..., Array | tuple[Array, ...]]


class FunctionBackend(IBackendInternal):
    """Runs a layer as `functions[layer.type](layer, *input arrays)`.

    A function returns the output array, or a tuple of them, and leaves its inputs alone. The
    backend takes each layer that has a function, if `layer_support`, where given, agrees.

    With `takes_open_sizes`, only `layer_support` sees open sizes, and several threads may call the
    functions at once.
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
        self._support = FunctionSupport(functions, layer_support)
        self._priority = priority

    def get_id(self) -> str:
        return self._id

    def get_priority(self) -> int:
        return self._priority

    def get_layer_support(self) -> ILayerSupport:
        return self._support

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support | Split:
        kind = _SharedWorkload if self.takes_open_sizes else _FunctionWorkload
        return kind(subgraph, self.functions)


class _FunctionWorkload(Workload):
    def __init__(self, subgraph: Subgraph, functions: Mapping[str, LayerFunction]) -> None:
        self._subgraph = subgraph
        self._functions = functions
        self._last_user = {tensor: layer for layer in subgraph.layers for tensor in layer.inputs}
        self._constants = {x: x.data for x in self._last_user if x.is_constant}
        self._sized = subgraph.layers
        self._is_interrupted = False

    def resize(self, values: Values) -> None:
        self._sized = Substitution.at(values)(self._subgraph.layers)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._is_interrupted = False
        for _ in self._steps(inputs, outputs):
            if self._is_interrupted:
                return

    def interrupt(self) -> None:
        self._is_interrupted = True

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
        for layer, sized in zip(self._subgraph.layers, self._sized):
            arrays = [values[x] if x in values else self._constants[x] for x in layer.inputs]
            result = self._functions[layer.type](sized, *arrays)
            for tensor, array in zip(layer.outputs, _checked(sized, result)):
                values[tensor] = array
                if tensor in targets:
                    targets[tensor][...] = array
            for tensor in layer.inputs:
                if self._last_user[tensor] is layer:
                    values.pop(tensor, None)
            yield layer


class _SharedWorkload(_FunctionWorkload):
    def clone(self) -> Workload:
        return copy.copy(self)


def _checked(layer: Layer, result: Array | tuple[Array, ...]) -> list[Array]:
    arrays = list(map(np.asarray, result if isinstance(result, tuple) else (result,)))
    found = [(array.dtype, array.shape) for array in arrays]
    if found != [(tensor.dtype, tensor.shape) for tensor in layer.outputs]:
        raise RuntimeException(
            f"the function of {layer} gave {', '.join(f'{d}{list(s)}' for d, s in found)} "
            f"for {', '.join(str(tensor.info) for tensor in layer.outputs)}"
        )
    return arrays
