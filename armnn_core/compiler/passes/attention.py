"""Recognises `softmax(scale * queries . keys + mask) . values`, however its axes are arranged.

The layer gives what the graph gives, with one exception: it does not read the keys and values that
a causal mask hides, so a NaN among those does not spread to earlier positions.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import DType, Shape, Tensor
from ...layers.descriptor import broadcast_shapes
from .masks import Masking, Masks, may_be_infinite
from .matching import as_scaled, number_in, permuted, reshaped
from .rewriter import Rewriter

_SWAP = (0, 2, 1, 3)  # Between positions first and heads first.
_SCALES = (2.0**-60, 2.0**60)
"""Factors that float32 holds, with room to spare, once those of a graph are multiplied."""


class _Step(NamedTuple):
    """`scores + operand`, or with a condition, `where(condition == holds, scores, operand)`."""

    operand: Tensor
    scale: float
    """What the result is multiplied by before the softmax."""
    leading: Shape
    """The result's axes in front of the matrices."""
    condition: Tensor | None = None
    holds: bool = True


@dataclass
class _Scores:
    """What lies between the first product and the second."""

    scale: float
    guard: str
    softcap: float | None = None
    masks: list[_Step] = field(default_factory=list)
    """The last comes first."""

    @property
    def leading(self) -> Shape:
        """The most axes in front of the matrices that any mask is applied to."""
        return max((step.leading for step in self.masks), key=len, default=())


class _Matrices(NamedTuple):
    """An operand of a product is `scale * x`, with each matrix `repeats` times in a row."""

    x: Tensor
    transposed: bool
    scale: float = 1.0
    repeats: int = 1


