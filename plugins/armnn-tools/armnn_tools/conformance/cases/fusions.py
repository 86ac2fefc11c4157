"""Cases of several layers, in the patterns that backends like to fuse."""

import math

from armnn_core import Tensor, layers
from armnn_core.layers import SAME

from ..sketch import Sketch
from .products import convolve
from .table import COMMON, FLOAT, cases

_RELU6 = layers.Activation("relu6")


def _depthwise(sketch: Sketch, x: Tensor, kind: str, stride: int = 1) -> Tensor:
    options = {"strides": (stride, stride), "padding": SAME}
    return convolve(
        sketch, x, kind, x.shape[3], (3, 3), layers.DepthwiseConvolution, bias=True, **options
    )


def _inverted_residual(sketch: Sketch, kind: str, stride: int) -> Tensor:
    x = sketch.data((2, 15, 13, 8), kind)
    expanded = sketch.add(_RELU6, convolve(sketch, x, kind, 48))
    y = convolve(sketch, sketch.add(_RELU6, _depthwise(sketch, expanded, kind, stride)), kind, 8)
    return sketch.rescaled(layers.Addition(), x, y) if stride == 1 else y


def _residual(sketch: Sketch, kind: str) -> Tensor:
    x = sketch.data((1, 9, 10, 32), kind)
    y = sketch.rescaled(layers.Addition(), convolve(sketch, x, kind, 32, (3, 3), padding=SAME), x)
    return sketch.add(layers.Activation("relu"), y)


def _needed_twice(sketch: Sketch, kind: str) -> list[Tensor]:
    """What a backend would fuse away is an output too."""
    y = convolve(sketch, sketch.data((1, 5, 5, 6), kind), kind, 10)
    clamped = sketch.add(_RELU6, y)
    return [
        y,
        sketch.rescaled(layers.Subtraction(), y, clamped),
        sketch.add(layers.Reshape((-1,)), y),
    ]


def _squeeze_and_excite(sketch: Sketch, kind: str) -> Tensor:
    x = _depthwise(sketch, sketch.data((2, 6, 5, 20), kind), kind)
    x = sketch.add(layers.Activation("clamp", -1, 2), x)
    squeezed = convolve(sketch, sketch.add(layers.Mean((1, 2), keep_dims=True), x), kind, 20)
    gate = sketch.rescaled(layers.Activation("sigmoid"), squeezed, low=0, high=1)
    return sketch.rescaled(layers.Multiplication(), x, gate)


def _activated(sketch: Sketch, kind: str, function: str) -> Tensor:
    y = convolve(sketch, sketch.data((1, 6, 7, 9), kind), kind, 21)
    y = sketch.rescaled(layers.Activation(function, 0.1), y)
    return sketch.rescaled(layers.Multiplication(), y, sketch.parameter((21,), kind))


def _branches(sketch: Sketch, kind: str) -> Tensor:
    """Results that are joined and cut along the outermost axis, where no copy is needed."""
    x = sketch.data((1, 4, 3, 5), kind)
    parts = [sketch.add(_RELU6, x), x, sketch.add(layers.Pooling2d("max", (2, 2), padding=SAME), x)]
    joined = sketch.add(layers.Merger(axis=1), *parts, parts[0])
    return sketch.add(layers.Maximum(), *sketch.add_many(layers.Splitter((8, 8), axis=1), joined))


def _attention(sketch: Sketch, kind: str) -> Tensor:
    heads = layers.Permute((0, 2, 1, 3))
    query, key, value = (
        sketch.add(heads, sketch.data((2, 9, 3, 8), kind, -1, 1)) for _ in range(3)
    )
    scores = sketch.add(layers.BatchMatMul(transpose_b=True), query, key)
    scores = sketch.add(layers.Multiplication(), scores, 0.35)
    scores = sketch.add(layers.Addition(), scores, sketch.data((2, 1, 1, 9), kind))
    return sketch.add(
        heads, sketch.add(layers.BatchMatMul(), sketch.add(layers.Softmax(), scores), value)
    )


def _large(sketch: Sketch, kind: str, layer_type: str, function: str) -> Tensor:
    """Millions of products, for devices with a minimum size. The clamp cuts off many results."""
    descriptor, shape, weights, axis = _LARGE[layer_type]
    x = sketch.data(shape, kind, -12, 14)
    factors = sketch.weights(weights, kind, axis, math.prod(weights) // weights[axis])
    y = sketch.rescaled(descriptor, x, factors, sketch.bias(weights[axis], kind), low=-9, high=10)
    return sketch.add(layers.Activation(function), y)


def _large_residual(sketch: Sketch, kind: str) -> Tensor:
    x = sketch.data((1, 28, 28, 64), kind)
    y = sketch.rescaled(layers.Addition(), convolve(sketch, x, kind, 64), x)
    return sketch.add(layers.Activation("relu"), y)


_LARGE: dict[str, tuple[layers.Descriptor, tuple[int, ...], tuple[int, ...], int]] = {
    "Convolution2d": (layers.Convolution2d(padding=SAME), (1, 28, 28, 32), (48, 3, 3, 32), 0),
    "DepthwiseConvolution": (
        layers.DepthwiseConvolution(padding=SAME),
        (1, 48, 48, 64),
        (3, 3, 64),
        2,
    ),
    "FullyConnected": (layers.FullyConnected(), (32, 512), (256, 512), 0),
}

CASES = [
    *(
        case
        for name in _LARGE
        for case in cases(
            name,
            _large,
            COMMON,
            {f"large, with {x}": {"layer_type": name, "function": x} for x in ("relu", "relu6")},
        )
    ),
    *cases("Addition", _large_residual, COMMON, {"large, after a convolution": {}}),
    *cases(
        "Convolution2d",
        _inverted_residual,
        COMMON,
        {"in an inverted residual": {"stride": 1}, "in a strided block": {"stride": 2}},
    ),
    *cases("Convolution2d", _residual, COMMON, {"with a residual": {}}),
    *cases("Convolution2d", _needed_twice, COMMON, {"needed twice": {}}),
    *cases(
        "Convolution2d",
        _activated,
        COMMON[:2],
        {f"with {name}": {"function": name} for name in ("hard_swish", "leaky_relu")},
    ),
    *cases("DepthwiseConvolution", _squeeze_and_excite, COMMON, {"with squeeze and excite": {}}),
    *cases("Merger", _branches, COMMON[:2], {"of branches": {}}),
    *cases("BatchMatMul", _attention, FLOAT, {"in attention": {}}),
]
