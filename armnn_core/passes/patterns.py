"""Recognises what exporters spell out: layer normalization, GELU, SiLU and hard swish."""

import math
from collections.abc import Iterator

import numpy as np

from .. import layers
from ..graph.sizes import is_open
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Tensor, constant
from .rewriter import Rewriter, apply_rules, only_for


def recognise_patterns(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _small_power, _layer_normalization, _gated_activation)


def _is_float(layer: Layer) -> bool:
    return layer.output.dtype.kind == "f"


def _number(x: Tensor) -> float | None:
    return (
        float(x.data.item()) if x.is_constant and x.info.size == 1 and x.data is not None else None
    )


def _near(value: float | None, target: float) -> bool:
    return value is not None and math.isclose(value, target, rel_tol=1e-6)


def _with_number(layer: Layer | None) -> tuple[Tensor, float] | None:
    """For a binary layer with one scalar constant: the other operand, and that number."""
    for x, other in (layer.inputs, layer.inputs[::-1]) if layer else ():
        if layer and (number := _number(other)) is not None and x.shape == layer.output.shape:
            return x, number
    return None


def _as_scaled(layer: Layer | None) -> tuple[Tensor, float] | None:
    """For a layer that is `x * factor`: those two."""
    if layer is None or layer.type not in ("Multiplication", "Division"):
        return None
    parts = _with_number(layer)
    if parts is None or layer.type == "Multiplication":
        return parts
    return (parts[0], 1 / parts[1]) if parts[0] is layer.inputs[0] and parts[1] else None


def _unscaled(rewriter: Rewriter, x: Tensor | None, factor: float) -> Tensor | None:
    """The `y` of `x = y * factor`."""
    parts = _as_scaled(rewriter.producer(x)) if x else None
    return parts[0] if parts and _near(parts[1], factor) else None


def _unshifted(rewriter: Rewriter, x: Tensor | None, offset: float) -> Tensor | None:
    """The `y` of `x = y + offset`."""
    parts = _with_number(rewriter.producer(x, "Addition")) if x else None
    return parts[0] if parts and _near(parts[1], offset) else None


def _argument(
    rewriter: Rewriter, x: Tensor | None, *descriptors: layers.Descriptor
) -> Tensor | None:
    """The `y` of `x = function(y)`, for a function among `descriptors`."""
    layer = rewriter.producer(x) if x else None
    return layer.inputs[0] if layer and layer.descriptor in descriptors else None


@only_for("Power")
def _small_power(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not _is_float(layer) or layer.inputs[0].shape != layer.output.shape:
        return None
    x, exponent = layer.inputs[0], _number(layer.inputs[1])
    if exponent not in (2, 3):
        return None
    square = rewriter.add(layers.Square(), x)
    return square if exponent == 2 else rewriter.add(layers.Multiplication(), square, x)


@only_for("Division")
def _layer_normalization(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`; gamma and beta fold in later."""
    if not _is_float(layer) or not layer.output.shape or is_open(layer.output.shape[-1]):
        return None
    centred, deviation = layer.inputs
    difference = rewriter.producer(centred, "Subtraction")
    root = _argument(rewriter, deviation, layers.Sqrt())
    shifted = _with_number(rewriter.producer(root, "Addition")) if root else None
    if difference is None or shifted is None:
        return None
    x, (variance, epsilon) = difference.inputs[0], shifted
    mean = layers.Mean((layer.output.info.rank - 1,), keep_dims=True)
    squares = _argument(rewriter, variance, mean)
    square = rewriter.producer(squares, "Square", "Multiplication") if squares else None
    if (
        square is None
        or set(square.inputs) != {centred}
        or _argument(rewriter, difference.inputs[1], mean) is not x
    ):
        return None
    gamma, beta = (constant(np.full(x.shape[-1], value, x.dtype)) for value in (1, 0))
    return rewriter.add(layers.LayerNormalization(epsilon=epsilon), x, gamma, beta)


@only_for("Multiplication", "Division")
def _gated_activation(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`factor * x * gate(x)`, however the product is bracketed."""
    if not _is_float(layer):
        return None
    for factor, a, b in _as_products(rewriter, layer):
        for x, gate in (a, b), (b, a):
            name = _activation_name(rewriter, factor, x, gate)
            if name and x.info == layer.output.info:
                return rewriter.add(layers.Activation(name), x)
    return None


def _as_products(rewriter: Rewriter, layer: Layer) -> Iterator[tuple[float, Tensor, Tensor]]:
    if parts := _as_scaled(layer):
        if product := rewriter.producer(parts[0], "Multiplication"):
            yield parts[1], product.inputs[0], product.inputs[1]
    elif layer.type == "Multiplication":
        a, b = layer.inputs
        yield 1.0, a, b
        for first, second in (a, b), (b, a):
            if parts := _as_scaled(rewriter.producer(first)):
                yield parts[1], parts[0], second


def _activation_name(rewriter: Rewriter, factor: float, x: Tensor, gate: Tensor) -> str | None:
    if not (layer := rewriter.producer(gate, "Activation", "Addition")):
        return None
    if _near(factor, 1):
        match layer.descriptor if layer.inputs[0] is x else None:
            case layers.Activation("sigmoid"):
                return "silu"
            case layers.Activation("hard_sigmoid", alpha, 0.5) if _near(alpha, 1 / 6):
                return "hard_swish"
    elif _near(factor, 1 / 6):
        clamps = layers.Activation("relu6"), layers.Activation("clamp", 0, 6)
        if _unshifted(rewriter, _argument(rewriter, gate, *clamps), 3) is x:
            return "hard_swish"
    elif _near(factor, 0.5):
        curve = _unshifted(rewriter, gate, 1)
        if _unscaled(rewriter, _argument(rewriter, curve, layers.Erf()), math.sqrt(0.5)) is x:
            return "gelu"
        inner = _argument(rewriter, curve, layers.Activation("tanh"))
        if _is_gelu_cubic(rewriter, _unscaled(rewriter, inner, math.sqrt(2 / math.pi)), x):
            return "gelu_tanh"
    return None


def _is_gelu_cubic(rewriter: Rewriter, y: Tensor | None, x: Tensor) -> bool:
    """Whether `y = x + 0.044715 * x ** 3`."""
    total = rewriter.producer(y, "Addition") if y else None
    if total is None or total.inputs.count(x) != 1:
        return False
    cube = _unscaled(rewriter, total.inputs[1 - total.inputs.index(x)], 0.044715)
    product = rewriter.producer(cube, "Multiplication") if cube else None
    if product is None or product.inputs.count(x) != 1:
        return False
    square = rewriter.producer(
        product.inputs[1 - product.inputs.index(x)], "Square", "Multiplication"
    )
    return square is not None and set(square.inputs) == {x}
