"""Elementwise layers: each is a name and a formula.

Operands broadcast as in NumPy, and are all quantized or all of one dtype. Quantized and float16
operands are computed in float32: dequantize, apply the formula, quantize.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..graph import formula as f
from ..graph.formula import Term
from ..graph.tensor import DType, TensorInfo
from .descriptor import Requantizing, broadcast_shapes, real_kind, require, require_choice

# NumPy's letters for the kinds of numbers that a layer takes.
_FLOATS, _NUMBERS, _INTEGERS, _BITS, _ANY = "f", "fiu", "iu", "biu", "fiub"
_WITH_STRINGS = _ANY + "O"


def working_dtype(info: TensorInfo) -> DType:
    """The dtype in which a formula sees the values of a tensor."""
    return np.dtype(np.float32) if info.quantization or info.dtype == np.float16 else info.dtype


class Elementwise(Requantizing):
    """A layer whose every output element depends on one element of each input."""

    takes_strings = True  # As far as `kinds` does.
    operand_count: ClassVar[int] = 1
    kinds: ClassVar[str] = _FLOATS

    def formula(self, *operands: Term) -> Term:
        """The result for operands of their working dtype. Conversion to the output follows."""
        return operands[0]

    def infer(self, *operands: TensorInfo) -> TensorInfo:
        require(len(operands) == self.operand_count, f"it takes {self.operand_count} input(s)")
        first = self._check_values(*operands)
        result = self.formula(*(Term("input", (), working_dtype(x)) for x in operands))
        shape = broadcast_shapes(*(x.shape for x in operands))
        return TensorInfo(shape, bool) if result.dtype == bool else first.with_shape(shape)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        """Check the operands that hold values, and return the one whose type the output takes."""
        first = values[0]
        for x in values:
            require(real_kind(x) in self.kinds, f"it does not take {x}")
            require(
                x.quantization
                if first.quantization
                else not x.quantization and x.dtype == first.dtype,
                f"{first} and {x} must be of one dtype, or both quantized",
            )
        return first


def _row(name: str, kinds: str, formula: Callable[..., Term]) -> type[Elementwise]:
    members = {
        "__module__": __name__,
        "kinds": kinds,
        "operand_count": len(inspect.signature(formula).parameters),
        "formula": staticmethod(formula),
    }
    return type(name, (Elementwise,), members)


def _floor_modulo(a: Term, b: Term) -> Term:
    rest = f.remainder(a, b)
    return f.select(~f.equal(rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def _floor_divide(a: Term, b: Term) -> Term:
    if a.dtype.kind == "f":
        return f.floor(a / b)
    return f.select(~f.equal(f.remainder(a, b), 0) & ((a < 0) ^ (b < 0)), a / b - 1, a / b)


def _shift(direction: str, x: Term, count: Term) -> Term:
    """A count outside the width shifts everything out."""
    last = 8 * x.dtype.itemsize - 1
    shifted = f.apply(direction, x, count & last)
    emptied = f.apply(direction, f.apply(direction, x, last), 1)
    return f.select((count >= 0) & (count <= last), shifted, emptied)


def _log1p(x: Term) -> Term:
    """`log(1 + x)`, corrected for what the sum rounds away."""
    total = 1 + x
    corrected = f.log(total) * (x / (total - 1))
    return f.select(f.equal(total, 1) | (x > np.finfo(x.dtype).max), x, corrected)


def _squared(x: Term) -> Term:
    return x * x


def _sigmoid(x: Term) -> Term:
    return 1 / (1 + f.exp(-x))


Addition = _row("Addition", _NUMBERS, lambda a, b: a + b)
Subtraction = _row("Subtraction", _NUMBERS, lambda a, b: a - b)
Multiplication = _row("Multiplication", _NUMBERS, lambda a, b: a * b)
Division = _row("Division", _NUMBERS, lambda a, b: a / b)
FloorDivision = _row("FloorDivision", _NUMBERS, _floor_divide)
FloorModulo = _row("FloorModulo", _NUMBERS, _floor_modulo)
Remainder = _row("Remainder", _NUMBERS, lambda a, b: f.remainder(a, b))
Maximum = _row("Maximum", _NUMBERS, lambda a, b: f.maximum(a, b))
Minimum = _row("Minimum", _NUMBERS, lambda a, b: f.minimum(a, b))
SquaredDifference = _row("SquaredDifference", _NUMBERS, lambda a, b: _squared(a - b))
Power = _row("Power", _FLOATS, lambda a, b: f.power(a, b))
Atan2 = _row("Atan2", _FLOATS, lambda y, x: f.atan2(y, x))
Prelu = _row("Prelu", _NUMBERS, lambda x, slope: f.select(x < 0, x * slope, x))

Equal = _row("Equal", _WITH_STRINGS, lambda a, b: f.equal(a, b))
NotEqual = _row("NotEqual", _WITH_STRINGS, lambda a, b: ~f.equal(a, b))
Greater = _row("Greater", _NUMBERS, lambda a, b: a > b)
GreaterEqual = _row("GreaterEqual", _NUMBERS, lambda a, b: a >= b)
Less = _row("Less", _NUMBERS, lambda a, b: a < b)
LessEqual = _row("LessEqual", _NUMBERS, lambda a, b: a <= b)

And = _row("And", _BITS, lambda a, b: a & b)
Or = _row("Or", _BITS, lambda a, b: a | b)
Xor = _row("Xor", _BITS, lambda a, b: a ^ b)
Not = _row("Not", _BITS, lambda x: ~x)
ShiftLeft = _row("ShiftLeft", _INTEGERS, lambda x, count: _shift("shift_left", x, count))
ShiftRight = _row("ShiftRight", _INTEGERS, lambda x, count: _shift("shift_right", x, count))

Abs = _row("Abs", _NUMBERS, lambda x: abs(x))
Negate = _row("Negate", _NUMBERS, lambda x: -x)
Sign = _row("Sign", _NUMBERS, lambda x: f.select(x > 0, 1, f.select(x < 0, -1, x)))
Square = _row("Square", _NUMBERS, _squared)
Floor = _row("Floor", _FLOATS, lambda x: f.floor(x))
Ceil = _row("Ceil", _FLOATS, lambda x: -f.floor(-x))
Round = _row("Round", _FLOATS, lambda x: f.rint(x))
Sqrt = _row("Sqrt", _FLOATS, lambda x: f.sqrt(x))
Rsqrt = _row("Rsqrt", _FLOATS, lambda x: 1 / f.sqrt(x))
Exp = _row("Exp", _FLOATS, lambda x: f.exp(x))
Log = _row("Log", _FLOATS, lambda x: f.log(x))
Log1p = _row("Log1p", _FLOATS, _log1p)
Erf = _row("Erf", _FLOATS, lambda x: f.erf(x))
Sin = _row("Sin", _FLOATS, lambda x: f.sin(x))
Cos = _row("Cos", _FLOATS, lambda x: f.cos(x))

_GELU_SLOPE = math.sqrt(2 / math.pi)
ACTIVATIONS: dict[str, Callable[[Term, float, float], Term]] = {
    "identity": lambda x, alpha, beta: x,
    "relu": lambda x, alpha, beta: f.maximum(x, 0),
    "relu6": lambda x, alpha, beta: f.clamp(x, 0, 6),
    "clamp": lambda x, alpha, beta: f.clamp(x, alpha, beta),
    "leaky_relu": lambda x, alpha, beta: f.select(x < 0, x * alpha, x),
    "elu": lambda x, alpha, beta: f.select(x < 0, (f.exp(x) - 1) * alpha, x),
    "sigmoid": lambda x, alpha, beta: _sigmoid(x),
    "hard_sigmoid": lambda x, alpha, beta: f.clamp(x * alpha + beta, 0, 1),
    "tanh": lambda x, alpha, beta: f.tanh(x),
    "silu": lambda x, alpha, beta: x / (1 + f.exp(-x)),
    "hard_swish": lambda x, alpha, beta: x * f.clamp(x * (1 / 6) + 0.5, 0, 1),
    "gelu": lambda x, alpha, beta: x * 0.5 * (1 + f.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x, alpha, beta: (
        x * 0.5 * (1 + f.tanh((x + x * x * x * 0.044715) * _GELU_SLOPE))
    ),
    "softplus": lambda x, alpha, beta: f.maximum(x, 0) + _log1p(f.exp(-abs(x))),
}


@dataclass(frozen=True)
class Activation(Elementwise):
    """One of `ACTIVATIONS`.

    "clamp" keeps values between `alpha` and `beta`; "leaky_relu" and "elu" scale their negative
    side by `alpha`; "hard_sigmoid" is `clamp(alpha * x + beta, 0, 1)`.
    """

    kinds = _NUMBERS

    function: str
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The least and the greatest real output, if all that this function does is to clamp."""
        return {
            "identity": (-math.inf, math.inf),
            "relu": (0.0, math.inf),
            "relu6": (0.0, 6.0),
            "clamp": (self.alpha, self.beta),
        }.get(self.function)

    def formula(self, *operands: Term) -> Term:
        return ACTIVATIONS[self.function](operands[0], self.alpha, self.beta)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require_choice("function", self.function, tuple(ACTIVATIONS))
        require(self.bounds or real_kind(values[0]) == "f", f"it does not take {values[0]}")
        require(not math.isnan(self.alpha) and not math.isnan(self.beta), "a parameter is NaN")
        return super()._check_values(*values)