def attention(masks: Masks, rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`layer` is a BatchMatMul, which may be the second of the two."""
    dtype = layer.output.dtype
    found = _softmax_of(rewriter, layer.inputs[0]) if dtype in ("float16", "float32") else None
    if found is None:
        return None
    softmax, guard = found
    scores = _Scores(softmax.descriptor.beta, guard)
    if not (product := _product_before(rewriter, softmax.inputs[0], scores, dtype)):
        return None
    operands = (
        _matrices(rewriter, _Matrices(product.inputs[0], False), "scale"),
        _matrices(rewriter, _right(product, not product.descriptor.transpose_b), "scale", "repeat"),
        _matrices(rewriter, _right(layer, layer.descriptor.transpose_b), "repeat"),
    )
    leading = scores.leading or product.output.shape[:-2]
    if not scores.masks and len(leading) == 1 and operands[0].x.info.rank == 4:
        leading = operands[0].x.shape[:2]  # The heads have been folded into the batch.
    batch, heads, group = math.prod(leading[:1]), math.prod(leading[1:]), operands[1].repeats
    if not scores.masks and len(leading) == 1 and not is_open(batch) and group > 1:
        batch, heads = 1, batch
    if (
        is_open(heads)
        or 0 in (*product.output.shape, *layer.output.shape)
        or (operands[2].repeats, heads % group) != (group, 0)
        or {x.dtype for x in (*product.inputs, *layer.inputs)} != {dtype}
        or any(step.operand.dtype != dtype for step in scores.masks)
        or {_count(x.x) * x.repeats for x in operands} != {batch * heads}
        or {_count(product.output), _count(layer.output)} != {batch * heads}
    ):
        return None
    scores.scale *= operands[0].scale * operands[1].scale
    queries, keys, values = (_by_heads(rewriter, x, batch, heads) for x in operands)
    if not _SCALES[0] < scores.scale < _SCALES[1] or keys.shape[2] != values.shape[2]:
        return None
    result = _add_attention(masks, rewriter, scores, queries, keys, values)
    return reshaped(rewriter, permuted(rewriter, result, _SWAP), layer.output.shape)


def _add_attention(
    masks: Masks, rewriter: Rewriter, scores: _Scores, queries: Tensor, keys: Tensor, values: Tensor
) -> Tensor:
    """The operands have their heads first."""
    length, new, past = keys.shape[2], [keys, values], []
    joins = [rewriter.producer(x, "Merger") for x in new]
    parts = [x.inputs for x in joins if x and x.descriptor.axis == 2 and len(x.inputs) == 2]
    if len(parts) == 2 and parts[0][0].shape[2] == parts[1][0].shape[2]:
        past, new = [x[0] for x in parts], [x[1] for x in parts]
    before = past[0].shape[2] if past else 0
    masking = Masking(None)
    if scores.masks:
        is_square = new[0].shape[2] == queries.shape[2]
        masking = masks.simplify(*_combined(rewriter, scores), before, is_square)
    may_hide_rows = masking.mask and may_be_infinite(rewriter, masking.mask)
    heads_first = not _was_permuted(rewriter, new[1])
    descriptor = layers.Attention(
        scores.scale,
        heads_first=heads_first,
        past=before if past else None,
        masked=masking.mask is not None,
        selective=masking.kept is not None,
        guard=scores.guard if scores.guard != "none" or may_hide_rows else "empty",
        causal=masking.causal,
        window=masking.window,
        softcap=scores.softcap,
    )
    operands = [*(x if heads_first else permuted(rewriter, x, _SWAP) for x in new), *past]
    if masking.mask:
        pair = [masking.mask, *filter(None, [masking.kept])]
        shape = broadcast_shapes(*(x.shape for x in pair))
        operands += [_with_four_axes(rewriter, x, shape, scores.leading, length) for x in pair]
    return rewriter.add(descriptor, permuted(rewriter, queries, _SWAP), *operands)


def _combined(rewriter: Rewriter, scores: _Scores) -> tuple[Tensor, Tensor | None]:
    """What is added to the scores, and where they are kept rather than replaced."""
    add, mask, kept = rewriter.add, None, None
    for operand, scale, leading, condition, holds in reversed(scores.masks):
        operand = _regrouped(rewriter, operand, leading, scores.leading)
        operand = operand if scale == 1 else add(layers.Multiplication(), operand, scale)
        if condition is None:
            mask = add(layers.Addition(), mask, operand) if mask else operand
            continue
        condition = _regrouped(rewriter, condition, leading, scores.leading)
        condition = condition if holds else add(layers.Not(), condition)
        mask = add(layers.Select(), condition, mask or np.zeros((), operand.dtype), operand)
        kept = add(layers.And(), kept, condition) if kept else condition
    assert mask
    return mask, kept


def _regrouped(rewriter: Rewriter, x: Tensor, old: Shape, new: Shape) -> Tensor:
    """`x` broadcasts to the `old` leading axes. BLOOM's bias has heads and batch in one axis."""
    if old == new:
        return x
    matrix = (1, 1, *x.shape)[-2:]
    if _count(x) == 1:
        return reshaped(rewriter, x, x.shape[-2:])
    if x.shape != (*old, *matrix):
        x = rewriter.add(layers.BroadcastTo((*old, *matrix)), x)
    return reshaped(rewriter, x, (*new, *matrix))


def _count(x: Tensor) -> int:
    return math.prod(x.shape[:-2])


def _keeps_matrices(layer: Layer, dtype: DType) -> bool:
    """Whether it only regroups the leading axes, or casts floats no coarser than `dtype`."""
    if layer.type not in ("Reshape", "Cast"):
        return False
    x, y = layer.inputs[0], layer.output
    return x.shape[-2:] == y.shape[-2:] and x.dtype.kind == "f" and x.dtype >= dtype


def _softmax_of(rewriter: Rewriter, shares: Tensor) -> tuple[Layer, str] | None:
    """With the rows that are made 0 after it, as `Attention.guard` names them."""
    layer, dtype, guard = rewriter.sole_producer(shares), shares.dtype, "none"
    while layer and _keeps_matrices(layer, dtype):
        layer = rewriter.sole_producer(layer.inputs[0])
    if layer and layer.type == "Select" and number_in(layer.inputs[1]) == 0:
        condition, _, shares = layer.inputs
        test, layer = rewriter.sole_producer(condition, "NotEqual"), rewriter.producer(shares)
        if test and test.inputs == (shares, shares) and rewriter.uses(shares) == 2:
            guard = "all"  # PyTorch's ONNX exporters write this for a query that sees nothing.
        elif layer and rewriter.uses(shares) == 1 and _finds_empty_rows(rewriter, condition, layer):
            guard = "empty"
        else:
            return None
    if layer and layer.type == "Softmax" and layer.descriptor.axis == layer.output.info.rank - 1:
        return (layer, guard) if rewriter.uses(layer.inputs[0]) == 1 + (guard == "empty") else None
    return None


def _finds_empty_rows(rewriter: Rewriter, condition: Tensor, softmax: Layer) -> bool:
    """Whether it is `all(scores == -inf)` along the last axis, as in PyTorch's own attention."""
    every = layers.Reduce("min", (condition.info.rank - 1,), keep_dims=True)
    if not (layer := rewriter.sole_producer(condition)) or layer.descriptor != every:
        return False
    if not (test := rewriter.sole_producer(layer.inputs[0], "Equal")):
        return False
    scores, lowest = test.inputs
    return softmax.inputs == (scores,) and number_in(lowest) == -math.inf


def _product_before(rewriter: Rewriter, x: Tensor, scores: _Scores, dtype: DType) -> Layer | None:
    """Walks back from the softmax, and notes in `scores` what it passes."""
    layer = rewriter.producer(x)
    while layer and layer.type != "BatchMatMul":
        if _keeps_matrices(layer, dtype):
            x = layer.inputs[0]
        elif scaled := as_scaled(layer):
            x, scores.scale = scaled[0], scores.scale * scaled[1]
        elif layer.descriptor == layers.Activation("tanh") and not scores.softcap:
            x, scores.softcap = layer.inputs[0], scores.scale
        elif not scores.softcap and (masked := _unmasked(rewriter, layer, scores.scale)):
            x, step = masked
            scores.masks.append(step)
        else:
            return None
        if not scores.scale > 0:
            return None
        layer = rewriter.sole_producer(x)
    return layer


def _from_product(rewriter: Rewriter, x: Tensor, depth: int = 8) -> bool:
    layer = rewriter.sole_producer(x)
    if layer is None or layer.type == "BatchMatMul":
        return layer is not None
    passes = isinstance(layer.descriptor, layers.Elementwise | layers.Reshape)
    return passes and depth > 0 and any(_from_product(rewriter, y, depth - 1) for y in layer.inputs)


def _unmasked(rewriter: Rewriter, layer: Layer, scale: float) -> tuple[Tensor, _Step] | None:
    """The scores, and what the layer does to them."""
    if layer.type not in ("Addition", "Select"):
        return None
    condition = layer.inputs[0] if layer.type == "Select" else None
    for holds, (x, other) in (True, layer.inputs[-2:]), (False, layer.inputs[:-3:-1]):
        if x.shape == layer.output.shape and _from_product(rewriter, x):
            return x, _Step(other, scale, x.shape[:-2], condition, holds)
    return None


def _right(product: Layer, transposed: bool) -> _Matrices:
    """A product repeats its operand itself, if that has size 1 along the last leading axis."""
    x, shape = product.inputs[1], product.output.shape
    repeats = shape[-3] if len(shape) > 3 and x.shape[-3:-2] == (1,) else 1
    return _Matrices(x, transposed, repeats=1 if is_open(repeats) else repeats)


def _matrices(rewriter: Rewriter, found: _Matrices, *allowed: str) -> _Matrices:
    while layer := rewriter.producer(found.x):
        rank = found.x.info.rank
        if layer.type == "Reshape" and _keeps_matrices(layer, found.x.dtype):
            found = found._replace(x=layer.inputs[0])
        elif layer.descriptor == layers.Permute((*range(rank - 2), rank - 1, rank - 2)):
            found = found._replace(x=layer.inputs[0], transposed=not found.transposed)
        elif "scale" in allowed and (scaled := as_scaled(layer)) and scaled[1] > 0:
            found = found._replace(x=scaled[0], scale=found.scale * scaled[1])
        elif "repeat" in allowed and (repeats := _repeats(layer)):
            found = found._replace(x=layer.inputs[0], repeats=found.repeats * repeats)
        else:
            break
    return found


def _repeats(layer: Layer) -> int | None:
    """How many times in a row the layer gives each matrix of its input, if that is all it does."""
    if layer.type not in ("BroadcastTo", "Gather", "Merger"):
        return None
    old, new = layer.inputs[0].shape, layer.output.shape
    if len(new) < 3 or len(old) != len(new) or (old[:-3], old[-2:]) != (new[:-3], new[-2:]):
        return None
    if is_open(old[-3], new[-3]) or not 0 < old[-3] <= new[-3] or new[-3] % old[-3]:
        return None
    repeats = new[-3] // old[-3]
    if layer.type != "Gather":
        return repeats if old[-3] == 1 and len(set(layer.inputs)) == 1 else None
    heads, expected = layer.inputs[1], np.arange(new[-3]) // repeats
    fits = layer.descriptor == layers.Gather(axis=len(new) - 3) and heads.is_constant
    return repeats if fits and np.array_equal(np.asarray(heads.data), expected) else None


def _by_heads(rewriter: Rewriter, matrices: _Matrices, batch: int, heads: int) -> Tensor:
    """[B, heads, positions, depth]."""
    x, rank = matrices.x, matrices.x.info.rank
    if matrices.transposed:
        x = permuted(rewriter, x, (*range(rank - 2), rank - 1, rank - 2))
    return reshaped(rewriter, x, (batch, heads // matrices.repeats, *x.shape[-2:]))


def _was_permuted(rewriter: Rewriter, x: Tensor) -> bool:
    """Whether a permute of `x` is likely to cancel an earlier one."""
    while layer := rewriter.producer(x, "Reshape", "StridedSlice", "Splitter", "Gather"):
        x = layer.inputs[0]
    return rewriter.producer(x, "Permute") is not None


def _with_four_axes(
    rewriter: Rewriter, mask: Tensor, shape: Shape, leading: Shape, length: int
) -> Tensor:
    """`mask` broadcasts to `shape`, and that to the scores."""
    rank = len(leading) + 2
    *outer, rows, _ = (1,) * (rank - len(shape)) + shape
    if math.prod(outer[1:]) != 1:
        outer[1:] = leading[1:]
    if (*outer, rows, length) != (1,) * (rank - mask.info.rank) + mask.shape:
        mask = rewriter.add(layers.BroadcastTo((*outer, rows, length)), mask)
    return reshaped(rewriter, mask, (math.prod(outer[:1]), math.prod(outer[1:]), rows, length))
