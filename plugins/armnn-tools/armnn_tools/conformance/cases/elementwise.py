"""Cases for elementwise layers: every type, then broadcasting, special values and conversions."""

import math
from typing import Any

import numpy as np

from armnn_core import Quantization, Tensor, layers
from armnn_core.compiler.parsing import ACTIVATIONS, LAYER_TYPES

from ..sketch import QUANTIZED, Case, Sketch
from .table import COMMON, EIGHT_BIT, FLOAT, REAL, cases

_SHAPE = (3, 7, 11)
_SPECIAL = [
    math.nan,
    math.inf,
    -math.inf,
    0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    -2.5,
    3,
    -20,
    1e-4,
    100,
    -200,
]
_CONVERSIONS = (
    "Cast",
    "Quantize",
    "Dequantize",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "RoundToBfloat16",
)
_POSITIVE_OPERANDS = ("Sqrt", "Rsqrt", "Log", "Log1p", "Power")
_OFTEN_QUANTIZED = (
    *("Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum", "Prelu"),
    *("SquaredDifference", "Greater", "Equal", "Abs", "Rsqrt", "Exp"),
)


def _apply(sketch: Sketch, descriptor: layers.Elementwise, *operands: Tensor) -> Tensor:
    compares = descriptor.infer(*(x.info for x in operands)).dtype == bool
    return (sketch.add if compares else sketch.rescaled)(descriptor, *operands)


def _ordinary(sketch: Sketch, kind: str, descriptor: layers.Elementwise) -> Tensor:
    """Floats get special values too, in every pairing, after the random ones."""
    low = 0.1 if type(descriptor).__name__ in _POSITIVE_OPERANDS else -3
    count = descriptor.operand_count
    if kind != "float32":
        return _apply(sketch, descriptor, *(sketch.data(_SHAPE, kind, low) for _ in range(count)))
    columns = np.meshgrid(*[_SPECIAL] * count)
    values = (np.append(sketch.random.uniform(low, 3, 301), column) for column in columns)
    return _apply(sketch, descriptor, *(sketch.given(row, kind) for row in values))


def _broadcast(
    sketch: Sketch, kind: str, a: tuple[int, ...], b: tuple[int, ...], constant: bool = False
) -> Tensor:
    first = (sketch.parameter if constant else sketch.data)(a, kind)
    return sketch.rescaled(layers.Subtraction(), first, sketch.data(b, kind))


def _select(sketch: Sketch, kind: str) -> Tensor:
    choices = sketch.data((5, 1, 9), kind), sketch.data((9,), kind)
    return sketch.rescaled(layers.Select(), sketch.data((5, 4, 1), "bool"), *choices)


def _convert(
    sketch: Sketch, kind: str, descriptor: layers.Elementwise, target: str, special: bool = False
) -> Tensor:
    x = (
        sketch.given([*_SPECIAL, 3e9, -3e9, 1e30, 65520], kind)
        if special
        else sketch.data(_SHAPE, kind)
    )
    info = sketch.type_for((), target, -2, 2.5)
    return sketch.add(descriptor, x, dtype=info.dtype, quantization=info.quantization)


def _quantize_ties(sketch: Sketch, kind: str) -> Tensor:
    x = sketch.given(np.arange(-300, 300) / 4, np.float32)
    return sketch.add(
        layers.Quantize(), x, dtype=QUANTIZED[kind], quantization=Quantization(0.5, 3)
    )


def _per_axis(sketch: Sketch, kind: str) -> list[Tensor]:
    quantization = Quantization([0.02, 0.05, 0.1], [100, 3, 50], axis=1)
    stored = sketch.add(
        layers.Quantize(),
        sketch.data((2, 3, 9), "float32"),
        dtype=QUANTIZED[kind],
        quantization=quantization,
    )
    return [stored, sketch.add(layers.Dequantize(), stored)]


