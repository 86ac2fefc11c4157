"""The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), along one axis.

F(4, 3) uses the points 0, ±1/√2, ±√2 and infinity, whose rounding error is a quarter of that of
the usual 0, ±1, ±2. No coefficient of an output transform exceeds 1, so the size of the products
tells the size of their error.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn_neon.simd import Value, multiply_add

Transform = Callable[..., Sequence[Value]]

_ROOT = math.sqrt(2)


def _input_of_2(a: Value, b: Value, c: Value, d: Value) -> Sequence[Value]:
    return a - c, b + c, c - b, b - d


def _output_of_2(a: Value, b: Value, c: Value, d: Value) -> Sequence[Value]:
    return a + b + c, b - c - d


def _input_of_4(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> Sequence[Value]:
    even, odd = multiply_add(c, -2, e), multiply_add(b, -2, d)
    even_2, odd_2 = multiply_add(c, -0.5, e), multiply_add(b, -0.5, d)
    return (
        multiply_add(c, -2.5, a + e),
        multiply_add(odd, _ROOT / 2, even),
        multiply_add(odd, -_ROOT / 2, even),
        multiply_add(odd_2, _ROOT, even_2),
        multiply_add(odd_2, -_ROOT, even_2),
        multiply_add(d, -2.5, b + f),
    )


def _output_of_4(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> Sequence[Value]:
    even, odd, even_2, odd_2 = b + c, b - c, d + e, d - e
    return (
        multiply_add(even_2, _ROOT / 4, a + even),
        multiply_add(odd, _ROOT / 2, odd_2 * 0.5),
        multiply_add(even_2, _ROOT / 2, even * 0.5),
        multiply_add(odd, _ROOT / 4, odd_2 + f),
    )


class Transforms(NamedTuple):
    """Functions of the inputs and of the products. That of the weights is the core's."""

    input: Transform
    output: Transform


TRANSFORMS = {2: Transforms(_input_of_2, _output_of_2), 4: Transforms(_input_of_4, _output_of_4)}
