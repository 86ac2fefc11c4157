"""Operators that combine the values along some axes."""

from collections.abc import Sequence
from functools import partial

from armnn_core import layers
from armnn_core.compiler.parsing import Value

from ..node import Node, Rule, require


def reduce(function: str, node: Node) -> Value:
    x, keep_dims = node.input(), bool(node.options.keep_dims)
    axes = node.integers(1, "list of axes") if x.shape else ()
    node.ignore(1)  # A scalar has no axes.
    if function == "mean":
        return node.produce(layers.Mean(axes, keep_dims=keep_dims), x)
    add = node.add if function in ("max", "min") else node.produce
    return add(layers.Reduce(function, axes, keep_dims=keep_dims), x)


def arg_min_max(function: str, node: Node) -> Value:
    descriptor = layers.ArgMinMax(function, axis=node.integer(1, "axis"))
    return node.produce(descriptor, node.input())


def cumsum(node: Node) -> Value:
    descriptor = layers.CumulativeSum(
        axis=node.integer(1, "axis"),
        exclusive=bool(node.options.exclusive),
        reverse=bool(node.options.reverse),
    )
    return node.add(descriptor, node.input())


def topk_v2(node: Node) -> Sequence[Value]:
    require(len(node.results) == 2, "it must have two outputs")
    values, indices = node.add_many(layers.TopK(*node.sizes(1, "k", 1)), node.input())
    return values, indices.cast(node.results[1].dtype)


RULES: dict[str, Rule] = {
    "ARG_MAX": partial(arg_min_max, "max"),
    "ARG_MIN": partial(arg_min_max, "min"),
    "CUMSUM": cumsum,
    "MEAN": partial(reduce, "mean"),
    "REDUCE_ALL": partial(reduce, "min"),
    "REDUCE_ANY": partial(reduce, "max"),
    "REDUCE_MAX": partial(reduce, "max"),
    "REDUCE_MIN": partial(reduce, "min"),
    "REDUCE_PROD": partial(reduce, "product"),
    "SUM": partial(reduce, "sum"),
    "TOPK_V2": topk_v2,
}
