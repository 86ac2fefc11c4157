"""GridSample: interpolation at coordinates that arrive as data."""

import functools
import itertools
import math
import operator

import numpy as np

from armnn_core import layers

from ..call import Call, Rule
from ..values import Value

_MODES = ("linear", "bilinear", "nearest", "cubic", "bicubic")
_CUBIC = -0.75


def _reflected(x: Value, low: float, high: float) -> Value:
    span = high - low
    return high - abs((x - low) % (2 * span) - span) if span else x * 0


def _taps(call: Call, centres: Value) -> list[tuple[Value, Value]]:
    """The coordinates along one axis that each sample reads, with their weights."""
    mode = call.choice("mode", _MODES)
    if mode == "nearest":
        return [(centres.round(), centres.like(1))]
    base = centres.floor()
    t = centres - base
    if mode.endswith("linear"):
        return [(base, 1 - t), (base + 1, t)]
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * _CUBIC for d in (1 + t, 2 - t)]
    return [(base - 1, far[0]), (base, near[0]), (base + 1, near[1]), (base + 2, far[1])]


def _axis_taps(call: Call, grid: Value, size: int) -> list[tuple[Value, Value]]:
    """For coordinates from -1 to 1: int32 indices that lie inside the axis, and their weights."""
    padding = call.choice("padding_mode", ("zeros", "border", "reflection"))
    margin = 0.0 if call.flag("align_corners") else 0.5
    low, high = -margin, size - 1 + margin
    centres = (grid + 1) * ((high - low) / 2) + low
    if padding == "reflection" and call.choice("mode", _MODES) == "nearest":
        centres = _reflected(centres, low, high)
    taps = []
    for place, weight in _taps(call, centres):
        if padding == "zeros":
            weight = ((place >= 0) & (place < size)).select(weight, 0)
        elif padding == "reflection":
            place = _reflected(place, low, high).round()
        taps.append((place.clamp(0, size - 1).cast(np.int32), weight))
    return taps


def grid_sample(call: Call, x: Value, grid: Value) -> Value:
    call.require_rank(x, 3, 5)
    sizes = x.shape[2:]
    fits = grid.rank == x.rank and grid.shape[-1] == len(sizes) and all(sizes)
    call.require(fits, f"grid {grid.shape} does not fit input {x.shape}")
    pixels = x.move_axis(1, -1).flatten(1, x.rank - 1).widened()
    coordinates = grid.widened().split(len(sizes), -1)[::-1]  # The grid lists x before y.
    axes = [_axis_taps(call, line, size) for line, size in zip(coordinates, sizes)]
    terms = []
    for corner in itertools.product(*axes):
        steps = [index * math.prod(sizes[axis + 1 :]) for axis, (index, _) in enumerate(corner)]
        flat = functools.reduce(operator.add, steps).squeeze(-1)
        weight = functools.reduce(operator.mul, [weight for _, weight in corner])
        terms.append(
            pixels.apply(layers.Gather(axis=1, batch_dims=1), flat) * weight.cast(pixels.dtype)
        )
    return functools.reduce(operator.add, terms).cast(x.dtype).move_axis(-1, 1)


RULES: dict[str, Rule] = {"GridSample": grid_sample}
