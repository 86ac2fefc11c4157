"""Resizing. Each axis is a table of source indices and weights, made at load."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armnn_core import layers
from armnn_core.parsing import Array

from ..call import Call, Rule
from ..values import Value

# How near a coordinate must be to a tie to count as one. It is ONNX Runtime's margin.
_TIE_MARGIN = 1e-6


@dataclass(frozen=True)
class _Axis:
    source: int
    target: int
    scale: float
    """Only roughly `target / source`, if the model gives it."""
    start: float = 0.0
    end: float = 1.0

    @property
    def is_unchanged(self) -> bool:
        return (self.target, self.scale, self.start, self.end) == (self.source, 1, 0, 1)

    @property
    def has_exact_scale(self) -> bool:
        return math.isclose(self.scale * self.source, self.target, rel_tol=1e-7)


def _half_pixel(x: Array, axis: _Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _crop(x: Array, axis: _Axis) -> Array:
    fraction = x / (axis.target - 1) if axis.target > 1 else x + 0.5
    return (axis.start + fraction * (axis.end - axis.start)) * (axis.source - 1)


# Where output index `x` lies in the input.
_COORDINATES: dict[str, Callable[[Array, _Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda x, axis: (
        _half_pixel(x, axis) + (axis.source - axis.target / axis.scale) / 2
    ),
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) if axis.target > 1 else x,
    "align_corners": lambda x, axis: x * (axis.source - 1) / max(axis.target - 1, 1),
    "asymmetric": lambda x, axis: x / axis.scale,
    "tf_half_pixel_for_nn": lambda x, axis: (x + 0.5) / axis.scale,
    "tf_crop_and_resize": _crop,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE_MARGIN),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE_MARGIN),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _floats(call: Call, value: Value | None, what: str) -> list[float]:
    return call.known(value, what).astype(float).ravel().tolist() if value and value.size else []


def resize(
    call: Call,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
) -> Value:
    if call.opset < 11:
        return upsample(call, x, roi)
    transform = call.choice("coordinate_transformation_mode", _COORDINATES)
    chosen = call.axes(call.items("axes", int, range(x.rank)), x.rank)
    sources = [x.shape[axis] for axis in chosen]
    region = _floats(call, roi, "roi") if transform == "tf_crop_and_resize" else []
    region = region or [0.0] * len(chosen) + [1.0] * len(chosen)
    fits = len(region) == 2 * len(chosen) and all(abs(bound) < 2**31 for bound in region)
    call.require(fits, f"roi {region} does not fit axes {chosen}")
    if by_sizes := bool(sizes and sizes.size):
        targets, factors = _from_sizes(call, sources, call.integers("sizes", sizes))
    else:
        factors = _floats(call, scales, "scales")
        targets = _from_scales(call, sources, factors)
    axes = map(_Axis, sources, targets, factors, region, region[len(chosen) :])
    return _resample(call, x, dict(zip(chosen, axes)), transform, by_sizes=by_sizes)


def upsample(call: Call, x: Value, scales: Value | None = None) -> Value:
    factors = _floats(call, scales, "scales") if scales else list(call.items("scales", float))
    axes = map(_Axis, x.shape, _from_scales(call, list(x.shape), factors), factors)
    return _resample(call, x, dict(enumerate(axes)), "asymmetric")


def _from_scales(call: Call, sources: list[int], factors: list[float]) -> list[int]:
    fits = len(factors) == len(sources) and all(0 < factor < 2**31 for factor in factors)
    call.require(fits, f"scales {factors} are not {len(sources)} positive numbers")
    return [int(np.float32(factor) * np.float32(size)) for size, factor in zip(sources, factors)]


def _from_sizes(
    call: Call, sources: list[int], sizes: tuple[int, ...]
) -> tuple[list[int], list[float]]:
    fits = len(sizes) == len(sources) and min(sizes) >= 0
    call.require(fits, f"sizes {sizes} do not fit axes of sizes {sources}")
    factors = [size / source if source else 1.0 for size, source in zip(sizes, sources)]
    policy = call.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"))
    if policy == "stretch":
        return list(sizes), factors
    factor = min(factors) if policy == "not_larger" else max(factors)
    targets = [int(factor * source + 0.5 + _TIE_MARGIN) for source in sources]
    return targets, [factor] * len(sources)


def _resample(
    call: Call, x: Value, axes: dict[int, _Axis], transform: str, *, by_sizes: bool = False
) -> Value:
    shape = [axes[i].target if i in axes else size for i, size in enumerate(x.shape)]
    call.require_size(shape, np.float64)
    if 0 in shape:
        return call.full(shape, 0, x.dtype)
    call.require(x.size, f"it cannot resize the empty {x.info}")
    changed = {index: axis for index, axis in axes.items() if not axis.is_unchanged}
    mode = call.choice("mode", ("nearest", "linear", "cubic"))
    if mode == "linear" and (y := _as_bilinear(call, x, changed, transform)):
        return y
    # Images are resized channels-last, like the convolutions around them.
    order = [0, 2, 3, 1] if x.rank == 4 and changed.keys() <= {2, 3} else list(range(x.rank))
    y = (x if mode == "nearest" else x.widened()).permute(*order)
    outside = []
    for index, axis in sorted(changed.items(), key=lambda item: item[1].scale):
        place = order.index(index)
        centres = _centres(transform, axis, exact=by_sizes and mode == "nearest")
        if mode == "nearest":
            y = y.take(np.clip(_nearest(call, centres, axis), 0, axis.source - 1), place)
        else:
            y = _interpolate(call, y, place, *_taps(call, mode, centres, axis))
        if transform == "tf_crop_and_resize":
            beyond = (centres < 0) | (centres > axis.source - 1)
            outside.append(call.constant(beyond).along(place, x.rank))
    for mask in outside:
        y = mask.select(call.number("extrapolation_value", 0), y)
    y = y.round() if y.dtype.kind != x.dtype.kind else y
    return y.cast(x.dtype).permute(*map(order.index, range(x.rank)))


def _centres(transform: str, axis: _Axis, *, exact: bool) -> Array:
    """Sizes give exact ratios, which must not miss a pixel's edge. Scales are only float32."""
    if not exact:
        return _COORDINATES[transform](np.arange(axis.target, dtype=np.float32), axis)
    centres = _COORDINATES[transform](np.arange(axis.target, dtype=np.float64), axis)
    return np.where(np.abs(centres - np.rint(centres)) < _TIE_MARGIN, np.rint(centres), centres)


