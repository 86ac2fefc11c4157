"""The attention operators whose cache, if they have one, grows alike for all sequences."""

import math
from collections.abc import Sequence

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate, settled, stack
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from .fused import mat_mul_integer_to_float
from .heads import scale_of, split_heads, swapped

_KNOWN_ATTRIBUTES = {"is_causal", "kv_num_heads", "q_num_heads", "scale", "softcap"}


def _attend(
    call: Call,
    operands: Sequence[Value],
    past: Sequence[Value],
    mask: Value | None,
    *,
    causal: bool,
    heads_first: bool = False,
) -> list[Value]:
    """The result for queries, keys and values as the layer takes them, and the present cache."""
    queries, keys, values = operands
    present = [x if heads_first else swapped(x) for x in (keys, values)]
    if past:
        present = [concatenate(pair, 2) for pair in zip(past, present)]
    if mask:
        call.require_rank(mask, 0, 4)
        whole = (queries.shape[0], *queries.shape[2:0:-1], present[0].shape[2])
        shape = (1,) * (4 - mask.rank) + mask.shape
        shape = (*(1 if size == 1 else full for size, full in zip(shape[:3], whole)), whole[3])
        mask = mask.broadcast_to(shape)
    descriptor = layers.Attention(
        scale_of(call, queries),
        heads_first=heads_first,
        past=past[0].shape[2] if past else None,
        masked=mask is not None,
        causal=causal,
        softcap=call.number("softcap", 0) or None,
    )
    return [queries.apply(descriptor, keys, values, *past, mask), *present]


def _both(call: Call, keys: Value | None, values: Value | None) -> list[Value]:
    call.require(bool(keys) == bool(values), "it takes both parts of the past, or neither")
    return [keys, values] if keys and values else []


def standard_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *others: Value | None,
) -> list[Value]:
    """Nothing, for the forms that only the standard's definition covers."""
    floats = {x.dtype.name for x in (query, key, value, mask) if x and x.dtype != bool}
    if others or call.wants(3) or call.node.attributes.keys() - _KNOWN_ATTRIBUTES:
        return []
    if floats not in ({"float16"}, {"float32"}) or {query.rank, key.rank, value.rank} not in (
        {3},
        {4},
    ):
        return []
    if call.number("scale", 1) <= 0 or call.number("softcap", 0) < 0:
        return []
    past = _both(call, past_key, past_value)
    length = key.shape[-2] + sum(x.shape[-2] for x in past[:1])
    if mask and (not mask.rank or settled(sizes.equal(mask.shape[-1], length)) is not True):
        return []
    if mask and mask.dtype == bool:
        mask = mask.select(query.like(0), -math.inf)
    if query.rank == 4:
        operands = [swapped(query), key, value]
    else:
        counts = call.integer("q_num_heads"), *[call.integer("kv_num_heads")] * 2
        operands = [split_heads(call, *pair) for pair in zip((query, key, value), counts)]
    causal = call.flag("is_causal")
    y, *present = _attend(call, operands, past, mask, causal=causal, heads_first=query.rank == 4)
    return [swapped(y) if query.rank == 4 else y.flatten(2), *present]


def _padding(
    call: Call, mask: Value | None, bias: Value | None, queries: Value, length: int
) -> Value | None:
    """What is added to the scores. A mask of one axis has each sequence's end, then its start."""
    if mask is None:
        return bias
    call.require_rank(mask, 1, 3)
    if mask.rank == 1:
        batch, positions = queries.shape[0], call.positions(length).cast(mask.dtype)
        visible = positions < mask.window(0, 0, batch).unsqueeze(1)
        if settled(sizes.equal(mask.size, 2 * batch)) is True:
            visible = visible & (positions >= mask.window(0, batch, batch).unsqueeze(1))
    else:
        visible = mask > 0
    added = visible.select(queries.like(0), call.number("mask_filter_value", -10000)).unsqueeze(1)
    added = added.unsqueeze(1) if added.rank == 3 else added
    return added + bias if bias else added


def _unpacked(call: Call, x: Value, count: int) -> list[Value]:
    """From [B, S, H, count, D]."""
    call.require(x.rank == 5 and x.shape[3] == count, f"{x.info} does not pack {count} tensors")
    return [x.at(3, index) for index in range(count)]


def multi_head_attention(
    call: Call,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *shared_cache: Value | None,
) -> list[Value]:
    call.require(not shared_cache, "a cache of fixed size is not supported")
    heads, heads_first = call.integer("num_heads"), key is not None and key.rank == 4
    if key is None:
        operands = _unpacked(call, query, 3)
    elif value is None:
        operands = [split_heads(call, query, heads), *_unpacked(call, key, 2)]
    else:
        pair = [x if heads_first else split_heads(call, x, heads) for x in (key, value)]
        operands = [split_heads(call, query, heads), *pair]
    start = 0
    for index, x in enumerate(operands[: 1 if heads_first else 3] if bias else ()):
        assert bias
        part = bias.window(0, start, size := math.prod(x.shape[2:]))
        operands[index], start = (x.flatten(2) + part).reshape(*x.shape), start + size
    past = _both(call, past_key, past_value)
    length = operands[1].shape[2 if heads_first else 1] + sum(x.shape[-2] for x in past[:1])
    mask = _padding(call, mask, attention_bias, operands[0], length)
    causal = call.flag("unidirectional")
    y, *present = _attend(call, operands, past, mask, causal=causal, heads_first=heads_first)
    return [y.flatten(2), *present]


def _self_attention(
    call: Call, projected: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value]:
    """`projected` has the queries, keys and values side by side."""
    for name in "do_rotary", "past_present_share_buffer":
        call.require(not call.flag(name), f"{name} is not supported")
    call.require_rank(projected, 3, 3)
    widths = call.items("qkv_hidden_sizes", int, [int(projected.shape[2]) // 3] * 3)
    call.require(len(widths) == 3, "qkv_hidden_sizes must have three sizes")
    parts = projected.apply_many(layers.Splitter(widths, axis=2))
    operands = [split_heads(call, x, call.integer("num_heads")) for x in parts]
    if past:
        call.require_rank(past, 5, 5)
    cache = [past.at(0, 0), past.at(0, 1)] if past else []
    length = projected.shape[1] + (past.shape[3] if past else 0)
    mask = _padding(call, mask, bias, operands[0], length)
    y, *present = _attend(call, operands, cache, mask, causal=call.flag("unidirectional"))
    return [y.flatten(2), *([stack(present, 0)] if call.wants(1) else [])]


def projecting_attention(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_length: Value | None = None,
) -> list[Value]:
    projected = mat_mul(call, x, weights)
    return _self_attention(
        call, projected + bias if bias else projected, mask, past, attention_bias
    )


def quantized_attention(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
) -> list[Value]:
    operands = x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    return _self_attention(call, mat_mul_integer_to_float(call, *operands), mask, past, None)


RULES: dict[str, Rule] = {
    "com.microsoft.Attention": projecting_attention,
    "com.microsoft.MultiHeadAttention": multi_head_attention,
    "com.microsoft.QAttention": quantized_attention,
}
