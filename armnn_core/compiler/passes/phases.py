"""Gives a spectrum's empty bins a phase, where exporters spell out atan2 with a division.

They take the arctangent of imaginary / real, and add or subtract pi where the real part is
negative. That is NaN for a bin of exactly 0, where PyTorch gives 0. Whether a nearly empty bin is
exactly 0 depends on how the transform rounds, so a model that works with one would fail with
another.

On the negative real axis, where a real signal's first bin often lies, the formula gives -pi and
PyTorch pi. For a length that is no power of two, ONNX Runtime's transform leaves rounding noise in
the imaginary part, and so gives either. Ours leaves an exact 0. To give -pi every time would be far
from what the model was trained on, so there we give pi. Every other phase stays as it is written.
"""

import math

from ... import layers
from ...graph.sizes import is_open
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
        return found.inputs[0] if found and near(number_in(found.inputs[1]), number, x) else None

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
    add = rewriter.add
    if not is_open(length := fft.inputs[0].shape[-2]) and length.bit_count() > 1:
        # The sign of a zero is an accident of the transform, and adding 0 drops it.
        return add(layers.Atan2(), *(add(layers.Addition(), part, 0) for part in division.inputs))
    is_empty = add(layers.And(), *(add(layers.Equal(), part, 0) for part in division.inputs))
    return add(layers.Select(), is_empty, 0, add(layer.descriptor, *layer.inputs))


def _transform_of(rewriter: Rewriter, x: Tensor) -> Layer | None:
    """The Fft of whose output `x` is a part."""
    while producer := rewriter.producer(x, *_SELECTING):
        x = producer.inputs[0]
    return rewriter.producer(x, "Fft")
