"""Cases with the sizes of real models, for a backend that has a limit that it does not declare.

Each makes one axis as long as it gets in practice and keeps the others short, so it stays quick.
Layers with operands of their own have such cases beside their small ones.
"""

from typing import Any

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import LAYER_TYPES
from armnn_core.layers import SAME

from ..sketch import Case, Sketch
from .products import convolve
from .table import FLOAT, FULL_SIZE, cases

Shape = tuple[int, ...]

_BOTH = (*FLOAT, "qint8")
_PICTURE = (1, 160, 160, 3)  # Over 65,536 values.
_WIDTH, _FEATURES, _CHANNELS, _TOKENS, _VOCABULARY = 1920, 14_336, 2048, 8200, 151_936


def _cases(draw: Any, kinds: tuple[str, ...], name: str, layer: Any, **row: Any) -> list[Case]:
    rows = {f"{FULL_SIZE}, {name}": {"layer": layer, **row}}
    return cases(type(layer).__name__, draw, kinds, rows)


def _on_data(sketch: Sketch, kind: str, layer: Any, shapes: list[Shape]) -> tuple[Tensor, ...]:
    first = sketch.data(shapes[0], kind, -2, 3)
    return sketch.add_many(layer, first, *(sketch.like(first, shape) for shape in shapes[1:]))


def _plain(name: str, layer: Any, *shapes: Shape, kinds: tuple[str, ...] = FLOAT) -> list[Case]:
    return _cases(_on_data, kinds, name, layer, shapes=shapes)


def _on_positive(sketch: Sketch, kind: str, layer: Any) -> Tensor:
    """With few different values, so that a comparison has both results."""
    values = 1.3 * sketch.random.integers(1, 7, (layer.operand_count, *_PICTURE))
    return sketch.add(layer, *(sketch.given(x, kind) for x in values))


def _converted(sketch: Sketch, kind: str, layer: Any, target: str) -> Tensor:
    x, info = sketch.data(_PICTURE, kind), sketch.type_for((), target, -2, 2.5)
    return sketch.add(layer, x, dtype=info.dtype, quantization=info.quantization)


def _selected(sketch: Sketch, kind: str, layer: Any) -> Tensor:
    return sketch.add(layer, *(sketch.data(_PICTURE, x) for x in ("bool", kind, kind)))


def _summed(sketch: Sketch, kind: str, layer: Any) -> Tensor:
    return sketch.rescaled(layer, *(sketch.data(_PICTURE, kind) for _ in range(2)))


def _convolved(sketch: Sketch, kind: str, layer: Any, shape: Shape, outputs: int) -> Tensor:
    kernel, options = (3,) * (len(shape) - 2), vars(layer)
    return convolve(sketch, sketch.data(shape, kind), kind, outputs, kernel, type(layer), **options)


def _connected(sketch: Sketch, kind: str, layer: Any, shape: Shape, outputs: int) -> Tensor:
    weights = sketch.weights((outputs, shape[-1]), kind, 0, shape[-1])
    return sketch.rescaled(layer, sketch.data(shape, kind), weights, sketch.bias(outputs, kind))


def _multiplied(sketch: Sketch, kind: str, layer: Any, a: Shape, b: Shape) -> Tensor:
    bound = a[-1] ** -0.5
    return sketch.rescaled(layer, sketch.data(a, kind), sketch.data(b, kind, -bound, bound))


def _normalized(sketch: Sketch, kind: str, layer: Any, shape: Shape, count: int) -> Tensor:
    parameters = (sketch.parameter(shape[-1:], kind, 0.5, 1.5) for _ in range(count))
    return sketch.add(layer, sketch.data(shape, kind), *parameters)


def _indexed(sketch: Sketch, kind: str, layer: Any, indices: Shape, updates: Shape = ()) -> Tensor:
    """Rows from all over a vocabulary, each at most once."""
    rows = sketch.random.choice(_VOCABULARY, indices, replace=False)
    operands = sketch.data((_VOCABULARY, 2), kind), sketch.given(rows, np.int64)
    return sketch.add(layer, *operands, *([sketch.data(updates, kind)] if updates else []))


