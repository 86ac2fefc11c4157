"""Weights and biases in the layouts that the kernels read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from armnn_core.backend import Array

from ..launch import MOST_ELEMENTS, always
from .problem import Arithmetic, Geometry, round_up

DEPTH_MULTIPLE = 32
"""Packed weights are padded to this many words, so that no tile's last step reads past them."""


@dataclass(frozen=True)
class Filter:
    """A layer's constants: weights [out channel][y][x][channel], and one bias for each."""

    weights: Array
    bias: Array | None
    input_dtype: np.dtype[Any]
    input_zero_point: int = 0
    zero_points: Array | int = 0

    @cached_property
    def centred(self) -> Array:
        """The weights less their zero points, [out channel][tap]."""
        flat = self.weights.reshape(len(self.weights), -1)
        if flat.dtype.kind == "f":
            return flat
        return flat.astype(np.int32) - np.reshape(self.zero_points, (-1, 1)).astype(np.int32)

    def folded_bias(self, arithmetic: Arithmetic, zero_point: int) -> Array:
        """The bias, less what an input that keeps ``zero_point`` adds to each sum."""
        bias = np.zeros(len(self.weights), np.int32) if self.bias is None else self.bias
        if zero_point:
            bias = bias - zero_point * self.centred.sum(axis=1, dtype=np.int64)
        return bias.astype(arithmetic.sum_dtype)


def needs_wide_sums(input_dtype: np.dtype[Any], depth: int, largest_bias: int) -> bool:
    """Whether some input could take a sum of ``depth`` quantized products out of 32 bits."""
    return input_dtype.itemsize > 1 or not always(largest_bias + depth * 2**16 < 2**31)


def by_group(per_channel: Array, groups: int) -> Array:
    """[out channel, ...] as [group, columns, ...], with zeros in the added columns."""
    grouped = per_channel.reshape(groups, -1, *per_channel.shape[1:])
    padded = np.zeros((groups, round_up(grouped.shape[1], 4), *grouped.shape[2:]), grouped.dtype)
    padded[:, : grouped.shape[1]] = grouped
    return padded


def can_pack(geometry: Geometry) -> bool:
    """Whether kernels can index the dense weights once they are padded."""
    depth = round_up(4 * geometry.vectors(Arithmetic.FLOAT), DEPTH_MULTIPLE)
    return geometry.groups * geometry.columns * depth <= MOST_ELEMENTS


def pack_dense(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    """The constants of windows.cl."""
    groups, count, lanes = geometry.groups, geometry.out_channels, arithmetic.lanes
    flat = _in_vectors(filter, geometry, arithmetic)
    flat = np.pad(flat, ((0, 0), (0, -flat.shape[1] % (DEPTH_MULTIPLE * lanes))))

    constants = {}
    input_zero_point = filter.input_zero_point
    if arithmetic is Arithmetic.BYTES:
        # Both sides become signed. Padded weights equal their zero point, and so count for nothing.
        input_zero_point -= 128 * (filter.input_dtype == np.uint8)
        signed = np.asarray(filter.zero_points) - 128 * (filter.weights.dtype == np.uint8)
        zero_points = np.broadcast_to(signed, count).astype(np.int32)
        flat = (flat + zero_points[:, None]).astype(np.int8)
        if zero_points.any():
            constants["zero_points"] = by_group(zero_points, groups)
    words = np.ascontiguousarray(flat).view(np.int32) if lanes > 1 else flat
    constants["weights"] = by_group(words, groups).transpose(0, 2, 1)
    constants["bias"] = by_group(filter.folded_bias(arithmetic, input_zero_point), groups)
    return constants


def pack_rows(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    """The constants of multiply_warp_groups.cl."""
    return {
        "weights": by_group(_in_vectors(filter, geometry, arithmetic), 1),
        "bias": by_group(filter.folded_bias(arithmetic, 0), 1),
    }


def pack_depthwise(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> dict[str, Array]:
    """The constants of depthwise.cl."""
    return {
        "weights": by_group(_narrowed(filter), 1)[0].T,
        "bias": by_group(filter.folded_bias(arithmetic, filter.input_zero_point), 1),
    }


def _in_vectors(filter: Filter, geometry: Geometry, arithmetic: Arithmetic) -> Array:
    """[out channel][tap], with each run padded to whole vectors."""
    runs = _narrowed(filter).reshape(geometry.out_channels, -1, geometry.run)
    padding = geometry.run_vectors(arithmetic) * 4 * arithmetic.lanes - geometry.run
    return np.pad(runs, ((0, 0), (0, 0), (0, padding))).reshape(len(runs), -1)


def _narrowed(filter: Filter) -> Array:
    return filter.centred.astype(np.int16) if filter.weights.itemsize == 1 else filter.centred
