"""Moves permutes towards the outputs, until they meet and cancel.

A parser wraps each channels-first operator in two permutes. Most layers between two such
operators work in any order of axes, so `layer(permute(x))` can become `permute(layer(x))`.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ... import layers
from ...backend.sharing import derived_constant
from ...graph.sizes import typical
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Shape, Tensor, is_narrow
from .rewriter import Rewriter, apply_rules, only_for

T = TypeVar("T")

_PER_AXIS_FIELDS = {
    "BroadcastTo": ("shape",),
    "Pad": ("padding",),
    "StridedSlice": ("begin", "shape", "strides"),
}
_ALONG_ONE_AXIS = ("CumulativeSum", "Gather", "LogSoftmax", "Softmax", "Splitter", "WeightedGather")


def cancel_permutes(graph: Subgraph) -> Subgraph:
    if not any(layer.type == "Permute" for layer in graph.layers):
        return graph
    moved = apply_rules(graph, _Mover(graph).move)
    return apply_rules(min(moved, graph, key=_cost), _as_reshape, _into_matrix_product)


def _cost(graph: Subgraph) -> int:
    permutes = (layer for layer in graph.layers if layer.type == "Permute")
    return sum(
        typical(p.output.info.nbytes)
        for p in permutes
        if _moves(p.inputs[0].shape, p.descriptor.order)
    )


def _moves(shape: Shape, order: Shape) -> bool:
    """Whether a permute changes the order of the elements, and not only of axes of size 1."""
    long_axes = [axis for axis in order if shape[axis] != 1]
    return long_axes != sorted(long_axes)


def _inverse(order: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _arranged(values: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    return tuple(values[axis] for axis in order)


def _rearranged(x: Tensor, shape: Shape, function: Callable[..., Array], argument: Shape) -> Tensor:
    info, key = x.info.with_shape(shape), (function, argument)
    return derived_constant(lambda: function(x.data, argument), x, key=key, info=info, name=x.name)


@only_for("Permute")
def _as_reshape(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if _moves(layer.inputs[0].shape, layer.descriptor.order):
        return None
    return rewriter.add(layers.Reshape(layer.output.shape), layer.inputs[0])


@only_for("BatchMatMul")
def _into_matrix_product(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not (permute := rewriter.producer(layer.inputs[1], "Permute")):
        return None
    last = permute.output.info.rank - 1
    if permute.descriptor.order != (*range(last - 1), last, last - 1):
        return None
    product = layers.BatchMatMul(transpose_b=not layer.descriptor.transpose_b)
    return rewriter.add_like(layer, product, layer.inputs[0], permute.inputs[0])


def _ignores_order(layer: Layer) -> bool:
    """Whether the layer does the same for any order of the axes of all its inputs."""
    if layer.type == "Bitcast":
        x, y = layer.inputs[0], layer.output
        return x.shape == y.shape and not (is_narrow(x.dtype) or is_narrow(y.dtype))
    return isinstance(layer.descriptor, layers.Elementwise | layers.Merger)


class _Mover:
    def __init__(self, graph: Subgraph) -> None:
        self._made: dict[tuple[Tensor, Shape], Tensor] = {}
        # The permute that a tensor will meet further on, if it keeps its rank until then.
        self._ahead: dict[Tensor, Shape] = {}
        for layer in reversed(graph.layers):
            if layer.type == "Permute":
                self._ahead[layer.inputs[0]] = layer.descriptor.order
            elif _ignores_order(layer) or layer.type in (*_ALONG_ONE_AXIS, *_PER_AXIS_FIELDS):
                for order in filter(None, map(self._ahead.get, layer.outputs)):
                    self._ahead.update(
                        {x: order for x in layer.inputs if x.info.rank == len(order)}
                    )

    def move(self, rewriter: Rewriter, layer: Layer) -> Tensor | tuple[Tensor, ...] | None:
        self._rewriter = rewriter
        if layer.type != "Permute" and not any(
            rewriter.producer(x, "Permute") for x in layer.inputs
        ):
            return None
        tensors = layer.inputs + layer.outputs
        if any(
            0 in x.shape or (x.quantization and x.quantization.axis is not None) for x in tensors
        ):
            return None
        if layer.type == "Permute":
            return self._permute(layer.inputs[0], layer.descriptor.order)
        if _ignores_order(layer):
            return self._past_all_inputs(layer)
        if not layer.inputs or not (permute := rewriter.producer(layer.inputs[0], "Permute")):
            return None
        x, order = permute.inputs[0], permute.descriptor.order
        if layer.type == "Reshape":
            return self._past_reshape(layer, x, order)
        if layer.type in ("ArgMinMax", "Mean", "Reduce"):
            return self._past_reduction(layer, x, order)
        return self._past_axis_layer(layer, x, order)

    def _through(self, x: Tensor, order: Shape) -> tuple[Tensor, Shape]:
        """The same permute, of the tensor from before an earlier one."""
        earlier = self._rewriter.producer(x, "Permute")
        return (
            (earlier.inputs[0], _arranged(earlier.descriptor.order, order))
            if earlier
            else (x, order)
        )

    def _permute(self, x: Tensor, order: Shape) -> Tensor:
        if x.is_constant:
            return _rearranged(x, _arranged(x.shape, order), np.transpose, order)
        x, order = self._through(x, order)
        if list(order) == sorted(order):
            return x
        if (x, order) not in self._made:
            self._made[x, order] = self._rewriter.add(layers.Permute(order), x)
        return self._made[x, order]

    def _is_free(self, x: Tensor, order: Shape) -> bool:
        """Whether permuting `x` adds no copy to a run."""
        x, order = self._through(x, order)
        return x.is_constant or not _moves(x.shape, order) or (x, order) in self._made

    def _with_rank(self, x: Tensor, rank: int) -> Tensor:
        shape = (1,) * (rank - x.info.rank) + x.shape
        if x.is_constant:
            return _rearranged(x, shape, np.reshape, shape)
        return x if x.shape == shape else self._rewriter.add(layers.Reshape(shape), x)

    def _past_all_inputs(self, layer: Layer) -> Tensor | None:
        rank = layer.output.info.rank
        found = (self._rewriter.producer(x, "Permute") for x in layer.inputs if x.info.rank == rank)
        leader = max(
            filter(None, found), key=lambda permute: typical(permute.output.info.size), default=None
        )
        if leader is None:
            return None
        order, back = leader.descriptor.order, _inverse(leader.descriptor.order)
        inputs = [self._with_rank(x, rank) for x in layer.inputs]
        if self._ahead.get(layer.output) != back and not all(
            self._is_free(x, back) for x in inputs
        ):
            return None
        inputs = [self._permute(x, back) for x in inputs]
        descriptor = layer.descriptor
        if layer.type == "Merger":
            descriptor = replace(descriptor, axis=order[descriptor.axis])
        elif layer.type == "Bitcast":
            descriptor = layers.Bitcast(layer.output.info.with_shape(inputs[0].shape))
        return self._permute(self._rewriter.add_like(layer, descriptor, *inputs), order)

    def _past_axis_layer(self, layer: Layer, x: Tensor, order: Shape) -> tuple[Tensor, ...] | None:
        descriptor = layer.descriptor
        if layer.type in _PER_AXIS_FIELDS and layer.output.info.rank == len(order):
            fields = _PER_AXIS_FIELDS[layer.type]
            moved = {name: _arranged(getattr(descriptor, name), _inverse(order)) for name in fields}
            descriptor = replace(descriptor, **moved)
        elif layer.type in _ALONG_ONE_AXIS:
            descriptor = replace(descriptor, axis=order[descriptor.axis])
        else:
            return None
        if layer.type == "Gather" and (descriptor.batch_dims or layer.inputs[1].info.rank != 1):
            return None
        if (
            layer.type.endswith("Softmax")
            and layer.descriptor.axis == len(order) - 1 != descriptor.axis
        ):
            return None  # It is fastest along the last axis.
        if layer.type == "Splitter":
            results = self._rewriter.add_many(descriptor, x)
        else:
            results = (self._rewriter.add_like(layer, descriptor, x, *layer.inputs[1:]),)
        return tuple(self._permute(result, order) for result in results)

    def _past_reduction(self, layer: Layer, x: Tensor, order: Shape) -> Tensor:
        descriptor = layer.descriptor
        if layer.type == "ArgMinMax":
            axes: Shape = (order[descriptor.axis],)
            descriptor = replace(descriptor, axis=axes[0])
        else:
            axes = _arranged(order, descriptor.axes)
            descriptor = replace(descriptor, axes=axes)
        if layer.output.info.rank < len(order):
            order = _inverse(_inverse([axis for axis in order if axis not in axes]))
        return self._permute(self._rewriter.add_like(layer, descriptor, x), order)

    def _past_reshape(self, layer: Layer, x: Tensor, order: Shape) -> Tensor | None:
        """A reshape splits and joins axes within groups. Whole groups can be in any order."""
        shape = layer.output.shape
        groups = [
            (_arranged(order, old), new) for old, new in _groups(layer.inputs[0].shape, shape)
        ]
        ahead = self._ahead.get(layer.output)
        groups.sort(key=lambda group: min((a for a in group[0] if x.shape[a] != 1), default=-1))
        if _moves(x.shape, sum((old for old, _ in groups), ())):
            if ahead is None:
                return None
            # Values really move, as in a channel shuffle: move them to where they will be needed.
            groups.sort(key=lambda group: min(map(ahead.index, group[1]), default=-1))
        x = self._permute(x, sum((old for old, _ in groups), ()))
        axes = sum((new for _, new in groups), ())
        return self._permute(
            self._rewriter.add(layers.Reshape(_arranged(shape, axes)), x), _inverse(axes)
        )


def _groups(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The shortest runs of axes that hold the same elements in both shapes."""
    groups = []
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and old[i] == 1:
            stops = i + 1, j + (j < len(new) and new[j] == 1)
        elif j < len(new) and new[j] == 1:
            stops = i, j + 1
        else:
            ends = itertools.product(range(i + 1, len(old) + 1), range(j + 1, len(new) + 1))
            equal = ((m, n) for m, n in ends if math.prod(old[i:m]) == math.prod(new[j:n]))
            stops = next(equal, (len(old), len(new)))  # Open sizes may be spelled differently.
        groups.append((tuple(range(i, stops[0])), tuple(range(j, stops[1]))))
        i, j = stops
    return groups
