"""One number at a time, in float32 and with Arm NN's rounding: ties go away from zero."""

import math

import numpy as np

__all__ = ["dequantize", "quantize"]

_TYPES = ("uint8", "int8", "int16", "int32")


def quantize(value: float, scale: float, offset: int, target_dtype: str) -> int:
    low, high = _range(target_dtype)
    if not scale or math.isnan(value):
        raise ValueError(f"{value} cannot be quantized with a scale of {scale}")
    with np.errstate(over="ignore"):
        steps = float(np.float32(value) / np.float32(scale))
    rounded = np.float32(np.copysign(np.floor(abs(steps) + 0.5), steps))
    return int(min(max(float(rounded + np.float32(offset)), low), high))


def dequantize(value: int, scale: float, offset: int, from_dtype: str) -> float:
    low, high = _range(from_dtype)
    if not low <= value <= high:
        raise ValueError(f"{value} is outside the range of {from_dtype}")
    return float(np.float32(int(value) - int(offset)) * np.float32(scale))


def _range(dtype: str) -> tuple[int, int]:
    if dtype not in _TYPES:
        raise ValueError(f"the type is {dtype!r}; choose from {', '.join(_TYPES)}")
    limits = np.iinfo(np.dtype(dtype))
    return limits.min, limits.max
