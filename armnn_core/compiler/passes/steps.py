"""Finds the tensors whose last bit can decide a result, because a step function reads them."""

import numpy as np

from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from ...layers.products import Product

_STEP_FUNCTIONS = frozenset(
    [
        *("Floor", "Ceil", "Round", "Sign", "FloorDivision", "FloorModulo", "Remainder"),
        *("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"),
        *("ArgMinMax", "TopK", "Quantize", "FakeQuantization"),
        *("Lookup", "MurmurHash", "StringCast", "TreeEnsemble"),
    ]
)


def is_step_function(layer: Layer) -> bool:
    truncates = layer.type == "Cast" and layer.output.dtype.kind != "f"
    return truncates or layer.type in _STEP_FUNCTIONS


def before_step_functions(graph: Subgraph) -> set[Tensor]:
    """The float tensors that reach a step function through layers that can be exact.

    A product can be if it counts, as a box filter over a mask does. One with trained weights has
    rounded already, so the search ends there.
    """
    found: set[Tensor] = set()
    for layer in reversed(graph.layers):
        if is_step_function(layer) or (not found.isdisjoint(layer.outputs) and _is_exact(layer)):
            found.update(x for x in layer.inputs if x.dtype.kind == "f")
    return found


def _is_exact(layer: Layer) -> bool:
    if not isinstance(layer.descriptor, Product) or (weights := layer.inputs[1].data) is None:
        return True
    some = weights.flat[:64]  # They nearly always settle it.
    return all(np.array_equal(x, np.rint(x)) for x in (some, weights))
