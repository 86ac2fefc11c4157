"""Layers that combine the values of a window or along some axes."""

import math

import numpy as np

from armnn_core.backend import Layer

from .products import pads
from .writer import CHANNELS_FIRST, CHANNELS_LAST, Inexpressible, Rule, Wire, Writer

_REDUCTIONS = {"sum": "ReduceSum", "product": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def pooling(w: Writer, layer: Layer) -> Wire:
    source, pool = layer.inputs[0], layer.descriptor
    x, borders = w.real(source, CHANNELS_FIRST), pads(pool.padding)
    if x.dtype.kind != "f":
        if source.dtype.itemsize > 4:
            raise Inexpressible("ONNX pools no 64-bit integers")
        x = w.cast(x, np.float64)
    is_max = pool.function == "max"
    if pool.function == "l2":
        x = w("Mul", x, x)
    # Engines refuse, or treat in their own ways, windows that may lie wholly in the padding.
    if any(borders) and (max(pool.dilations) > 1 or max(borders) >= min(pool.size)):
        lowest = -math.inf if source.quantization or source.dtype.kind == "f" else None
        value = (lowest or np.iinfo(source.dtype).min) if is_max else 0
        x, borders = w("Pad", x, pads(((0, 0), (0, 0), *pool.padding)), value), [0] * 4
    window = {"kernel_shape": pool.size, "strides": pool.strides}
    window |= {"dilations": pool.dilations} if max(pool.dilations) > 1 else {}
    if is_max:
        peaks = w("MaxPool", x, pads=borders, **window)
        if source.dtype.kind == "f":
            has_nan = w("MaxPool", w.cast(_nans(w, x), np.float32), pads=borders, **window)
            peaks = w.where(w.cast(has_nan, bool), math.nan, peaks)
        return w.store(layer.output, peaks, CHANNELS_LAST)
    x = w("AveragePool", x, pads=borders, count_include_pad=1, **window)
    if (factors := math.prod(pool.size) / pool.divisors(source.info)).max() > 1:
        x = w("Mul", x, factors.astype(x.dtype))
    return w.store(layer.output, w("Sqrt", x) if pool.function == "l2" else x, CHANNELS_LAST)


def resize_bilinear(w: Writer, layer: Layer) -> Wire:
    descriptor, shape = layer.descriptor, [layer.output.shape[axis] for axis in CHANNELS_FIRST]
    centres = "half_pixel" if descriptor.half_pixel_centers else "asymmetric"
    centres = "align_corners" if descriptor.align_corners else centres
    x = w.real(layer.inputs[0], CHANNELS_FIRST)
    x = w("Resize", x, None, None, shape, mode="linear", coordinate_transformation_mode=centres)
    return w.store(layer.output, x, CHANNELS_LAST)


def roi_align(w: Writer, layer: Layer) -> Wire:
    (x, regions, images), descriptor = layer.inputs, layer.descriptor
    cells = w(
        "RoiAlign",
        w.real(x, CHANNELS_FIRST),
        w.real(regions),
        w.cast(w.stored(images), np.int64),
        mode="max" if descriptor.function == "max" else "avg",
        output_height=descriptor.size[0],
        output_width=descriptor.size[1],
        sampling_ratio=descriptor.samples,
        spatial_scale=float(descriptor.scale),
        coordinate_transformation_mode="half_pixel"
        if descriptor.half_pixel
        else "output_half_pixel",
    )
    return w.store(layer.output, cells, CHANNELS_LAST)


def softmax(w: Writer, layer: Layer) -> Wire:
    x, descriptor = w.real(layer.inputs[0]), layer.descriptor
    x = x if descriptor.beta == 1 else w("Mul", x, descriptor.beta)
    return w.store(layer.output, w(layer.type, x, axis=descriptor.axis))


def layer_normalization(w: Writer, layer: Layer) -> Wire:
    epsilon = float(layer.descriptor.epsilon)
    return w.store(layer.output, w(layer.type, *map(w.real, layer.inputs), epsilon=epsilon))


def reduction(w: Writer, layer: Layer) -> Wire:
    source, descriptor = layer.inputs[0], layer.descriptor

    def reduce(operator: str, x: Wire) -> Wire:
        keep = int(descriptor.keep_dims)
        return w(operator, x, descriptor.axes, keepdims=keep) if descriptor.axes else x

    x = w.real(source)
    if layer.type == "Mean":
        count = math.prod(source.shape[axis] for axis in descriptor.axes)
        if x.dtype.kind == "f":
            result = reduce("ReduceMean", x) if count else w("Div", reduce("ReduceSum", x), 0)
        else:
            result = w("Div", reduce("ReduceSum", w.cast(x, np.int64)), max(count, 1))
    else:
        result = reduce(_REDUCTIONS[descriptor.function], x)
        if descriptor.function in ("max", "min") and source.dtype.kind == "f":
            has_nan = w.cast(reduce("ReduceMax", _nans(w, x)), bool)
            result = w.where(has_nan, math.nan, result)
        elif descriptor.function in ("max", "min") and not (
            source.info.size or source.quantization
        ):
            raise Inexpressible("the extreme of no integers depends on their width")
    return w.store(layer.output, result)


def arg_min_max(w: Writer, layer: Layer) -> Wire:
    x, axis = w.widened(w.stored(layer.inputs[0])), layer.descriptor.axis
    found = w(f"Arg{layer.descriptor.function.title()}", x, dtype=np.int64, axis=axis, keepdims=0)
    if x.dtype.kind != "f":
        return found
    first_nan = w("ArgMax", nans := _nans(w, x), dtype=np.int64, axis=axis, keepdims=0)
    return w.where(w.cast(w("ReduceMax", nans, [axis], keepdims=0), bool), first_nan, found)


def _nans(w: Writer, x: Wire) -> Wire:
    """1 for each NaN. ONNX does not say what its reductions make of them."""
    return w.cast(w("IsNaN", x, dtype=bool), np.int32)


def cumulative_sum(w: Writer, layer: Layer) -> Wire:
    descriptor = layer.descriptor
    x, axis = w.real(layer.inputs[0]), np.int64(descriptor.axis)
    return w(
        "CumSum", x, axis, exclusive=int(descriptor.exclusive), reverse=int(descriptor.reverse)
    )


def top_k(w: Writer, layer: Layer) -> list[Wire]:
    stored, descriptor = w.stored(layer.inputs[0]), layer.descriptor
    x, attributes = w.widened(stored), {"axis": descriptor.axis, "largest": int(descriptor.largest)}
    if x.dtype == np.float32:  # A NaN is the largest value. float64 has room above an infinity.
        ordered = w("Min", w.cast(x, np.float64), 1e300)
        x = w.where(w("IsNaN", x, dtype=bool), math.inf, ordered)
    _, indices = w.many("TopK", (x, [descriptor.k]), (x.dtype, np.int64), **attributes)
    return [w("GatherElements", stored, indices, axis=descriptor.axis), indices]


def fft(w: Writer, layer: Layer) -> Wire:
    shape = layer.output.shape
    x = w.real(layer.inputs[0], shape=(-1, *shape[-2:]))
    return w.reshape(w("DFT", x, None, np.int64(1), inverse=int(layer.descriptor.inverse)), shape)


RULES: dict[str, Rule] = {
    "Pooling2d": pooling,
    "ResizeBilinear": resize_bilinear,
    "RoiAlign": roi_align,
    "Softmax": softmax,
    "LogSoftmax": softmax,
    "LayerNormalization": layer_normalization,
    "Mean": reduction,
    "Reduce": reduction,
    "ArgMinMax": arg_min_max,
    "CumulativeSum": cumulative_sum,
    "TopK": top_k,
    "Fft": fft,
}
