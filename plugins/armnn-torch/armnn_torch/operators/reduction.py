"""Operators that combine the values along some axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Shape, Value, broadcast_shapes
from armnn_core.compiler.parsing.operators.formulas import log_sum_exp, running_product

from ..call import Call, Rule
from .arithmetic import as_number
from .selection import orderable

Dims: TypeAlias = int | Sequence[int] | None


def axes_of(call: Call, x: Value, dim: Dims) -> Shape:
    """None, and an empty list too, mean all."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return tuple(sorted(call.axes(dims, x.rank)))


def reduce(
    call: Call, x: Value, dim: Dims = None, keepdim: bool = False, *, function: str
) -> Value:
    return as_number(call, x).reduce(function, axes_of(call, x, dim), keep_dims=keepdim)


def any_or_all(
    call: Call, x: Value, dim: Dims = None, keepdim: bool = False, *, function: str
) -> Value:
    """Here an empty list means no axis."""
    axes = () if dim == [] else axes_of(call, x, dim)
    return x.cast(bool).reduce(function, axes, keep_dims=keepdim)


def arg_extreme(
    call: Call, x: Value, dim: int | None = None, keepdim: bool = False, *, function: str
) -> Value:
    rows, axis = (x.flatten(), 0) if dim is None else (x, call.axis(dim, x.rank))
    indices = orderable(rows).apply(layers.ArgMinMax(function, axis=axis), dtype=np.int64)
    if not keepdim:
        return indices
    return indices.reshape(*[1] * x.rank) if dim is None else indices.unsqueeze(axis)


def extreme(call: Call, x: Value, dim: int, keepdim: bool = False, *, function: str) -> list[Value]:
    return [rule(call, x, dim, keepdim, function=function) for rule in (reduce, arg_extreme)]


def variance_and_mean(
    call: Call,
    x: Value,
    dim: Dims = None,
    unbiased: bool = True,
    correction: float | None = None,
    keepdim: bool = False,
) -> list[Value]:
    axes = axes_of(call, x, dim)
    mean = x.reduce("mean", axes)
    squares = (x - mean).square().reduce("sum", axes, keep_dims=keepdim)
    count = call.operand(math.prod(x.shape[axis] for axis in axes))
    freedom = (count - (unbiased if correction is None else correction)).maximum(0)
    return [squares / freedom, mean.reshape(*squares.shape)]


def deviation_and_mean(
    call: Call,
    x: Value,
    dim: Dims = None,
    unbiased: bool = True,
    correction: float | None = None,
    keepdim: bool = False,
) -> list[Value]:
    variance, mean = variance_and_mean(call, x, dim, unbiased, correction, keepdim)
    return [variance.sqrt(), mean]


def norm_along(x: Value, order: float, axes: Shape, keep_dims: bool = True) -> Value:
    def total(terms: Value, function: str = "sum") -> Value:
        return terms.reduce(function, axes, keep_dims=keep_dims)

    if math.isinf(order):
        return total(abs(x), "max" if order > 0 else "min")
    if order == 0:
        return total(x.differs(0).cast(x.dtype))
    if order in (1, 2):
        return total(abs(x)) if order == 1 else total(x.square()).sqrt()
    return total(abs(x) ** order) ** (1 / order)


def vector_norm(
    call: Call, x: Value, ord: float = 2, dim: Dims = None, keepdim: bool = False
) -> Value:
    return norm_along(call.operand(x), ord, axes_of(call, x, dim), keepdim)


def linalg_norm(
    call: Call, x: Value, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False
) -> Value:
    if ord not in (None, "fro") and len(axes_of(call, x, dim)) != 1:
        raise call.unsupported("matrix norms other than Frobenius's")
    return vector_norm(call, x, 2 if ord is None or isinstance(ord, str) else ord, dim, keepdim)


def cosine_similarity(call: Call, x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    shape = broadcast_shapes(x1.shape, x2.shape, (1,))
    a, b = (call.operand(x).broadcast_to(shape) for x in (x1, x2))
    axes = axes_of(call, a, dim)
    a, b = (x / norm_along(x, 2, axes).maximum(eps) for x in (a, b))
    return (a * b).reduce("sum", axes, keep_dims=False)


def distances(x1: Value, x2: Value, p: float = 2.0, compute_mode: int | None = None) -> Value:
    del compute_mode  # It only allows a less exact way.
    differences = x1.unsqueeze(-2) - x2.unsqueeze(-3)
    return norm_along(differences, p, (differences.rank - 1,), keep_dims=False)


def pair_distances(call: Call, x: Value, p: float = 2.0) -> Value:
    rows = int(x.shape[0])
    call.require_size([rows, rows])
    first, second = np.triu_indices(rows, 1)
    return norm_along(x.take(first, 0) - x.take(second, 0), p, (1,), keep_dims=False)


RULES: dict[str, Rule] = {
    "_cdist_forward cdist": distances,
    "_pdist_forward pdist": pair_distances,
    "all": partial(any_or_all, function="min"),
    "amax max.default": partial(reduce, function="max"),
    "amin min.default": partial(reduce, function="min"),
    "aminmax": lambda call, x, dim=None, keepdim=False: [
        reduce(call, x, dim, keepdim, function=function) for function in ("min", "max")
    ],
    "any": partial(any_or_all, function="max"),
    "argmax": partial(arg_extreme, function="max"),
    "argmin": partial(arg_extreme, function="min"),
    "cosine_similarity": cosine_similarity,
    "count_nonzero": lambda call, x, dim=None: reduce(call, x.cast(bool), dim, function="sum"),
    "cumprod": lambda call, x, dim: running_product(as_number(call, x), call.axis(dim, x.rank)),
    "cumsum": lambda call, x, dim: as_number(call, x).apply(layers.CumulativeSum(axis=dim)),
    "linalg_norm": linalg_norm,
    "linalg_vector_norm": vector_norm,
    "logsumexp": lambda call, x, dim, keepdim=False: log_sum_exp(
        call.operand(x), axes_of(call, x, dim), keepdim
    ),
    "max.dim": partial(extreme, function="max"),
    "mean": partial(reduce, function="mean"),
    "min.dim": partial(extreme, function="min"),
    "norm": lambda call, x, p=2, dim=None, keepdim=False: vector_norm(
        call, x, 2 if p is None else p, dim, keepdim
    ),
    "pairwise_distance": lambda call, x1, x2, p=2, eps=1e-6, keepdim=False: vector_norm(
        call, call.operand(x1) - call.operand(x2) + eps, p, -1, keepdim
    ),
    "prod": partial(reduce, function="product"),
    "std std_mean": deviation_and_mean,
    "sum": partial(reduce, function="sum"),
    "var var_mean": variance_and_mean,
}
