"""Elementwise layers, from their formulas: one rule for each primitive."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.backend import Layer, Program, Term
from armnn_core.compiler.parsing import LAYER_TYPES

from .writer import Rule, Wire, Writer

# An engine fuses these into the layer before, which it would not do for their formulas.
_ACTIVATIONS: dict[str, Callable[[Writer, Wire, float, float], Wire]] = {
    "relu": lambda w, x, alpha, beta: w("Relu", x),
    "relu6": lambda w, x, alpha, beta: w("Clip", x, 0, 6),
    "clamp": lambda w, x, alpha, beta: w("Clip", x, min(alpha, beta), beta),
    "leaky_relu": lambda w, x, alpha, beta: w("LeakyRelu", x, alpha=float(alpha)),
    "hard_swish": lambda w, x, alpha, beta: w("HardSwish", x),
}


def elementwise(w: Writer, layer: Layer) -> Wire:
    x, descriptor = layer.inputs[0], layer.descriptor
    if any(y.quantization and y.quantization.axis is not None for y in (x, layer.output)):
        return w.store(layer.output, w.real(x))
    if layer.type == "Activation" and x.dtype == np.float32 and descriptor.function in _ACTIVATIONS:
        return _ACTIVATIONS[descriptor.function](w, w.real(x), descriptor.alpha, descriptor.beta)
    program, wires = Program.of([layer]), dict[Term, Wire]()
    for term in program.terms:
        if term.primitive == "input":
            wire = w.stored(program.inputs[term.value])
        elif term.primitive == "literal":
            wire = w.constant(term.value, term.dtype)
        else:
            wire = _PRIMITIVES[term.primitive](w, term, *map(wires.get, term.operands))
        wires[term] = w.cast(wire, term.dtype)
    shape = np.broadcast_shapes(*(x.shape for x in program.inputs))
    result = wires[program.terms[-1]]
    return result if shape == layer.output.shape else w("Expand", result, layer.output.shape)


def _operator(name: str, w: Writer, term: Term, *operands: Wire) -> Wire:
    return w(name, *map(w.widened, operands), dtype=bool if term.dtype == bool else None)


def _logical(name: str, w: Writer, term: Term, *operands: Wire) -> Wire:
    return w(name if term.dtype == bool else f"Bitwise{name}", *operands)


def _negate(w: Writer, term: Term, x: Wire) -> Wire:
    return w("Neg", w.cast(x, np.int64) if x.dtype == np.uint64 else w.widened(x))


def _divide(w: Writer, term: Term, a: Wire, b: Wire) -> Wire:
    if a.dtype.kind == "f":
        return w("Div", a, b) if term.primitive == "divide" else w("Mod", a, b, fmod=1)
    # A divisor of 0 stops a processor, and so does the least integer over -1.
    a, b = w.widened(a), w.widened(b)
    is_zero = w("Equal", b, 0, dtype=bool)
    is_mirror = w("Equal", b, -1, dtype=bool) if b.dtype.kind == "i" else is_zero
    divisor = w.where(w("Or", is_zero, is_mirror), 1, b)
    quotient = w("Div", a, divisor)
    if term.primitive == "remainder":
        return w("Sub", a, w("Mul", quotient, divisor))
    return w.where(is_mirror, w("Mul", a, b), w.where(is_zero, 0, quotient))


def _shift(w: Writer, term: Term, x: Wire, count: Wire) -> Wire:
    """ONNX only shifts unsigned integers, so a negative one is inverted before and after."""
    bits, count = w.cast(x, np.uint64), w.cast(count, np.uint64)
    if term.primitive == "shift_left":
        return w("BitShift", bits, count, direction="LEFT")
    if x.dtype.kind == "u":
        return w("BitShift", bits, count, direction="RIGHT")
    sign = w.cast(w("Neg", w.cast(w("Less", w.widened(x), 0, dtype=bool), np.int64)), np.uint64)
    shifted = w("BitShift", w("BitwiseXor", bits, sign), count, direction="RIGHT")
    return w("BitwiseXor", shifted, sign)


def _atan2(w: Writer, term: Term, y: Wire, x: Wire) -> Wire:
    def is_negative(z: Wire) -> Wire:  # -0.0 too.
        return w("Less", w("Min", z, w("Reciprocal", z)), 0, dtype=bool)

    across, up = w("Abs", x), w("Abs", y)
    diagonal = w.cast(w("Greater", up, 0, dtype=bool), x.dtype)  # Also 0 / 0 and inf / inf.
    angle = w("Atan", w.where(w("Equal", up, across, dtype=bool), diagonal, w("Div", up, across)))
    angle = w.where(is_negative(x), w("Sub", math.pi, angle, dtype=x.dtype), angle)
    return w.where(is_negative(y), w("Neg", angle), angle)


def _cast(w: Writer, term: Term, x: Wire) -> Wire:
    if x.dtype.kind == "f" and term.dtype.kind in "iu":
        return w.saturate(w.without_nan(x), term.dtype)
    return x


def _select(w: Writer, term: Term, condition: Wire, *choices: Wire) -> Wire:
    return w.where(
        condition, *(w.cast(x, np.int64) if x.dtype == "u8" else w.widened(x) for x in choices)
    )


def _dequantize(w: Writer, term: Term, x: Wire) -> Wire:
    return w("Sub", w.cast(x, np.int32 if x.dtype.itemsize < 4 else np.int64), term.value)


def _lookup(w: Writer, term: Term, x: Wire) -> Wire:
    return w("Gather", w.constant(term.value), w("Sub", w.widened(x), np.iinfo(x.dtype).min))


_OPERATORS = {
    **{x: x.title() for x in ("add", "abs", "floor", "sqrt", "exp", "log", "tanh", "erf")},
    **{x: x.title() for x in ("sin", "cos", "equal", "less")},
    "subtract": "Sub",
    "multiply": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    "rint": "Round",
    "power": "Pow",
    "less_equal": "LessOrEqual",
}
_PRIMITIVES: dict[str, Callable[..., Wire]] = {
    **{primitive: partial(_operator, name) for primitive, name in _OPERATORS.items()},
    **{x: partial(_logical, x.title()) for x in ("and", "or", "xor", "not")},
    "negate": _negate,
    "divide": _divide,
    "remainder": _divide,
    "shift_left": _shift,
    "shift_right": _shift,
    "atan2": _atan2,
    "cast": _cast,
    "select": _select,
    "dequantize": _dequantize,
    "quantize": lambda w, term, x: w.quantize(x, term.value, term.dtype),
    "lookup": _lookup,
}

RULES: dict[str, Rule] = {
    name: elementwise for name, kind in LAYER_TYPES.items() if issubclass(kind, layers.Elementwise)
}
