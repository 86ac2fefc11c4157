"""Elementwise programs on registers: every primitive of the core's formulas."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    at_least,
    at_most,
    clamp,
    concatenate,
    elementwise,
    instruction_set,
    quantize,
    select,
    transcendental,
)
from armnn_neon.simd.conversions import cast
from armnn_neon.simd.permutes import look_up, pieces


@dataclass(frozen=True)
class Instruction:
    """A primitive, applied to the results of earlier instructions."""

    primitive: str
    dtype: np.dtype[Any]
    operands: tuple[int, ...] = ()
    argument: int | None = None
    """The position of its input, or of its constant: a literal, a zero point or a table."""


class Code(NamedTuple):
    """A program as a kernel argument. Only the instructions are compiled in."""

    instructions: tuple[Instruction, ...]
    constants: tuple[Any, ...]

    @classmethod
    def casting(cls, source: DTypeLike, target: DTypeLike) -> "Code":
        """The program that converts its input, or leaves it as it is."""
        first, last = Instruction("input", np.dtype(source), (), 0), np.dtype(target)
        return cls(
            (first,) if first.dtype == last else (first, Instruction("cast", last, (0,))), ()
        )

    @classmethod
    def centring(cls, stored: DTypeLike) -> "Code":
        """The program that makes int32 of a quantized value, less its zero point."""
        given, whole = cls.casting(stored, np.int32).instructions, np.dtype(np.int32)
        less = Instruction("literal", whole, (), 0), Instruction("subtract", whole, (1, 2))
        return cls((*given, *less), (np.int32(0),))

    @classmethod
    def dequantizing(cls, stored: DTypeLike) -> "Code":
        real = np.dtype(np.float32)
        given = (
            Instruction("input", np.dtype(stored), (), 0),
            Instruction("dequantize", real, (0,), 0),
        )
        scaled = Instruction("literal", real, (), 1), Instruction("multiply", real, (1, 2))
        return cls((*given, *scaled), (np.int32(0), np.float32(1)))

    @classmethod
    def quantizing(cls, stored: DTypeLike) -> "Code":
        real = np.dtype(np.float32)
        given = Instruction("input", real, (), 0), Instruction("literal", real, (), 0)
        scaled = (
            Instruction("multiply", real, (0, 1)),
            Instruction("quantize", np.dtype(stored), (2,), 1),
        )
        return cls((*given, *scaled), (np.float32(1), np.int32(0)))

    def apply(self, value: Value) -> Value:
        return evaluate(self, [value])


class Stream(NamedTuple):
    """A tensor, and the program that its elements go through on their way from or to it."""

    data: Any
    code: Code

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the program's result."""
        return self.code.instructions[-1].dtype

    def at(self, offset: Operand) -> Self:
        return self._replace(data=self.data + offset)

    def reader(self, lanes: int) -> Callable[[Operand], Value]:
        return partial(self.read, lanes=lanes)

    def read(self, offset: Operand, lanes: int) -> Value:
        return evaluate(self.code, [(self.data + offset).load(lanes)])

    def write(self, offset: Operand, *inputs: Value) -> None:
        (self.data + offset).store(evaluate(self.code, inputs).splat(inputs[0].lanes))


def evaluate(code: Code, inputs: Sequence[Value]) -> Value:
    """The program's result. Scalars among the inputs are repeated where they meet vectors."""
    results: list[Value] = []
    for step in code.instructions:
        lanes = max((results[position].lanes for position in step.operands), default=1)
        operands = [results[position].splat(lanes) for position in step.operands]
        if step.primitive == "input":
            assert step.argument is not None
            results.append(inputs[step.argument])
        else:
            constant = None if step.argument is None else code.constants[step.argument]
            results.append(compute(step.primitive, step.dtype, operands, constant))
    return results[-1]


