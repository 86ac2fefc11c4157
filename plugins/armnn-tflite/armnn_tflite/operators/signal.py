"""Operators on complex numbers, which layers see as a last axis of (real, imaginary) floats."""

from functools import partial

import numpy as np

from armnn_core import Tensor, TensorInfo, layers

from ..node import Node, Rule, require


def _as_pairs(node: Node, x: Tensor) -> Tensor:
    """Real numbers get an imaginary part of 0."""
    if x.dtype == np.complex64:
        return node.add(layers.Bitcast(TensorInfo((*x.shape, 2))), x)
    column = node.reshape(node.cast(x, np.float32), (*x.shape, 1))
    return node.add(layers.Pad(((0, 0),) * x.info.rank + ((0, 1),)), column)


def _as_complex(node: Node, pairs: Tensor) -> Tensor:
    return node.add(layers.Bitcast(TensorInfo(pairs.shape[:-1], np.complex64)), pairs)


def part(index: int, node: Node) -> Tensor:
    x = node.input()
    column = node.slice(_as_pairs(node, x), *[slice(None)] * x.info.rank, slice(index, index + 1))
    return node.reshape(column, x.shape)


def complex_abs(node: Node) -> Tensor:
    squares = node.add(layers.Square(), _as_pairs(node, node.input()))
    return node.add(layers.Sqrt(), node.add(layers.Reduce("sum", (-1,)), squares))


def cast(node: Node) -> Tensor:
    """Stored values are cast, whatever their scale; of a complex number, the real part."""
    x, dtype = node.input(), node.result.dtype
    if dtype == np.complex64:
        return _as_complex(node, _as_pairs(node, x))
    return node.cast(part(0, node) if x.dtype == np.complex64 else x, dtype)


def rfft2d(node: Node) -> Tensor:
    """The last two axes are cut or padded to the lengths; half of each row's spectrum is kept."""
    x, lengths = node.input(), node.integers(1, "FFT length", 2)
    require(x.info.rank >= 2 and min(lengths) > 0, f"lengths {lengths} do not fit {x.shape}")
    outer = x.info.rank - 2
    whole = [slice(None)] * outer
    x = node.slice(x, *whole, *map(slice, lengths))
    if x.shape[outer:] != lengths:
        missing = tuple((0, length - size) for length, size in zip(lengths, x.shape[outer:]))
        x = node.add(layers.Pad(((0, 0),) * outer + missing), x)
    spectrum = node.add(layers.Fft(), _as_pairs(node, x))
    spectrum = node.slice(spectrum, *whole, slice(None), slice(lengths[1] // 2 + 1))
    if lengths[0] > 1:
        swap = *range(outer), outer + 1, outer, outer + 2
        spectrum = node.permute(node.add(layers.Fft(), node.permute(spectrum, *swap)), *swap)
    return _as_complex(node, spectrum)


RULES: dict[str, Rule] = {
    "CAST": cast,
    "COMPLEX_ABS": complex_abs,
    "IMAG": partial(part, 1),
    "REAL": partial(part, 0),
    "RFFT2D": rfft2d,
}
