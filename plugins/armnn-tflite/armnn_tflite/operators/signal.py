"""Operators on complex numbers, which layers see as a last axis of (real, imaginary) floats."""

import numpy as np

from armnn_core import TensorInfo, layers
from armnn_core.compiler.parsing import Value

from ..conversions import stored
from ..node import Node, Rule, require


def _as_pairs(x: Value) -> Value:
    """Real numbers get an imaginary part of 0."""
    if x.dtype == np.complex64:
        return x.apply(layers.Bitcast(TensorInfo((*x.shape, 2))))
    return stored(x, np.float32).unsqueeze(-1).pad_axis(-1, 0, 1)


def _as_complex(pairs: Value) -> Value:
    return pairs.apply(layers.Bitcast(TensorInfo(pairs.shape[:-1], np.complex64)))


def complex_abs(node: Node) -> Value:
    return _as_pairs(node.input()).square().reduce("sum", [-1], keep_dims=False).sqrt()


def cast(node: Node) -> Value:
    """Stored values are cast, whatever their scale; of a complex number, the real part."""
    x, dtype = node.input(), node.result.dtype
    if dtype == np.complex64:
        return _as_complex(_as_pairs(x))
    return stored(_as_pairs(x).at(-1, 0) if x.dtype == np.complex64 else x, dtype)


def rfft2d(node: Node) -> Value:
    """The last two axes are cut or padded to the lengths; half of each row's spectrum is kept."""
    x, lengths = node.input(), node.integers(1, "FFT length", 2)
    require(x.rank >= 2 and min(lengths) > 0, f"lengths {lengths} do not fit {x.shape}")
    x = x.part(-2, 0, lengths[0]).part(-1, 0, lengths[1])
    x = x.pad([(0, 0)] * (x.rank - 2) + [(0, n - size) for n, size in zip(lengths, x.shape[-2:])])
    spectrum = _as_pairs(x).apply(layers.Fft()).part(-2, 0, lengths[1] // 2 + 1)
    if lengths[0] > 1:
        spectrum = spectrum.move_axis(-2, -3).apply(layers.Fft()).move_axis(-2, -3)
    return _as_complex(spectrum)


RULES: dict[str, Rule] = {
    "CAST": cast,
    "COMPLEX_ABS": complex_abs,
    "IMAG": lambda node: _as_pairs(node.input()).at(-1, 1),
    "REAL": lambda node: _as_pairs(node.input()).at(-1, 0),
    "RFFT2D": rfft2d,
}
