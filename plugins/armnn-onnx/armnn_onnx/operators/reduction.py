"""Operators that combine or rank the values along some axes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Shape, Value
from armnn_core.compiler.parsing.operators.formulas import log_sum_exp, running, running_product

from ..call import Call, Rule
from .widening import in_float32

Reducer = Callable[[Value, Shape, bool], Value]


def _plain(function: str) -> Reducer:
    return lambda x, axes, keep_dims: x.reduce(function, axes, keep_dims=keep_dims)


def _around_sum(before: Callable[[Value], Value], after: Callable[[Value], Value]) -> Reducer:
    return lambda x, axes, keep_dims: after(before(x).reduce("sum", axes, keep_dims=keep_dims))


def _in_floats(reducer: Reducer) -> Reducer:
    return lambda x, axes, keep_dims: reducer(x.widened(), axes, keep_dims).cast(x.dtype)


def _unchanged(x: Value) -> Value:
    return x


def _sum_of_squares(x: Value, axes: Shape, keep_dims: bool) -> Value:
    wide = x.widened() if x.dtype.kind == "f" else x
    return wide.square().reduce("sum", axes, keep_dims=keep_dims).cast(x.dtype)


_REDUCERS = {
    "ReduceL1": _around_sum(abs, _unchanged),
    "ReduceL2": _in_floats(_around_sum(Value.square, Value.sqrt)),
    "ReduceLogSum": _in_floats(_around_sum(_unchanged, Value.log)),
    "ReduceLogSumExp": _in_floats(log_sum_exp),
    "ReduceMax": _plain("max"),
    "ReduceMean": _plain("mean"),
    "ReduceMin": _plain("min"),
    "ReduceProd": _plain("product"),
    "ReduceSum": _plain("sum"),
    "ReduceSumSquare": _sum_of_squares,
}


def reduce(call: Call, x: Value, axes: Value | None = None, *, reducer: Reducer) -> Value:
    chosen = {call.axis(axis, x.rank) for axis in call.integers("axes", axes, ())}
    if not call.flag("noop_with_empty_axes") and not chosen:
        chosen = set(range(x.rank))
    return reducer(x, tuple(sorted(chosen)), call.flag("keepdims", True))


def arg_extreme(call: Call, x: Value, *, function: str) -> Value:
    axis = call.axis(call.integer("axis", 0), x.rank)
    descriptor = layers.ArgMinMax(function, axis=axis)
    if call.flag("select_last_index"):
        indices = call.numbers(x.shape[axis] - 1) - x.flip(axis).apply(descriptor, dtype=np.int64)
    else:
        indices = x.apply(descriptor, dtype=np.int64)
    return indices.unsqueeze(axis) if call.flag("keepdims", True) else indices


def top_k(call: Call, x: Value, k: Value | None = None) -> list[Value]:
    call.ignore("sorted")  # A sorted order is one that it allows.
    count = call.size_in("k", k) if k else call.integer("k")
    descriptor = layers.TopK(
        count, axis=call.integer("axis", -1), largest=call.flag("largest", True)
    )
    values, indices = x.apply_many(descriptor)
    return [values, indices.cast(np.int64)]


def cumulative_sum(call: Call, x: Value, axis: Value) -> Value:
    descriptor = layers.CumulativeSum(
        axis=call.known_integer(axis, "axis"),
        exclusive=call.flag("exclusive"),
        reverse=call.flag("reverse"),
    )
    return x.apply(descriptor)


@in_float32
def cumulative_product(call: Call, x: Value, axis: Value) -> Value:
    along, reverse = call.axis(call.known_integer(axis, "axis"), x.rank), call.flag("reverse")
    return running_product(x, along, reverse=reverse, exclusive=call.flag("exclusive"))


def _log_of_sum(a: Value, b: Value) -> Value:
    """`log(exp(a) + exp(b))`. Equal infinities have no difference."""
    gap = a.equals(b).select(0, -abs(a - b))
    return a.maximum(b) + gap.exp().log1p()


@in_float32
def cumulative_log_sum_exp(call: Call, x: Value) -> Value:
    return running(_log_of_sum, -math.inf, x, call.axis(call.integer("axis", 0), x.rank))


RULES: dict[str, Rule] = {
    **{name: partial(reduce, reducer=reducer) for name, reducer in _REDUCERS.items()},
    "ArgMax": partial(arg_extreme, function="max"),
    "ArgMin": partial(arg_extreme, function="min"),
    "CumProd": cumulative_product,
    "CumSum": cumulative_sum,
    "LogCumSumExp": cumulative_log_sum_exp,
    "TopK": top_k,
}
