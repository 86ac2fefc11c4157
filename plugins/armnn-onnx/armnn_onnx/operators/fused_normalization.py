"""The normalizations that ONNX Runtime's optimizer and model builder write."""

import numpy as np

from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from .normalization import inverse_rms, layer_normalization, rms_normalization
from .widening import in_float32


def _of_last_axis(call: Call) -> Call:
    """For the standard's rules, whose default epsilon is another."""
    return call.with_attributes(epsilon=call.number("epsilon", 1e-12))


def _sum(x: Value, skip: Value, bias: Value | None) -> Value:
    total = x.widened() + skip.widened()
    return total + bias.widened() if bias else total


def simplified_layer_normalization(call: Call, x: Value, gamma: Value) -> list[Value]:
    y, stash = rms_normalization(call, x, gamma), call.dtype("stash_type", np.float32)
    return [y, inverse_rms(call, x).cast(stash)] if call.wants(1) else [y]


def skip_layer_normalization(
    call: Call,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    parameters = gamma.widened(), beta and beta.widened()
    y, *statistics = layer_normalization(_of_last_axis(call), total, *parameters)
    mean, factor = statistics or (None, None)
    return [y.cast(x.dtype), mean, factor, total.cast(x.dtype)]


def skip_simplified_layer_normalization(
    call: Call, x: Value, skip: Value, gamma: Value, bias: Value | None = None
) -> list[Value | None]:
    total, plain = _sum(x, skip, bias), _of_last_axis(call)
    y = rms_normalization(plain, total, gamma.widened())
    mean = call.full((*x.shape[:-1], 1), 0, np.float32) if call.wants(1) else None
    factor = inverse_rms(plain, total) if call.wants(2) else None
    return [y.cast(x.dtype), mean, factor, total.cast(x.dtype)]


@in_float32
def _embedded(call: Call, words: Value, *others: Value) -> list[Value]:
    *rows, gamma, beta = others
    total = sum(rows, words)
    return [layer_normalization(_of_last_axis(call), total, gamma, beta)[0], total]


def embed_layer_normalization(
    call: Call,
    ids: Value,
    segment_ids: Value | None = None,
    words: Value | None = None,
    positions: Value | None = None,
    segments: Value | None = None,
    gamma: Value | None = None,
    beta: Value | None = None,
    mask: Value | None = None,
    position_ids: Value | None = None,
) -> list[Value]:
    if not (words and positions and gamma and beta):
        raise call.error("it lacks an embedding, gamma or beta")
    call.require(bool(segments) == bool(segment_ids), "segments need both ids and an embedding")
    call.ignore("mask_index_type")  # It serves shape inference.
    call.require_rank(ids, 2, 2)
    rows = [words.take(ids, 0), positions.take(position_ids or call.positions(ids.shape[1]), 0)]
    if segments and segment_ids:
        rows.append(segments.take(segment_ids, 0))
    y, total = _embedded(call, *rows, gamma, beta)
    counted = mask.equals(1).cast(np.int32) if mask else call.full(ids.shape, 0, np.int32)
    return [y, counted.reduce("sum", [1], keep_dims=False), total]


RULES: dict[str, Rule] = {
    "com.microsoft.EmbedLayerNormalization": embed_layer_normalization,
    "SimplifiedLayerNormalization": simplified_layer_normalization,
    "com.microsoft.SkipLayerNormalization": skip_layer_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": skip_simplified_layer_normalization,
}