def _clamp_in_place(sketch: Sketch, kind: str, descriptor: layers.Activation) -> Tensor:
    return sketch.add(descriptor, sketch.data(_SHAPE, kind, -8, 8))


def _conversions(descriptor: layers.Elementwise, *pairs: tuple[str, str]) -> list[Case]:
    return [
        case
        for source, target in pairs
        for case in cases(
            type(descriptor).__name__,
            _convert,
            [source],
            {
                f"to {target}": {
                    "descriptor": descriptor,
                    "target": target,
                    "special": source == "float32",
                }
            },
        )
    ]


def _kinds(name: str, layer_type: Any) -> list[str]:
    plain = {"f": "float32", "i": "int32", "b": "bool"}
    kinds = [kind for letter, kind in plain.items() if letter in layer_type.kinds]
    if name in _OFTEN_QUANTIZED:
        kinds.append("qint8")
    if name in ("Addition", "Multiplication"):
        kinds += ["quint8", "qint16", "float16", "int64"]
    return kinds + ["uint8"] * (name in ("ShiftLeft", "ShiftRight", "Not", "Subtraction"))


CASES: list[Case] = []
for _name, _type in LAYER_TYPES.items():
    if issubclass(_type, layers.Elementwise) and _name not in (
        "Activation",
        "Select",
        *_CONVERSIONS,
    ):
        CASES += cases(_name, _ordinary, _kinds(_name, _type), {"values": {"descriptor": _type()}})
for _function in ACTIVATIONS:
    _activation = layers.Activation(_function, *{"clamp": (-1, 2)}.get(_function, (0.2, 0.5)))
    _often = _function in ("sigmoid", "tanh", "hard_swish")
    _row = {_function: {"descriptor": _activation}}
    CASES += cases("Activation", _ordinary, REAL if _often else (*FLOAT, "qint8"), _row)
CASES += [
    *cases(
        "Activation",
        _clamp_in_place,
        (*EIGHT_BIT, "qint16", "int32"),
        {"relu6 with one type": {"descriptor": layers.Activation("relu6")}},
    ),
    *cases(
        "Subtraction",
        _broadcast,
        COMMON,
        {
            "channels": {"a": (19,), "b": (2, 3, 5, 19), "constant": True},
            "scalar constant": {"a": (), "b": (67,), "constant": True},
            "scalar input": {"a": (5, 9), "b": ()},
            "both sides": {"a": (2, 1, 5, 1, 3), "b": (4, 1, 6, 1)},
            "per image": {"a": (2, 1, 1, 24), "b": (2, 3, 3, 24)},
            "rank 0": {"a": (), "b": ()},
        },
    ),
    *cases("Select", _select, (*FLOAT, "qint8", "int64", "bool"), {"broadcast": {}}),
    *cases("Quantize", _per_axis, EIGHT_BIT, {"per axis and back": {}}),
    *cases("Quantize", _quantize_ties, QUANTIZED, {"ties": {}}),
    *_conversions(layers.Quantize(), *(("float32", kind) for kind in QUANTIZED)),
    *_conversions(layers.Quantize(), ("quint8", "qint8"), ("qint8", "quint8"), ("qint16", "qint8")),
    *_conversions(layers.Quantize(), ("qint8", "qint16")),
    *_conversions(layers.Dequantize(), *((kind, "float32") for kind in QUANTIZED)),
    *_conversions(
        layers.Cast(), *(("float32", kind) for kind in ("int32", "uint8", "int64", "bool"))
    ),
    *_conversions(layers.Cast(), ("int64", "float32"), ("int32", "uint8"), ("bool", "float32")),
    *_conversions(layers.Cast(), ("uint8", "float32"), ("int32", "int64"), ("int64", "int32")),
    *_conversions(layers.RoundToBfloat16(), ("float32", "float32")),
    *_conversions(layers.ConvertFp32ToFp16(), ("float32", "float16")),
    *_conversions(layers.ConvertFp16ToFp32(), ("float16", "float32")),
]
