"""Chooses the vectors that cover a run of elements, whose length may be open."""

from dataclasses import replace

from armnn_core.backend import sizes
from armnn_neon.kernels.arguments import Tiered
from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.simd import lanes_within


def shortest(length: int) -> int:
    """No value of a size is smaller, except 0."""
    return max(sizes.known_factor(length), int(max(sizes.bounds(length)[0], 1)))


def covering_vectors(length: int, widest: int, ratio: int = 4) -> Vectors:
    """No more widths than the length can need, for a specialised kernel."""
    if sizes.is_open(length):
        return ladder(widest, ratio, lanes_within(shortest(length), widest))
    lanes = lanes_within(length, widest)
    return Vectors(lanes, -(-length // lanes) if length <= 2 * lanes else None)


def looping_vectors(length: int, widest: int, ratio: int = 4) -> Vectors:
    """As `covering_vectors`, for a body so long that it should be compiled only once."""
    return replace(covering_vectors(length, widest, ratio), count=None)


def tiered_vectors(length: int, widest: int, ratio: int = 4) -> Tiered:
    """For a kernel whose results do not depend on the width of its vectors."""
    return Tiered(ladder(widest, ratio), covering_vectors(length, widest, ratio))
