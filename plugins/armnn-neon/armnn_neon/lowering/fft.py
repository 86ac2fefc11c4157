"""Fft."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from armnn_core.backend import Array, Layer, sizes
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.fft import Chirp, Passes, fft
from armnn_neon.lowering import programs
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.simd import instruction_set, lanes_within

_RADICES = (4, 2, 3, 5, 7, 11, 13, 17, 19, 23)  # A larger one costs more than Bluestein's way.
_LONG = 2**14  # Open rows of more points are likely to be few, and lanes cost memory.
_CYCLES_PER_POINT = 8


@lru_cache(64)
def _radices(length: int) -> tuple[int, ...]:
    """The factors of the length, or else of a power of two that holds its convolution."""
    found, rest = [], max(length, 1)
    for radix in _RADICES:
        while rest % radix == 0:
            found.append(radix)
            rest //= radix
    return tuple(found) if rest == 1 else _radices(1 << (2 * length - 2).bit_length())


def _measure(length: int) -> tuple[int, int]:
    return math.prod(_radices(length)), len(_radices(length))


def _radix_table(length: int) -> Array:
    return np.array(_radices(length), np.int64)


def _pairs(values: Array, dtype: np.dtype[Any]) -> Array:
    return values.view(np.float64).astype(dtype)


def _twiddles(dtype: np.dtype[Any], size: int) -> Array:
    """Those on the axes are exact, so that a real signal's first and middle bins stay real."""
    parts = _pairs(np.exp(-2j * np.pi / size * np.arange(size)), dtype)
    return np.where(np.abs(parts) < 1e-15, 0, parts)


def _chirp(length: int, size: int) -> Array:
    points = np.arange(length if size > length > 0 else 0)
    return np.exp(-1j * np.pi * (points**2 % (2 * length) / length))


def _signal_factors(dtype: np.dtype[Any], length: int, size: int) -> Array:
    return _pairs(_chirp(length, size), dtype)


def _spectrum_factors(dtype: np.dtype[Any], length: int, size: int) -> Array:
    """The conjugate spectrum of the conjugate chirp, divided as for an inverse transform."""
    if not len(chirp := _chirp(length, size)):
        return np.zeros(0, dtype)
    circle = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]])
    return _pairs(np.fft.ifft(circle), dtype)


def _lower(context: Context, layer: Layer) -> None:
    x, plan = layer.inputs[0], context.plan
    rows, length, dtype = math.prod(x.shape[:-2]), x.shape[-2], programs.real_dtype(x.info)
    size, count = sizes.computed(_measure, length)
    register = 4 * instruction_set().lanes // dtype.itemsize
    is_many = sizes.is_open(rows) and sizes.typical(length) <= _LONG
    lanes = register if is_many else lanes_within(sizes.typical(rows), register)
    cycles = _CYCLES_PER_POINT * rows * (length + size * count // lanes)
    tasks, band = plan.split(rows, cycles, lanes)
    twiddles = plan.table(_twiddles, dtype, dtype, size)
    factors = (
        plan.table(f, dtype, dtype, length, size) for f in (_signal_factors, _spectrum_factors)
    )
    plan.add(
        fft,
        tasks,
        cycles,
        source=programs.real_source(context, x),
        target=programs.real_target(context, layer.output),
        rows=rows,
        band=band,
        length=length,
        passes=Passes(size, plan.table(_radix_table, np.int64, length), count, twiddles),
        chirp=Chirp(*factors),
        buffers=[Scratch(dtype, 2 * size * lanes) for _ in range(2)],
        inverse=layer.descriptor.inverse,
        lanes=lanes,
    )


RULE = Rule(_lower)
