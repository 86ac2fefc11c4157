"""Interpolation at coordinates that arrive as data."""

import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

from .... import layers
from ....graph import sizes
from ....graph.values import Value
from .site import Site

_CUBIC = -0.75


class Sampling(NamedTuple):
    mode: str
    """One of "nearest", "linear" and "cubic"."""
    padding: str
    """One of "zeros", "border" and "reflection"."""
    align_corners: bool


def _reflected(x: Value, low: float, span: Value) -> Value:
    flat = span.equals(0)
    return flat.select(x * 0, low + span - abs((x - low) % flat.select(1, 2 * span) - span))


def _taps(mode: str, centres: Value) -> list[tuple[Value, Value]]:
    """The coordinates along one axis that each sample reads, with their weights."""
    if mode == "nearest":
        return [(centres.round(), centres.like(1))]
    base = centres.floor()
    t = centres - base
    if mode == "linear":
        return [(base, 1 - t), (base + 1, t)]
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * _CUBIC for d in (1 + t, 2 - t)]
    return [(base - 1, far[0]), (base, near[0]), (base + 1, near[1]), (base + 2, far[1])]


def _axis_taps(site: Site, grid: Value, size: int, sampling: Sampling) -> list[tuple[Value, Value]]:
    """For coordinates from -1 to 1: int32 indices that lie inside the axis, and their weights."""
    mode, padding, align_corners = sampling
    margin = 0.0 if align_corners else 0.5
    last = site.numbers(size - 1, np.int32).cast(grid.dtype)
    low, span = -margin, last + 2 * margin
    centres = (grid + 1) * (span / 2) + low
    if padding == "reflection" and mode == "nearest":
        centres = _reflected(centres, low, span)
    taps = []
    for place, weight in _taps(mode, centres):
        if padding == "zeros":
            weight = ((place >= 0) & (place <= last)).select(weight, 0)
        elif padding == "reflection":
            place = _reflected(place, low, span).round()
        taps.append((place.maximum(0).minimum(last).cast(np.int32), weight))
    return taps


def grid_sample(site: Site, x: Value, grid: Value, sampling: Sampling) -> Value:
    """x [N, C, *image] and grid [N, *outputs, axes] give [N, C, *outputs]."""
    site.require_rank(x, 3, 5)
    image = x.shape[2:]
    fits = grid.rank == x.rank and sizes.equal(grid.shape[-1], len(image)) & (math.prod(image) > 0)
    site.require(fits, f"grid {grid.shape} does not fit input {x.shape}")
    pixels = x.move_axis(1, -1).flatten(1, x.rank - 1).widened()
    coordinates = (
        grid.widened().reshape(*grid.shape[:-1], len(image)).split(len(image), -1)[::-1]
    )  # The grid lists x before y.
    axes = [_axis_taps(site, line, size, sampling) for line, size in zip(coordinates, image)]
    terms = []
    for corner in itertools.product(*axes):
        steps = [
            index * site.numbers(math.prod(image[axis + 1 :]), np.int32)
            for axis, (index, _) in enumerate(corner)
        ]
        flat = functools.reduce(operator.add, steps).squeeze(-1)
        weight = functools.reduce(operator.mul, [weight for _, weight in corner])
        terms.append(
            pixels.apply(layers.Gather(axis=1, batch_dims=1), flat) * weight.cast(pixels.dtype)
        )
    return functools.reduce(operator.add, terms).cast(x.dtype).move_axis(-1, 1)
