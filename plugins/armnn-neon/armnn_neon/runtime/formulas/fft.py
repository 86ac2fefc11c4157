"""The passes of a Fourier transform, and their factors."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from armnn_core.backend import Array

_RADICES = (4, 2, 3, 5, 7, 11, 13, 17, 19, 23)  # A larger one costs more than Bluestein's way.


@lru_cache(64)
def _radices(length: int) -> tuple[int, ...]:
    """The factors of the length, or else of a power of two that holds its convolution."""
    found, rest = [], max(length, 1)
    for radix in _RADICES:
        while rest % radix == 0:
            found.append(radix)
            rest //= radix
    return tuple(found) if rest == 1 else _radices(1 << (2 * length - 2).bit_length())


def measure(length: int) -> tuple[int, int]:
    return math.prod(_radices(length)), len(_radices(length))


def radix_table(length: int) -> Array:
    return np.array(_radices(length), np.int64)


def _pairs(values: Array, dtype: np.dtype[Any]) -> Array:
    return values.view(np.float64).astype(dtype)


def twiddle_table(dtype: np.dtype[Any], size: int) -> Array:
    """Those on the axes are exact, so that a real signal's first and middle bins stay real."""
    parts = _pairs(np.exp(-2j * np.pi / size * np.arange(size)), dtype)
    return np.where(np.abs(parts) < 1e-15, 0, parts)


def _chirp(length: int, size: int) -> Array:
    points = np.arange(length if size > length > 0 else 0)
    return np.exp(-1j * np.pi * (points**2 % (2 * length) / length))


def signal_factors(dtype: np.dtype[Any], length: int, size: int) -> Array:
    return _pairs(_chirp(length, size), dtype)


def spectrum_factors(dtype: np.dtype[Any], length: int, size: int) -> Array:
    """The conjugate spectrum of the conjugate chirp, divided as for an inverse transform."""
    if not len(chirp := _chirp(length, size)):
        return np.zeros(0, dtype)
    circle = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]])
    return _pairs(np.fft.ifft(circle), dtype)
