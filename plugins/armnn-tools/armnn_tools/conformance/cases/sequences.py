"""Cases for recurrent layers, the Fourier transform and detection."""

from typing import Any

import numpy as np

from armnn_core import Quantization, Tensor, layers

from ..sketch import Sketch
from .table import FLOAT, FULL_SIZE, cases

_BATCH = 2


def _lstm(
    sketch: Sketch, kind: str, steps: int = 4, features: int = 7, cells: int = 19, **options: Any
) -> tuple[Tensor, ...]:
    lstm = layers.Lstm(**options)
    gates, outputs = 4 - lstm.cifg, 5 if lstm.projection else cells
    x = sketch.data((_BATCH, steps, features), kind, -1, 1)
    hidden = sketch.data((_BATCH, outputs), kind, -1, 1)
    if x.quantization:
        cell = sketch.given(
            sketch.random.integers(-64, 64, (_BATCH, cells)), np.int16, Quantization(2**-6)
        )
    else:
        cell = sketch.data((_BATCH, cells), kind, -1, 1)
    weights = [
        sketch.weights((gates * cells, depth), kind, 0, depth) for depth in (features, outputs)
    ]
    shapes = [
        (gates * cells,),
        *[(gates - 1, cells)] * lstm.peephole,
        *[(gates, cells)] * lstm.layer_norm,
        *[(outputs, cells), (outputs,)] * lstm.projection,
    ]
    parameters = [sketch.parameter(shape, "float32") for shape in shapes]
    return sketch.add_many(lstm, x, hidden, cell, *weights, *parameters)


def _gru(
    sketch: Sketch, kind: str, steps: int = 4, features: int = 7, cells: int = 19, **options: Any
) -> tuple[Tensor, ...]:
    x, hidden = (
        sketch.data((_BATCH, steps, features), kind),
        sketch.data((_BATCH, cells), kind, -1, 1),
    )
    weights = [sketch.weights((3 * cells, depth), kind, 0, depth) for depth in (features, cells)]
    biases = [sketch.bias(3 * cells, kind) for _ in range(2)]
    return sketch.add_many(layers.Gru(**options), x, hidden, *weights, *biases)


def _fft(sketch: Sketch, kind: str, length: int, inverse: bool) -> Tensor:
    return sketch.add(layers.Fft(inverse=inverse), sketch.data((3, length, 2), kind))


def _detection(
    sketch: Sketch, kind: str, regular_nms: bool, count: int = 30, most: int = 6
) -> tuple[Tensor, ...]:
    detection = layers.DetectionPostProcess(
        num_classes=3,
        max_detections=most,
        score_threshold=0.4,
        iou_threshold=0.3,
        regular_nms=regular_nms,
    )
    encodings, scores = sketch.data((1, count, 4), kind), sketch.data((1, count, 4), kind, 0, 1)
    return sketch.add_many(
        detection, encodings, scores, sketch.parameter((count, 4), kind, 0.2, 0.8)
    )


_LSTMS: dict[str, dict[str, Any]] = {
    "plain": {},
    "cifg with peephole": {"cifg": True, "peephole": True, "cell_clip": 0.8},
    "projection": {"projection": True, "peephole": True, "projection_clip": 0.7},
    "layer norm backwards": {"layer_norm": True, "reverse": True, "activation": "relu"},
}

_FULL_SIZES: dict[str, dict[str, Any]] = {
    f"{FULL_SIZE}, long": {"steps": 1100, "cells": 5},
    f"{FULL_SIZE}, wide": {"steps": 2, "features": 1100, "cells": 300},
}

CASES = [
    *cases("Lstm", _lstm, FLOAT, _LSTMS),
    *cases("Lstm", _lstm, ("qint8",), {"plain": {}}),
    *cases(
        "Gru",
        _gru,
        FLOAT,
        {"plain": {}, "linear backwards": {"linear_before_reset": True, "reverse": True}},
    ),
    *cases("Lstm", _lstm, FLOAT, _FULL_SIZES),
    *cases("Gru", _gru, FLOAT, _FULL_SIZES),
    *cases(
        "Fft",
        _fft,
        FLOAT,
        {"forward": {"length": 16, "inverse": False}, "inverse": {"length": 15, "inverse": True}},
    ),
    *cases(
        "DetectionPostProcess",
        _detection,
        FLOAT,
        {
            "fast": {"regular_nms": False},
            "regular": {"regular_nms": True},
            FULL_SIZE: {"regular_nms": False, "count": 19_206, "most": 100},
        },
    ),
]
