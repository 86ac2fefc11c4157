"""ONNX Runtime's attention operators whose cache grows alike for all sequences."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, settled, stack
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from .fused import mat_mul_integer_to_float
from .heads import Heads, both, scale_of, split_heads


def _padding(call: Call, heads: Heads, mask: Value | None, bias: Value | None) -> Value | None:
    """What is added to the scores. A mask of one axis has each sequence's end, then its start."""
    fill = call.number("mask_filter_value", -10000)
    if mask is None:
        return bias
    call.require_rank(mask, 1, 3)
    if mask.rank == 1:
        batch, positions = heads.queries.shape[0], call.positions(heads.length).cast(mask.dtype)
        visible = positions < mask.window(0, 0, batch).unsqueeze(1)
        if settled(sizes.equal(mask.size, 2 * batch)) is True:
            visible = visible & (positions >= mask.window(0, batch, batch).unsqueeze(1))
    else:
        visible = mask > 0
    added = visible.select(heads.queries.like(0), fill).unsqueeze(1)
    added = added.unsqueeze(1) if added.rank == 3 else added
    return added + bias if bias else added


def _is_visible(call: Call, heads: Heads) -> Value:
    """As in ONNX Runtime, query i sees up to new key i, but the last query sees all keys."""
    count = heads.queries.shape[1]
    rows = call.positions(count, 0, 2)
    is_earlier = call.positions(heads.length) <= rows + call.numbers(heads.before)
    return is_earlier | rows.equals(call.numbers(count - 1))


def _attended(call: Call, heads: Heads, mask: Value | None) -> Value:
    causal, new = call.flag("unidirectional"), heads.length - heads.before
    if causal and settled(new <= heads.queries.shape[1]) is not True:
        mask = _is_visible(call, heads).select(mask or heads.queries.like(0), -math.inf)
        causal = False
    return heads.attended(call, scale_of(call, heads.queries), mask, causal=causal).flatten(2)


def _scores(call: Call, heads: Heads, mask: Value | None) -> Value:
    """Those before the softmax, where a later position has the lowest float."""
    scores = heads.scores(scale_of(call, heads.queries))
    scores = scores + mask.widened() if mask else scores
    if call.flag("unidirectional"):
        scores = _is_visible(call, heads).select(scores, float(np.finfo(np.float32).min))
    return scores.cast(heads.queries.dtype)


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
    past_length: Value | None = None,
    beams: Value | None = None,
) -> list[Value]:
    if past_length or beams:
        raise call.unsupported("past_sequence_length and cache_indirection")
    count, heads_first = call.integer("num_heads"), key is not None and key.rank == 4
    if key is None:
        call.require(value is None, "it has a value but no key")
        operands = _unpacked(call, query, 3)
    elif value is None:
        operands = [split_heads(call, query, count), *_unpacked(call, key, 2)]
    else:
        pair = [x if heads_first else split_heads(call, x, count) for x in (key, value)]
        operands = [split_heads(call, query, count), *pair]
    start = 0  # Keys and values that have their heads first have their bias already.
    for index, x in enumerate(operands[: 1 if heads_first else 3] if bias else ()):
        assert bias
        part = bias.window(0, start, size := math.prod(x.shape[2:]))
        operands[index], start = (x.flatten(2) + part).reshape(*x.shape), start + size
    queries, keys, values = operands
    heads = Heads(queries, keys, values, both(call, past_key, past_value), heads_first)
    mask = _padding(call, heads, mask, attention_bias)
    scores = [_scores(call, heads, mask)] if call.wants(3) else []
    return [_attended(call, heads, mask), *heads.present(), *scores]


def _self_attention(
    call: Call, projected: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value]:
    """`projected` has the queries, keys and values side by side."""
    for name in "do_rotary", "past_present_share_buffer":
        call.require(not call.flag(name), f"{name} is not supported")
    call.ignore("rotary_embedding_dim")
    call.require_rank(projected, 3, 3)
    widths = call.items("qkv_hidden_sizes", int, ()) or (int(projected.shape[2]) // 3,) * 3
    call.require(len(widths) == 3, "qkv_hidden_sizes must have three sizes")
    parts = projected.apply_many(layers.Splitter(widths, axis=2))
    queries, keys, values = (split_heads(call, x, call.integer("num_heads")) for x in parts)
    if past:
        call.require_rank(past, 5, 5)
    heads = Heads(queries, keys, values, (past.at(0, 0), past.at(0, 1)) if past else ())
    if mask and mask.rank == 2 and mask.shape[1] == 1:  # It would add the same to all scores.
        mask = None
    y = _attended(call, heads, _padding(call, heads, mask, bias))
    return [y, stack(heads.present(), 0)] if call.wants(1) else [y]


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
    if past_length:
        raise call.unsupported("past_sequence_length and past_present_share_buffer")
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
