"""Attention. It is spelled out here, in the form that the core makes an Attention layer of.

That pass also finds what a rule cannot see: causal masks, shared key heads, and a cache.
"""

import math

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, with_size

from ..call import Call, Operand, Rule
from .activations import dropout, safe_softmax
from .products import linear


def _scores(call: Call, query: Value, key: Value, scale: Operand | None) -> Value:
    if scale is None:
        scale = 1 / math.sqrt(max(int(query.shape[-1]), 1))
    return query.apply(layers.BatchMatMul(transpose_b=True), key) * call.operand(scale, query.dtype)


def _shared_heads(x: Value, heads: int) -> Value:
    if x.shape[-3] == heads:
        return x
    spread = x.unsqueeze(-3)
    shape = with_size(spread.shape, x.rank - 2, heads // x.shape[-3])
    return spread.broadcast_to(shape).flatten(x.rank - 3, x.rank - 1)


def attend(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    dropout(call, query, dropout_p, train=True)
    if enable_gqa:
        key, value = (_shared_heads(x, query.shape[-3]) for x in (key, value))
    scores = _scores(call, query, key, scale)
    masks = [attn_mask] if attn_mask else []
    if is_causal:
        masks.append(call.positions(key.shape[-2], 1, 2) <= call.positions(query.shape[-2], 0, 2))
    for mask in masks:
        is_flags = mask.dtype == bool
        scores += mask.select(scores.like(0), -math.inf) if is_flags else mask.cast(scores.dtype)
    shares = safe_softmax(scores, -1)
    return shares.apply(layers.BatchMatMul(), value)


def flash_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value | None]:
    return [attend(call, query, key, value, attn_mask, dropout_p, is_causal, scale, True), None]


def multi_head_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    embed_dim: int,
    num_head: int,
    qkv_weight: Value,
    qkv_bias: Value,
    proj_weight: Value,
    proj_bias: Value,
    mask: Value | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> list[Value | None]:
    """The fast path of `nn.MultiheadAttention`. A mask of type 1 is [batch, keys]."""
    queries, keys, values = (
        linear(call, x, weight, bias)
        .reshape(*x.shape[:2], num_head, embed_dim // num_head)
        .permute(0, 2, 1, 3)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.split(3, 0), qkv_bias.split(3, 0)
        )
    )
    scores = _scores(call, queries, keys, None)
    if mask:
        hidden = mask.reshape(mask.shape[0], 1, 1, mask.shape[1]) if mask_type == 1 else mask
        scores += hidden.cast(np.bool_).select(-math.inf, scores.like(0))
    shares = scores.apply(layers.Softmax())
    mixed = shares.apply(layers.BatchMatMul(), values).permute(0, 2, 1, 3).flatten(2)
    y = linear(call, mixed, proj_weight, proj_bias)
    if not (need_weights and call.wants(1)):
        return [y, None]
    return [y, shares.reduce("mean", [1], keep_dims=False) if average_attn_weights else shares]


def encoder_layer(
    call: Call,
    src: Value,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Value,
    qkv_bias: Value,
    proj_weight: Value,
    proj_bias: Value,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Value,
    norm_bias_1: Value,
    norm_weight_2: Value,
    norm_bias_2: Value,
    ffn_weight_1: Value,
    ffn_bias_1: Value,
    ffn_weight_2: Value,
    ffn_bias_2: Value,
    mask: Value | None = None,
    mask_type: int | None = None,
) -> Value:
    """The fast path of `nn.TransformerEncoderLayer`."""

    def attention(x: Value) -> Value:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        y, _ = multi_head_attention(
            call, x, x, x, embed_dim, num_heads, *weights, mask, False, False, mask_type
        )
        assert y
        return y

    def feed_forward(x: Value) -> Value:
        hidden = linear(call, x, ffn_weight_1, ffn_bias_1).activate("gelu" if use_gelu else "relu")
        return linear(call, hidden, ffn_weight_2, ffn_bias_2)

    y, norm = src, layers.LayerNormalization(epsilon=eps)
    blocks = (attention, norm_weight_1, norm_bias_1), (feed_forward, norm_weight_2, norm_bias_2)
    for block, *affine in blocks:
        y = y + block(y.apply(norm, *affine)) if norm_first else (y + block(y)).apply(norm, *affine)
    return y


RULES: dict[str, Rule] = {
    "_native_multi_head_attention": multi_head_attention,
    "_scaled_dot_product_flash_attention_for_cpu": flash_attention,
    "_transformer_encoder_layer_fwd": encoder_layer,
    "scaled_dot_product_attention": attend,
}
