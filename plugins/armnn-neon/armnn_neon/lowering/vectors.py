"""Chooses the vectors that cover a run of elements, whose length may be open."""

from dataclasses import replace

from armnn_core.backend import sizes
from armnn_neon.kernels.grid import Vectors
from armnn_neon.simd import lanes_within


def shortest(length: int) -> int:
    """No value of a size is smaller, except 0."""
    return max(sizes.known_factor(length), int(max(sizes.bounds(length)[0], 1)))


def covering_vectors(length: int, widest: int, ratio: int = 4) -> Vectors:
    """Each width of an open length is another copy of the code, so they are `ratio` apart."""
    if not sizes.is_open(length):
        lanes = lanes_within(length, widest)
        return Vectors(lanes, -(-length // lanes) if length <= 2 * lanes else None)
    widths, narrowest = [widest], lanes_within(shortest(length), widest)
    while widths[-1] > narrowest:
        widths.append(max(widths[-1] // ratio, narrowest))
    return Vectors(widest, narrower=tuple(widths[1:]))


def looping_vectors(length: int, widest: int, ratio: int = 4) -> Vectors:
    """As `covering_vectors`, for a body so long that it should be compiled only once."""
    return replace(covering_vectors(length, widest, ratio), count=None)
