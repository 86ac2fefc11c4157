"""Cases for layers that move values, in each size of element."""

from collections.abc import Iterable

from armnn_core import Tensor, TensorInfo, layers

from ..sketch import Case, Sketch
from .table import FLOAT, cases

Shape = tuple[int, ...]

_USUAL = (*FLOAT, "qint8")
_ALL_SIZES = (*_USUAL, "qint16", "int64", "bool")


def _layer(
    sketch: Sketch, kind: str, descriptor: layers.Descriptor, shapes: tuple[Shape, ...]
) -> tuple[Tensor, ...]:
    first = sketch.data(shapes[0], kind, -2, 3)
    return sketch.add_many(descriptor, first, *(sketch.like(first, shape) for shape in shapes[1:]))


def _cases(
    kinds: Iterable[str], name: str, descriptor: layers.Descriptor, *shapes: Shape
) -> list[Case]:
    row = {"descriptor": descriptor, "shapes": shapes}
    return cases(type(descriptor).__name__, _layer, kinds, {name: row})


def _repeated_and_constant(sketch: Sketch, kind: str) -> Tensor:
    x = sketch.data((3, 5), kind)
    return sketch.add(layers.Merger(axis=0), x, sketch.parameter((2, 5), kind), x)


_BORDERS = ((0, 0), (2, 1), (0, 3), (1, 0))

CASES = [
    *_cases(_USUAL, "flatten", layers.Reshape((2, -1)), (2, 3, 4, 5)),
    *_cases(FLOAT, "to bytes", layers.Bitcast(TensorInfo((3, 5, 4), "uint8")), (3, 5)),
    *_cases(_ALL_SIZES, "channels first", layers.Permute((0, 3, 1, 2)), (2, 9, 7, 19)),
    *_cases(_USUAL, "channels last", layers.Permute((0, 2, 3, 1)), (1, 3, 13, 17)),
    *_cases(_USUAL, "heads", layers.Permute((0, 2, 1, 3)), (2, 5, 3, 8)),
    *_cases(_USUAL, "shuffle", layers.Permute((0, 2, 1)), (11, 2, 29)),
    *_cases(FLOAT, "rank 7", layers.Permute((6, 2, 4, 0, 5, 1, 3)), (2, 3, 2, 3, 2, 3, 2)),
    *_cases(_ALL_SIZES, "steps", layers.StridedSlice((1, 6, 2), (2, 3, 9), (1, -2, 2)), (3, 7, 20)),
    *_cases(_USUAL, "reversed", layers.StridedSlice((0, 36), (2, 37), (1, -1)), (2, 37)),
    *_cases(_USUAL, "rows", layers.StridedSlice((2, 0), (3, 7), (1, 1)), (6, 7)),
    *_cases(_ALL_SIZES, "channels", layers.Merger(), (2, 3, 5), (2, 3, 1), (2, 3, 34)),
    *_cases(_USUAL, "rows", layers.Merger(axis=1), (1, 3, 7), (1, 0, 7), (1, 2, 7)),
    *cases("Merger", _repeated_and_constant, FLOAT, {"repeated and constant": {}}),
    *_cases(_USUAL, "channels", layers.Splitter((3, 1, 17)), (2, 5, 21)),
    *_cases(_USUAL, "rows", layers.Splitter((1, 0, 4), axis=0), (5, 3)),
    *_cases((*_USUAL, "bool"), "inner and outer", layers.BroadcastTo((2, 3, 4, 19)), (3, 4, 1)),
    *_cases((*_ALL_SIZES, "quint8"), "zeros", layers.Pad(_BORDERS), (2, 3, 4, 5)),
    *_cases(_USUAL, "value", layers.Pad(((1, 2), (3, 0))), (2, 9), ()),
    *_cases(FLOAT, "of nothing", layers.Pad(((1, 2), (0, 0))), (0, 3)),
    *(
        case
        for mode in ("edge", "reflect", "symmetric", "wrap")
        for case in _cases(_USUAL, mode, layers.Pad(_BORDERS, mode=mode), (2, 3, 4, 5))
    ),
    *_cases(_USUAL, "image", layers.SpaceToBatchNd((2, 3), ((1, 0), (0, 2))), (2, 5, 4, 3)),
    *_cases(FLOAT, "rank 3", layers.SpaceToBatchNd((2,), ((1, 1),)), (1, 4, 2)),
    *_cases(_USUAL, "image", layers.BatchToSpaceNd((2, 3), ((1, 0), (0, 2))), (12, 3, 2, 5)),
]
