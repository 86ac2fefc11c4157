"""The parts of a transformer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer

from .real import on_real_values

_QUERIES_AT_ONCE = 64  # The scores of all queries would take memory by the square of the length.


@on_real_values
def rms_normalization(descriptor: layers.RmsNormalization, x: Array, gamma: Array) -> Array:
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + descriptor.epsilon) * gamma


@on_real_values
def rotary_embedding(descriptor: layers.RotaryEmbedding, x: Array, cos: Array, sin: Array) -> Array:
    width = cos.shape[-1]
    a, b = (
        np.s_[0:width:2, 1:width:2]
        if descriptor.interleaved
        else np.s_[: width // 2, width // 2 : width]
    )
    result = x.copy()
    result[..., a] = x[..., a] * cos[..., a] - x[..., b] * sin[..., a]
    result[..., b] = x[..., b] * cos[..., b] + x[..., a] * sin[..., b]
    return result


@on_real_values
def attention(descriptor: layers.Attention, *inputs: Array) -> Array:
    given = descriptor.named(inputs)
    batch, count, heads, _ = given.queries.shape
    new = [x if descriptor.heads_first else x.swapaxes(1, 2) for x in (given.keys, given.values)]
    result = np.empty((batch, count, heads, new[1].shape[3]), given.queries.dtype)
    for sequence in range(batch):
        past = descriptor.past or 0
        if given.lengths is not None:
            past = min(max(int(given.lengths[sequence]), 0), past)
        keys, values = (
            x[sequence]
            if old is None
            else np.concatenate([old[sequence, :, :past], x[sequence]], 1)
            for old, x in zip((given.past_keys, given.past_values), new)
        )
        for first in range(0, count, _QUERIES_AT_ONCE):
            rows = np.arange(first, min(first + _QUERIES_AT_ONCE, count))
            shape = (batch, heads, count, keys.shape[1])
            mask, kept = (
                None if x is None else np.broadcast_to(x, shape)[sequence][:, rows]
                for x in (given.mask, given.kept)
            )
            queries = given.queries[sequence, rows].swapaxes(0, 1)
            attended = _attend(descriptor, queries, past + rows, keys, values, mask, kept)
            result[sequence, rows] = attended.swapaxes(0, 1)
    return result


def _attend(
    descriptor: layers.Attention,
    queries: Array,
    positions: Array,
    keys: Array,
    values: Array,
    mask: Array | None,
    kept: Array | None,
) -> Array:
    """Queries [H, S, D] at these positions, over keys [K, T, D] and values [K, T, E]."""
    heads, count, depth = queries.shape
    grouped = (len(keys), heads // len(keys) * count)
    scores = queries.reshape(*grouped, depth) @ keys.swapaxes(1, 2) * descriptor.scale
    scores = scores.reshape(heads, count, keys.shape[1])
    if descriptor.softcap:
        scores = descriptor.softcap * np.tanh(scores / descriptor.softcap)
    if mask is not None:
        scores = (scores if kept is None else np.where(kept, scores, 0)) + mask
    if descriptor.causal:
        age = positions[:, None] - np.arange(keys.shape[1])
        scores[:, (age < 0) | (age >= (descriptor.window or np.inf))] = -np.inf
    peaks = scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - peaks)
    shares = powers / powers.sum(-1, keepdims=True)
    if descriptor.guard != "none":
        shares = np.where(
            np.isnan(shares) if descriptor.guard == "all" else peaks == -np.inf, 0, shares
        )
    return (shares.reshape(*grouped, keys.shape[1]) @ values).reshape(heads, count, -1)


def append_to_cache(layer: Layer, cache: Array, new: Array, lengths: Array) -> Array:
    result, count = np.zeros(layer.output.shape, cache.dtype), new.shape[1]
    for sequence, length in enumerate(
        lengths.clip(0, min(cache.shape[2], result.shape[2] - count))
    ):
        result[sequence, :, :length] = cache[sequence, :, :length]
        result[sequence, :, length : length + count] = new[sequence].swapaxes(0, 1)
    return result


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "RmsNormalization": rms_normalization,
    "RotaryEmbedding": rotary_embedding,
    "Attention": attention,
    "AppendToCache": append_to_cache,
}
