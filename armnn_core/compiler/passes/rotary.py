"""Recognises rotary position embedding, of halves or of neighbours."""

from itertools import chain, product
from typing import NamedTuple

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor
from .matching import add_rowwise, argument, reshaped
from .rewriter import Rewriter, only_for


class _Pairs(NamedTuple):
    x: Tensor
    interleaved: bool


@only_for("Addition", "Merger", "Reshape")
def rotary_embedding(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if layer.output.dtype.kind != "f":
        return None
    found = _from_whole(rewriter, layer) or _from_parts(rewriter, layer)
    if found is None:
        return None
    (x, interleaved), cos, sin = found
    if x.info != layer.output.info or cos.shape != sin.shape or cos.shape[-1:] != x.shape[-1:]:
        return None
    shape = (1,) * (x.info.rank - cos.info.rank) + cos.shape
    if any(size not in (1, whole) for size, whole in zip(shape, x.shape)):
        return None
    tables = (reshaped(rewriter, table, shape) for table in (cos, sin))
    return add_rowwise(rewriter, layers.RotaryEmbedding(interleaved=interleaved), x, *tables)


def _factors(rewriter: Rewriter, y: Tensor) -> list[tuple[Tensor, ...]]:
    """Those of a product, in both orders."""
    layer = rewriter.producer(y, "Multiplication")
    return [layer.inputs, layer.inputs[::-1]] if layer else []


def _from_whole(rewriter: Rewriter, layer: Layer) -> tuple[_Pairs, Tensor, Tensor] | None:
    """`x * cos + join(-b, a) * sin`, where `x = join(a, b)`."""
    for straight, crossed in (layer.inputs, layer.inputs[::-1]) if layer.type == "Addition" else ():
        for turned, sin in _factors(rewriter, crossed):
            if not (joined := _joined(rewriter, rewriter.producer(turned))):
                continue
            negated, a, interleaved = joined
            pairs = _pairs(rewriter, a, argument(rewriter, negated, layers.Negate()))
            for x, cos in _factors(rewriter, straight):
                if pairs and pairs == _Pairs(x, interleaved):
                    return pairs, cos, sin
    return None


def _from_parts(rewriter: Rewriter, layer: Layer) -> tuple[_Pairs, Tensor, Tensor] | None:
    """`join(a * cos - b * sin, b * cos + a * sin)`."""
    if not (joined := _joined(rewriter, layer)):
        return None
    first, second, interleaved = joined
    difference, total = (
        rewriter.producer(first, "Subtraction"),
        rewriter.producer(second, "Addition"),
    )
    if difference is None or total is None:
        return None
    terms = [set(chain(*_factors(rewriter, term))) for term in total.inputs]
    for (a, cos), (b, sin) in product(*(_factors(rewriter, term) for term in difference.inputs)):
        pairs = _pairs(rewriter, a, b)
        if (
            pairs
            and pairs.interleaved == interleaved
            and [{b, cos}, {a, sin}] in (terms, terms[::-1])
            and cos.shape[-1:] == sin.shape[-1:] == a.shape[-1:]
        ):
            return pairs, _doubled(rewriter, cos, interleaved), _doubled(rewriter, sin, interleaved)
    return None


def _doubled(rewriter: Rewriter, table: Tensor, interleaved: bool) -> Tensor:
    part = reshaped(rewriter, table, (*table.shape, 1)) if interleaved else table
    both = rewriter.add(layers.Merger(axis=-1), part, part)
    return reshaped(rewriter, both, (*table.shape[:-1], 2 * table.shape[-1]))


def _joined(rewriter: Rewriter, layer: Layer | None) -> tuple[Tensor, Tensor, bool] | None:
    """The two parts of the layer's last axis, and whether they alternate."""
    interleaved = layer is not None and layer.type == "Reshape"
    merger = rewriter.producer(layer.inputs[0]) if layer and interleaved else layer
    if layer is None or merger is None or merger.type != "Merger" or len(merger.inputs) != 2:
        return None
    if merger.descriptor.axis != merger.output.info.rank - 1:
        return None
    if not interleaved:
        return merger.inputs[0], merger.inputs[1], False
    stacked = [rewriter.producer(part, "Reshape") for part in merger.inputs]
    parts = [x.inputs[0] for x in stacked if x and x.output.shape == (*x.inputs[0].shape, 1)]
    return (parts[0], parts[1], True) if len(parts) == 2 else None


def _pairs(rewriter: Rewriter, a: Tensor, b: Tensor | None) -> _Pairs | None:
    """The tensor whose pairs have their first values in `a`, and their second in `b`."""
    first, second = rewriter.producer(a), rewriter.producer(b) if b else None
    if not (b and first and second and first.inputs and a.shape) or a.shape != b.shape:
        return None
    x, half = first.inputs[0], a.shape[-1]
    if is_open(half) or not half or second.inputs != (x,) or x.shape != (*a.shape[:-1], 2 * half):
        return None
    if first.type == "Splitter":
        return _Pairs(x, False) if first.outputs == (a, b) else None
    zeros, ones = (0,) * (x.info.rank - 1), (1,) * (x.info.rank - 1)
    for interleaved, start, step in (False, half, 1), (True, 1, 2):
        slices = [layers.StridedSlice((*zeros, i), a.shape, (*ones, step)) for i in (0, start)]
        if [first.descriptor, second.descriptor] == slices:
            return _Pairs(x, interleaved)
    return None
