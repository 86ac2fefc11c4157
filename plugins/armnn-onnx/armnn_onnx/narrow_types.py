"""The element types that NumPy lacks, and their tables. Their names are those of `ml_dtypes`."""

from functools import cache
from typing import NamedTuple

import numpy as np

from armnn_core.compiler.parsing import Array, DType


class NarrowType(NamedTuple):
    name: str
    bits: int
    held: DType
    """The dtype in which layers see its values."""

    @property
    def dtype(self) -> DType:
        """That of a caller's arrays, which have a byte or two for each element."""
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.name))

    @property
    def limits(self) -> tuple[int, int]:
        """Those of an integer type."""
        lowest = -(2 ** (self.bits - 1)) if self.held.kind == "i" else 0
        return lowest, lowest + 2**self.bits - 1


BY_NUMBER = {
    number: NarrowType(name, bits, np.dtype(held))
    for number, name, bits, held in [
        (16, "bfloat16", 16, "f4"),
        (17, "float8_e4m3fn", 8, "f4"),
        (18, "float8_e4m3fnuz", 8, "f4"),
        (19, "float8_e5m2", 8, "f4"),
        (20, "float8_e5m2fnuz", 8, "f4"),
        (21, "uint4", 4, "u1"),
        (22, "int4", 4, "i1"),
        (23, "float4_e2m1fn", 4, "f4"),
        (24, "float8_e8m0fnu", 8, "f4"),
        (25, "uint2", 2, "u1"),
        (26, "int2", 2, "i1"),
    ]
}
"""By their numbers in the format."""
BY_NAME = {kind.name: kind for kind in BY_NUMBER.values()}
BFLOAT16 = BY_NAME["bfloat16"]


@cache
def values_of_codes(kind: NarrowType) -> Array:
    """For a type of at most 8 bits."""
    return np.arange(2**kind.bits, dtype=np.uint8).view(kind.dtype).astype(kind.held)


@cache
def codes_of_floats(kind: NarrowType, saturate: bool, round_mode: str) -> Array:
    """For a float of at most 8 bits: the code for each value of a float32's upper 16 bits."""
    import ml_dtypes

    floats = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)
    with np.errstate(all="ignore"):
        if kind.name == "float8_e8m0fnu":
            return _exponents(np.abs(floats).astype(np.float64), saturate, round_mode)
        largest = float(ml_dtypes.finfo(kind.dtype).max)
        floats = floats.clip(-largest, largest) if saturate else floats
        return floats.astype(kind.dtype).view(np.uint8)


def _exponents(floats: Array, saturate: bool, round_mode: str) -> Array:
    """Code c stands for 2 ** (c - 127), and 255 for NaN."""
    within = floats.clip(2.0**-127, 2.0**127)
    fractions, exponents = np.frexp(within)
    rounds_up = {"up": fractions > 0.5, "nearest": fractions >= 0.75, "down": False}[round_mode]
    is_nan = np.isnan(floats) if saturate else within != floats
    return np.where(is_nan, 255, exponents + 126 + rounds_up).astype(np.uint8)
