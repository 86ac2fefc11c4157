"""Does without a Loop where it can: the core runs one in Python, with a trip for each iteration."""

from collections.abc import Callable, Sequence

import numpy as np

from ... import layers
from ...exceptions import ArmnnException
from ...graph.tensor import Tensor, constant
from .cells import as_recurrent_layer
from .counting import Iteration, known_number
from .folding import FoldingNetwork

# A layer takes about 0.3 ms to plan, so this many add some 0.6 s to a load.
_MAX_UNROLLED_LAYERS = 2048


def without_loop(
    network: FoldingNetwork,
    most: Tensor,
    condition: Tensor,
    carried: Sequence[Tensor],
    lower: Callable[..., Sequence[Tensor]],
    name: str,
) -> tuple[Tensor, ...] | None:
    """The outputs of `add_loop`, if the count is known: from an LSTM or GRU, or plain layers."""
    limit, starts = known_number(network, most), known_number(network, condition)
    if limit is None or starts is None:
        return None
    try:
        iteration = Iteration.of(network, carried, lower)
        count = iteration.count(limit) if starts else 0
        collected = len(iteration.body.outputs) - 1 - len(carried)
        if count is None or collected < 0:
            return None
        if outputs := as_recurrent_layer(network, iteration, count, carried, name):
            return outputs
    except ArmnnException:  # If the fault is real, the Loop meets it too.
        return None
    if not isinstance(count, int) or (count <= 0 and collected):
        return None
    each = sum(bool(layer.inputs) for layer in iteration.body.layers)  # Sizes and checks fold away.
    room = min(_MAX_UNROLLED_LAYERS, network.limits.max_layers - len(network.layers))
    if count > network.limits.max_iterations or count * max(each, 1) > room:
        return None
    rows = []
    for index in range(count):
        results = lower(constant(np.int64(index)), *carried)
        carried = results[1 : 1 + len(carried)]
        rows.append(results[1 + len(carried) :])
    joined = (network.add(layers.Merger(axis=0), *parts, name=name) for parts in zip(*rows))
    return *carried, *joined
