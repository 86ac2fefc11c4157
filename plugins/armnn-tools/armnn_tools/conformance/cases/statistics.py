"""Cases for pooling, resizing, normalizations and reductions."""

import math
from collections.abc import Iterable
from typing import Any

from armnn_core import Quantization, Tensor, layers
from armnn_core.layers import SAME

from ..sketch import Case, Sketch
from .table import COMMON, EIGHT_BIT, FLOAT, REAL, cases

Shape = tuple[int, ...]


def _layer(
    sketch: Sketch, kind: str, descriptor: Any, shape: Shape, output: tuple[float, float] | None
) -> tuple[Tensor, ...]:
    """One layer on random data. A quantized output has the range `output`, or else the input's."""
    x = sketch.data(shape, kind, -2, 3)
    if output:
        return (sketch.rescaled(descriptor, x, low=output[0], high=output[1]),)
    return sketch.add_many(descriptor, x)


def _cases(
    kinds: Iterable[str],
    name: str,
    descriptor: Any,
    shape: Shape,
    output: tuple[float, float] | None = None,
) -> list[Case]:
    row = {"descriptor": descriptor, "shape": shape, "output": output}
    return cases(type(descriptor).__name__, _layer, kinds, {name: row})


def _with_special_values(sketch: Sketch, kind: str, descriptor: Any) -> Tensor:
    values = sketch.random.uniform(-3, 3, (1, 4, 6, 20))
    values[0, 0, 1, 2], values[0, 2, 3, 17], values[0, 3, 5, :3] = math.nan, math.inf, -math.inf
    return sketch.add(descriptor, sketch.given(values, kind))


def _with_parameters(
    sketch: Sketch, kind: str, descriptor: Any, shape: Shape, count: int, offset: float = 0
) -> Tensor:
    x = sketch.data(shape, kind, offset - 2, offset + 3)
    parameters = [
        sketch.parameter(shape[-1:], "float32" if x.quantization else kind, 0.5, 1.5)
        for _ in range(count)
    ]
    return sketch.rescaled(descriptor, x, *parameters)


def _softmax(sketch: Sketch, kind: str, shape: Shape, bound: float = 4, **options: Any) -> Tensor:
    x = sketch.data(shape, kind, -bound, bound)
    scale, zero_point = {"qint8": (2**-8, -128), "quint8": (2**-8, 0)}.get(kind, (2**-15, 0))
    return sketch.add(
        layers.Softmax(**options),
        x,
        quantization=Quantization(scale, zero_point) if x.quantization else None,
    )


def _arg_max(sketch: Sketch, kind: str) -> Tensor:
    return sketch.add(layers.ArgMinMax("max"), sketch.data((2, 9, 5, 21), kind), dtype="int64")


_Pool = layers.Pooling2d
_CEILING: dict[str, Any] = {
    "padding": ((1, 2), (2, 3)),
    "counted_padding": ((1, 1), (2, 2)),
    "strides": (2, 3),
}
_SPECIAL = {
    "max": _Pool("max", (2, 2), strides=(2, 2)),
    "average": _Pool("average", (2, 3)),
    "softmax": layers.Softmax(),
    "reduce max": layers.Reduce("max", (3,)),
    "reduce min": layers.Reduce("min", (1, 2)),
    "mean": layers.Mean((1, 2)),
    "argmax": layers.ArgMinMax("max"),
    "argmin": layers.ArgMinMax("min", axis=2),
}

