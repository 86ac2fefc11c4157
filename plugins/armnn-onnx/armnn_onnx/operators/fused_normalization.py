"""The normalizations that ONNX Runtime's optimizer and model builder write."""

from dataclasses import replace

import numpy as np

from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from .normalization import layer_normalization, rms_normalization
from .widening import in_float32


def _of_last_axis(call: Call) -> Call:
    """For the standard's rules, whose default epsilon is another."""
    attributes = {"epsilon": call.number("epsilon", 1e-12)}
    return replace(call, node=replace(call.node, attributes=attributes))


def _sum(x: Value, skip: Value, bias: Value | None) -> Value:
    return x + skip + bias if bias else x + skip


@in_float32
def skip_layer_normalization(
    call: Call,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    y, *statistics = layer_normalization(_of_last_axis(call), total, gamma, beta)
    return [y, *statistics, total] if statistics else [y, None, None, total]


@in_float32
def skip_simplified_layer_normalization(
    call: Call, x: Value, skip: Value, gamma: Value, bias: Value | None = None
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    return [rms_normalization(_of_last_axis(call), total, gamma), None, None, total]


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
    call.require_rank(ids, 2, 2)
    rows = [words.take(ids, 0), positions.take(position_ids or call.positions(ids.shape[1]), 0)]
    if segments and segment_ids:
        rows.append(segments.take(segment_ids, 0))
    y, total = _embedded(call, *rows, gamma, beta)
    counted = mask.equals(1).cast(np.int32) if mask else call.full(ids.shape, 0, np.int32)
    return [y, counted.reduce("sum", [1], keep_dims=False), total]


RULES: dict[str, Rule] = {
    "com.microsoft.EmbedLayerNormalization": embed_layer_normalization,
    "SimplifiedLayerNormalization": rms_normalization,
    "com.microsoft.SkipLayerNormalization": skip_layer_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": skip_simplified_layer_normalization,
}
