"""Takes parts from where they lie, so that an unrolled loop neither looks up nor copies its rows.

Such a loop reads row `i` of a sequence, and writes a row of its result by joining it with slices
of the result so far.
"""

import itertools

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, constant, with_size
from .rewriter import Rewriter, apply_rules, only_for


def simplify_parts(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _gather_of_one, _slice_of_joined)


@only_for("Gather")
def _gather_of_one(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if layer.descriptor.batch_dims:
        return None
    (x, index), axis = layer.inputs, layer.descriptor.axis
    if index.info.size != 1 or index.data is None or is_open(size := x.shape[axis]):
        return None
    if not -size <= (place := index.data.item()) < size:
        return None
    return rewriter.add(
        layers.Reshape(layer.output.shape), _part(rewriter, x, axis, place % size, 1)
    )


@only_for("StridedSlice")
def _slice_of_joined(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """Where the slice is some whole parts, or lies within one."""
    if not (join := rewriter.producer(layer.inputs[0], "Merger")):
        return None
    axis, cut = join.descriptor.axis, layer.descriptor
    start, count = cut.begin[axis], cut.shape[axis]
    if is_open(start, count) or not count or cut != _cut(join.output, axis, start, count):
        return None
    parts = [y for x in join.inputs for y in _pieces(rewriter, x, axis)]
    if is_open(*(lengths := [x.shape[axis] for x in parts])):
        return None
    edges = [0, *itertools.accumulate(lengths)]
    if start in edges and start + count in edges:
        taken = parts[edges.index(start) : edges.index(start + count)]
        return rewriter.add(join.descriptor, *taken) if taken[1:] else taken[0]
    for x, (first, stop) in zip(parts, itertools.pairwise(edges)):
        if first <= start and start + count <= stop:
            return _part(rewriter, x, axis, start - first, count)
    return None


def _pieces(rewriter: Rewriter, x: Tensor, axis: int) -> tuple[Tensor, ...]:
    join = rewriter.producer(x, "Merger")
    return join.inputs if join and join.descriptor.axis == axis else (x,)


def _part(rewriter: Rewriter, x: Tensor, axis: int, start: int, count: int) -> Tensor:
    if x.data is not None:
        return constant(
            x.data[(*[slice(None)] * axis, slice(start, start + count))], x.quantization
        )
    return rewriter.add(_cut(x, axis, start, count), x)


def _cut(x: Tensor, axis: int, start: int, count: int) -> layers.StridedSlice:
    rank = x.info.rank
    begin, shape = with_size((0,) * rank, axis, start), with_size(x.shape, axis, count)
    return layers.StridedSlice(begin, shape, (1,) * rank)
