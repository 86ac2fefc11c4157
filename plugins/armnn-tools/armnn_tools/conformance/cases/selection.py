"""Cases for the layers that count what they find, for regions, and for random numbers."""

from typing import Any

import numpy as np

from armnn_core import Tensor, layers

from ..sketch import Sketch
from .table import FLOAT, FULL_SIZE, cases


def _non_zero(
    sketch: Sketch, kind: str, shape: tuple[int, ...], room: int | None = None
) -> tuple[Tensor, ...]:
    x = sketch.given(sketch.random.integers(0, 2, shape), kind)
    return sketch.add_many(layers.NonZero(room=room), x)


def _unique(
    sketch: Sketch, kind: str, shape: tuple[int, ...], **options: Any
) -> tuple[Tensor, ...]:
    x = sketch.given(sketch.random.integers(-2, 3, shape), kind)
    return sketch.add_many(layers.Unique(**options), x)


def _suppression(
    sketch: Sketch,
    kind: str,
    most: int,
    least: list[float],
    count: int = 40,
    room: int | None = None,
) -> tuple[Tensor, ...]:
    boxes = sketch.given(sketch.random.integers(0, 9, (2, count, 4)), kind)
    scores = sketch.given(sketch.random.integers(0, count // 2, (2, 3, count)), kind)
    thresholds = [sketch.given(np.array(x), kind) for x in (0.301, *least)]
    return sketch.add_many(layers.NonMaxSuppression(most, room=room), boxes, scores, *thresholds)


def _roi_align(sketch: Sketch, kind: str, repeats: int = 1, **options: Any) -> Tensor:
    regions = [[1, 2, 13, 9], [-7, -5, 6, 30], [4, 4, 4.5, 4], [9, 3, 19, 15], [8, 8, 2, 3]]
    return sketch.add(
        layers.RoiAlign((3, 2), scale=0.5, **options),
        sketch.data((2, 8, 9, 19), kind),
        sketch.given(np.array(regions * repeats), kind),
        sketch.given(np.array([0, 1, 1, 0, 1] * repeats), np.int64),
    )


def _random(sketch: Sketch, kind: str, distribution: str, length: int = 37) -> Tensor:
    key = sketch.given(np.array(-12345), np.int64)
    return sketch.add(layers.Random((3, length), distribution=distribution), key)


CASES = [
    *cases(
        "NonZero",
        _non_zero,
        ("bool", "float32", "int64"),
        {"line": {"shape": (37,)}, "volume": {"shape": (3, 5, 7)}},
    ),
    *cases(
        "Unique",
        _unique,
        ("float32", "int64"),
        {"values": {"shape": (23,)}, "sorted rows": {"shape": (41, 2), "sorted": True}},
    ),
    *cases(
        "NonMaxSuppression",
        _suppression,
        ("float32",),
        {"few": {"most": 4, "least": []}, "above a score": {"most": 99, "least": [7]}},
    ),
    *cases(
        "RoiAlign",
        _roi_align,
        FLOAT,
        {
            "adaptive": {},
            "two samples": {"samples": 2, "half_pixel": False},
            "max": {"function": "max", "samples": 2},
        },
    ),
    *cases(
        "Random", _random, ("float32",), {x: {"distribution": x} for x in ("uniform", "normal")}
    ),
    *cases(
        "NonZero",
        _non_zero,
        ("bool",),
        {f"room for {n}": {"shape": (5, 7), "room": n} for n in (0, 4, 50)},
    ),
    *cases(
        "NonMaxSuppression",
        _suppression,
        FLOAT,
        {f"room for {n}": {"most": 4, "least": [], "room": n} for n in (0, 9, 30)},
    ),
    *cases("NonZero", _non_zero, ("bool",), {FULL_SIZE: {"shape": (300, 500)}}),
    *cases("Unique", _unique, ("int64",), {FULL_SIZE: {"shape": (8200, 4)}}),
    *cases(
        "NonMaxSuppression",
        _suppression,
        FLOAT,
        {FULL_SIZE: {"most": 100, "least": [], "count": 8400}},
    ),
    *cases("RoiAlign", _roi_align, FLOAT, {FULL_SIZE: {"repeats": 210, "samples": 2}}),
    *cases("Random", _random, FLOAT, {FULL_SIZE: {"distribution": "uniform", "length": 25_000}}),
]
