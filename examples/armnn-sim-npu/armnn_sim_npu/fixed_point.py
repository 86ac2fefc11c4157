"""Multiplication by a real number below 1, in integers, by gemmlowp's rule."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from armnn_core.backend import Array


@dataclass(frozen=True)
class Multiplier:
    """`mantissa / 2**31 / 2**shift`, for a tensor or for each of its channels."""

    mantissa: Array
    shift: Array

    @classmethod
    def of(cls, real: ArrayLike) -> Self:
        fraction, exponent = np.frexp(np.asarray(real, np.float64))
        mantissa = np.minimum(np.rint(fraction * 2**31), 2**31 - 1)
        return cls(mantissa.astype(np.int64), -exponent.astype(np.int64))

    def __call__(self, x: Array) -> Array:
        """It rounds twice: ties of the high half of the product go up, those of the shift out."""
        high = (x.astype(np.int64) * self.mantissa + 2**30) >> 31
        return np.sign(high) * ((np.abs(high) + (1 << self.shift >> 1)) >> self.shift)
