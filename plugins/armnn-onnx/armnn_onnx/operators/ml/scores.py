"""What classifiers and regressors share: their rows, their labels and their `post_transform`."""

import math

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import layers
from armnn_core.compiler.parsing import Array, Value, concatenate

from ...call import Call

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def as_rows(call: Call, x: Value, dtype: DTypeLike = np.float32) -> Value:
    """[rows, features]. A line of features is one row."""
    call.require_rank(x, 1)
    call.require(x.dtype.kind in "fiu", f"it takes numbers, not {x.info}")
    return (x.unsqueeze(0) if x.rank == 1 else x.flatten(1)).cast(dtype)


def _probit(p: Value) -> Value:
    """By Winitzki's approximation of the inverse error function, as in ONNX Runtime."""
    x, shape = 2 * p - 1, 0.147
    log = ((1 - x) * (1 + x)).log()
    middle = 2 / (3.14159 * shape) + 0.5 * log
    size = ((middle.square() - log * (1 / shape)).sqrt() - middle).sqrt() * math.sqrt(2)
    return (x < 0).select(-size, size)


def transformed(scores: Value, transform: str) -> Value:
    """Of [rows, classes]."""
    match transform:
        case "PROBIT":
            return _probit(scores)
        case "LOGISTIC":
            return scores.activate("sigmoid")
        case "SOFTMAX":
            return scores.apply(layers.Softmax(axis=1))
        case "SOFTMAX_ZERO":
            powers = (abs(scores) > 1e-7).select((scores - scores.reduce("max", [1])).exp(), 0)
            return powers / powers.reduce("sum", [1])
    return scores


def predicted(values: Value, transform: str) -> Value:
    """A regressor's result. ONNX Runtime transforms a single target with PROBIT only."""
    return (
        values if values.shape[1] == 1 and transform != "PROBIT" else transformed(values, transform)
    )


def both_classes(score: Value, transform: str, is_probability: bool) -> Value:
    """[rows, 2], from the one score [rows, 1] of the second class."""
    if transform == "PROBIT":  # ONNX Runtime leaves the second column unwritten.
        return _probit(score) * score.emitter.constant(np.array([1, -1], score.dtype))
    if is_probability and transform != "LOGISTIC":
        return concatenate([1 - score, score], 1)
    both = concatenate([-score, score], 1)
    return both.activate("sigmoid") if transform == "LOGISTIC" else both


def best(scores: Value) -> Value:
    """The first of the classes with the highest score."""
    return scores.apply(layers.ArgMinMax("max", axis=1), dtype=np.int64)


def labelled(call: Call, labels: Array, classes: Value) -> Value:
    """`classes` are positions among the labels; a bool is 0 or 1."""
    classes = classes.flatten().cast(np.int64)
    if labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels))):
        return classes
    return call.constant(labels).take(classes, 0)