def compute(
    primitive: str, dtype: np.dtype[Any], operands: Sequence[Value], constant: Any
) -> Value:
    """The result, of `dtype`, of one instruction."""
    if primitive == "cast":
        return operands[0] if operands[0].dtype == dtype else cast(operands[0], dtype)
    if primitive in WITH_CONSTANT:
        return WITH_CONSTANT[primitive](dtype, constant, *operands)
    return PRIMITIVES[primitive](*operands)


def _keeping_nan(bound: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """Given `b` as the NaN, LLVM would merge both choices, and use no instruction for the bound."""
    return lambda a, b: (
        select(b.differs(b), math.nan, bound(a, b)) if b.dtype.kind == "f" else bound(a, b)
    )


def _absolute(x: Value) -> Value:
    return elementwise("fabs", x) if x.dtype.kind == "f" else select(x < 0, -x, x)


def _is_minus_one(x: Value) -> Value:
    return x.equals(-1) & (x < 0)


def _safe_divisor(x: Value) -> Value:
    """1 in place of the integers by which a division can trap."""
    return select(x.equals(0) | _is_minus_one(x), 1, x)


def _divide(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return a / b
    return select(b.equals(0), 0, select(_is_minus_one(b), -a, a // _safe_divisor(b)))


def _remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return transcendental.from_c_library("fmod", a, b)
    return a % _safe_divisor(b)


def _transcendental(name: str) -> Callable[[Value], Value]:
    vectorised, precise = getattr(transcendental, name), transcendental.from_c_library
    return lambda x: vectorised(x) if x.dtype == np.float32 else precise(name, x)


def _dequantize(dtype: np.dtype[Any], zero_point: Value, x: Value) -> Value:
    return (x.to(zero_point.dtype) - zero_point).to(dtype)


def _quantize(dtype: np.dtype[Any], zero_point: Value, x: Value, *, moderate: bool) -> Value:
    limits = np.iinfo(dtype)
    numbers = x if moderate else select(x.differs(x), 0, x)
    if dtype.itemsize > 2:
        shifted = elementwise("rint", numbers).to(np.float64) + zero_point.to(np.float64)
        return cast(clamp(shifted, limits.min, min(limits.max, 2**63 - 1024)), dtype)
    registers = pieces(numbers, instruction_set().lanes)
    bounds = limits.min, limits.max
    return concatenate(quantize(registers, dtype, zero_point, *bounds, fit_int32=moderate))


def _look_up(dtype: np.dtype[Any], table: Pointer, x: Value) -> Value:
    return look_up(table, x.view(f"u{x.dtype.itemsize}"))


PRIMITIVES: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "remainder": _remainder,
    "negate": operator.neg,
    "abs": _absolute,
    "maximum": _keeping_nan(at_least),
    "minimum": _keeping_nan(at_most),
    "at_least": at_least,
    "at_most": at_most,
    "equal": Value.equals,
    "less": operator.lt,
    "less_equal": operator.le,
    "select": select,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "power": partial(transcendental.from_c_library, "pow"),
    "atan2": partial(transcendental.from_c_library, "atan2"),
    **{name: partial(elementwise, name) for name in ("floor", "rint", "sqrt")},
    **{name: _transcendental(name) for name in ("exp", "log", "tanh", "erf", "sin", "cos")},
}
WITH_CONSTANT: dict[str, Callable[..., Value]] = {
    "literal": lambda dtype, value: value,
    "dequantize": _dequantize,
    "quantize": partial(_quantize, moderate=False),
    "quantize_moderate": partial(_quantize, moderate=True),
    "lookup": _look_up,
    # Pairs, for which the interpreter then passes over a chunk once.
    "dequantize_scaled": lambda dtype, zero, x, scale: _dequantize(dtype, zero, x) * scale,
    "quantize_scaled": lambda dtype, zero, x, y: _quantize(dtype, zero, x * y, moderate=False),
    "quantize_moderate_scaled": lambda dtype, zero, x, y: _quantize(
        dtype, zero, x * y, moderate=True
    ),
}
