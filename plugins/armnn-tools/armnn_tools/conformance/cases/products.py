"""Cases for convolutions and matrix products."""

import math
from typing import Any

import numpy as np

from armnn_core import Quantization, Tensor, layers
from armnn_core.layers import SAME

from ..sketch import Sketch
from .table import COMMON, EIGHT_BIT, FLOAT, REAL, cases

Shape = tuple[int, ...]


def convolve(
    sketch: Sketch,
    x: Tensor,
    kind: str,
    outputs: int,
    kernel: Shape = (1, 1),
    layer_type: Any = layers.Convolution2d,
    *,
    bias: bool = True,
    **options: Any,
) -> Tensor:
    if layer_type is layers.DepthwiseConvolution:
        weights = sketch.weights((*kernel, outputs), kind, 2, math.prod(kernel))
    else:
        window = (*kernel, x.shape[-1] // options.get("groups", 1))
        weights = sketch.weights((outputs, *window), kind, 0, math.prod(window))
    biases = [sketch.bias(outputs, kind)] if bias else []
    return sketch.rescaled(layer_type(**options), x, weights, *biases, low=-2, high=2.5)


def _convolution(sketch: Sketch, kind: str, shape: Shape, **options: Any) -> Tensor:
    return convolve(sketch, sketch.data(shape, kind, -2, 3), kind, **options)


def _convolutions(
    layer_type: type[layers.Descriptor], kinds: tuple[str, ...], rows: dict[str, dict[str, Any]]
) -> list[Any]:
    typed = {name: {**row, "layer_type": layer_type} for name, row in rows.items()}
    return cases(layer_type.__name__, _convolution, kinds, typed)


def _row(shape: Shape, outputs: int, kernel: Shape, **options: Any) -> dict[str, Any]:
    return {"shape": shape, "outputs": outputs, "kernel": kernel, **options}


def _fully_connected(
    sketch: Sketch, kind: str, shape: Shape, outputs: int, bias: bool = True
) -> Tensor:
    weights = sketch.weights((outputs, shape[-1]), kind, 0, shape[-1])
    biases = [sketch.bias(outputs, kind)] if bias else []
    return sketch.rescaled(
        layers.FullyConnected(), sketch.data(shape, kind, -2, 3), weights, *biases
    )


def _variable_weights(
    sketch: Sketch, kind: str, descriptor: layers.Descriptor, x: Shape, weights: Shape
) -> Tensor:
    operands = sketch.data(x, kind), sketch.data(weights, kind, -0.3, 0.2)
    return sketch.rescaled(descriptor, *operands)


def _mixed(
    sketch: Sketch,
    kind: str,
    weights_dtype: str,
    raw: bool,
    descriptor: layers.Descriptor,
    shape: Shape,
) -> Tensor:
    """As ONNX allows: weights of either sign with a zero point per channel, and int32 sums."""
    x, limits = sketch.data((2, 5, 4, 12), kind, -1, 3), np.iinfo(weights_dtype)
    axis = 2 if isinstance(descriptor, layers.DepthwiseConvolution) else 0
    zero_points = sketch.random.integers(limits.min + 100, limits.max - 100, shape[axis])
    quantization = Quantization(
        sketch.random.uniform(1e-3, 3e-3, shape[axis]), zero_points, axis=axis
    )
    values = sketch.random.integers(limits.min, limits.max + 1, shape).astype(weights_dtype)
    weights = sketch.constant(values, quantization=quantization)
    return (
        sketch.add(descriptor, x, weights, dtype=np.int32)
        if raw
        else sketch.rescaled(descriptor, x, weights)
    )


def _extremes(sketch: Sketch, kind: str) -> Tensor:
    """The largest products, which instructions that saturate pairs of them get wrong."""
    limits = np.iinfo(kind[1:])
    values = sketch.random.choice([limits.min, limits.max], (5, 300), p=[0.1, 0.9])
    x = sketch.given(values, limits.dtype, Quantization(1, 0 if kind == "qint16" else limits.min))
    rows = np.repeat(np.array([[127], [-128], [127]], np.int8), 300, axis=1)
    weights = sketch.constant(rows, quantization=Quantization(1))
    return sketch.add(layers.FullyConnected(), x, weights, quantization=Quantization(90_000))


def _ties(sketch: Sketch, kind: str) -> Tensor:
    """Half of these sums lie exactly between two steps."""
    x = sketch.given(np.arange(100).reshape(100, 1), kind[1:], Quantization(1, 50))
    weights = sketch.constant(np.array([[1], [-1], [3]], np.int8), quantization=Quantization(1))
    return sketch.add(layers.FullyConnected(), x, weights, quantization=Quantization(2, 51))


def _matmul(
    sketch: Sketch, kind: str, a: Shape, b: Shape, transpose_b: bool = False, constant: bool = False
) -> Tensor:
    bound = a[-1] ** -0.5
    second = (sketch.parameter if constant else sketch.data)(b, kind, -0.7 * bound, bound)
    return sketch.rescaled(
        layers.BatchMatMul(transpose_b=transpose_b), sketch.data(a, kind, -2, 3), second
    )


_CONVOLUTIONS = {
    "pointwise": _row((1, 7, 5, 19), 37, (1, 1)),
    "3x3": _row((2, 9, 11, 5), 18, (3, 3), padding=SAME),
}
_AWKWARD_CONVOLUTIONS = {
    "first layer": _row((1, 21, 18, 3), 16, (3, 3), strides=(2, 2), padding=SAME),
    "deep 3x3": _row((1, 17, 14, 64), 72, (3, 3), padding=SAME),
    "7x7 stride 2": _row((1, 19, 19, 3), 9, (7, 7), strides=(2, 2), padding=((3, 3), (3, 3))),
    "strided pointwise": _row((2, 7, 8, 16), 33, (1, 1), strides=(2, 3), bias=False),
    "dilated": _row((1, 11, 9, 4), 6, (3, 2), dilations=(2, 3), padding=((0, 3), (2, 1))),
    "grouped": _row((1, 6, 7, 12), 9, (3, 3), groups=3, padding=SAME),
    "one channel": _row((1, 12, 6, 1), 1, (5, 4), strides=(2, 1), padding=SAME),
    "one pixel": _row((3, 1, 1, 70), 130, (1, 1)),
    "windows in the padding": _row((1, 2, 2, 3), 4, (2, 2), padding=((3, 3), (0, 4))),
}
_DEPTHWISE = {
    "3x3": _row((1, 9, 11, 24), 24, (3, 3), padding=SAME),
    "multiplier": _row((2, 6, 5, 3), 9, (2, 3), padding=SAME),
}
_AWKWARD_DEPTHWISE = {
    "stride 2": _row((2, 10, 13, 67), 67, (3, 3), strides=(2, 2), padding=SAME),
    "5x5": _row((1, 4, 9, 40), 40, (5, 5), padding=SAME, bias=False),
    "dilated": _row((1, 9, 9, 7), 7, (3, 3), dilations=(2, 4), padding=SAME),
    "one channel": _row((1, 13, 10, 1), 8, (10, 8), strides=(2, 2), padding=SAME),
    "one pixel": _row((1, 3, 3, 33), 33, (3, 3)),
}
_TRANSPOSED = {
    "stride 2": _row((1, 4, 5, 6), 7, (3, 3), strides=(2, 2), crops=((0, 1), (1, 1))),
    "gaps": _row((2, 3, 3, 4), 6, (2, 1), strides=(3, 2), crops=((-2, -1), (0, -1)), groups=2),
    "dilated": _row((1, 4, 3, 3), 2, (3, 2), dilations=(2, 3), crops=((5, 0), (0, 2)), bias=False),
}
_VOLUME = _row((2, 5, 4, 6, 3), 5, (2, 3, 2), strides=(2, 1, 2), dilations=(2, 1, 1), padding=SAME)
_ALONG_DEPTH = _row((2, 7, 2, 3, 4), 5, (3, 1, 1), strides=(2, 1, 1), padding=SAME)
_MATRICES: dict[str, dict[str, Any]] = {
    "batched": {"a": (2, 3, 7, 19), "b": (2, 3, 19, 21)},
    "transposed": {"a": (3, 17, 32), "b": (3, 13, 32), "transpose_b": True},
    "broadcast": {"a": (2, 1, 5, 9), "b": (3, 9, 1)},
    "constant": {"a": (4, 1, 10), "b": (4, 10, 35), "constant": True},
}
_MIXED_SHAPES = {
    layers.FullyConnected(): (9, 12),
    layers.Convolution2d(padding=SAME): (9, 3, 3, 12),
    layers.DepthwiseConvolution(padding=SAME): (3, 3, 12),
}

CASES = [
    *_convolutions(layers.Convolution2d, REAL, _CONVOLUTIONS),
    *_convolutions(layers.Convolution2d, COMMON, _AWKWARD_CONVOLUTIONS),
    *_convolutions(layers.DepthwiseConvolution, REAL, _DEPTHWISE),
    *_convolutions(layers.DepthwiseConvolution, COMMON, _AWKWARD_DEPTHWISE),
    *_convolutions(layers.TransposeConvolution2d, COMMON, _TRANSPOSED),
    *_convolutions(
        layers.Convolution3d, (*FLOAT, "qint8"), {"strided": _VOLUME, "along depth": _ALONG_DEPTH}
    ),
    *cases(
        "FullyConnected",
        _fully_connected,
        REAL,
        {
            "one row": {"shape": (1, 301), "outputs": 67},
            "rank 3": {"shape": (3, 9, 33), "outputs": 5, "bias": False},
        },
    ),
    *cases("FullyConnected", _extremes, (*EIGHT_BIT, "qint16"), {"largest products": {}}),
    *cases("FullyConnected", _ties, EIGHT_BIT, {"ties": {}}),
    *cases("BatchMatMul", _matmul, COMMON, _MATRICES),
    *cases("BatchMatMul", _matmul, ("qint16", "float16"), {"batched": _MATRICES["batched"]}),
]
for _descriptor, _shape in _MIXED_SHAPES.items():
    _name, _layer = type(_descriptor).__name__, {"descriptor": _descriptor}
    CASES += cases(
        _name,
        _mixed,
        ("quint8",),
        {
            "int8 weights with zero points": {
                **_layer,
                "shape": _shape,
                "weights_dtype": "int8",
                "raw": False,
            },
            "int32 sums": {**_layer, "shape": _shape, "weights_dtype": "uint8", "raw": True},
        },
    )
    _operands = {**_layer, "x": (1, 4, 5, 12), "weights": _shape}
    CASES += cases(_name, _variable_weights, FLOAT, {"variable weights": _operands})
