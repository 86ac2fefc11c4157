"""Lets a session append to a cache that is its state, instead of copying it on every run.

The graph then reads a buffer with spare capacity, and gives only the new positions.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ... import layers
from ...graph.signature import Appending, Signature, capacity_for
from ...graph.sizes import computed, is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from ...layers.descriptor import with_size
from .dead_layers import remove_dead_layers


class _Cache(NamedTuple):
    buffer: Tensor
    contents: Layer
    """It gives the tensor that the buffer stands for."""


def append_in_place(
    signature: Signature, graph: Subgraph, state: Mapping[str, str]
) -> tuple[Signature, Subgraph]:
    """For each input of `state` whose output is that input with more positions after it."""
    sources = dict(zip(signature.inputs, graph.inputs))
    results = dict(zip(signature.outputs, graph.outputs))
    caches: dict[Tensor, _Cache] = {}
    appended: dict[str, Appending] = {}
    extra: dict[Tensor, int] = {}
    for name, output in state.items():
        x, joining = sources[name], graph.producer(results[output])
        if joining is None or (axis := _growing_axis(x, joining)) is None:
            continue
        results[output], *lengths = joining.inputs[1:]
        position = extra.setdefault(lengths[0], len(extra)) if lengths else None
        appended[name] = Appending(axis, position, results[output].shape[1 if lengths else axis])
        shape = with_size(x.shape, axis, computed(capacity_for, x.shape[axis]))
        buffer, rank = Tensor(x.name, x.info.with_shape(shape)), x.info.rank
        whole = layers.StridedSlice((0,) * rank, x.shape, (1,) * rank)
        caches[x] = _Cache(buffer, Layer(x.name, whole, (buffer,), (x,)))
    inputs = [caches[x].buffer if x in caches else x for x in graph.inputs]
    outputs = [*results.values(), *extra, *graph.outputs[len(results) :]]
    steps = [*(cache.contents for cache in caches.values())]
    steps += [_reading_buffers(graph, layer, caches) for layer in graph.layers]
    graph = remove_dead_layers(Subgraph(tuple(steps), tuple(inputs), tuple(outputs)))
    return replace(signature, appended=appended), graph


def _growing_axis(x: Tensor, joining: Layer) -> int | None:
    if joining.inputs[:1] != (x,):
        return None
    if joining.type == "Merger" and len(joining.inputs) == 2:
        axis = joining.descriptor.axis
        return axis if is_open(x.shape[axis]) else None
    grows = joining.type == "AppendToCache" and is_open(x.shape[2])
    return (
        2 if grows and joining.descriptor.size == x.shape[2] + joining.inputs[1].shape[1] else None
    )


def _reading_buffers(graph: Subgraph, layer: Layer, caches: Mapping[Tensor, _Cache]) -> Layer:
    if layer.type != "Attention" or layer.descriptor.past is None:
        return layer
    keys, values = layer.inputs[3:5]
    if not all(x in caches and caches[x].buffer.shape[2] != x.shape[2] for x in (keys, values)):
        return layer
    inputs = (*layer.inputs[:3], caches[keys].buffer, caches[values].buffer, *layer.inputs[5:])
    grows = all(_appends(graph, *pair) for pair in zip((keys, values), layer.inputs[1:3]))
    whole = layer.descriptor.past == keys.shape[2]
    return Layer(
        layer.name, replace(layer.descriptor, past_is_state=grows and whole), inputs, layer.outputs
    )


def _appends(graph: Subgraph, past: Tensor, new: Tensor) -> bool:
    """Whether all that is appended to `past` is `new`, with its heads first or not."""
    added = [
        x.inputs[1]
        for x in graph.users(past)
        if graph.is_output(x.output) and x.type != "Attention"
    ]
    swaps = [graph.producer(x) for x in added]
    return all(
        x is new
        or (swap and swap.descriptor == layers.Permute((0, 2, 1, 3)) and swap.inputs[0] is new)
        for x, swap in zip(added, swaps)
    )
