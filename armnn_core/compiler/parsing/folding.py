"""A Network for parsers, which computes at once whatever depends on constants and sizes alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ... import layers
from ...backend import FunctionBackend
from ...backend.sharing import derived_constant
from ...graph.containers import Assembly
from ...graph.expressions import LARGEST_SYMBOL, Bounds, Expression
from ...graph.limits import Limits
from ...graph.network import Network, State
from ...graph.scope import DependsOnData, Scope, settled
from ...graph.sizes import bounds as bounds_of
from ...graph.sizes import is_open, minimum, select
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import Substitution, open_sizes, symbols_in
from ...graph.tensor import STRING, Array, Shape, Tensor, TensorInfo, constant
from ...layers.control import ReadSizes, Require, Sizes, Table
from ..sources.source import ValuesNeeded
from .size_arithmetic import MAX_ELEMENTS, apply_to_sizes, as_sizes

if TYPE_CHECKING:
    from ...layers.selection import Selecting

# An input that decides a shape becomes part of a program's key, so it must be small.
_MAX_DECIDING_ELEMENTS = 1024
# A layer that selects has room for all that it might find, unless that takes more than this.
_MAX_SPARE_BYTES = 2**25
_USUAL_ROWS = 2**16


class Alternative(NamedTuple):
    """A StandIn layer that a backend may take instead of the layers that give its outputs."""

    stand_in: Layer
    fault: Exception | None = None
    """Why there are no other layers."""


class FoldingNetwork(Network):
    """`add` keeps no layer if its inputs are all constants, or small tensors of sizes.

    `reference` is CpuRef, which computes them. `values` are the arrays of those inputs that
    `value_of` has asked for.
    """

    def __init__(
        self,
        reference: FunctionBackend,
        values: Mapping[str, Array],
        scope: Scope,
        *,
        limits: Limits | None = None,
    ) -> None:
        super().__init__(limits=limits)
        self.scope = scope
        self.aliases: dict[str, str] = {}
        self.assemblies: dict[str, Assembly] = {}
        """For the outputs that are more than their tensor."""
        self.alternatives: list[Alternative] = []
        self._functions = cast(Mapping[str, Callable[..., Sequence[Array]]], reference.functions)
        self._values = values
        self._known: dict[Tensor, Array] = {}
        self._sizes: dict[Tensor, Array] = {}
        self._size_tensors: dict[Sizes | Table, Tensor] = {}

    def sizes(self, elements: ArrayLike | Shape, dtype: DTypeLike, name: str = "") -> Tensor:
        """A tensor of sizes, such as a shape. It is a constant unless some are open."""
        array = np.array(elements, object)
        if not is_open(*array.flat):
            return constant(array.astype(dtype), name=name)
        descriptor = Sizes(tuple(array.flat), TensorInfo(array.shape, dtype))
        self._sizes[tensor := self._from_sizes(descriptor, name or "sizes")] = array
        return tensor

    def table(
        self, function: Callable[..., Array], *arguments: Hashable, info: TensorInfo, name: str
    ) -> Tensor:
        """`function(*arguments)`, of a module's function. It is a constant unless some are open."""
        self.limits.check_tensor(name, info)
        if is_open(*arguments):
            return self._from_sizes(Table(function, arguments, info), name)
        return constant(np.asarray(function(*arguments), info.dtype), name=name)

    def _from_sizes(self, descriptor: Sizes | Table, name: str) -> Tensor:
        if descriptor not in self._size_tensors:
            self._size_tensors[descriptor] = tensor = Tensor(name, descriptor.info)
            self._add_checks()
            super()._append(Layer(name, descriptor, (), (tensor,)))
        return self._size_tensors[descriptor]

    def blank_state(self, name: str, info: TensorInfo) -> Tensor:
        """State that starts as real zeros, and does so again whenever its open sizes change."""
        self.limits.check_tensor(name, info)
        if not is_open(*info.shape):
            zeros = np.broadcast_to(info.quantize(0), info.shape)
            return self.state(name, zeros, quantization=info.quantization)
        tensor = self._source(name, info)
        self.states[name] = State(tensor, info.quantize(0), tensor)
        return tensor

    def known_sizes(self, tensor: Tensor) -> Array | None:
        """The elements of a constant, or of a tensor of sizes as an array of objects."""
        return tensor.data if tensor.is_constant else self._sizes.get(tensor)

    def read_sizes(
        self, tensor: Tensor, purpose: str, bounds: Bounds = (0, LARGEST_SYMBOL)
    ) -> Array:
        """The elements of an integer tensor as sizes: new symbols, if only a run can tell them.

        A run that finds one outside `bounds` fails, and names the `purpose`.
        """
        if (known := self.known_sizes(tensor)) is not None:
            return as_sizes(known)
        sources = self.small_sources(tensor)
        if sources and self.has_values(sources):
            return as_sizes(self.value_of(tensor, purpose))
        shape = tuple(map(int, tensor.shape))
        self.limits.check("max_layers", count := math.prod(shape), f"the length of {purpose}")
        layer = self.producer(tensor)
        if layer and _rearranges(layer) and count <= MAX_ELEMENTS:
            # A shape is often a few sizes from data among known ones, and those must stay known.
            parts = [self.read_sizes(x, purpose, bounds) for x in layer.inputs]
            joined = np.concatenate(parts, layer.descriptor.axis) if parts[1:] else parts[0]
            self._sizes[tensor] = joined.reshape(shape)
            return self._sizes[tensor]
        if tensor.dtype.kind == "f":
            symbols = [
                self.scope.symbol(tensor.name, typical=1, bounds=bounds) for _ in range(count)
            ]
        else:
            limits = np.iinfo(np.uint8 if tensor.dtype == bool else tensor.dtype)
            bounds = max(bounds[0], limits.min), min(bounds[1], limits.max)
            symbols = [self.scope.symbol(tensor.name, bounds=bounds) for _ in range(count)]
        if sources:
            self.scope.origins.update(dict.fromkeys(symbols, tuple(x.name for x in sources)))
        self.add_many(ReadSizes(frozenset(enumerate(symbols)), purpose), tensor, name=tensor.name)
        self._sizes[tensor] = np.array(symbols, object).reshape(shape)
        return self._sizes[tensor]

    def small_sources(self, tensor: Tensor) -> list[Tensor]:
        """The inputs that `tensor` is computed from, if they and all on the way are small."""
        seen, pending, sources = {tensor}, [tensor], []
        while pending:
            x = pending.pop()
            layer = self.producer(x)
            if x.is_constant or (layer and isinstance(layer.descriptor, Sizes)):
                from_data = [symbol for symbol in symbols_in(layer) if symbol.sample is None]
                if not all(symbol in self.scope.origins for symbol in from_data):
                    return []
                names = {name for symbol in from_data for name in self.scope.origins[symbol]}
                sources += [self.inputs[name] for name in sorted(names)]
                continue
            if is_open(x.info.size) or x.info.size > _MAX_DECIDING_ELEMENTS or x.dtype == STRING:
                return []
            if layer and layer.type in self._functions:
                pending += [source for source in layer.inputs if source not in seen]
                seen.update(layer.inputs)
            elif self.inputs.get(x.name) is x:
                sources.append(x)
            else:
                return []
        return list(dict.fromkeys(sources))

    def has(self, tensor: Tensor) -> bool:
        """Whether layers may read `tensor` here: it is not one of a body that has ended."""
        return tensor.is_constant or tensor in self._producers

    def has_values(self, inputs: Sequence[Tensor]) -> bool:
        """Whether this program is one for given values of these inputs."""
        return all(x.name in self._values for x in inputs)

    def add_counted(self, descriptor: Selecting, *inputs: Tensor, name: str) -> list[Tensor]:
        """The outputs of a layer that counts what it finds, cut to those rows, less the count."""
        worst = self._make(descriptor, inputs, name, None, None).outputs[0].info
        bounds = 0, min(bounds_of(worst.shape[0])[1], LARGEST_SYMBOL)

        def counted(descriptor: Selecting) -> tuple[list[Tensor], int]:
            *outputs, total = self.add_many(descriptor, *inputs, name=name)
            return outputs, self.read_sizes(total, f'the count of "{name}"', bounds).item()

        if isinstance(descriptor, layers.Unique):
            (firsts, inverse, counts), count = counted(descriptor)
            return [self._rows(firsts, count, name), inverse, self._rows(counts, count, name)]
        if settled(worst.nbytes <= _MAX_SPARE_BYTES) is True:
            (rows,), count = counted(descriptor)
            return [self._rows(rows, count, name)]
        if isinstance(descriptor, layers.NonZero):  # Counting first costs little.
            count = counted(layers.NonZero(room=0))[1]
            return [self.add_many(layers.NonZero(room=count), *inputs, name=name)[0]]
        # Suppression is slow, so it runs a second time only if the usual room was too small.
        assert isinstance(descriptor, layers.NonMaxSuppression)
        (first,), count = counted(replace(descriptor, room=_USUAL_ROWS))
        room = select(count > _USUAL_ROWS, count, 0)
        again = layers.NonMaxSuppression(minimum(descriptor.most, room), room=room)
        parts = self._rows(first, count - room, name), self.add_many(again, *inputs, name=name)[0]
        return [self.add(layers.Merger(axis=0), *parts, name=name)]

    def _rows(self, x: Tensor, count: int, name: str) -> Tensor:
        rank = x.info.rank
        rows = layers.StridedSlice((0,) * rank, (count, *x.shape[1:]), (1,) * rank)
        return self.add(rows, x, name=name)

    def value_of(self, tensor: Tensor, purpose: str) -> Array:
        """The plain values of a tensor that decides `purpose`, such as 'the axes of Squeeze "x"'.

        This pins the open sizes that they depend on.
        """
        if tensor.data is not None:
            return tensor.data
        self.scope.subject = purpose
        steps, sources = self._ancestry(tensor)
        for source in sources:
            if (
                self.inputs.get(source.name) is not source
                or source.dtype == STRING
                or source.info.size > _MAX_DECIDING_ELEMENTS
            ):
                raise DependsOnData(
                    f'{purpose} depends on the data in "{source.name}", which is not supported'
                )
        if missing := [source.name for source in sources if source.name not in self._values]:
            raise ValuesNeeded(missing)
        self._known.update({source: self._values[source.name] for source in sources})
        pinned = Substitution(self.scope.pin)
        for layer in steps:
            arrays = [x.data if x.is_constant else self._known[x] for x in layer.inputs]
            if isinstance(sizes := pinned(layer).descriptor, Sizes):
                results: Sequence[Array] = [
                    np.array(sizes.elements, sizes.info.dtype).reshape(sizes.info.shape)
                ]
            elif isinstance(sizes, Table):
                results = [np.asarray(sizes.function(*sizes.arguments), sizes.info.dtype)]
            elif layer.type in self._functions:
                results = self._functions[layer.type](pinned(layer), *arrays)
            else:
                raise DependsOnData(f"{purpose} depends on {layer}, which is not supported")
            self._known.update(zip(layer.outputs, results))
        return self._known[tensor]

    def body(self, infos: Sequence[TensorInfo], lower: Callable[..., Sequence[Tensor]]) -> Subgraph:
        """The layers that `lower(*inputs)` adds, as a graph whose captures come last."""
        self._add_checks()
        outer = self.layers, self._producers, self._sizes, self._size_tensors
        self.layers, self._producers, self._size_tensors = [], dict(self._producers), {}
        self._sizes, known = dict(self._sizes), len(self.alternatives)
        # What a body requires of sizes is checked only when it runs.
        validated = self._inferred, self._within_limits
        self._inferred, self._within_limits = dict(self._inferred), set(self._within_limits)
        try:
            with self.scope.conditionally():
                inputs = [self._source("body input", info) for info in infos]
                outputs = tuple(lower(*inputs))
                for tensor in outputs:
                    self._require_known(tensor, "a body")
                self._add_checks()
                used = [*(x for layer in self.layers for x in layer.inputs), *outputs]
                captures = dict.fromkeys(x for x in used if x in outer[1])
                body = Subgraph(tuple(self.layers), (*inputs, *captures), outputs)
                # The inputs are matched with what is outside, so they keep their spelling.
                return self._simplification(kept=body.inputs, since=known)(body)
        finally:
            self.layers, self._producers, self._sizes, self._size_tensors = outer
            self._inferred, self._within_limits = validated

    def finish(self, aliases: Mapping[str, str]) -> None:
        """Keep the inputs' other names, and spell alike the sizes that are required to be equal."""
        self.aliases = dict(aliases)
        self._add_checks()
        if not self.scope.assumptions.simpler:
            return
        simple = self._simplification()
        self.layers = list(map(simple, self.layers))
        self.inputs = {name: simple(x) for name, x in self.inputs.items()}
        self.outputs = {name: simple(x) for name, x in self.outputs.items()}
        for name, state in self.states.items():
            self.states[name] = State(simple(state.tensor), state.initial, simple(state.update))
        self._producers = {simple(x): simple(layer) for x, layer in self._producers.items()}

    def _simplification(self, kept: Sequence[Tensor] = (), since: int = 0) -> Substitution:
        """It has been applied to the alternatives from `since` on."""
        simpler = self.scope.assumptions.simpler

        def simplest(size: Any) -> Any:
            while size in simpler:
                size = simpler[size]
            return size

        simple, recent = Substitution(simplest, kept), self.alternatives[since:]
        self.alternatives[since:] = [Alternative(simple(layer), fault) for layer, fault in recent]
        return simple

    def _ancestry(self, tensor: Tensor) -> tuple[list[Layer], list[Tensor]]:
        """The layers, in order, and the inputs that `tensor` needs beyond known values."""
        steps: dict[Layer, None] = {}
        sources: dict[Tensor, None] = {}

        def is_settled(x: Tensor) -> bool:
            return x.is_constant or x in self._known or x in sources or self.producer(x) in steps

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
                steps[producer] = None
        return list(steps), list(sources)

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        if layer.type in self._functions and (folded := self._folded(layer)) is not None:
            return folded
        outputs = super()._append(self._stretched(layer))
        self._add_checks(layer)
        return outputs

    def _folded(self, layer: Layer) -> tuple[Tensor, ...] | None:
        for x in layer.inputs:
            if not x.is_constant and x not in self._sizes:
                return None
        if any(True for _ in open_sizes([layer])):
            return None
        largest = max((x.info.nbytes for x in layer.inputs), default=0)
        for tensor in layer.outputs:
            if not 0 < tensor.info.nbytes <= largest:  # Weights of any size may be rearranged.
                self._check_limits(tensor.name, tensor.info)
        function = self._functions[layer.type]
        if all(x.is_constant for x in layer.inputs):
            results = functools.cache(lambda: function(layer, *(x.data for x in layer.inputs)))
            key = (layer.descriptor, *(x.info for x in layer.inputs + layer.outputs))
            return tuple(
                derived_constant(
                    lambda i=i: results()[i],  # type: ignore[misc]
                    *layer.inputs,
                    key=(i, key),
                    info=x.info,
                    name=x.name,
                )
                for i, x in enumerate(layer.outputs)
            )
        if any(
            x.info.size > MAX_ELEMENTS or x.dtype == STRING for x in layer.inputs + layer.outputs
        ):
            return None
        arrays = [cast(Array, self.known_sizes(x)) for x in layer.inputs]
        if (sizes := apply_to_sizes(layer, arrays, function)) is None:
            return None
        return tuple(self.sizes(array, x.dtype, x.name) for array, x in zip(sizes, layer.outputs))

    def _stretched(self, layer: Layer) -> Layer:
        """A broadcast that may or may not happen becomes a BroadcastTo, the one layer that knows.

        So in any other layer, an operand's size is either always 1 or always that of the output.
        """
        if not isinstance(layer.descriptor, (layers.Elementwise, layers.BatchMatMul)):
            return layer
        if len(layer.inputs) == 1:
            return layer
        own = 2 if layer.type == "BatchMatMul" else 0  # The last axes, which do not broadcast.
        inputs = list(layer.inputs)
        for position, x in enumerate(inputs):
            if x.is_constant or x.shape == layer.output.shape:
                continue
            shape = list(x.shape)
            for axis in range(-x.info.rank, -own):
                size, wanted = shape[axis], layer.output.shape[axis]
                if isinstance(size, Expression) and not self.scope.knows_equal(size, wanted):
                    shape[axis] = wanted
            if tuple(shape) != x.shape:
                inputs[position] = self.add(layers.BroadcastTo(tuple(shape)), x, name=layer.name)
        unchanged = all(a is b for a, b in zip(inputs, layer.inputs))
        return (
            layer
            if unchanged
            else Layer(layer.name, layer.descriptor, tuple(inputs), layer.outputs)
        )

    def _add_checks(self, layer: Layer | None = None) -> None:
        """What has been required of sizes that only a run can tell."""
        checks = self.scope.assumptions.checks
        for indicator, problem in checks:
            descriptor = Require(
                (cast(int, indicator),), (f"{layer}: {problem}" if layer else problem,)
            )
            self.layers.append(Layer("check", descriptor, (), ()))
        checks.clear()


def _rearranges(layer: Layer) -> bool:
    """Whether its output has all the elements of its inputs, in their order and unchanged."""
    if layer.type == "Cast":
        source, target = layer.inputs[0].dtype, layer.output.dtype
        return source.kind == target.kind and np.can_cast(source, target)
    return layer.type in ("Reshape", "Merger")
