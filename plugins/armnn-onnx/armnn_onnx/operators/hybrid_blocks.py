"""ONNX Runtime's operators for models that mix attention with convolutions or recurrences."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from .convolution import causal_conv
from .heads import repeated, split_heads
from .linear_attention import linear_attention


def _require_defaults(call: Call, **defaults: int) -> None:
    for name, default in defaults.items():
        call.require(call.integer(name, default) == default, f"{name} must be {default}")


def fused_causal_conv(
    call: Call, x: Value, weights: Value, bias: Value | None = None, past: Value | None = None
) -> list[Value]:
    _require_defaults(call, ndim=1, state_channels_last=-1, state_length=0, state_window=0)
    _require_defaults(call, input_channel_offset=0, input_channels=0, state_update_capacity=0)
    if not call.flag("channels_last"):
        return causal_conv(call, x, weights, bias, past)
    for operand in filter(None, (x, past)):
        call.require_rank(operand, 3)
    samples, past = x.flatten(2).move_axis(2, 1), past and past.flatten(2).move_axis(2, 1)
    results = (y.move_axis(1, 2) for y in causal_conv(call, samples, weights, bias, past))
    return [y.reshape(*y.shape[:2], *x.shape[2:]) for y in results]


def fused_linear_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
) -> list[Value]:
    """`kv_num_heads` counts the values' heads. The queries and the keys may have fewer."""
    _require_defaults(call, state_window=0)
    call.ignore("chunk_size")
    heads, queries = call.integer("kv_num_heads"), call.integer("q_num_heads")
    query = split_heads(call, query, queries)
    key = split_heads(call, key, int(key.shape[-1]) // max(int(query.shape[3]), 1))
    fits = heads > 0 and heads % key.shape[2] == 0 and (queries > heads or heads % queries == 0)
    call.require(fits, "its numbers of heads do not fit each other")
    standard = call.with_attributes(
        q_num_heads=max(queries, heads),
        kv_num_heads=heads,
        scale=call.number("scale", 0),
        update_rule=call.attribute("update_rule", str, "gated_delta"),
    )
    query, key = repeated(query, 2, max(queries, heads)), repeated(key, 2, heads)
    return linear_attention(standard, query.flatten(2), key.flatten(2), value, past, decay, beta)


def linear_attention_gate(
    call: Call, a: Value, bias: Value, scale: Value, b: Value | None = None
) -> list[Value]:
    decay = (scale * (a.cast(np.float32) + bias).activate("softplus")).cast(a.dtype)
    return [decay, b.activate("sigmoid")] if b else [decay]


def gated_rms_normalization(call: Call, x: Value, gamma: Value, gate: Value) -> Value:
    """Each run of as many values as `gamma` has is normalized apart."""
    call.require_rank(x, 1)
    groups = x.widened().reshape(*x.shape[:-1], x.shape[-1] // max(gamma.size, 1), gamma.size)
    y = groups.apply(layers.RmsNormalization(epsilon=call.number("epsilon", 1e-5)), gamma.widened())
    is_sigmoid = call.choice("activation", ("silu", "swish", "sigmoid")) == "sigmoid"
    gate = gate.widened().activate("sigmoid" if is_sigmoid else "silu")
    return (y.reshape(*x.shape) * gate).cast(x.dtype)


def gated_add(call: Call, x: Value, y: Value, gate: Value, weights: Value | None = None) -> Value:
    if weights:
        raise call.unsupported("gates with a projection, which are for CUDA")
    return x + y * gate


RULES: dict[str, Rule] = {
    "com.microsoft.CausalConvWithState": fused_causal_conv,
    "com.microsoft.GatedAdd": gated_add,
    "com.microsoft.GatedRMSNorm": gated_rms_normalization,
    "com.microsoft.LinearAttention": fused_linear_attention,
    "com.microsoft.LinearAttentionGate": linear_attention_gate,
}
