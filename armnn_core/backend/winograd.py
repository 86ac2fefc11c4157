"""The weights for Winograd's F(2x2, 3x3) and F(4x4, 3x3), and the size of their rounding errors.

The transforms spread the rounding error of a patch's largest values over all its outputs. Two
more points, which are multiplied like the others, find the outputs to sum again directly:

| Point | Of the input | Of the weights | Their product, summed over the channels |
|---|---|---|---|
| Magnitude | The least sum of abs(x) in a window | The least abs(w) | At most any sum of abs(w x) |
| Energy | The sum of the points' squares | The mean square | The products' likely size, squared |

`taps` are float32 weights as [output channel, tap, input channel].
"""

import math

import numpy as np

from ..graph.tensor import Array

__all__ = ["points", "repeated_share", "risk"]

_TOLERANCE = 1e-4  # Of an output, as a share of the sum of abs(weight * input) and abs(bias).
_CHANNELS_AT_ONCE = 16
_ROOT = math.sqrt(2)
_OF_2 = [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]
_OF_4 = [  # For the points 0, ±1/√2, ±√2 and infinity.
    [3, 0, 0],
    [-2, -_ROOT, -1],
    [-2, _ROOT, -1],
    [_ROOT, 2, 2 * _ROOT],
    [_ROOT, -2, 2 * _ROOT],
    [0, 0, 3],
]
_TRANSFORMS = {2: np.array(_OF_2) / 2, 4: np.array(_OF_4) / 3}


def points(taps: Array, size: int, least_energy: float) -> Array:
    """[output channel, point, input channel], for patches of `size` by `size` outputs.

    `least_energy` stands for smaller squares, so that a product of two cannot underflow.
    """
    both_ways = np.kron(_TRANSFORMS[size], _TRANSFORMS[size]).astype(np.float32).astype(np.float64)
    result = np.empty((len(taps), len(both_ways) + 2, taps.shape[2]), np.float32)
    with np.errstate(all="ignore"):
        # Each processor's BLAS rounds float32 sums in its own way, and a library that is exported
        # on one must give the bits of another. In float64 the products are exact.
        for start in range(0, len(taps), _CHANNELS_AT_ONCE):
            some = slice(start, start + _CHANNELS_AT_ONCE)
            result[some, :-2] = both_ways @ taps[some].astype(np.float64)
        result[:, -2] = np.abs(taps).min(axis=1)
        result[:, -1] = np.square(taps).mean(axis=1) + least_energy * taps.any(axis=1)
    return result


def risk(additions: int, repeated: Array | float = 0.0) -> Array:
    """The squared error, in tolerances, for each unit of energy or of the products' squares.

    Independent roundings add up as the root of their number, and twice that is six standard
    deviations. But the `repeated` share of terms round alike, as in a convolution of ones, and
    their errors add up as their number. The 16 is for the transforms' own roundings.
    """
    roundings, unit = additions + 16, 2 * 2.0**-24 / _TOLERANCE
    return np.asarray((roundings + (roundings * repeated) ** 2) * unit**2, np.float32)


def repeated_share(taps: Array) -> Array:
    """For each output channel, the share of 3x3 kernels that are a multiple of another one."""
    probe = np.cos(np.arange(9, dtype=np.float32))  # Any numbers without a pattern would do.
    with np.errstate(all="ignore"):  # Weights of 0 give NaN, which is close to nothing.
        directions = np.sort(np.abs(probe @ taps) / np.abs(taps).max(axis=1))
        return np.asarray((np.diff(directions) < 2.0**-16).sum(axis=1) / taps.shape[2])