_IMAGES = {"wide": (1, 4, _WIDTH, 3), "tall": (1, _WIDTH, 4, 3), "deep": (1, 4, 4, _CHANNELS)}
_LINES = {"long rows": (2, _VOCABULARY), "many rows": (_TOKENS, 9)}
_MATRICES = {"deep": (3, _FEATURES, 9), "wide": (2, 9, _VOCABULARY // 2), "tall": (_TOKENS, 9, 5)}
_CONVERSIONS = {
    layers.Quantize(): ("float32", "qint8"),
    layers.Dequantize(): ("qint8", "float32"),
    layers.Cast(): ("float32", "int32"),
    layers.ConvertFp32ToFp16(): ("float32", "float16"),
    layers.ConvertFp16ToFp32(): ("float16", "float32"),
}
_MOVES = (
    layers.Reshape((160, -1)),
    layers.Bitcast(TensorInfo((*_PICTURE, 4), "uint8")),
    layers.Permute((0, 3, 1, 2)),
    layers.StridedSlice((0, 1, 2, 0), (1, 158, 157, 3), (1, 1, 1, 1)),
    layers.Splitter((7, 153), axis=1),
    layers.BroadcastTo((2, *_PICTURE[1:])),
    layers.Pad(((0, 0), (1, 2), (3, 0), (0, 0))),
    layers.SpaceToBatchNd((2, 2), ((0, 0), (0, 0))),
)

CASES = [
    *(case for layer in _MOVES for case in _plain("picture", layer, _PICTURE)),
    *_plain("picture", layers.BatchToSpaceNd((2, 2), ((0, 0), (0, 0))), (4, 80, 80, 3)),
    *_plain("picture", layers.Merger(), _PICTURE, _PICTURE),
    *_plain("many parts", layers.Merger(axis=0), *[(2, 9)] * 40),
    *_plain("picture", layers.Activation("relu6"), _PICTURE, kinds=_BOTH),
    *_plain("picture", layers.Activation("sigmoid"), _PICTURE),
    *_plain("channels", layers.Subtraction(), (5, _FEATURES), (_FEATURES,)),
    *_plain("audio", layers.Fft(), (3, 4096, 2)),
    *_plain("frames", layers.Fft(), (3000, 16, 2)),
    *_plain("tokens", layers.CumulativeSum(), (2, _TOKENS)),
    *_plain("tokens", layers.RotaryEmbedding(), (1, _TOKENS, 1, 8), *[(1, _TOKENS, 1, 8)] * 2),
    *_plain("heads", layers.RotaryEmbedding(), (1, 2, 64, 256), *[(1, 2, 1, 256)] * 2),
    *_plain("proposals", layers.TopK(2000), (1, _VOCABULARY)),
    *_cases(_selected, FLOAT, "picture", layers.Select()),
    *_cases(_summed, ("qint8",), "picture", layers.Addition()),
    *_cases(_summed, ("qint8",), "picture", layers.Multiplication()),
    *_cases(_indexed, FLOAT, "vocabulary", layers.Gather(), indices=(1, _TOKENS)),
    *_cases(_indexed, FLOAT, "vocabulary", layers.GatherNd(), indices=(_TOKENS, 1)),
    *_cases(_indexed, FLOAT, "vocabulary", layers.GatherElements(), indices=(_TOKENS, 2)),
]
_layer: layers.Descriptor
_shape: Shape
for _layer, _shape in (layers.ScatterNd(), (_TOKENS, 1)), (layers.ScatterElements(), (_TOKENS, 2)):
    CASES += _cases(_indexed, FLOAT, "vocabulary", _layer, indices=_shape, updates=(_TOKENS, 2))
for _conversion, (_source, _target) in _CONVERSIONS.items():
    CASES += _cases(_converted, (_source,), "picture", _conversion, target=_target)
for _type in LAYER_TYPES.values():
    _has_case = _type in (layers.Activation, layers.Select, *map(type, _CONVERSIONS))
    if issubclass(_type, layers.Elementwise) and not _has_case:
        _kind = "float32" if "f" in _type.kinds else "int32"
        CASES += _cases(_on_positive, (_kind,), "picture", _type())
for _name, _shape in _IMAGES.items():
    _image = {"shape": _shape, "outputs": 8}
    _depthwise = _image | {"outputs": _shape[-1]}
    CASES += [
        *_cases(_convolved, _BOTH, _name, layers.Convolution2d(padding=SAME), **_image),
        *_cases(_convolved, _BOTH, _name, layers.DepthwiseConvolution(padding=SAME), **_depthwise),
        *_cases(_convolved, FLOAT, _name, layers.TransposeConvolution2d(), **_image),
        *_plain(_name, layers.Pooling2d("max", (2, 2), strides=(2, 2)), _shape, kinds=_BOTH),
        *_plain(_name, layers.ResizeBilinear((2 * _shape[1], 2 * _shape[2])), _shape),
    ]
for _name, _shape in _LINES.items():
    for _along_rows in (
        *(layers.Softmax(), layers.LogSoftmax(), layers.L2Normalization()),
        *(layers.Mean((1,)), layers.Reduce("sum", (1,)), layers.ArgMinMax("max")),
    ):
        CASES += _plain(_name, _along_rows, _shape)
for _name, _shape in {"long rows": (3, _FEATURES), "many rows": (_TOKENS, 9)}.items():
    CASES += [
        *_cases(_normalized, FLOAT, _name, layers.LayerNormalization(), shape=_shape, count=2),
        *_cases(_normalized, FLOAT, _name, layers.RmsNormalization(), shape=_shape, count=1),
        *_cases(_normalized, FLOAT, _name, layers.BatchNormalization(), shape=_shape, count=4),
        *_plain(_name, layers.Normalization(5), _shape),
    ]
for _name, (_rows, _depth, _columns) in _MATRICES.items():
    _a, _b = (_rows, _depth), (_depth, _columns)
    CASES += _cases(_connected, _BOTH, _name, layers.FullyConnected(), shape=_a, outputs=_columns)
    CASES += _cases(_multiplied, FLOAT, _name, layers.BatchMatMul(), a=(1, *_a), b=(1, *_b))
for _name, _layer, _shape, _outputs in (
    ("many outputs", layers.Convolution2d(), (1, 4, 4, 8), _CHANNELS),
    ("batch", layers.Convolution2d(), (300, 4, 4, 8), 8),
    ("volume", layers.Convolution3d(), (1, 40, 48, 48, 1), 2),
    ("deep", layers.Convolution3d(), (1, 3, 4, 4, 512), 8),
):
    CASES += _cases(_convolved, FLOAT, _name, _layer, shape=_shape, outputs=_outputs)
CASES += _plain("global", layers.Pooling2d("average", (112, 112)), (1, 112, 112, 8))
