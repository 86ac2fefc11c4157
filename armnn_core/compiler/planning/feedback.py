"""Turns the inputs that `state=` names into variables.

Where an output is its input with more positions after it, the session appends to a cache instead of
copying it on every run. The graph then reads a buffer with spare capacity, and gives only the new
positions.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ... import layers
from ...graph.sizes import computed, is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, with_size
from ...runtime.cache_stacks import capacity_for
from ...runtime.executable import Appending, Variable
from ..passes.dead_layers import remove_dead_layers
from .signature import Signature, shown


class _Cache(NamedTuple):
    buffer: Tensor
    contents: Layer
    """It gives the tensor that the buffer stands for."""
    joining: Layer
    """The layer of the file that appends to it."""


def with_feedback(
    signature: Signature, graph: Subgraph, state: Mapping[str, str]
) -> tuple[Signature, Subgraph]:
    """The graph with its inputs and outputs in the order that an executable has."""
    sources = dict(zip(signature.inputs, graph.inputs))
    results = dict(zip(signature.outputs, graph.outputs))
    declared = graph.inputs[len(sources) :], graph.outputs[len(results) :]
    caches: dict[Tensor, _Cache] = {}
    lengths: dict[Tensor, int] = {}
    groups: dict[int, int] = {}
    variables, currents, nexts = [], [], []
    for name, output in state.items():
        x, new, appending = sources.pop(name), results.pop(output), None
        joining, info = graph.producer(new), shown(x.info)
        if joining and (axis := _growing_axis(x, joining)) is not None:
            new, *ragged = joining.inputs[1:]
            group = groups.setdefault(new.shape[1 if ragged else axis], len(groups))
            position = lengths.setdefault(ragged[0], len(lengths)) if ragged else None
            appending, rank = Appending(axis, position, group), x.info.rank
            shape = with_size(x.shape, axis, computed(capacity_for, x.shape[axis]))
            buffer = Tensor(x.name, x.info.with_shape(shape))
            whole = layers.StridedSlice((0,) * rank, x.shape, (1,) * rank)
            caches[x] = _Cache(buffer, Layer(x.name, whole, (buffer,), (x,)), joining)
        variables.append(Variable(name, info, appending=appending))
        currents.append(caches[x].buffer if x in caches else x)
        nexts.append(new)
    steps = [cache.contents for cache in caches.values()]
    steps += [_reading_buffers(graph, layer, caches) for layer in graph.layers]
    inputs = (*sources.values(), *currents, *declared[0])
    outputs = (*results.values(), *lengths, *nexts, *declared[1])
    variables += [x._replace(name=x.name + "'" * (x.name in state)) for x in signature.variables]
    signature = replace(
        signature,
        inputs={name: signature.inputs[name] for name in sources},
        outputs={name: signature.outputs[name] for name in results},
        variables=tuple(variables),
    )
    return signature, remove_dead_layers(Subgraph(tuple(steps), inputs, outputs))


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
    grows = all(
        _appends(graph, caches[x], new) for x, new in zip((keys, values), layer.inputs[1:3])
    )
    whole = layer.descriptor.past == keys.shape[2]
    return Layer(
        layer.name, replace(layer.descriptor, past_is_state=grows and whole), inputs, layer.outputs
    )


def _appends(graph: Subgraph, cache: _Cache, new: Tensor) -> bool:
    """Whether what is appended to the cache is `new`, with its heads first or not."""
    added = cache.joining.inputs[1]
    swap = graph.producer(added)
    swaps_heads = swap and swap.descriptor == layers.Permute((0, 2, 1, 3))
    return added is new or bool(swap and swaps_heads and swap.inputs[0] is new)
