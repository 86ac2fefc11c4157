"""When two backends count as giving the same result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

import numpy as np

from armnn_core import Quantization, Tensor, TensorInfo
from armnn_core.backend import Array, Layer

from .reference import evaluate, has_reference

# Quantized, these compute in floats whose order of operations is each backend's own.
_WITHIN_ONE_STEP = frozenset(
    [
        *("BatchNormalization", "L2Normalization", "LayerNormalization", "Normalization"),
        *("LogSoftmax", "Lstm", "ResizeBilinear", "Softmax"),
    ]
)
_FLOAT_TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-9}  # By the size in bytes.


def disagreement(
    layer: Layer,
    found: Sequence[Array],
    expected: Sequence[Array],
    tolerance: int = 0,
    *,
    inputs: Sequence[Array] = (),
) -> str | None:
    """How the outputs `found` for a layer depart from those `expected`, or None if they agree.

    Integers must be equal. Quantized ones may be `tolerance` steps apart, as may those of softmax,
    normalization, resizing and LSTM by one, but not mostly in one direction. Given the layer's
    `inputs`, ties may all round one way, and a product that `may_round` its input is allowed what
    rounding to 8 bits can change.
    """
    if inputs and getattr(layer.descriptor, "may_round", False):
        found = [_less_rounding(layer, inputs, found[0], expected[0])]
    for index, (tensor, ours, theirs) in enumerate(zip(layer.outputs, found, expected)):
        problem = _compare(tensor, ours, theirs, allowed_levels(layer, tolerance))
        if not problem and tensor.quantization and bias(ours, theirs):
            for rounded in roundings_of_ties(layer, inputs, index):
                ours = np.where(ours == rounded, theirs, ours)
            problem = bias(ours, theirs)
        if problem:
            return f"output {index}: {problem}" if found[1:] else problem
    return None


def allowed_levels(layer: Layer, tolerance: int) -> int:
    inexact = layer.type in _WITHIN_ONE_STEP or getattr(layer.descriptor, "function", "") == "l2"
    return max(tolerance, inexact)


def bias(found: Array, expected: Array) -> str | None:
    """Whether the errors lean one way: by a tenth of a level, and by more than chance would."""
    errors = found.astype(np.int64) - expected
    drift = abs(int(errors.sum()))
    if drift > 0.1 * errors.size and drift > 3 * math.sqrt(np.count_nonzero(errors)):
        return f"its errors are biased: {errors.mean():+.2f} steps on average"
    return None


def roundings_of_ties(layer: Layer, inputs: Sequence[Array], index: int) -> Iterator[Array]:
    """An output with its ties rounded towards zero, and away: its scale is changed by a hair."""
    x = layer.outputs[index]
    if not (inputs and x.quantization and has_reference(layer)):
        return
    scales, zero_points, axis = astuple(x.quantization)
    for factor in 1 + 2**-20, 1 - 2**-20:
        nudged = Quantization(np.multiply(scales, factor), zero_points, axis=axis)
        outputs = list(layer.outputs)
        outputs[index] = Tensor(x.name, TensorInfo(x.shape, x.dtype, nudged))
        yield evaluate(replace(layer, outputs=tuple(outputs)), *inputs)[index]


def float_margin(expected: Array) -> Array:
    """What another order of operations changes as a rule: a tenth of the tolerance."""
    tolerance = _FLOAT_TOLERANCES[expected.itemsize] / 10
    return np.nan_to_num(tolerance * (np.abs(expected) + _typical_size(expected)), posinf=0)


def _less_rounding(layer: Layer, inputs: Sequence[Array], found: Array, expected: Array) -> Array:
    """`found`, moved towards `expected` by half a level of the row for each weight's magnitude."""
    x, values, scales, zero_points = inputs[:4]
    if found.shape != expected.shape:
        return found
    if layer.descriptor.bits == 4:
        values = np.stack([values & 15, values >> 4], -1).reshape(*scales.shape, -1)
    weights = (values.astype(np.float32) - zero_points[..., None]) * scales[..., None]
    magnitudes = np.abs(weights.reshape(len(weights), -1)[:, : x.shape[-1]]).sum(-1)
    with np.errstate(all="ignore"):
        bound = np.abs(x).max(-1, keepdims=True).astype(np.float32) / 254 * magnitudes
        moved = found - np.clip(found.astype(np.float32) - expected, -bound, bound)
    # A row with an infinity has no levels, so any result that is not finite will do.
    alike = ~np.isfinite(bound) & ~np.isfinite(found) & ~np.isfinite(expected)
    return np.where(alike, expected, moved).astype(found.dtype)


def _compare(tensor: Tensor, found: Array, expected: Array, steps: int) -> str | None:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"it is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "fc":
        return _compare_floats(found, expected)
    if tensor.quantization is None:
        return _describe(found != expected, found, expected)
    return _describe(np.abs(found.astype(np.int64) - expected) > steps, found, expected)


def _typical_size(x: Array) -> float:
    sizes = np.abs(x[np.isfinite(x) & (x != 0)]).astype(np.float64)
    return float(np.median(sizes)) if sizes.size else 0.0


def _compare_floats(found: Array, expected: Array) -> str | None:
    """Errors count against each value's size plus the typical one, so cancellation is no fault."""
    tolerance = _FLOAT_TOLERANCES[expected.real.itemsize]
    typical = _typical_size(expected)
    wide = np.result_type(expected, np.float64)
    close = np.isclose(
        found.astype(wide), expected.astype(wide), tolerance, tolerance * typical + 1e-30, True
    )
    return _describe(~close, found, expected)


def _describe(wrong: Array, found: Array, expected: Array) -> str | None:
    if not wrong.any():
        return None
    with np.errstate(all="ignore"):
        errors = np.abs(found.astype(np.result_type(found, np.float64)) - expected)
    worst = np.unravel_index(np.where(wrong, errors + 1, 0).argmax(), wrong.shape)
    return (
        f"{np.count_nonzero(wrong)} of {wrong.size} values differ, by up to {errors[worst]:.3g}: "
        f"{found[worst]} for {expected[worst]} at {tuple(map(int, worst))}"
    )
