"""Backend-neutral simplifications. Each pass maps a graph to one with the same results."""

from collections.abc import Sequence

from ...graph.subgraph import Layer, Subgraph
from .affine import fold_affine_layers
from .bitcasts import cancel_bitcasts
from .dead_layers import remove_dead_layers
from .dilation import restore_dilation
from .duplicates import merge_duplicates
from .no_ops import remove_no_ops
from .padding import fold_padding, split_padding
from .parts import simplify_parts
from .patterns import recognise_patterns
from .permutes import cancel_permutes
from .phases import recognise_phases
from .transformers import recognise_transformers
from .unit_axes import keep_unit_axes
from .wide_sums import widen_sums

# Patterns are sought twice: moving permutes hides some layer normalizations, and reveals others.
PASSES = (
    simplify_parts,
    cancel_bitcasts,
    remove_no_ops,
    recognise_patterns,
    recognise_transformers,
    recognise_phases,
    cancel_permutes,
    remove_no_ops,
    merge_duplicates,
    recognise_patterns,
    restore_dilation,
    keep_unit_axes,
    fold_affine_layers,
    fold_padding,
    split_padding,
    widen_sums,
)


def run_passes(graph: Subgraph, pinned: Sequence[Layer] = ()) -> Subgraph:
    """Simplify `graph`. The tensors of `pinned` layers count as outputs, so those layers stay."""
    kept = tuple(x for layer in pinned for x in layer.inputs + layer.outputs)
    count = len(graph.outputs)
    graph = remove_dead_layers(Subgraph(graph.layers, graph.inputs, graph.outputs + kept))
    for simplify in PASSES:
        graph = simplify(graph)
    return remove_dead_layers(Subgraph(graph.layers, graph.inputs, graph.outputs[:count]))
