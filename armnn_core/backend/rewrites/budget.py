"""How large the tensors of a rewrite may be. A model's limits cover only the layer's own."""

from ...graph.sizes import typical
from ...graph.subgraph import Layer

# Real layers need a few times their size: a 3-D convolution repeats its input for each depth tap.
_MOST_GROWTH = 32
_ALWAYS_AFFORDABLE = 2**20


def element_budget(layer: Layer) -> int:
    """The most elements that a tensor made for `layer` may have, at typical sizes."""
    own = sum(typical(tensor.info.size) for tensor in layer.inputs + layer.outputs)
    return max(_ALWAYS_AFFORDABLE, _MOST_GROWTH * own)
