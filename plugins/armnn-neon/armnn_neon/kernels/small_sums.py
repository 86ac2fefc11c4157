"""Requantization to bytes with no conversion instructions, for sums that are known to be small.

Arm's cores convert between integers and floats, and narrow with saturation, at a quarter to half of
the rate at which they add. That decides the speed of a layer that has few products for each output.

The floats from 2**23 to 2**24 are the integers, and their bits count up with them. So an int32 sum
that starts from the bits of such a float is that float plus the sum, and to add such a float to a
value rounds it to an integer in the low bits. The results are those of `Epilogue`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Sums
from armnn_neon.simd import (
    Operand,
    Value,
    at_least,
    at_most,
    concatenate,
    in_order,
    opaque,
)
from armnn_neon.simd.integers import saturate_to_bytes
from armnn_neon.simd.permutes import pieces

LARGEST_SUM = 2**22 - 1
LARGEST_SCALED_SUM = 2**15 - 2**9
"""With any zero point, it fits in int16."""

_MIDDLE = 1.5 * 2**23
ORIGIN = np.float32(_MIDDLE).view(np.int32)


class SmallSums(NamedTuple):
    """The epilogue of a specialised kernel whose int32 sums start from `ORIGIN`."""

    target: Any
    scales: Any
    zero_point: Any
    low: Any
    high: Any
    is_odd: bool
    """Whether the zero point is. Added before rounding, it would send ties the other way."""

    def store(self, sums: Sums, first: Value, stride: Operand, column: Value) -> None:
        """As `Epilogue.store`."""
        lanes, width = sums[0][0].lanes, len(sums[0])
        scales = [(self.scales + column + i * lanes).load(lanes) for i in range(width)]
        scaled = [(x.view(np.float32) - _MIDDLE) * y for row in sums for x, y in zip(row, scales)]
        rounder = (self.zero_point & ~1).to(np.float32) + _MIDDLE
        rounded = [x + rounder for x in scaled]
        results = [self._bytes(rounded[i : i + 4]) for i in range(0, len(rounded), 4)]
        target = self.target + first + column
        for row in [x for result in results for x in pieces(result, width * lanes)][: len(sums)]:
            target.store(row)
            target = opaque(target + stride)

    def _bytes(self, rounded: Sequence[Value]) -> Value:
        """One register from up to four."""
        dtype, four = self.target.dtype, [*rounded] * 4
        words = [in_order(concatenate(x).view(np.int16)[::2]) for x in (four[:2], four[2:4])]
        result = saturate_to_bytes([x + 1 for x in words] if self.is_odd else words, dtype)
        if self.low is None:
            return result
        return at_most(at_least(result, self.low.to(dtype)), self.high.to(dtype))
