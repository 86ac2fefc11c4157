"""Operators that have a rule, and that a plugin may claim all the same, as StandIn layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ... import layers
from ...exceptions import LayerValidationException, ParseException
from ...graph.scope import DependsOnData
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor
from ..sources.source import ValuesNeeded
from .folding import Alternative, FoldingNetwork


def add_claimable(
    network: FoldingNetwork,
    stand_in: layers.StandIn,
    inputs: Sequence[Tensor],
    lower: Callable[[], Sequence[Tensor]],
    *,
    name: str,
) -> Sequence[Tensor]:
    """The outputs of the layers that `lower` adds, for which a backend may take `stand_in`.

    If the rule refuses the operator, that is an error only once no backend has claimed it.
    """
    first = len(network.layers)
    try:
        outputs = list(lower())
    except (DependsOnData, ValuesNeeded):
        raise
    except (LayerValidationException, ParseException) as fault:
        if any(None in info.shape for info in stand_in.outputs):
            raise
        results = network.add_many(stand_in, *inputs, name=name)
        layer = Layer(name, stand_in, tuple(inputs), results)
        network.alternatives.append(Alternative(layer, fault))
        return results
    if any(x.is_constant or network.known_sizes(x) is not None for x in outputs):
        return outputs
    own = {x.output for x in network.layers[first:] if len(x.outputs) == 1}
    for position, x in enumerate(outputs):
        if x not in own:  # Each needs a layer of its own, which the StandIn can replace.
            outputs[position] = network.add(layers.Reshape(x.shape), x, name=name)
        own.discard(x)
    stand_in = replace(stand_in, outputs=tuple(x.info for x in outputs))
    network.alternatives.append(Alternative(Layer(name, stand_in, tuple(inputs), tuple(outputs))))
    return outputs
