"""Estimates whether a subgraph is worth a device's launches and transfers."""

import math

from ...backend import Rates, fuse, is_view
from ...formulas.times import call_overhead, step_time
from ...graph.expressions import Condition
from ...graph.sizes import computed, typical
from ...graph.subgraph import Layer, Subgraph
from ...layers.products import Product

_FINISHING = 8  # Storing a value, with its activation, takes as long as this many multiply-adds.
_HEAVY = ("Attention", "BatchMatMul", "BlockFullyConnected", "Gru", "Lstm")
_MARGIN_PERCENT = 115  # A near tie stays with the backend that has the higher priority.


def plainly_slower(subgraph: Subgraph, own: Rates, other: Rates) -> bool:
    """With open sizes the answer is a guard, so small and large calls get their own executables."""
    groups = [x for x in fuse(subgraph, lambda *_: True) if x[1:] or not is_view(x[0])]
    work = [(_operations(group[0]), _traffic(group)) for group in groups]
    crossing = sum(x.info.nbytes for x in subgraph.inputs + subgraph.outputs)
    ours, theirs = (
        computed(call_overhead, rates, crossing) + sum(computed(step_time, rates, *x) for x in work)
        for rates in (own, other)
    )
    slower: object = 100 * ours > _MARGIN_PERCENT * theirs
    if isinstance(slower, Condition) and slower.indicator.sample is None:
        return 100 * typical(ours) > _MARGIN_PERCENT * typical(theirs)
    return bool(slower)


def is_light(subgraph: Subgraph) -> bool:
    """Whether it multiplies no matrices, so that moving its tensors is most of its work."""
    return not any(isinstance(x.descriptor, Product) or x.type in _HEAVY for x in subgraph.layers)


def _operations(layer: Layer) -> int:
    """Multiply-adds, or for other layers about as much time in those."""
    outputs, operands = layer.output.info.size, layer.inputs
    if layer.type in ("BatchMatMul", "BlockFullyConnected"):
        return outputs * operands[0].shape[-1]
    if isinstance(layer.descriptor, Product):
        positions = operands[0] if layer.type == "TransposeConvolution2d" else layer.output
        return math.prod(positions.shape[:-1]) * operands[1].info.size + outputs * _FINISHING
    if layer.type == "Attention":
        new, past = operands[1].shape[1 + layer.descriptor.heads_first], layer.descriptor.past
        return 2 * outputs * (new if past is None else new + past)
    if layer.type in ("Lstm", "Gru"):
        return math.prod(operands[0].shape[:2]) * sum(
            x.info.size for x in operands if x.is_constant
        )
    return outputs * _FINISHING


def _traffic(group: list[Layer]) -> int:
    """A lookup reads only what it picks."""
    first = group[0]
    read = first.outputs if "Gather" in first.type else first.inputs
    return sum(x.info.nbytes for x in (*read, *group[-1].outputs))
