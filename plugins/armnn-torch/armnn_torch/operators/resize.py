"""Interpolation, adaptive pooling and grid sampling."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.pooling import pool
from armnn_core.compiler.parsing.operators.sampling import Sampling, grid_sample
from armnn_core.compiler.parsing.operators.windows import Window
from armnn_core.formulas.interpolation import Interpolation, scaled_size

from ..call import Call, Rule
from .spatial import PerAxis, batched, like_input, per_axis


def _resampled(
    call: Call,
    x: Value,
    targets: Sequence[int],
    methods: Sequence[Interpolation],
    combine: str = "sum",
) -> Value:
    """One axis after the other. Images are resized channels-last, like the convolutions around."""
    y = x.move_axis(1, -1)
    for axis, (target, method) in enumerate(zip(targets, methods), 1):
        source = y.shape[axis]
        if source == target and method.factor in (None, 1):
            continue
        call.require((source > 0) & (target > 0), f"it cannot resize {x.shape} to {targets}")
        varies = method.antialias or method.mode == "area"
        taps = (
            sizes.computed(method.tap_count, source, target) if varies else method.tap_count(1, 1)
        )
        table = partial(call.table, shape=[target, taps])
        indices = table(method.indices, source, target, dtype=np.int32)
        if method.mode.startswith("nearest"):
            y = y.take(indices.flatten(), axis)
        elif combine == "sum":
            weights = table(method.weights, source, target, dtype=y.dtype)
            y = y.apply(layers.WeightedGather(axis=axis), indices, weights)
        else:
            y = y.take(indices, axis).reduce(combine, [axis + 1], keep_dims=False)
    return y.move_axis(-1, 1)


def _target(call: Call, size: int, factor: float) -> int:
    call.require(0 < factor < 2**31, f"{factor} is not a scale")
    # A plain product matches the sizes of other tensors.
    return size * int(factor) if factor % 1 == 0 else sizes.computed(scaled_size, size, factor)


def interpolate(
    call: Call,
    x: Value,
    output_size: Sequence[int] | None,
    align_corners: bool = False,
    scale_factors: Sequence[float] | None = None,
    scales: float | None = None,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
    *,
    mode: str,
    antialias: bool = False,
) -> Value:
    call.require_rank(x, 3, 5)
    sources = x.shape[2:]
    given = scale_factors or [scales_d, scales_h, scales_w or scales][-len(sources) :]
    factors = [factor and call.number(factor, "scale") for factor in given]
    targets = output_size or [_target(call, *pair) for pair in zip(sources, factors)]  # type: ignore[arg-type]
    call.require(len(targets) == len(factors) == len(sources), f"its sizes do not fit {x.shape}")
    if x.dtype.kind != "f" and not mode.startswith("nearest"):
        raise call.unsupported("interpolated integers")
    is_ratio = align_corners or all(
        not factor or (factor % 1 == 0 and target == source * int(factor))
        for source, target, factor in zip(sources, targets, factors)
    )
    if (mode, x.rank, x.dtype.name) == ("linear", 4, "float32") and is_ratio and not antialias:
        descriptor = layers.ResizeBilinear(
            tuple(targets), align_corners=align_corners, half_pixel_centers=not align_corners
        )
        return x.move_axis(1, -1).apply(descriptor).move_axis(-1, 1)
    if mode == "nearest":
        factors = [_nearest_factor(call, targets, *x) for x in zip(sources, targets, factors)]
    precision = "float64" if x.dtype == np.float64 else "float32"
    methods = [Interpolation(mode, align_corners, antialias, x, precision) for x in factors]
    return _resampled(call, x, targets, methods)


def _nearest_factor(
    call: Call, targets: Sequence[int], source: int, target: int, factor: float | None
) -> float | None:
    """PyTorch's kernel for small or channels-last images drops a scale such as 1.1 or 2.1, if the
    size comes out the same or exactly twice as large. Its other kernel does not.
    """
    if not factor or int(factor) not in (1, 2) or factor % 1 == 0 or len(targets) == 1:
        return factor
    layout = call.result.layout
    is_channels_last = layout.shape[1] > 3 and layout.order()[-1] == 1
    drops = is_channels_last or (len(targets) == 2 and sum(targets) <= 128)
    return None if drops and sizes.equal(target, source * int(factor)) else factor


def adaptive_pool(
    call: Call, x: Value, output_size: PerAxis, *, function: str, count: int
) -> list[Value | None]:
    images, targets = batched(call, x, count), per_axis(call, output_size, count)
    sources = images.shape[2:]
    if set(targets) == {1}:
        pixels = images.move_axis(1, -1)
        y = pixels.reduce("max" if function == "max" else "mean", range(1, count + 1)).move_axis(
            -1, 1
        )
    elif not sizes.is_open(*sources, *targets) and all(
        m and n % m == 0 for n, m in zip(sources, targets)
    ):
        kernel = tuple(source // target for source, target in zip(sources, targets))
        window = Window(kernel, kernel, (1,) * count, ((0, 0),) * count)
        y = images if sources == targets else pool(images, function, window, window)
    else:
        methods = [Interpolation("area")] * count
        y = _resampled(call, images, targets, methods, "max" if function == "max" else "sum")
    return [like_input(y, x), None]


def grid_sampler(
    call: Call,
    x: Value,
    grid: Value,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Value:
    mode = {0: "linear", 1: "nearest", 2: "cubic"}[interpolation_mode]
    padding = {0: "zeros", 1: "border", 2: "reflection"}[padding_mode]
    return grid_sample(call, x, grid, Sampling(mode, padding, align_corners))


RULES: dict[str, Rule] = {
    **{
        f"_upsample_nearest_exact{n}d": partial(interpolate, mode="nearest_exact")
        for n in (1, 2, 3)
    },
    **{
        f"_adaptive_avg_pool{n}d adaptive_avg_pool{n}d": partial(
            adaptive_pool, function="average", count=n
        )
        for n in (2, 3)
    },
    **{
        f"adaptive_max_pool{n}d": partial(adaptive_pool, function="max", count=n) for n in (1, 2, 3)
    },
    "_upsample_bicubic2d_aa": partial(interpolate, mode="cubic", antialias=True),
    "_upsample_bilinear2d_aa": partial(interpolate, mode="linear", antialias=True),
    "adaptive_avg_pool1d": partial(adaptive_pool, function="average", count=1),
    "grid_sampler grid_sampler_2d grid_sampler_3d": grid_sampler,
    "upsample_bicubic2d": partial(interpolate, mode="cubic"),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": partial(
        interpolate, mode="linear"
    ),
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d": partial(
        interpolate, mode="nearest"
    ),
}
