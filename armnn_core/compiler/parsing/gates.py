"""Reads the float32 arithmetic of a loop's body as formulas and as weighted sums.

Each tensor counts as a matrix with a row for each sequence of the batch, whatever axes of size 1
an exporter gives it on the way.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Tensor

Pattern: TypeAlias = "str | int | tuple[Any, ...]"
"""A name for any tensor, the number that a constant holds, or (operation, *operands).

An operation is a layer type or an activation's function. ("as", name, pattern) names a part.
"""
Names: TypeAlias = dict[str, Tensor]

# A value that is added as it is needs an identity matrix, whose cost grows with the square.
_WIDEST_IDENTITY = 2048


class NoMatch(Exception):
    """The body is not what it was taken for."""


@dataclass(frozen=True)
class WeightedSum:
    """`bias + sum(x @ weights[x].T for x in weights)`."""

    weights: dict[Tensor, Array]
    bias: Array

    def __add__(self, other: WeightedSum) -> WeightedSum:
        both = {x: w + self.weights[x] for x, w in other.weights.items() if x in self.weights}
        return WeightedSum(self.weights | other.weights | both, self.bias + other.bias)

    def __neg__(self) -> WeightedSum:
        return WeightedSum({x: -w for x, w in self.weights.items()}, -self.bias)

    def part(self, start: int, count: int) -> WeightedSum:
        rows = slice(start, start + count)
        return WeightedSum({x: w[rows] for x, w in self.weights.items()}, self.bias[rows])

    def weights_of(self, x: Tensor) -> Array:
        zeros = np.broadcast_to(np.float32(0), (len(self.bias), x.shape[-1]))
        return self.weights.get(x, zeros)


class Arithmetic:
    """The layers of `body`, on matrices of `rows` rows."""

    def __init__(self, body: Subgraph, rows: int) -> None:
        self._body, self.rows = body, rows
        self._sums: dict[Tensor, WeightedSum] = {}

    def origin(self, x: Tensor) -> Tensor:
        """The same matrix before any reshapes."""
        while (layer := self._body.producer(x)) and layer.type == "Reshape":
            if layer.inputs[0].shape[-1:] != x.shape[-1:]:
                break
            x = layer.inputs[0]
        return x

    def is_matrix(self, x: Tensor) -> bool:
        width = x.shape[-1] if x.shape else None
        return x.dtype == np.float32 and type(width) is int and x.info.size == self.rows * width

    def matches(self, pattern: Pattern, x: Tensor, names: Names) -> Iterator[Names]:
        """Each way in which `x` is `pattern`, with `names` extended by it. Nothing broadcasts."""
        x = self.origin(x)
        if isinstance(pattern, int):
            if x.data is not None and (x.data == pattern).all():
                yield names
        elif not self.is_matrix(x):
            return
        elif isinstance(pattern, str):
            if names.get(pattern, x) is x:
                yield {**names, pattern: x}
        elif pattern[0] == "as":
            for found in self.matches(pattern[1], x, names):
                yield from self.matches(pattern[2], x, found)
        elif (layer := self._body.producer(x)) and _operation(layer) == pattern[0]:
            if any(y.shape[-1:] != x.shape[-1:] for y in layer.inputs if not y.is_constant):
                return
            commutes = layer.type in ("Addition", "Multiplication")
            for first, *others in [layer.inputs, layer.inputs[::-1]][: 1 + commutes]:
                for found in self.matches(pattern[1], first, names):
                    yield from self.matches(pattern[2], others[0], found) if others else [found]

    def weighted_sum(self, x: Tensor) -> WeightedSum:
        """Of the tensors that are no such sum themselves."""
        if (x := self.origin(x)) not in self._sums:
            if not self.is_matrix(x) or x.is_constant:
                raise NoMatch
            self._sums[x] = self._sum_of(x, self._body.producer(x)) or _identity(x)
        return self._sums[x]

    def _sum_of(self, x: Tensor, layer: Layer | None) -> WeightedSum | None:
        width, last = x.shape[-1], x.info.rank - 1
        match layer and layer.type, layer:
            case "Addition", Layer(inputs=(a, b)):
                return self._term(a, width) + self._term(b, width)
            case "FullyConnected", Layer(inputs=(a, weights, *bias)):
                product = self._product(a, _values(weights))
                return product + self._term(bias[0], width) if bias else product
            case "BatchMatMul", Layer(inputs=(a, b), descriptor=options) if b.info.rank == 2:
                return self._product(a, _values(b) if options.transpose_b else _values(b).T)
            case "Splitter", Layer(inputs=(a,), descriptor=cut, outputs=parts) if cut.axis == last:
                return self.weighted_sum(a).part(sum(cut.sizes[: parts.index(x)]), width)
            case "StridedSlice", Layer(inputs=(a,), descriptor=cut):
                is_plain = set(cut.strides) == {1} and type(cut.begin[-1]) is int
                if is_plain and a.shape[:-1] == x.shape[:-1] and set(cut.begin[:-1]) <= {0}:
                    return self.weighted_sum(a).part(cut.begin[-1], width)
        return None

    def _term(self, x: Tensor, width: int) -> WeightedSum:
        if x.is_constant and x.info.size in (1, width) and x.shape[-1:] in ((), (x.info.size,)):
            return WeightedSum({}, np.broadcast_to(_values(x).ravel(), width))
        if x.shape[-1:] != (width,):
            raise NoMatch
        return self.weighted_sum(x)

    def _product(self, x: Tensor, weights: Array) -> WeightedSum:
        """The columns of `weights` are dealt out to the parts, if `x` is a concatenation."""
        total = WeightedSum({}, np.zeros(len(weights), np.float32))
        layer = self._body.producer(x := self.origin(x))
        is_joined = layer and layer.type == "Merger" and layer.descriptor.axis == x.info.rank - 1
        for part in map(self.origin, layer.inputs if layer and is_joined else [x]):
            if not self.is_matrix(part):
                raise NoMatch
            own, weights = np.split(weights, [part.shape[-1]], axis=1)
            total += WeightedSum({part: own}, np.zeros_like(total.bias))
        return total


def _operation(layer: Layer) -> str:
    return layer.descriptor.function if layer.type == "Activation" else layer.type


def _values(x: Tensor) -> Array:
    if x.dtype != np.float32 or x.data is None:
        raise NoMatch
    return x.data


def _identity(x: Tensor) -> WeightedSum:
    if (width := x.shape[-1]) > _WIDEST_IDENTITY:
        raise NoMatch
    return WeightedSum({x: np.eye(width, dtype=np.float32)}, np.zeros(width, np.float32))
