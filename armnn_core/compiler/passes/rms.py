"""Recognises a division by the root of a mean square, along the last axis."""

from collections.abc import Iterator

import numpy as np

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor, constant
from .matching import add_rowwise, argument, number_in, permuted, unscaled, with_number
from .rewriter import Rewriter, only_for


@only_for("Multiplication", "Division")
def rms_normalization(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """It is a layer normalization if the mean has been taken away, which Keras spells so."""
    size = layer.output.shape[-1] if layer.output.shape else 0
    if layer.output.dtype.kind != "f" or is_open(size) or not size:
        return None
    for x, square, gamma in _quotients(rewriter, layer):
        shifted = with_number(rewriter.producer(square, "Addition")) if square else None
        if shifted is None or x.info != layer.output.info:
            continue
        energy, epsilon = shifted
        uncentred = _before_centring(rewriter, x)
        if _is_mean_square(rewriter, energy, x) or (
            uncentred and _is_variance(rewriter, energy, x)
        ):
            gamma = gamma or constant(np.ones(size, x.dtype))
            if uncentred is None:
                return add_rowwise(rewriter, layers.RmsNormalization(epsilon=epsilon), x, gamma)
            beta = constant(np.zeros(size, x.dtype))
            return rewriter.add(layers.LayerNormalization(epsilon=epsilon), uncentred, gamma, beta)
    return None


@only_for("Multiplication")
def rms_gain(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """The multiplication by gamma that follows."""
    for x, gamma in layer.inputs, layer.inputs[::-1]:
        if not x.shape or gamma.shape != x.shape[-1:] or not rewriter.sole_producer(x):
            continue
        permute = rewriter.producer(x, "Permute")
        host = rewriter.producer(permute.inputs[0] if permute else x, "RmsNormalization")
        if host and host.inputs[1].is_constant and np.all(host.inputs[1].data == 1):
            if permute and permute.descriptor.order[-1] != x.info.rank - 1:
                continue
            y = rewriter.add(host.descriptor, host.inputs[0], gamma, name=host.name)
            return permuted(rewriter, y, permute.descriptor.order) if permute else y
    return None


def _quotients(
    rewriter: Rewriter, layer: Layer
) -> Iterator[tuple[Tensor, Tensor | None, Tensor | None]]:
    """The readings of a layer as `x / sqrt(square) * gamma`."""
    if layer.type == "Division":
        yield layer.inputs[0], argument(rewriter, layer.inputs[1], layers.Sqrt()), None
        return
    for x, factor in layer.inputs, layer.inputs[::-1]:
        yield x, _under_inverse_root(rewriter, factor), None
        if scaled := rewriter.producer(factor, "Multiplication"):
            for inverse, gamma in scaled.inputs, scaled.inputs[::-1]:
                if gamma.shape == x.shape[-1:]:
                    yield x, _under_inverse_root(rewriter, inverse), gamma


def _under_inverse_root(rewriter: Rewriter, y: Tensor) -> Tensor | None:
    layer = rewriter.producer(y, "Rsqrt", "Division", "Power")
    if layer is None:
        return None
    if layer.type == "Division":
        is_inverse = number_in(layer.inputs[0]) == 1
        return argument(rewriter, layer.inputs[1], layers.Sqrt()) if is_inverse else None
    return layer.inputs[0] if layer.type == "Rsqrt" or number_in(layer.inputs[1]) == -0.5 else None


def _averaged(rewriter: Rewriter, y: Tensor | None, like: Tensor) -> Tensor | None:
    """What `y` is the mean of, along the last axis."""
    axes = (like.info.rank - 1,)
    if y is None or y.shape != (*like.shape[:-1], 1):
        return None
    y = reshape.inputs[0] if (reshape := rewriter.producer(y, "Reshape")) else y
    means = [layers.Mean(axes, keep_dims=keep) for keep in (True, False)]
    sums = [layers.Reduce("sum", axes, keep_dims=keep) for keep in (True, False)]
    total = unscaled(rewriter, y, 1 / like.shape[-1])
    return argument(rewriter, y, *means) or argument(rewriter, total, *sums)


def _squared(rewriter: Rewriter, y: Tensor | None) -> Tensor | None:
    layer = rewriter.producer(y, "Square", "Multiplication") if y else None
    return layer.inputs[0] if layer and len(set(layer.inputs)) == 1 else None


def _is_mean_square(rewriter: Rewriter, energy: Tensor, x: Tensor) -> bool:
    squares = _averaged(rewriter, energy, x)
    fused = rewriter.producer(squares, "SquaredDifference") if squares else None
    difference = rewriter.producer(x, "Subtraction")
    return _squared(rewriter, squares) is x or bool(
        fused and difference and fused.inputs == difference.inputs
    )


def _before_centring(rewriter: Rewriter, centred: Tensor) -> Tensor | None:
    layer = rewriter.producer(centred, "Subtraction")
    is_mean = layer and _averaged(rewriter, layer.inputs[1], centred) is layer.inputs[0]
    return layer.inputs[0] if layer and is_mean else None


def _is_variance(rewriter: Rewriter, y: Tensor, centred: Tensor) -> bool:
    """Whether `y = relu(mean(centred ** 2) - mean(centred) ** 2)`, whose last term is 0."""
    difference = argument(rewriter, y, layers.Activation("relu"))
    layer = rewriter.producer(difference, "Subtraction") if difference else None
    return (
        layer is not None
        and _is_mean_square(rewriter, layer.inputs[0], centred)
        and _averaged(rewriter, _squared(rewriter, layer.inputs[1]), centred) is centred
    )
