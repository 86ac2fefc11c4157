"""Recognises what exporters spell out: layer normalization, GELU, SiLU and hard swish."""

import math
from collections.abc import Iterator

import numpy as np

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, constant
from .matching import (
    argument,
    as_scaled,
    is_float,
    near,
    number_in,
    unscaled,
    unshifted,
    with_number,
)
from .rewriter import Rewriter, only_for, pattern_rewriter


def recognise_patterns(graph: Subgraph) -> Subgraph:
    return pattern_rewriter(graph).apply([_small_power, _layer_normalization, _gated_activation])


@only_for("Power")
def _small_power(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not is_float(layer) or layer.inputs[0].shape != layer.output.shape:
        return None
    x, exponent = layer.inputs[0], number_in(layer.inputs[1])
    if exponent not in (2, 3):
        return None
    square = rewriter.add(layers.Square(), x)
    return square if exponent == 2 else rewriter.add(layers.Multiplication(), square, x)


@only_for("Division")
def _layer_normalization(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`; gamma and beta fold in later."""
    if not is_float(layer) or not layer.output.shape or is_open(layer.output.shape[-1]):
        return None
    centred, deviation = layer.inputs
    difference = rewriter.producer(centred, "Subtraction")
    root = argument(rewriter, deviation, layers.Sqrt())
    shifted = with_number(rewriter.producer(root, "Addition")) if root else None
    if difference is None or shifted is None:
        return None
    x, (variance, epsilon) = difference.inputs[0], shifted
    mean = layers.Mean((layer.output.info.rank - 1,), keep_dims=True)
    squares = argument(rewriter, variance, mean)
    square = rewriter.producer(squares, "Square", "Multiplication") if squares else None
    if (
        square is None
        or set(square.inputs) != {centred}
        or argument(rewriter, difference.inputs[1], mean) is not x
    ):
        return None
    gamma, beta = (constant(np.full(x.shape[-1], value, x.dtype)) for value in (1, 0))
    return rewriter.add(layers.LayerNormalization(epsilon=epsilon), x, gamma, beta)


@only_for("Multiplication", "Division")
def _gated_activation(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`factor * x * gate(x)`, however the product is bracketed."""
    if not is_float(layer):
        return None
    for factor, a, b in _as_products(rewriter, layer):
        for x, gate in (a, b), (b, a):
            name = _activation_name(rewriter, factor, x, gate)
            if name and x.info == layer.output.info:
                return rewriter.add(layers.Activation(name), x)
    return None


def _as_products(rewriter: Rewriter, layer: Layer) -> Iterator[tuple[float, Tensor, Tensor]]:
    if parts := as_scaled(layer):
        if product := rewriter.producer(parts[0], "Multiplication"):
            yield parts[1], product.inputs[0], product.inputs[1]
    elif layer.type == "Multiplication":
        a, b = layer.inputs
        yield 1.0, a, b
        for first, second in (a, b), (b, a):
            if parts := as_scaled(rewriter.producer(first)):
                yield parts[1], parts[0], second


def _activation_name(rewriter: Rewriter, factor: float, x: Tensor, gate: Tensor) -> str | None:
    if not (layer := rewriter.producer(gate, "Activation", "Addition")):
        return None
    if near(factor, 1, x):
        match layer.descriptor if layer.inputs[0] is x else None:
            case layers.Activation("sigmoid"):
                return "silu"
            case layers.Activation("hard_sigmoid", alpha, 0.5) if near(alpha, 1 / 6, x):
                return "hard_swish"
    elif near(factor, 1 / 6, x):
        clamps = layers.Activation("relu6"), layers.Activation("clamp", 0, 6)
        if unshifted(rewriter, argument(rewriter, gate, *clamps), 3) is x:
            return "hard_swish"
    elif near(factor, 0.5, x):
        curve = unshifted(rewriter, gate, 1)
        if unscaled(rewriter, argument(rewriter, curve, layers.Erf()), math.sqrt(0.5)) is x:
            return "gelu"
        inner = argument(rewriter, curve, layers.Activation("tanh"))
        if _is_gelu_cubic(rewriter, unscaled(rewriter, inner, math.sqrt(2 / math.pi)), x):
            return "gelu_tanh"
    return None


def _is_gelu_cubic(rewriter: Rewriter, y: Tensor | None, x: Tensor) -> bool:
    """Whether `y = x + 0.044715 * x ** 3`."""
    total = rewriter.producer(y, "Addition") if y else None
    if total is None or total.inputs.count(x) != 1:
        return False
    cube = unscaled(rewriter, total.inputs[1 - total.inputs.index(x)], 0.044715)
    product = rewriter.producer(cube, "Multiplication") if cube else None
    if product is None or product.inputs.count(x) != 1:
        return False
    square = rewriter.producer(
        product.inputs[1 - product.inputs.index(x)], "Square", "Multiplication"
    )
    return square is not None and set(square.inputs) == {x}
