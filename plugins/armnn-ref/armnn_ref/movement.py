"""Layers that move values without changing them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core.backend import Array, Layer


def bitcast(layer: Layer, x: Array) -> Array:
    return x.ravel().view(layer.output.dtype).reshape(layer.output.shape)


def strided_slice(layer: Layer, x: Array) -> Array:
    steps = zip(layer.descriptor.begin, layer.descriptor.strides)
    onwards = x[tuple(slice(first, None, stride) for first, stride in steps)]
    return onwards[tuple(map(slice, layer.output.shape))]


def splitter(layer: Layer, x: Array) -> tuple[Array, ...]:
    return tuple(
        np.split(x, np.cumsum(layer.descriptor.sizes[:-1], dtype=int), layer.descriptor.axis)
    )


def pad(layer: Layer, x: Array, value: Array | None = None) -> Array:
    padding, mode = layer.descriptor.padding, layer.descriptor.mode
    if mode != "constant":
        return np.pad(x, padding, mode) if padding else x
    if value is None:
        value = layer.output.info.quantize("" if x.dtype == object else 0)
    return _pad_with(value, x, padding)


def _pad_with(value: Array, x: Array, padding: tuple[tuple[int, int], ...]) -> Array:
    result = np.full([size + sum(pair) for size, pair in zip(x.shape, padding)], value.reshape(()))
    result[*(slice(before, before + size) for size, (before, _) in zip(x.shape, padding))] = x
    return result


def _block_offsets(block_shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """For each offset in a block, in batch order: the positions that have this offset."""
    return [
        (slice(None), *(slice(start, None, step) for start, step in zip(offset, block_shape)))
        for offset in np.ndindex(*block_shape)
    ]


def space_to_batch(layer: Layer, x: Array) -> Array:
    blocks = layer.descriptor.block_shape
    padding = ((0, 0), *layer.descriptor.padding, *((0, 0),) * (x.ndim - 1 - len(blocks)))
    padded = _pad_with(layer.output.info.quantize(0), x, padding)
    return np.concatenate([padded[positions] for positions in _block_offsets(blocks)])


def batch_to_space(layer: Layer, x: Array) -> Array:
    blocks, shape = layer.descriptor.block_shape, layer.output.shape
    sizes = [size * block for size, block in zip(x.shape[1:], blocks)]
    full = np.empty((shape[0], *sizes, *x.shape[1 + len(blocks) :]), x.dtype)
    offsets = _block_offsets(blocks)
    for positions, part in zip(offsets, np.split(x, len(offsets))):
        full[positions] = part
    crops = zip(layer.descriptor.crops, shape[1:])
    return full[:, *(slice(before, before + size) for (before, _), size in crops)]


def debug(layer: Layer, x: Array) -> Array:
    layer.descriptor.callback(layer.inputs[0].name, x.copy())
    return x


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Reshape": lambda layer, x: x.reshape(layer.output.shape),
    "Bitcast": bitcast,
    "Permute": lambda layer, x: x.transpose(layer.descriptor.order),
    "StridedSlice": strided_slice,
    "Merger": lambda layer, *parts: np.concatenate(parts, layer.descriptor.axis),
    "Splitter": splitter,
    "BroadcastTo": lambda layer, x: np.broadcast_to(x, layer.output.shape),
    "Pad": pad,
    "SpaceToBatchNd": space_to_batch,
    "BatchToSpaceNd": batch_to_space,
    "MemCopy": lambda layer, x: x.copy(),
    "Debug": debug,
}