class Select(Elementwise):
    """`numpy.where(condition, if_true, if_false)`."""

    operand_count = 3
    kinds = _WITH_STRINGS

    def formula(self, *operands: Term) -> Term:
        return f.select(*operands)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(values[0].dtype == bool, f"the condition must be bool, not {values[0]}")
        return super()._check_values(*values[1:])


@dataclass(frozen=True)
class FakeQuantization(Elementwise):
    """Rounds floats to the nearest of `levels` even steps from `low` to `high`.

    As in TensorFlow, the range shifts so that 0 is one of the steps, and ties go up.
    """

    low: float = -6.0
    high: float = 6.0
    levels: int = 256

    @property
    def grid(self) -> tuple[float, float, float]:
        """The least value, the greatest and the step, after the shift."""
        step = np.float32(self.high - self.low) / np.float32(self.levels - 1)
        zero = np.clip(np.floor(np.float32(-self.low) / step + 0.5), 0, self.levels - 1)
        return float(-zero * step), float((self.levels - 1 - zero) * step), float(step)

    def formula(self, *operands: Term) -> Term:
        low, high, step = self.grid
        return f.floor((f.clamp(operands[0], low, high) - low) * (1 / step) + 0.5) * step + low

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(1e-30 < self.high - self.low < 1e30, f"[{self.low}, {self.high}] is not a range")
        require(2 <= self.levels <= 2**16, f"levels must be 2 to 65536, not {self.levels}")
        return super()._check_values(*values)


