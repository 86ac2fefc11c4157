"""Functions of float32 vectors, each within a few units in the last place.

The coefficients, lowest power first, minimise the greatest relative error over the stated range.
"""

import math
from collections.abc import Sequence

import numpy as np

from armnn_neon.simd.arithmetic import at_least, at_most, clamp, elementwise, multiply_add, select
from armnn_neon.simd.control import Variable, loop, stack_array, when
from armnn_neon.simd.permutes import any_true
from armnn_neon.simd.values import Value, call_symbol, llvm_type

# (exp(r) - 1 - r) / r**2 for |r| <= log(2) / 2.
_EXP_TAIL = (0.49999997, 0.16666543, 0.0416672, 0.008366561, 0.0013882522)
# 2 * exp(r) over the same range.
_TWICE_EXP = (2.0, 1.9999993, 0.9999778, 0.33335146, 0.08383081, 0.01659531)
# (2 * atanh(s) - 2 * s) / s**3 in s**2, for |s| <= 3 - sqrt(8).
_LOG_TAIL = (0.66666776, 0.39977556, 0.29871434)
# (erfc(x) ** (-1 / 8) - 1) / x, up to where erf rounds to 1.
_ERF_ROOT = (
    *(0.1410474, 0.08952386, 0.02454921, 0.0033419398, 0.0013966982),
    *(0.0001868508, 7.6516626e-05, -1.658633e-05, 6.227742e-06),
)
_ERF_SATURATES = 4.1
# (sin(r) - r) / r**3 in r**2, for |r| <= pi / 2.
_SIN_TAIL = (-0.1666666, 0.0083330665, -0.00019809601, 2.605774e-06)

# Constants in two parts. The first is so short that its product with a count of them is exact.
_LOG2_HIGH = 355 / 512
_LOG2_LOW = math.log(2) - _LOG2_HIGH
_PI_HIGH = round(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
_LARGEST_ANGLE = 2.0**20
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = multiply_add(total, x, coefficient)
    return total


def _reduce_exp(x: Value, bias: int) -> tuple[Value, Value]:
    """`n` and `p` with `exp(x) = 2**n * (1 + p)`. The low bits of the first are `n + bias`."""
    shift = 1.5 * 2**_FRACTION_BITS + bias
    rounded = multiply_add(x, 1 / math.log(2), shift)
    n = rounded - shift
    r = multiply_add(n, -_LOG2_LOW, multiply_add(n, -_LOG2_HIGH, x))
    return rounded.view(np.uint32), multiply_add(r * r, _polynomial(r, _EXP_TAIL), r)


def _power_of_two(biased_exponent: Value) -> Value:
    return (biased_exponent << _FRACTION_BITS).view(np.float32)


def exp(x: Value) -> Value:
    """The power of two is applied in halves, so that overflow and underflow come out right."""
    exponent, excess = _reduce_exp(clamp(x, -104, 89), 2 * _EXPONENT_BIAS)
    first, second = _power_of_two(exponent >> 1), _power_of_two(exponent - (exponent >> 1))
    return multiply_add(excess, first, first) * second


def exp_of_nonpositive(x: Value) -> Value:
    """A cheaper `exp`, which gives 0 for what would be subnormal."""
    exponent, excess = _reduce_exp(x, _EXPONENT_BIAS)
    power = _power_of_two(exponent)
    return select(x < -87, 0, multiply_add(excess, power, power))


def twice_exp_of_nonpositive(x: Value) -> Value:
    """Cheaper still, for shares of a total. Its error grows with `|x|`, where shares are small.

    The factor keeps the least result that is not 0 from being subnormal, and so slow to multiply.
    """
    x, shift = at_least(x, -88), 1.5 * 2**_FRACTION_BITS + _EXPONENT_BIAS
    rounded = multiply_add(x, 1 / math.log(2), shift)
    r = multiply_add(rounded - shift, -math.log(2), x)
    return _polynomial(r, _TWICE_EXP) * _power_of_two(rounded.view(np.uint32))


def tanh(x: Value) -> Value:
    """From `exp(2|x|) - 1`, which keeps its precision near 0."""
    exponent, excess = _reduce_exp(at_most(elementwise("fabs", x), 10) * 2, _EXPONENT_BIAS)
    power = _power_of_two(exponent)
    growth = multiply_add(excess, power, power - 1)
    return elementwise("copysign", growth / (growth + 2), x)


def erf(x: Value) -> Value:
    """By way of the odds `erf / erfc`, so that it is precise both near 0 and near 1."""
    size = at_most(elementwise("fabs", x), _ERF_SATURATES)
    odds = size * _polynomial(size, _ERF_ROOT)
    for _ in range(3):
        odds = multiply_add(odds, odds, odds + odds)  # This squares `1 + odds`.
    lesser = at_most(odds, 1) / (odds + 1)
    return elementwise("copysign", select(odds < 1, lesser, 1 - lesser), x)


def log(x: Value) -> Value:
    """With `x = 2**n * m` and `m` near 1, `log(m)` is `2 * atanh((m - 1) / (m + 1))`."""
    subnormal = x < float(np.finfo(np.float32).smallest_normal)
    bits = select(subnormal, x * 2.0**_FRACTION_BITS, x).view(np.int32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> _FRACTION_BITS
    excess = (bits - (exponent << _FRACTION_BITS)).view(np.float32) - 1
    n = select(subnormal, exponent - _FRACTION_BITS, exponent).to(np.float32)
    s = excess / (excess + 2)
    near_one = multiply_add(s, multiply_add(s * s, _polynomial(s * s, _LOG_TAIL), -excess), excess)
    result = multiply_add(n, _LOG2_HIGH, multiply_add(n, _LOG2_LOW, near_one))
    result = select(x < math.inf, result, x)
    return select(x.equals(0), -math.inf, select(x < 0, math.nan, result))


def sin(x: Value) -> Value:
    return select(x.equals(0), x, _wave("sin", x, 0))


def cos(x: Value) -> Value:
    return _wave("cos", x, 0.5)


def _wave(name: str, x: Value, lead: float) -> Value:
    """`sin(x + lead * pi)`. Half turns are taken off in float64; huge angles go to <math.h>."""
    wide, shift = x.to(np.float64), 1.5 * 2**52
    rounded = multiply_add(wide, 1 / math.pi, lead) + shift
    half_turns = rounded - shift - lead
    r = multiply_add(half_turns, -_PI_LOW, multiply_add(half_turns, -_PI_HIGH, wide)).to(np.float32)
    sine = multiply_add(r * r * r, _polynomial(r * r, _SIN_TAIL), r)
    sign = rounded.view(np.uint64).to(np.uint32) << 31
    result = Variable((clamp(sine, -1, 1).view(np.uint32) ^ sign).view(np.float32))
    huge = elementwise("fabs", x) > _LARGEST_ANGLE
    with when(any_true(huge)):
        result.value = select(huge, from_c_library(name, x), result.value)
    return result.value


def from_c_library(name: str, *operands: Value) -> Value:
    """A function of <math.h>, lane by lane, in float32 or float64."""
    dtype, lanes = operands[0].dtype, operands[0].lanes
    arrays = [stack_array(dtype, lanes) for _ in operands]
    for array, operand in zip(arrays, operands):
        array.store(operand)
    symbol = f"{name}f" if dtype == np.float32 else name
    for lane in loop(lanes):
        result = call_symbol(symbol, llvm_type(dtype), [array[lane].ir for array in arrays])
        arrays[0][lane] = Value(result, dtype)
    return arrays[0].load(lanes)
