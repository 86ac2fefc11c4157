"""Functions that have no layer of their own."""

import math
from collections.abc import Callable

from .... import layers
from ....graph.tensor import Shape
from ....graph.values import Value


def _cosh(x: Value) -> Value:
    root = (abs(x) * 0.5).exp()  # exp(x) itself overflows before cosh(x) does.
    return root * 0.5 * root + 0.5 / root.square()


def _asinh(x: Value) -> Value:
    size = abs(x)
    small = (size + size.square() / (1 + (1 + size.square()).sqrt())).log1p()
    return (size > 1e9).select(size.log() + math.log(2), small) * x.apply(layers.Sign())


def _acosh(x: Value) -> Value:
    small = (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p()
    return (x > 1e9).select(x.log() + math.log(2), small)


def _expm1(x: Value) -> Value:
    return (x * 0.5).activate("tanh") * (x.exp() + 1)


# Each is written so that it keeps its precision near 0.
FORMULAS: dict[str, Callable[[Value], Value]] = {
    "Acos": lambda x: ((1 - x) * (1 + x)).sqrt().atan2(x),
    "Acosh": _acosh,
    "Asin": lambda x: x.atan2(((1 - x) * (1 + x)).sqrt()),
    "Asinh": _asinh,
    "Atan": lambda x: x.atan2(1),
    "Atanh": lambda x: (x.log1p() - (-x).log1p()) * 0.5,
    "Cosh": _cosh,
    "Expm1": _expm1,
    "Mish": lambda x: x * x.activate("softplus").activate("tanh"),
    "Reciprocal": lambda x: 1 / x,
    "Sinh": lambda x: x.activate("tanh") * _cosh(x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tan": lambda x: x.apply(layers.Sin()) / x.apply(layers.Cos()),
}


def log_sum_exp(x: Value, axes: Shape, keep_dims: bool) -> Value:
    peak = x.reduce("max", axes)
    peak = (abs(peak) < math.inf).select(peak, 0)
    rest = (x - peak).exp().reduce("sum", axes, keep_dims=keep_dims).log()
    return rest + peak.reshape(*rest.shape)


def running_product(
    x: Value, axis: int, *, reverse: bool = False, exclusive: bool = False
) -> Value:
    return running(Value.__mul__, 1, x, axis, reverse=reverse, exclusive=exclusive)


def running(
    combine: Callable[[Value, Value], Value],
    neutral: float,
    x: Value,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Value:
    """A scan. Each step doubles the number of elements that a result has taken in."""
    size = x.shape[axis]

    def shifted(y: Value, distance: int) -> Value:
        if reverse:
            return y.pad_axis(axis, 0, distance, y.like(neutral)).window(axis, distance, size)
        return y.pad_axis(axis, distance, 0, y.like(neutral)).window(axis, 0, size)

    if exclusive:
        x = shifted(x, 1)
    distance = 1
    while distance < size:  # An open size has one program for each power of two.
        x, distance = combine(x, shifted(x, distance)), 2 * distance
    return x