def _nearest(call: Call, centres: Array, axis: _Axis) -> Array:
    if call.opset < 11:
        return np.ceil(centres) if axis.scale < 1 else np.floor(centres)
    return _ROUNDINGS[call.choice("nearest_mode", _ROUNDINGS)](centres.astype(np.float64))


def _as_bilinear(call: Call, x: Value, changed: dict[int, _Axis], transform: str) -> Value | None:
    """The layer ResizeBilinear, where it means the same."""
    half_pixel = transform in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    if (
        x.rank != 4
        or x.dtype not in (np.float16, np.float32)
        or not (half_pixel or transform in ("align_corners", "asymmetric"))
        or not all(axis.has_exact_scale and axis.target > 1 for axis in changed.values())
        or (call.flag("antialias") and any(axis.scale < 1 for axis in changed.values()))
    ):
        return None
    for channels, spatial in (1, (2, 3)), (3, (1, 2)):
        if changed and changed.keys() <= set(spatial):
            descriptor = layers.ResizeBilinear(
                tuple(changed[i].target if i in changed else x.shape[i] for i in spatial),
                align_corners=transform == "align_corners",
                half_pixel_centers=half_pixel,
            )
            return x.move_axis(channels, -1).apply(descriptor).move_axis(-1, channels)
    return None


def _taps(call: Call, mode: str, centres: Array, axis: _Axis) -> tuple[Array, Array]:
    """Source indices and their weights, both [target, taps]."""
    stretch = min(axis.scale, 1) if call.flag("antialias") else 1
    reach = math.ceil((1 if mode == "linear" else 2) / stretch)
    call.require_size((axis.target, 2 * reach))
    indices = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.abs(indices - centres[:, None]) * stretch
    if mode == "linear":
        weights = np.maximum(1 - distances, 0)
    else:
        a = call.number("cubic_coeff_a", -0.75)
        near = np.polyval([a + 2, -a - 3, 0, 1], distances)
        far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
        weights = np.where(distances <= 1, near, far * (distances < 2))
    if call.flag("exclude_outside"):
        weights *= (indices >= 0) & (indices < axis.source)
    totals = weights.sum(1, keepdims=True)
    return np.clip(indices, 0, axis.source - 1), weights / np.where(totals, totals, 1)


def _interpolate(call: Call, x: Value, axis: int, indices: Array, weights: Array) -> Value:
    factors = call.constant(weights, x.dtype).reshape(*weights.shape, *[1] * (x.rank - axis - 1))
    return (x.take(indices, axis) * factors).reduce("sum", [axis + 1], keep_dims=False)


RULES: dict[str, Rule] = {"Resize": resize, "Upsample": upsample}
