"""The parts of a transformer, spelled out in the layers of API 1.0."""

import math

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.sizes import is_open, minimum
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor, with_size
from .real import from_real, to_real

_SWAP = layers.Permute((0, 2, 1, 3))  # Between positions first and heads first.


def rms_normalization(builder: Builder, layer: Layer) -> Tensor:
    (x, gamma), add = (to_real(builder, tensor) for tensor in layer.inputs), builder.add
    energy = add(layers.Mean((-1,), keep_dims=True), add(layers.Square(), x))
    deviation = add(layers.Sqrt(), add(layers.Addition(), energy, layer.descriptor.epsilon))
    result = add(layers.Multiplication(), add(layers.Division(), x, deviation), gamma)
    return from_real(builder, result, layer.output.info)


def rotary_embedding(builder: Builder, layer: Layer) -> Tensor:
    (x, cos, sin), add = (to_real(builder, tensor) for tensor in layer.inputs), builder.add
    width, rest = cos.shape[-1], x.shape[-1] - cos.shape[-1]
    x, *kept = builder.add_many(layers.Splitter((width, rest)), x) if rest != 0 else [x]
    interleaved = layer.descriptor.interleaved
    pairs = add(layers.Reshape((*x.shape[:-1], width // 2, 2)), x) if interleaved else x
    a, b = builder.add_many(layers.Splitter((pairs.shape[-1] // 2,) * 2), pairs)
    turned = add(layers.Merger(), add(layers.Negate(), b), a)
    turned = add(layers.Reshape(x.shape), turned) if interleaved else turned
    terms = add(layers.Multiplication(), x, cos), add(layers.Multiplication(), turned, sin)
    result = add(layers.Addition(), *terms)
    result = add(layers.Merger(), result, *kept) if kept else result
    return from_real(builder, result, layer.output.info)


def attention(builder: Builder, layer: Layer) -> Tensor:
    descriptor, add = layer.descriptor, builder.add
    given = descriptor.named([to_real(builder, tensor) for tensor in layer.inputs])

    def all_positions(past: Tensor | None, new: Tensor) -> Tensor:
        new = new if descriptor.heads_first else add(_SWAP, new)
        if past is None:
            return new
        return add(layers.Merger(axis=2), _first(builder, past, descriptor.past), new)

    keys = all_positions(given.past_keys, given.keys)
    values = all_positions(given.past_values, given.values)
    (batch, count, heads, depth), (_, key_heads, length, _) = given.queries.shape, keys.shape
    grouped = (batch, key_heads, heads // key_heads * count)
    queries = add(layers.Reshape((*grouped, depth)), add(_SWAP, given.queries))
    scores = add(layers.BatchMatMul(transpose_b=True), queries, keys)
    scores = add(layers.Reshape((batch, heads, count, length)), scores)
    scores = add(layers.Multiplication(), scores, descriptor.scale / (descriptor.softcap or 1))
    if descriptor.softcap:
        scores = add(layers.Activation("tanh"), scores)
        scores = add(layers.Multiplication(), scores, descriptor.softcap)
    if given.kept:
        scores = add(layers.Select(), given.kept, scores, 0)
    if given.mask:
        scores = add(layers.Addition(), scores, given.mask)
    if visible := _visible(builder, descriptor, given.lengths, count, length):
        scores = add(layers.Select(), visible, scores, -math.inf)
    shares = add(layers.Softmax(), scores)
    if descriptor.guard == "all":
        shares = add(layers.Select(), add(layers.NotEqual(), shares, shares), 0, shares)
    elif descriptor.guard == "empty" and (given.mask or visible):
        peaks = add(layers.Reduce("max", (3,), keep_dims=True), scores)
        shares = add(layers.Select(), add(layers.Equal(), peaks, -math.inf), 0, shares)
    result = add(layers.BatchMatMul(), add(layers.Reshape((*grouped, length)), shares), values)
    result = add(_SWAP, add(layers.Reshape((batch, heads, count, values.shape[3])), result))
    return from_real(builder, result, layer.output.info)


def _visible(
    builder: Builder, descriptor: layers.Attention, lengths: Tensor | None, count: int, length: int
) -> Tensor | None:
    """Which keys each query sees, to broadcast against [B, H, S, all keys]."""
    if not descriptor.causal and lengths is None:
        return None
    add, past = builder.add, 0 if descriptor.past is None else descriptor.past
    slots, first_new = _positions(builder, length, 3), _number(builder, past)
    valid = first_new if lengths is None else _clamped(builder, lengths, first_new)
    is_new = add(layers.GreaterEqual(), slots, first_new)
    visible = add(layers.Or(), is_new, add(layers.Less(), slots, valid))
    if descriptor.causal:
        moved = add(layers.Addition(), slots, add(layers.Subtraction(), valid, first_new))
        own = add(layers.Addition(), _positions(builder, count, 2), valid)
        age = add(layers.Subtraction(), own, add(layers.Select(), is_new, moved, slots))
        visible = add(layers.And(), visible, add(layers.GreaterEqual(), age, 0))
        if descriptor.window:
            visible = add(layers.And(), visible, add(layers.Less(), age, descriptor.window))
    return visible


def append_to_cache(builder: Builder, layer: Layer) -> Tensor:
    """Each position picks from the cache, the new positions and one of zeros."""
    (cache, new, lengths), size, add = layer.inputs, layer.descriptor.size, builder.add
    past, count = cache.shape[2], new.shape[1]
    joined = add(layers.Merger(axis=2), cache, add(_SWAP, new))
    joined = add(layers.Pad(((0, 0), (0, 0), (0, 1), (0, 0))), joined)
    valid = _clamped(builder, lengths, _number(builder, minimum(past, size - count)))
    slots = _positions(builder, size, 3)
    beyond = add(layers.Minimum(), add(layers.Subtraction(), slots, valid), _number(builder, count))
    beyond = add(layers.Addition(), beyond, _number(builder, past))
    picks = add(layers.Select(), add(layers.Less(), slots, valid), slots, beyond)
    picks = add(layers.Reshape((cache.shape[0], size)), picks)
    return add(layers.Gather(axis=2, batch_dims=1), joined, picks)


def _first(builder: Builder, x: Tensor, count: int) -> Tensor:
    if x.shape[2] == count:
        return x
    return builder.add(layers.StridedSlice((0,) * 4, with_size(x.shape, 2, count), (1,) * 4), x)


def _clamped(builder: Builder, lengths: Tensor, most: Tensor) -> Tensor:
    lengths = builder.add(layers.Reshape((lengths.shape[0], 1, 1, 1)), lengths)
    return builder.add(layers.Minimum(), builder.add(layers.Maximum(), lengths, 0), most)


def _positions(builder: Builder, count: int, axis: int) -> Tensor:
    """int32 0, 1, 2 and so on, along `axis` of four."""
    shape = with_size((1,) * 4, axis, count)
    if not is_open(count):
        return builder.constant(np.arange(count, dtype=np.int32).reshape(shape))
    ones = builder.add(layers.BroadcastTo(shape), np.int32(1))
    return builder.add(layers.CumulativeSum(axis=axis, exclusive=True), ones)


def _number(builder: Builder, size: int) -> Tensor:
    if not is_open(size):
        return builder.constant(np.int32(size))
    return builder.add(
        layers.Reduce("sum", (0,)), builder.add(layers.BroadcastTo((size,)), np.int32(1))
    )