class Cast(Elementwise):
    """Plain values as the `dtype` given to `add`. Floats truncate and saturate; integers wrap."""

    kinds = _ANY

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(not values[0].quantization, "a quantized tensor needs Dequantize")
        return super()._check_values(*values)

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return wanted.quantization is None and wanted.dtype.kind in _ANY


class Quantize(Elementwise):
    """Float or quantized values with the `dtype` and `quantization` given to `add`."""

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return wanted.quantization is not None


class Dequantize(Elementwise):
    """The real values of a quantized tensor, as float32 unless `add` is given another float."""

    per_axis_inputs = (0,)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(values[0].quantization, f"{values[0]} is not quantized")
        return TensorInfo(())

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        return wanted.dtype.kind == "f"


class ConvertFp16ToFp32(Elementwise):
    """Widens float16."""

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(values[0].dtype == np.float16, f"it takes float16, not {values[0]}")
        return TensorInfo((), np.float32)


class ConvertFp32ToFp16(Elementwise):
    """Rounds float32 to the nearest float16. Unlike Cast, it keeps a finite value finite."""

    def formula(self, *operands: Term) -> Term:
        x, largest = operands[0], float(np.finfo(np.float16).max)
        return f.select(abs(x) < math.inf, f.clamp(x, -largest, largest), x)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(values[0].dtype == np.float32, f"it takes float32, not {values[0]}")
        return TensorInfo((), np.float16)


class RoundToBfloat16(Elementwise):
    """The nearest float32 that bfloat16 holds too. Ties go to even, and overflow to infinity."""

    def formula(self, *operands: Term) -> Term:
        """Veltkamp's splitting keeps the leading 8 bits. Its product must not overflow."""
        x = operands[0]
        is_large = abs(x) > 2.0**64
        scaled = f.select(is_large, x * 2.0**-32, x)
        spread = scaled * 2.0**16 + scaled
        leading = spread - (spread - scaled)
        subnormal = f.rint(x * 2.0**64 * 2.0**69) * 2.0**-69 * 2.0**-64
        finite = f.select(
            is_large, leading * 2.0**32, f.select(abs(x) < 2.0**-126, subnormal, leading)
        )
        return f.select(abs(x) < math.inf, finite, x)

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2)

    def _check_values(self, *values: TensorInfo) -> TensorInfo:
        require(values[0].dtype == np.float32, f"it takes float32, not {values[0]}")
        return values[0]
