"""Gather and scatter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import InvalidArgumentException
from armnn_core.backend import Array, Layer

_REDUCTIONS = {"sum": np.add, "product": np.multiply, "max": np.maximum, "min": np.minimum}


def checked(layer: Layer, indices: Array, size: int) -> Array:
    """`indices` counted from the start of an axis of `size`."""
    indices = indices.astype(np.int64)
    outside = indices[(indices < -size) | (indices >= size)]
    if outside.size:
        raise InvalidArgumentException(
            f"{layer}: index {outside[0]} is out of range for an axis of size {size}"
        )
    return np.where(indices < 0, indices + size, indices)


def _slice_positions(layer: Layer, x: Array, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    columns = zip(np.moveaxis(indices, -1, 0), x.shape[batch_dims:])
    return (*batch, *(checked(layer, np.asarray(column), size) for column, size in columns))


def _element_positions(layer: Layer, x: Array, indices: Array) -> tuple[Array, ...]:
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[layer.descriptor.axis] = checked(layer, indices, x.shape[layer.descriptor.axis])
    return tuple(positions)


def gather(layer: Layer, x: Array, indices: Array) -> Array:
    axis, batch_dims = layer.descriptor.axis, layer.descriptor.batch_dims
    batches = math.prod(x.shape[:batch_dims])
    tables = x.reshape(batches, *x.shape[batch_dims:])
    rows = checked(layer, indices, x.shape[axis]).reshape(batches, -1)
    taken = [table.take(row, axis - batch_dims) for table, row in zip(tables, rows)]
    return np.stack(taken).reshape(layer.output.shape)


def gather_nd(layer: Layer, x: Array, indices: Array) -> Array:
    return x[_slice_positions(layer, x, indices, layer.descriptor.batch_dims)]


def weighted_gather(layer: Layer, x: Array, indices: Array, weights: Array) -> Array:
    axis = layer.descriptor.axis
    taps = np.moveaxis(x, axis, -1)[..., checked(layer, indices, x.shape[axis])]
    return np.moveaxis((taps * weights.astype(np.float64)).sum(-1), -1, axis).astype(x.dtype)


def _scatter(layer: Layer, x: Array, positions: tuple[Array, ...], updates: Array) -> Array:
    result = x.copy()
    if layer.descriptor.reduction == "none":
        result[positions] = updates
    else:
        _REDUCTIONS[layer.descriptor.reduction].at(result, positions, updates)
    return result


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Gather": gather,
    "WeightedGather": weighted_gather,
    "GatherNd": gather_nd,
    "GatherElements": lambda layer, x, indices: x[_element_positions(layer, x, indices)],
    "ScatterNd": lambda layer, x, indices, updates: _scatter(
        layer, x, _slice_positions(layer, x, indices, 0), updates
    ),
    "ScatterElements": lambda layer, x, indices, updates: _scatter(
        layer, x, _element_positions(layer, x, indices), updates
    ),
}
