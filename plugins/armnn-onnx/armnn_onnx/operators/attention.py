"""The standard's Attention and FlexAttention."""

import functools
import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, settled

from ..call import Call, Rule
from ..containers import tensors_of
from ..graph import Graph
from .heads import Heads, both, repeated, softcap_of, split_heads, swapped, usual_scale


def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
) -> list[Value]:
    """`lengths` says how many keys of each sequence are not padding. Its queries are the last."""
    call.ignore("softmax_precision")  # It is at least float32's.
    heads = _heads(call, query, key, value, both(call, past_key, past_value))
    call.require(not (lengths and heads.past), "nonpad_kv_seqlen excludes a past")
    present = heads.present()
    if value.dtype != query.dtype:
        wide = [x.cast(np.result_type(query.dtype, value.dtype)) for x in (*heads[:3], *heads.past)]
        heads = Heads(wide[0], wide[1], wide[2], tuple(wide[3:]), heads.heads_first)
    scale, softcap = call.number("scale", usual_scale(heads.queries)), softcap_of(call)
    left, right = (call.integer(f"{side}_window_size", -1) for side in ("left", "right"))
    call.require(min(left, right) >= -1, "a window's size must be at least -1")
    right = 0 if call.flag("is_causal") else right
    stage = call.integer("qk_matmul_output_mode", 0)
    mask = mask and _added(call, mask, heads)
    if right == 0 and left < 2**31 - 1 and not lengths and not call.wants(3):
        window = left + 1 or None
        y = heads.attended(call, scale, mask, causal=True, window=window, softcap=softcap)
    else:
        if visible := _visible(call, heads, lengths, left, right):
            mask = visible.select(mask or heads.queries.like(0), -math.inf)
        y = heads.attended(call, scale, mask, softcap=softcap)
    results = [(swapped(y) if query.rank == 4 else y.flatten(2)).cast(query.dtype), *present]
    if call.wants(3):
        results.append(_scores(call, heads.scores(scale), softcap, mask, stage).cast(query.dtype))
    return results


def _heads(call: Call, query: Value, key: Value, value: Value, past: tuple[Value, ...]) -> Heads:
    counts = call.integer("q_num_heads", 0), *[call.integer("kv_num_heads", 0)] * 2
    operands = query, key, value
    if query.rank != 4:
        queries, keys, values = (split_heads(call, *pair) for pair in zip(operands, counts))
        return Heads(queries, keys, values, past)
    for x, count in zip(operands, counts):
        call.require_rank(x, 4, 4)
        call.require(not count or sizes.equal(x.shape[1], count), f"{x.info} lacks {count} heads")
    return Heads(swapped(query), key, value, past, heads_first=True)


def _added(call: Call, mask: Value, heads: Heads) -> Value:
    """Since opset 24, a mask that is too short hides the remaining keys."""
    zero = heads.queries.like(0)
    mask = mask.select(zero, -math.inf) if mask.dtype == bool else mask.cast(zero.dtype)
    if not mask.rank or (call.opset < 24 and mask.shape[-1] == 1):
        return mask
    if settled(sizes.equal(mask.shape[-1], heads.length)) is True:
        return mask
    missing = heads.length - mask.shape[-1]
    call.require(missing >= 0, f"its mask {mask.shape} is longer than its {heads.length} keys")
    return mask.pad_axis(-1, 0, missing, zero.like(-math.inf))


def _visible(
    call: Call, heads: Heads, lengths: Value | None, left: int, right: int
) -> Value | None:
    """Which keys each query sees: so many to its left and right, where -1 is all."""
    count, slots = heads.queries.shape[1], call.positions(heads.length)
    conditions, first = [], call.numbers(heads.before)
    if lengths:
        ends = lengths.cast(np.int64).along(0, 4)
        conditions, first = [slots < ends], ends - call.numbers(count)
    if max(left, right) >= 0:
        ages = call.positions(count, 0, 2) + first - slots
        conditions += [ages <= left] if left >= 0 else []
        conditions += [ages >= -right] if right >= 0 else []
    return functools.reduce(Value.__and__, conditions) if conditions else None


def _scores(
    call: Call, scores: Value, softcap: float | None, mask: Value | None, stage: int
) -> Value:
    """After the product (0), the softcap (1), the mask (2) or the softmax (3)."""
    call.require(0 <= stage <= 3, f"qk_matmul_output_mode cannot be {stage}")
    if softcap and stage >= 1:
        scores = (scores / softcap).activate("tanh") * softcap
    if mask and stage >= 2:
        scores = scores + mask.cast(scores.dtype)
    if stage < 3:
        return scores
    return scores.reduce("max", [3]).equals(-math.inf).select(0, scores.apply(layers.Softmax()))


def flex_attention(call: Call, query: Value, key: Value, value: Value) -> Value:
    """Subgraphs may change the scores, and then their softmax."""
    call.require_rank(query, 4, 4)
    heads = _heads(call.with_attributes(), query, key, value, ())
    precision = call.dtype("softmax_precision", np.promote_types(query.dtype, np.float32))

    def modified(name: str, x: Value) -> Value:
        if not call.has(name):
            return x
        results = tensors_of(call, call.lower(call.attribute(name, Graph), [x]), "its results")
        call.require(len(results) == 1, f"{name} must give one tensor")
        return results[0]

    scores = heads.scores(call.number("scale", usual_scale(query))).cast(precision)
    shares = modified("prob_mod", modified("score_mod", scores).apply(layers.Softmax()))
    values = repeated(value.cast(precision), 1, query.shape[1])
    return shares.apply(layers.BatchMatMul(), values).cast(query.dtype)


RULES: dict[str, Rule] = {
    "Attention": attention,
    "ai.onnx.preview.FlexAttention": flex_attention,
}
