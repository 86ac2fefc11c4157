"""GroupQueryAttention, whose cache holds its own number of positions for each sequence."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate, settled

from ..call import Call, Rule
from .heads import scale_of, split_heads
from .rotary import rotated


def _projections(call: Call, query: Value, key: Value | None, value: Value | None) -> list[Value]:
    counts = call.integer("num_heads"), *[call.integer("kv_num_heads")] * 2
    if key and value:
        return [split_heads(call, x, heads) for x, heads in zip((query, key, value), counts)]
    call.require(not key and not value, "it takes both a key and a value, or neither")
    depth = split_heads(call, query, sum(counts)).shape[3]
    parts = query.apply_many(layers.Splitter(tuple(heads * depth for heads in counts), axis=2))
    return [split_heads(call, x, heads) for x, heads in zip(parts, counts)]


def _normalized(call: Call, x: Value, gamma: Value | None, name: str) -> Value:
    epsilon = call.number(name, call.number("qk_norm_epsilon", 1e-6))
    return x.apply(layers.RmsNormalization(epsilon=epsilon), gamma) if gamma else x


def _present_size(call: Call, total: Value, past: int, count: int) -> int:
    """A cache grows by the new positions, unless it was made with room for them."""
    size = call.size_in("total sequence length", total)
    grows = settled(sizes.equal(size, past + count)) is True
    return past + count if grows else sizes.maximum(size, past)


def group_query_attention(
    call: Call,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    last_positions: Value | None = None,
    total: Value | None = None,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    sinks: Value | None = None,
    key_scale: Value | None = None,
    value_scale: Value | None = None,
    query_gamma: Value | None = None,
    key_gamma: Value | None = None,
    counts: Value | None = None,
) -> list[Value]:
    """The rows of a sequence's padding have no defined values, in the output or the cache."""
    if not (last_positions and total):
        raise call.error("it lacks seqlens_k or total_sequence_length")
    call.require(not key_scale and not value_scale, "a quantized cache is not supported")
    for name in "sliding_window_cache", "qk_output":
        call.require(not call.flag(name), f"{name} is not supported")
    queries, keys, values = _projections(call, query, key, value)
    batch, count = queries.shape[:2]
    call.require(sizes.equal(last_positions.size, batch), "seqlens_k must have the batch's size")
    ends = last_positions.reshape(batch).cast(np.int32) + 1
    starts = (ends - (counts.reshape(batch) if counts else call.numbers(count, np.int32))).maximum(
        0
    )
    positions = starts.unsqueeze(1) + call.positions(count).cast(np.int32)
    queries = _normalized(call, queries, query_gamma, "q_norm_epsilon")
    keys = _normalized(call, keys, key_gamma, "k_norm_epsilon")
    if call.flag("do_rotary"):
        if not (cos and sin):
            raise call.error("do_rotary needs cos_cache and sin_cache")
        tables = [x.take(position_ids or positions, 0).unsqueeze(2) for x in (cos, sin)]
        interleaved = call.flag("rotary_interleaved")
        queries, keys = (rotated(x, *tables, interleaved=interleaved) for x in (queries, keys))
    call.require(bool(past_key) == bool(past_value), "it takes both parts of the past, or neither")
    empty = call.full((batch, keys.shape[2], 0, keys.shape[3]), 0, keys.dtype)
    past = past_key or empty, past_value or empty
    call.require_rank(past[0], 4, 4)
    appending = layers.AppendToCache(_present_size(call, total, past[0].shape[2], count))
    present = [old.apply(appending, new, starts) for old, new in zip(past, (keys, values))]
    window = call.integer("local_window_size", -1)
    scale, softcap = scale_of(call, queries), call.number("softcap", 0) or None
    if call.integer("smooth_softmax", 0) == 1:
        sinks = sinks or call.full(queries.shape[2:3], 0, queries.dtype)
    if bias or sinks or not call.flag("causal", True):
        mask = _mask(call, positions, ends, appending.size, bias, queries)
        operands = _with_sinks(present, mask, sinks) if sinks else [*present, mask]
        descriptor = layers.Attention(scale, heads_first=True, masked=True, softcap=softcap)
    else:
        operands = [keys, values, *past, starts] if past_key else [keys, values]
        descriptor = layers.Attention(
            scale,
            past=past_key.shape[2] if past_key else None,
            ragged=bool(past_key),
            causal=True,
            window=window if window > 0 else None,
            softcap=softcap,
        )
    return [queries.apply(descriptor, *operands).flatten(2), *present]


def _mask(
    call: Call, positions: Value, ends: Value, size: int, bias: Value | None, queries: Value
) -> Value:
    """What is added to the scores of all `size` positions of the cache."""
    slots = call.positions(size).cast(np.int32)
    ages = positions.unsqueeze(1).unsqueeze(3) - slots
    visible = ages >= 0 if call.flag("causal", True) else slots < ends.along(0, 4)
    if (window := call.integer("local_window_size", -1)) > 0:
        visible = visible & (ages < window)
    if bias is None:
        return visible.select(queries.like(0), -math.inf)
    call.require_rank(bias, 4, 4)
    bias = bias.pad_axis(3, 0, sizes.maximum(size - bias.shape[3], 0)).window(3, 0, size)
    return visible.select(bias, -math.inf)


def _with_sinks(cache: list[Value], mask: Value, sinks: Value) -> list[Value]:
    """A sink is one more position, which has that score and a value of zero."""
    leading = (mask.shape[0], sinks.size, mask.shape[2])
    scores = mask.broadcast_to((*leading, mask.shape[3]))
    mask = concatenate([scores, sinks.along(1, 4).broadcast_to((*leading, 1))], 3)
    return [*(x.pad_axis(2, 0, 1) for x in cache), mask]


RULES: dict[str, Rule] = {"com.microsoft.GroupQueryAttention": group_query_attention}
