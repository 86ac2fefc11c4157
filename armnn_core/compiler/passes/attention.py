"""Recognises `softmax(scale * queries . keys + mask) . values`, however its axes are arranged."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Shape, Tensor
from .masks import Masking, Masks
from .matching import as_scaled, number_in, permuted, reshaped
from .rewriter import Rewriter

_SWAP = (0, 2, 1, 3)  # Between positions first and heads first.
# Scores are lost beside a number this low, so adding it does the same as selecting it.
_SWAMPING = -1e9


@dataclass
class _Scores:
    """What lies between the first product and the softmax."""

    scale: float
    softcap: float | None = None
    masks: list[Tensor] = field(default_factory=list)
    leading: Shape = ()
    """The axes in front of the matrices, where the masks are added."""


class _Matrices(NamedTuple):
    """An operand of a product is `scale * x`, with each matrix `repeats` times in a row."""

    x: Tensor
    transposed: bool
    scale: float = 1.0
    repeats: int = 1


def attention(masks: Masks, rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """`layer` is a BatchMatMul, which may be the second of the two."""
    dtype = layer.output.dtype
    softmax = _softmax_of(rewriter, layer.inputs[0]) if dtype in ("float16", "float32") else None
    if softmax is None:
        return None
    scores = _Scores(softmax.descriptor.beta)
    if not (product := _product_before(rewriter, softmax.inputs[0], scores)):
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
        or {x.dtype for x in (product.output, *scores.masks)} != {dtype}
        or {_count(x.x) * x.repeats for x in operands} != {batch * heads}
        or {_count(product.output), _count(layer.output)} != {batch * heads}
    ):
        return None
    scores.scale *= operands[0].scale * operands[1].scale
    queries, keys, values = (_by_heads(rewriter, x, batch, heads) for x in operands)
    if not 0 < scores.scale < math.inf or keys.shape[2] != values.shape[2]:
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
        total = scores.masks[0]
        for mask in scores.masks[1:]:
            total = rewriter.add(layers.Addition(), total, mask)
        masking = masks.simplify(total, before, new[0].shape[2] == queries.shape[2])
    heads_first = not _was_permuted(rewriter, new[1])
    descriptor = layers.Attention(
        scores.scale,
        heads_first=heads_first,
        past=before if past else None,
        masked=masking.mask is not None,
        causal=masking.causal,
        window=masking.window,
        softcap=scores.softcap,
    )
    operands = [*(x if heads_first else permuted(rewriter, x, _SWAP) for x in new), *past]
    if masking.mask:
        operands.append(_with_four_axes(rewriter, masking.mask, scores.leading, length))
    return rewriter.add(descriptor, permuted(rewriter, queries, _SWAP), *operands)


def _count(x: Tensor) -> int:
    return math.prod(x.shape[:-2])


def _keeps_matrices(layer: Layer) -> bool:
    """Whether it only regroups the leading axes, or changes the float type."""
    if layer.type not in ("Reshape", "Cast"):
        return False
    x, y = layer.inputs[0], layer.output
    return x.shape[-2:] == y.shape[-2:] and x.dtype.kind == "f"


def _softmax_of(rewriter: Rewriter, shares: Tensor) -> Layer | None:
    """PyTorch's exporters make a NaN share 0, as Attention does for a query that sees nothing."""
    layer = rewriter.sole_producer(shares)
    while layer and _keeps_matrices(layer):
        layer = rewriter.sole_producer(layer.inputs[0])
    if layer and layer.type == "Select":
        is_nan, zero, shares = layer.inputs
        test = rewriter.sole_producer(is_nan, "NotEqual")
        guards = test and test.inputs == (shares, shares) and number_in(zero) == 0
        layer = rewriter.producer(shares) if guards and rewriter.uses(shares) == 2 else None
    if layer and layer.type == "Softmax" and layer.descriptor.axis == layer.output.info.rank - 1:
        return layer
    return None


def _product_before(rewriter: Rewriter, x: Tensor, scores: _Scores) -> Layer | None:
    """Walks back from the softmax, and notes in `scores` what it passes."""
    while (layer := rewriter.sole_producer(x)) and layer.type != "BatchMatMul":
        if _keeps_matrices(layer):
            x = layer.inputs[0]
        elif scaled := as_scaled(layer):
            x, scores.scale = scaled[0], scores.scale * scaled[1]
        elif layer.descriptor == layers.Activation("tanh") and not scores.softcap:
            x, scores.softcap = layer.inputs[0], scores.scale
        elif not scores.softcap and (masked := _unmasked(rewriter, layer)):
            if scores.masks and scores.leading != x.shape[:-2]:
                return None
            (x, mask), scores.leading = masked, x.shape[:-2]
            if scores.scale != 1:
                mask = rewriter.add(layers.Multiplication(), mask, scores.scale)
            scores.masks.append(mask)
            if layer.type == "Select" and _is_masked(rewriter, x):  # It overrides the other.
                return None
        else:
            return None
        if not scores.scale > 0:
            return None
    return layer


def _from_product(rewriter: Rewriter, x: Tensor, depth: int = 8) -> bool:
    layer = rewriter.sole_producer(x)
    if layer is None or layer.type == "BatchMatMul":
        return layer is not None
    passes = isinstance(layer.descriptor, layers.Elementwise | layers.Reshape)
    return passes and depth > 0 and any(_from_product(rewriter, y, depth - 1) for y in layer.inputs)


def _is_masked(rewriter: Rewriter, x: Tensor) -> bool:
    layer = rewriter.producer(x)
    if layer is None or layer.type in ("BatchMatMul", "Addition", "Select"):
        return layer is not None and layer.type != "BatchMatMul"
    return any(_is_masked(rewriter, y) for y in layer.inputs if _from_product(rewriter, y))


def _unmasked(rewriter: Rewriter, layer: Layer) -> tuple[Tensor, Tensor] | None:
    """The scores, and what the layer adds to them."""
    if layer.type not in ("Addition", "Select"):
        return None
    for x, other in layer.inputs[-2:], layer.inputs[:-3:-1]:
        if x.shape != layer.output.shape or not _from_product(rewriter, x):
            continue
        if layer.type == "Addition":
            return x, other
        if (fill := number_in(other)) is not None and fill <= _SWAMPING:
            choices = (np.array(0 if y is x else fill, x.dtype) for y in layer.inputs[1:])
            return x, rewriter.add(layers.Select(), layer.inputs[0], *choices)
    return None


def _right(product: Layer, transposed: bool) -> _Matrices:
    """A product repeats its operand itself, if that has size 1 along the last leading axis."""
    x, shape = product.inputs[1], product.output.shape
    repeats = shape[-3] if len(shape) > 3 and x.shape[-3:-2] == (1,) else 1
    return _Matrices(x, transposed, repeats=1 if is_open(repeats) else repeats)


def _matrices(rewriter: Rewriter, found: _Matrices, *allowed: str) -> _Matrices:
    while layer := rewriter.producer(found.x):
        rank = found.x.info.rank
        if layer.type == "Reshape" and _keeps_matrices(layer):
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


def _with_four_axes(rewriter: Rewriter, mask: Tensor, leading: Shape, length: int) -> Tensor:
    *outer, rows, _ = shape = (1,) * (len(leading) + 2 - mask.info.rank) + mask.shape
    if math.prod(outer[1:]) != 1:
        outer[1:] = leading[1:]
    if (*outer, rows, length) != shape:
        mask = rewriter.add(layers.BroadcastTo((*outer, rows, length)), mask)
    return reshaped(rewriter, mask, (math.prod(outer[:1]), math.prod(outer[1:]), rows, length))
