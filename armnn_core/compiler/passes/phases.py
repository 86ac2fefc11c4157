"""Recognises the phase of a spectrum, which exporters spell out because ONNX has no atan2.

They take the arctangent of imaginary / real, and add or subtract pi where the real part is
negative. That is NaN for a bin of exactly 0, and -pi on the negative real axis, where the
framework that the model was trained in gives 0 and pi. An accurate transform meets both all the
time: a real signal's first bin is real. Elsewhere the two forms agree.
"""

import math

from ... import layers
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from .matching import near, number_in
from .rewriter import Rewriter, apply_rules, only_for

_SELECTING = ("Cast", "Gather", "Permute", "Reshape", "Splitter", "StridedSlice")


def recognise_phases(graph: Subgraph) -> Subgraph:
    if not any(layer.type == "Fft" for layer in graph.layers):
        return graph
    return apply_rules(graph, _phase)


@only_for("Select")
def _phase(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    def operand(x: Tensor, layer_type: str, number: float) -> Tensor | None:
        found = rewriter.producer(x, layer_type)
        return found.inputs[0] if found and near(number_in(found.inputs[1]), number) else None

    is_left, on_the_left, angle = layer.inputs
    slope, halves = operand(angle, "Atan2", 1), rewriter.producer(on_the_left, "Select")
    if not (halves and slope and (division := rewriter.producer(slope, "Division"))):
        return None
    (imaginary, real), (is_upper, upper, lower) = division.inputs, halves.inputs
    is_atan2 = (
        operand(is_left, "Less", 0) is real
        and operand(is_upper, "Greater", 0) is imaginary
        and operand(upper, "Addition", math.pi) is angle
        and operand(lower, "Subtraction", math.pi) is angle
        and real.info == imaginary.info == layer.output.info
    )
    fft = _transform_of(rewriter, real)
    if not (is_atan2 and fft and fft is _transform_of(rewriter, imaginary)):
        return None
    # The sign of a zero is an accident of the transform, and adding 0 drops it.
    parts = (rewriter.add(layers.Addition(), part, 0) for part in division.inputs)
    return rewriter.add(layers.Atan2(), *parts)


def _transform_of(rewriter: Rewriter, x: Tensor) -> Layer | None:
    """The Fft of whose output `x` is a part."""
    while producer := rewriter.producer(x, *_SELECTING):
        x = producer.inputs[0]
    return rewriter.producer(x, "Fft")
