"""Cases for gather and scatter, with indices in range and out of it."""

from typing import Any

import numpy as np

from armnn_core import Tensor, layers

from ..sketch import Case, Sketch
from .table import FLOAT, FULL_SIZE, cases

Shape = tuple[int, ...]


def _indexed(
    sketch: Sketch,
    kind: str,
    descriptor: layers.Descriptor,
    shape: Shape,
    indices: Any,
    updates: Shape | None = None,
    dtype: str = "int32",
    constant: bool = False,
) -> Tensor:
    x = sketch.data(shape, kind)
    where = sketch.constant(np.array(indices, dtype)) if constant else sketch.given(indices, dtype)
    return sketch.add(descriptor, x, where, *([] if updates is None else [sketch.like(x, updates)]))


def _cases(
    name: str,
    descriptor: layers.Descriptor,
    shape: Shape,
    indices: Any,
    kinds: tuple[str, ...] = (*FLOAT, "qint8"),
    invalid: bool = False,
    **options: Any,
) -> list[Case]:
    row = {"descriptor": descriptor, "shape": shape, "indices": indices, **options}
    return cases(type(descriptor).__name__, _indexed, kinds, {name: row}, invalid_inputs=invalid)


def _weighted(name: str, axis: int, shape: Shape, kinds: tuple[str, ...] = FLOAT) -> list[Case]:
    return _cases(name, layers.WeightedGather(axis=axis), shape, _ELEMENTS, kinds, updates=(2, 3))


_ELEMENTS = [[0, 3, -1], [2, 2, -4]]

CASES = [
    *_cases("embedding", layers.Gather(), (9, 37), [[8, 0, 3], [-1, 3, -9]], dtype="int64"),
    *_cases(
        "last axis", layers.Gather(axis=-1), (3, 4, 6), [5, 0, 0, 2], (*FLOAT, "qint16", "int64")
    ),
    *_cases("scalar index", layers.Gather(axis=1), (2, 5, 3), 4, FLOAT),
    *_cases("nearest", layers.Gather(axis=2), (1, 3, 3, 20), [0, 0, 1, 1, 2, 2], constant=True),
    *_cases("batched", layers.Gather(axis=2, batch_dims=1), (2, 3, 4, 5), _ELEMENTS),
    *_weighted("rows", 1, (2, 4, 77), kinds=(*FLOAT, "float16")),
    *_weighted("pixels", 2, (1, 9, 5, 3)),
    *_weighted("samples", 1, (21, 6)),
    *_weighted(f"{FULL_SIZE}, wide", 0, (4, 70_000)),
    *_weighted(f"{FULL_SIZE}, tall", 1, (70_000, 4)),
    *_cases("slices", layers.GatherNd(), (4, 4, 7), [[[0, 3], [-1, 2]], [[1, 1], [3, -4]]]),
    *_cases("batched", layers.GatherNd(batch_dims=1), (2, 4, 3), [[3], [-2]], FLOAT, dtype="int64"),
    *_cases("columns", layers.GatherElements(axis=1), (3, 4), _ELEMENTS),
    *_cases("rows", layers.ScatterNd(), (5, 7), [[4], [0], [-3]], updates=(3, 7)),
    *_cases("the last wins", layers.ScatterNd(), (3, 2), [[1], [2], [1]], FLOAT, updates=(3, 2)),
    *_cases(
        "sum",
        layers.ScatterNd(reduction="sum"),
        (4, 4),
        [[1, 2], [0, 0], [1, 2]],
        (*FLOAT, "int32"),
        updates=(3,),
    ),
    *_cases("columns", layers.ScatterElements(axis=1), (2, 4), [[0, 3], [2, -4]], updates=(2, 2)),
    *_cases(
        "max",
        layers.ScatterElements(axis=1, reduction="max"),
        (3, 4),
        _ELEMENTS,
        FLOAT,
        updates=(2, 3),
    ),
]
for _name, _index, _dtype in (
    ("too high", 4, "int32"),
    ("too low", -5, "int32"),
    ("past 32 bits", 2**32, "int64"),
):
    _options: dict[str, Any] = {"kinds": FLOAT, "invalid": True, "dtype": _dtype}
    _indices = [[1], [_index]]
    CASES += [
        *_cases(f"index {_name}", layers.Gather(), (4, 3), _indices, **_options),
        *_cases(
            f"index {_name}", layers.WeightedGather(), (4, 3), _indices, updates=(2, 1), **_options
        ),
        *_cases(f"index {_name}", layers.GatherNd(), (4, 3), _indices, **_options),
        *_cases(f"index {_name}", layers.GatherElements(), (4, 3), _indices, **_options),
        *_cases(f"index {_name}", layers.ScatterNd(), (4, 3), _indices, updates=(2, 3), **_options),
        *_cases(
            f"index {_name}", layers.ScatterElements(), (4, 3), _indices, updates=(2, 1), **_options
        ),
    ]
CASES += _cases(
    "constant index too high", layers.Gather(), (4, 3), [0, 4], FLOAT, True, constant=True
)
