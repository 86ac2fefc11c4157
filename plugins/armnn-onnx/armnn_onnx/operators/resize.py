"""Resizing. Each axis is a table of source indices and weights."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, settled
from armnn_core.formulas import resampling
from armnn_core.formulas.resampling import COORDINATES, ROUNDINGS, Axis, Sampler

from ..call import Call, Rule

_Ratio = tuple[float, int]
"""A scale, as a numerator and a denominator that may be open."""


def _floats(call: Call, value: Value | None, what: str) -> list[float]:
    if not value or value.size == 0:
        return []
    network = call.emitter.network
    if network.known_sizes(value.tensor) is None and network.small_sources(value.tensor):
        known = call.known(value, what)  # Else even the axes that keep their size would be open.
    else:
        known = network.read_sizes(value.tensor, f"the {what} of {call.node}", (-(2**31), 2**31))
    return [x if sizes.is_open(x) else float(x) for x in known.ravel().tolist()]


def resize(
    call: Call,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    shape: Value | None = None,
) -> Value:
    if call.opset < 11:
        return upsample(call, x, roi)
    transform = call.choice("coordinate_transformation_mode", COORDINATES)
    chosen = call.axes(call.items("axes", int, range(x.rank)), x.rank)
    sources = [x.shape[axis] for axis in chosen]
    region = _floats(call, roi, "roi") if transform == "tf_crop_and_resize" else []
    region = region or [0.0] * len(chosen) + [1.0] * len(chosen)
    fits = len(region) == 2 * len(chosen)
    fits = fits and all(sizes.is_open(bound) or abs(bound) < 2**31 for bound in region)
    call.require(fits, f"roi {region} does not fit axes {chosen}")
    if by_sizes := bool(shape and shape.size):
        targets, ratios = _from_sizes(call, sources, call.sizes_in("sizes", shape))
    else:
        targets, ratios = _from_scales(call, sources, _floats(call, scales, "scales"))
    fields = zip(chosen, sources, targets, ratios, region, region[len(chosen) :])
    axes = {i: Axis(n, m, p, q, start, end) for i, n, m, (p, q), start, end in fields}
    return _resample(call, x, axes, transform, by_sizes=by_sizes)


def upsample(call: Call, x: Value, scales: Value | None = None) -> Value:
    factors = _floats(call, scales, "scales") if scales else list(call.items("scales", float))
    fields = zip(x.shape, *_from_scales(call, x.shape, factors))
    axes = {i: Axis(source, target, *ratio) for i, (source, target, ratio) in enumerate(fields)}
    return _resample(call, x, axes, "asymmetric")


def _from_scales(
    call: Call, sources: Sequence[int], factors: list[float]
) -> tuple[list[int], list[_Ratio]]:
    problem = f"scales {factors} are not {len(sources)} positive numbers"
    call.require(len(factors) == len(sources), problem)
    targets = []
    for size, factor in zip(sources, factors):
        call.require(sizes.computed(resampling.is_scale, factor) > 0, problem)
        if sizes.is_open(factor) or not sizes.is_open(size) or math.frexp(factor)[0] != 0.5:
            targets.append(sizes.computed(resampling.scaled_size, size, factor))
        else:  # A power of two is exact, and a plain product matches the sizes of other tensors.
            numerator, denominator = factor.as_integer_ratio()
            targets.append(size * numerator // denominator)
    return targets, [(factor, 1) for factor in factors]


def _from_sizes(
    call: Call, sources: list[int], wanted: tuple[int, ...]
) -> tuple[list[int], list[_Ratio]]:
    fits = len(wanted) == len(sources) and sizes.minimum(0, *wanted) >= 0
    call.require(fits, f"sizes {wanted} do not fit axes of sizes {sources}")
    policy = call.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"))
    if policy == "stretch":
        return list(wanted), list(zip(wanted, sources))
    ratio = sizes.computed(resampling.common_ratio, policy == "not_larger", *wanted, *sources)
    return [sizes.computed(resampling.rounded_size, size, *ratio) for size in sources], [
        ratio
    ] * len(sources)


def _is_unchanged(axis: Axis) -> bool:
    kept = (axis.target, axis.numerator, axis.start, axis.end)
    return kept == (axis.source, axis.denominator, 0, 1)


def _resample(
    call: Call, x: Value, axes: dict[int, Axis], transform: str, *, by_sizes: bool = False
) -> Value:
    # Each of these matters to some modes only, and is read below for those.
    call.ignore("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    call.ignore("keep_aspect_ratio_policy", "mode", "nearest_mode")
    shape = [axes[i].target if i in axes else size for i, size in enumerate(x.shape)]
    call.require_size(shape, np.float64)
    if 0 in shape:
        return call.full(shape, 0, x.dtype)
    changed = {index: axis for index, axis in axes.items() if not _is_unchanged(axis)}
    for axis in changed.values():
        if settled(axis.source > 0) is False and sizes.equal(math.prod(shape), 0):
            return call.full(shape, 0, x.dtype)
        call.require((axis.source > 0) | (axis.target <= 0), f"it cannot resize the empty {x.info}")
    mode = call.choice("mode", ("nearest", "linear", "cubic"))
    if mode == "linear" and (y := _as_bilinear(call, x, changed, transform)):
        return y
    sampler = Sampler(
        transform,
        by_sizes and mode == "nearest",
        call.choice("nearest_mode", ROUNDINGS) if call.opset >= 11 and mode == "nearest" else "",
        call.number("cubic_coeff_a", -0.75) if mode == "cubic" else None,
        call.flag("antialias"),
        call.flag("exclude_outside"),
    )
    # Images are resized channels-last, like the convolutions around them.
    order = [0, 2, 3, 1] if x.rank == 4 and changed.keys() <= {2, 3} else list(range(x.rank))
    y = (x if mode == "nearest" else x.widened()).permute(*order)
    outside = []
    for index, axis in sorted(changed.items(), key=lambda item: _turn(*item)):
        place, table = order.index(index), functools.partial(call.table, shape=[axis.target])
        if mode == "nearest":
            y = y.take(table(sampler.nearest, *axis, dtype=np.int32), place)
        else:
            y = _interpolate(call, y, place, sampler, axis)
        if transform == "tf_crop_and_resize":
            outside.append(table(sampler.beyond, *axis, dtype=bool).along(place, x.rank))
    for mask in outside:
        y = mask.select(call.number("extrapolation_value", 0), y)
    y = y.round() if y.dtype.kind != x.dtype.kind else y
    return y.cast(x.dtype).permute(*map(order.index, range(x.rank)))


def _turn(index: int, axis: Axis) -> tuple[bool, int]:
    """Shrinking first leaves less to do. Inner axes cost most, so they meet the fewest values."""
    grows = sizes.typical(axis.target) > sizes.typical(axis.source)
    return grows, -index if grows else index


def _as_bilinear(call: Call, x: Value, changed: dict[int, Axis], transform: str) -> Value | None:
    """The layer ResizeBilinear, where it means the same."""
    half_pixel = transform in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    spatial = next((pair for pair in [(2, 3), (1, 2)] if changed.keys() <= set(pair)), ())
    if (
        x.rank != 4
        or not (changed and spatial)
        or x.dtype not in (np.float16, np.float32)
        or not (half_pixel or transform in ("align_corners", "asymmetric"))
        or not all(
            _is_bilinear(axis, transform, call.flag("antialias")) for axis in changed.values()
        )
        or not all(settled(x.shape[i] > 0) is True for i in spatial)
    ):
        return None
    descriptor = layers.ResizeBilinear(
        tuple(changed[i].target if i in changed else x.shape[i] for i in spatial),
        align_corners=transform == "align_corners",
        half_pixel_centers=half_pixel,
    )
    channels = 1 if spatial == (2, 3) else 3
    return x.move_axis(channels, -1).apply(descriptor).move_axis(-1, channels)


def _is_bilinear(axis: Axis, transform: str, antialias: bool) -> bool:
    """The layer's scale is `target / source`, at every size."""
    source, target, numerator, denominator, *_ = axis
    if (numerator, denominator) == (target, source):
        enlarges = (target >= source) is True
    elif sizes.is_open(numerator, denominator):
        return False
    elif sizes.is_open(source, target):
        if not (enlarges := axis.scale.is_integer()):
            return False
    elif math.isclose(axis.scale * source, target, rel_tol=1e-7):
        enlarges = axis.scale >= 1
    else:
        return False
    # PyTorch takes a single output from the start of the axis, and the layer from its middle.
    fits = (target > 1) | (source <= 1) if transform == "pytorch_half_pixel" else True
    return (enlarges or not antialias) and settled((target > 0) & fits) is True


def _interpolate(call: Call, x: Value, place: int, sampler: Sampler, axis: Axis) -> Value:
    reach = sizes.computed(sampler.reach, *axis) if sampler.antialias else sampler.reach(0, 0, 1, 1)
    shape = axis.target, 2 * reach
    indices = call.table(sampler.indices, *axis, shape=shape, dtype=np.int32)
    weights = call.table(sampler.weights, *axis, shape=shape, dtype=x.dtype)
    return x.apply(layers.WeightedGather(axis=place), indices, weights)


RULES: dict[str, Rule] = {"Resize": resize, "Upsample": upsample}
