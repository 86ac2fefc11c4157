"""Fourier transforms. The last axis of a signal is (real) or (real, imaginary)."""

import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate
from armnn_core.formulas.indices import frame_indices

from ..call import Call, Rule
from .widening import in_float32


def _complex(call: Call, x: Value) -> Value:
    call.require_rank(x, 2)
    call.require(
        (x.shape[-1] >= 1) & (x.shape[-1] <= 2),
        f"the last axis of {x.shape} must be of size 1 or 2",
    )
    return x.pad_axis(-1, 0, 2 - x.shape[-1])


def _fitted(x: Value, length: int) -> Value:
    """A signal cut or zero-padded to `length`."""
    return x.pad_axis(-2, 0, sizes.maximum(length - x.shape[-2], 0)).window(-2, 0, length)


def dft(call: Call, x: Value, length: Value | None = None, axis: Value | None = None) -> Value:
    default = call.integer("axis", 1 if call.opset < 20 else -2)
    along = call.axis(call.known_integer(axis, "axis") if axis else default, x.rank)
    call.require(along < x.rank - 1, "the last axis holds the parts of complex numbers")
    inverse, onesided = call.flag("inverse"), call.flag("onesided")
    signal = _complex(call, x).move_axis(along, -2)
    natural = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    count = call.size_in("length", length) if length else natural
    call.require(count > 0, f"the length must be positive, not {count}")
    half = count // 2 + 1
    if inverse and onesided:
        signal = _fitted(signal, half)
        mirror = signal.part(-2, count - half, 0, -1) * call.constant([1, -1], x.dtype)
        y = concatenate([signal, mirror], -2).apply(layers.Fft(inverse=True)).part(-1, 0, 1)
    else:
        y = _fitted(signal, count).apply(layers.Fft(inverse=inverse))
        y = y.window(-2, 0, half if onesided else count)
    return y.move_axis(-2, along)


@in_float32
def stft(
    call: Call, x: Value, step: Value, window: Value | None = None, length: Value | None = None
) -> Value:
    call.require_rank(x, 2, 3)
    x = x.unsqueeze(2) if x.rank == 2 else x  # Exporters leave that axis off a real signal.
    stride, total = call.known_integer(step, "frame step"), x.shape[1]
    count = call.size_in("frame length", length) if length else window.size if window else total
    fits = stride > 0 and (count > 0) & (count <= total)
    call.require(fits, f"frames of {count} in steps of {stride} do not fit {total} samples")
    shape = (total - count) // stride + 1, count
    frames = x.take(call.table(frame_indices, *shape, stride, shape=shape, dtype=np.int32), 1)
    frames = frames * window.along(2, 4) if window else frames
    spectra = _complex(call, frames).apply(layers.Fft())
    return spectra.window(2, 0, count // 2 + 1 if call.flag("onesided", True) else count)


def _cosine_window(call: Call, size: Value, *coefficients: float) -> Value:
    """`a - b * cos(angle) + c * cos(2 * angle)`, in float32 as the standard defines it."""
    count = call.size_in("size", size)
    period = call.numbers(count if call.flag("periodic", True) else count - 1).cast(np.float32)
    angles = call.positions(count).cast(np.float32) * (math.tau / period)
    window = angles.like(coefficients[0])
    for order, factor in enumerate(coefficients[1:], 1):
        window = window + (angles * order).apply(layers.Cos()) * (factor * (-1) ** order)
    return window.cast(call.dtype("output_datatype", np.float32))


def hamming_window(call: Call, size: Value) -> Value:
    alpha, beta = (0.54, 0.46) if call.opset >= 29 else (25 / 46, 21 / 46)
    return _cosine_window(call, size, call.number("alpha", alpha), call.number("beta", beta))


def mel_weight_matrix(
    call: Call, bands: Value, length: Value, rate: Value, lowest: Value, highest: Value
) -> Value:
    """Triangles between the bins that hold evenly spaced mels."""
    count, samples = call.size_in("number of bands", bands), call.size_in("DFT length", length)
    rate, lowest, highest = (x.reshape().cast(np.float64) for x in (rate, lowest, highest))
    low, high = ((x / 700).log1p() for x in (lowest, highest))
    step = (high - low) / call.numbers(count + 2).cast(np.float64)
    hertz = ((call.positions(count + 2).cast(np.float64) * step + low).exp() - 1) * 700
    edges = (hertz * call.numbers(samples + 1).cast(np.float64) / rate).floor()
    left, peak, right = (edges.window(0, first, count) for first in range(3))
    bins = call.positions(samples // 2 + 1, 0, 2).cast(np.float64)
    slopes = (bins < peak).select((bins - left) / (peak - left), (right - bins) / (right - peak))
    weights = bins.equals(peak).select(1, slopes.maximum(0))
    return weights.cast(call.dtype("output_datatype", np.float32))


RULES: dict[str, Rule] = {
    "BlackmanWindow": lambda call, size: _cosine_window(call, size, 0.42, 0.5, 0.08),
    "DFT": dft,
    "HammingWindow": hamming_window,
    "HannWindow": lambda call, size: _cosine_window(call, size, 0.5, 0.5),
    "MelWeightMatrix": mel_weight_matrix,
    "STFT": stft,
}
