"""GroupQueryAttention, whose cache holds its own number of positions for each sequence."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import DType, Value, concatenate, settled

from ..call import Call, Rule
from .cache_places import Places, Room, places_in, room_for, slid
from .heads import both, scale_of, softcap_of, split_heads, swapped
from .quantized_caches import CacheFormat
from .rotary import for_both_of_a_pair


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


def _turns(call: Call, given: Value | None, places: Places, is_first: bool) -> Value:
    """The positions for the rotary tables. A first prompt counts on from the first given one."""
    if given is None:
        return places.rows + places.dropped.unsqueeze(1) if places.dropped else places.rows
    call.require_rank(given, 2, 2)
    count = places.rows.shape[1]
    if is_first is False:
        return given.window(1, 0, count)
    counted = given.window(0, 0, 1).window(1, 0, 1) + call.positions(count).cast(given.dtype)
    if is_first is True:
        return counted
    flag = call.numbers(sizes.select(is_first, 1, 0)).cast(bool)
    return flag.select(counted, given.window(1, 0, count))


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
    """The rows of a sequence's padding have no defined values, in the output or the cache.

    With no new keys, the cache is another layer's, and holds the queries' positions already.
    """
    if not (last_positions and total):
        raise call.error("it lacks seqlens_k or total_sequence_length")
    call.require(not call.wants(3), "output_qk is not supported")
    call.ignore("qk_output")
    queries, keys, values = _projections(call, query, key, value)
    (batch, count), stored = queries.shape[:2], both(call, past_key, past_value)
    is_shared = keys.shape[1] != count and settled(sizes.equal(keys.shape[1], 0)) is True
    call.require(is_shared or sizes.equal(keys.shape[1], count), "each query needs a new key")
    call.require(stored or not is_shared, "without new keys, it needs a past")
    formats = [CacheFormat.of(call, *x, keys) for x in (("k", key_scale), ("v", value_scale))]
    past = [form.levels(call, x) for form, x in zip(formats, stored)]
    capacity = past[0].shape[2] if past else 0
    length = call.size_in("total sequence length", total)
    room = room_for(call, length, capacity, count, is_padded=bool(counts))
    if is_shared:
        call.require(length <= capacity, f"the shared cache lacks {length} positions")
        room = Room(capacity, capacity)
    places = call.once(places_in, room, last_positions, counts, batch, count)

    queries = _normalized(call, queries, query_gamma, "q_norm_epsilon")
    keys = _normalized(call, keys, key_gamma, "k_norm_epsilon")
    rotary = layers.RotaryEmbedding(interleaved=call.flag("rotary_interleaved"))
    if call.flag("do_rotary"):
        if not (cos and sin):
            raise call.error("do_rotary needs cos_cache and sin_cache")
        is_first = bool(position_ids) and not counts and sizes.equal(length, count)
        turns = call.once(_turns, position_ids, places, is_first)
        tables = call.once(_tables, cos, sin, turns, queries.dtype, rotary.interleaved)
        queries, keys = (
            queries.apply(rotary, *tables),
            keys if is_shared else keys.apply(rotary, *tables),
        )

    if is_shared:
        new = [swapped(slid(call, x, 2, places.starts, count)) for x in past]
        present, results = past, list(stored)
    else:
        new = [form.rounded(x) for form, x in zip(formats, (keys, values))]
        olds = past or [call.full((batch, x.shape[2], 0, x.shape[3]), 0, x.dtype) for x in new]
        appending = layers.AppendToCache(room.present + count if room.window else room.present)
        present = [old.apply(appending, x, places.starts) for old, x in zip(olds, new)]
        firsts = places.dropping
        kept = [slid(call, x, 2, firsts, room.present) if firsts else x for x in present]
        results = [form.stored(x) for form, x in zip(formats, kept)]
    queries = formats[0].scaled(queries)
    y = _attended(call, queries, new, past, present, places, bias, sinks)
    return [formats[1].scaled(y).flatten(2), *results]


def _tables(
    call: Call, cos: Value, sin: Value, turns: Value, dtype: DType, interleaved: bool
) -> list[Value]:
    rows = (x.take(turns, 0).unsqueeze(2).cast(dtype) for x in (cos, sin))
    return [for_both_of_a_pair(x, interleaved=interleaved) for x in rows]


def _attended(
    call: Call,
    queries: Value,
    new: list[Value],
    past: list[Value],
    present: list[Value],
    places: Places,
    bias: Value | None,
    sinks: Value | None,
) -> Value:
    scale, softcap = scale_of(call, queries), softcap_of(call)
    window, causal = call.integer("local_window_size", -1), call.flag("causal", True)
    call.require(window == -1 or (window > 0 and causal), f"local_window_size cannot be {window}")
    if call.integer("smooth_softmax", 0) == 1:
        sinks = sinks or call.full(queries.shape[2:3], 0, queries.dtype)
    if causal and not bias and not sinks:
        descriptor = layers.Attention(
            scale,
            past=past[0].shape[2] if past else None,
            ragged=bool(past),
            causal=True,
            window=window if window > 0 else None,
            softcap=softcap,
        )
        return queries.apply(descriptor, *new, *past, places.starts if past else None)
    size = present[0].shape[2]
    visible = call.once(_visible, places, size, causal, window)
    if bias:
        call.require_rank(bias, 4, 4)
        bias = slid(call, bias, 3, places.dropped, size) if places.dropped else bias
        bias = bias.pad_axis(3, 0, sizes.maximum(size - bias.shape[3], 0)).window(3, 0, size)
    mask = visible.select(bias or queries.like(0), -math.inf)
    operands = _with_sinks(present, mask, sinks) if sinks else [*present, mask]
    descriptor = layers.Attention(scale, heads_first=True, masked=True, softcap=softcap)
    return queries.apply(descriptor, *operands)


def _visible(call: Call, places: Places, size: int, causal: bool, window: int) -> Value:
    """Which of all `size` positions of the cache each query sees."""
    slots = call.positions(size).cast(np.int32)
    if not causal:
        return slots < places.ends.along(0, 4)
    ages = places.rows.unsqueeze(1).unsqueeze(3) - slots
    return (ages >= 0) & (ages < window) if window > 0 else ages >= 0


def _with_sinks(cache: list[Value], mask: Value, sinks: Value) -> list[Value]:
    """A sink is one more position, which has that score and a value of zero."""
    leading = (mask.shape[0], sinks.size, mask.shape[2])
    scores = mask.broadcast_to((*leading, mask.shape[3]))
    mask = concatenate([scores, sinks.along(1, 4).broadcast_to((*leading, 1))], 3)
    return [*(x.pad_axis(2, 0, 1) for x in cache), mask]


RULES: dict[str, Rule] = {"com.microsoft.GroupQueryAttention": group_query_attention}