CASES = [
    *_cases(REAL, "max 3x3", _Pool("max", (3, 3), strides=(2, 2), padding=SAME), (2, 9, 12, 19)),
    *_cases(
        COMMON,
        "max dilated",
        _Pool("max", (2, 3), dilations=(3, 2), padding=((2, 1), (1, 0))),
        (1, 7, 8, 3),
    ),
    *_cases(REAL, "average 3x3", _Pool("average", (3, 3), padding=SAME), (2, 6, 7, 21)),
    *_cases(COMMON, "average global", _Pool("average", (7, 7)), (2, 7, 7, 70), (-0.5, 1.5)),
    *_cases(
        COMMON, "average with counted padding", _Pool("average", (3, 4), **_CEILING), (1, 6, 9, 5)
    ),
    *_cases(FLOAT, "max of padding", _Pool("max", (2, 2), padding=((2, 0), (0, 3))), (1, 3, 3, 4)),
    *_cases(FLOAT, "l2", _Pool("l2", (2, 3), padding=SAME), (1, 5, 5, 6)),
    *_cases(REAL, "up", layers.ResizeBilinear((9, 14)), (2, 4, 5, 21)),
    *_cases(
        COMMON, "aligned corners", layers.ResizeBilinear((13, 1), align_corners=True), (1, 4, 5, 3)
    ),
    *_cases(
        COMMON,
        "half pixels",
        layers.ResizeBilinear((3, 11), half_pixel_centers=True),
        (1, 8, 1, 40),
    ),
    *_cases(REAL, "spatial", layers.Mean((1, 2)), (2, 7, 5, 35), (-0.5, 1.5)),
    *_cases((*COMMON, "int32"), "last axis", layers.Mean((-1,), keep_dims=True), (3, 5, 77)),
    *_cases(COMMON, "scattered axes", layers.Mean((0, 2, 4)), (2, 3, 4, 5, 3)),
    *_cases((*COMMON, "int64"), "sum", layers.Reduce("sum", (1,)), (3, 6, 19), (-8, 14)),
    *_cases(FLOAT, "sum of all", layers.Reduce("sum", (0, 1)), (70, 99)),
    *_cases(FLOAT, "sum of nothing", layers.Reduce("sum", (1,)), (3, 0, 2)),
    *_cases((*FLOAT, "int32"), "product", layers.Reduce("product", (0, 2)), (2, 9, 2)),
    *_cases(
        (*COMMON, "int32", "bool"), "max", layers.Reduce("max", (2,), keep_dims=True), (4, 5, 3)
    ),
    *_cases((*FLOAT, "qint8", "bool"), "min", layers.Reduce("min", (0,)), (3, 41)),
    *_cases((*COMMON, "int32"), "min", layers.ArgMinMax("min", axis=1), (3, 90, 5)),
    *cases("ArgMinMax", _arg_max, COMMON, {"max as int64": {}}),
    *_cases((*FLOAT, "int32"), "forwards", layers.CumulativeSum(), (3, 37)),
    *_cases(
        (*FLOAT, "int64"),
        "backwards exclusive",
        layers.CumulativeSum(axis=1, exclusive=True, reverse=True),
        (2, 5, 9),
    ),
    *_cases((*FLOAT, "qint8"), "largest", layers.TopK(5), (3, 200)),
    *_cases(("int32",), "smallest", layers.TopK(4, axis=0, largest=False), (30, 3)),
    *cases("Softmax", _softmax, REAL, {"rows": {"shape": (5, 37), "beta": 0.7}}),
    *cases(
        "Softmax",
        _softmax,
        COMMON,
        {
            "long": {"shape": (1, 1001), "bound": 12},
            "pairs": {"shape": (1, 99, 2)},
            "inner axis": {"shape": (2, 5, 9), "axis": 1},
        },
    ),
    *cases("Softmax", _softmax, FLOAT, {"large values": {"shape": (4, 9), "bound": 500}}),
    *_cases(COMMON, "rows", layers.LogSoftmax(), (5, 37), (-9, 0)),
    *_cases(COMMON, "rows", layers.L2Normalization(), (2, 3, 19), (-1, 1)),
    *_cases(
        (*FLOAT, "qint8"),
        "five neighbours",
        layers.Normalization(5, alpha=0.1, beta=0.75, bias=2),
        (1, 3, 4, 11),
    ),
    *_cases(FLOAT, "even window", layers.Normalization(4), (5, 3)),
    *cases(
        "BatchNormalization",
        _with_parameters,
        (*FLOAT, *EIGHT_BIT[:1]),
        {
            "channels": {
                "descriptor": layers.BatchNormalization(),
                "shape": (2, 3, 4, 13),
                "count": 4,
            }
        },
    ),
    *cases(
        "LayerNormalization",
        _with_parameters,
        (*FLOAT, "float16", "qint8"),
        {"rows": {"descriptor": layers.LayerNormalization(), "shape": (2, 5, 77), "count": 2}},
    ),
    *cases(
        "LayerNormalization",
        _with_parameters,
        FLOAT,
        {
            "far from zero": {
                "descriptor": layers.LayerNormalization(),
                "shape": (3, 384),
                "count": 2,
                "offset": 100,
            }
        },
    ),
]
for _name, _descriptor in _SPECIAL.items():
    _row = {f"{_name} with NaN and infinity": {"descriptor": _descriptor}}
    CASES += cases(type(_descriptor).__name__, _with_special_values, FLOAT, _row)
