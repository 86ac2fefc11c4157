"""Non-maximum suppression."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.compiler.parsing import minimum

from ..node import Node, Rule, require, require_shape


def _overlaps(node: Node, boxes: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from the index of a box to its intersection over union with every box."""
    add = node.add
    corners = node.add_many(layers.Splitter((2, 2)), boxes)
    edges = add(layers.Minimum(), *corners), add(layers.Maximum(), *corners)

    def area(starts: Tensor, ends: Tensor) -> Tensor:
        sides = add(layers.Activation("relu"), add(layers.Subtraction(), ends, starts))
        return add(layers.Reduce("product", (1,)), sides)

    areas = area(*edges)

    def with_box(index: Tensor) -> Tensor:
        starts, ends = (
            add(inner, edge, add(layers.Gather(), edge, index))
            for inner, edge in zip((layers.Maximum(), layers.Minimum()), edges)
        )
        common = area(starts, ends)
        both = add(layers.Addition(), areas, add(layers.Gather(), areas, index))
        union = add(layers.Subtraction(), both, common)
        union = add(layers.Maximum(), union, np.finfo(np.float32).tiny)
        return add(layers.Division(), common, union)

    return with_box


def non_max_suppression(with_scores: bool, node: Node) -> Sequence[Tensor]:
    """The indices, perhaps the scores, and the count. Unused places hold zeros."""
    boxes, scores = node.ranked(0, 2), node.ranked(1, 1)
    (most,) = node.sizes(2, "output size", 1)
    overlap_limit, score_limit = (node.reshape(node.input(i), ()) for i in (3, 4))
    sigma = node.values(5, "sigma").astype(np.float32).sum() if with_scores else 0
    require_shape(boxes.shape, (*scores.shape, 4), f"boxes {boxes.shape} do not fit {scores.shape}")
    require(scores.dtype == np.float32, f"scores must be float32, not {scores.info}")
    require((most >= 0) & bool(sigma >= 0), f"it cannot pick {most} boxes with sigma {sigma}")
    rounds = minimum(most, scores.shape[0])
    if rounds == 0 or (not sigma and overlap_limit.data is not None and overlap_limit.data > 0):
        picks, picked_scores = _hard(node, boxes, scores, rounds, overlap_limit, score_limit)
    else:
        picks, picked_scores = _soft(node, boxes, scores, rounds, overlap_limit, score_limit, sigma)
    valid = node.add(layers.Greater(), picked_scores, -math.inf)
    padded = [
        node.add(layers.Pad(((0, most - rounds),)), node.add(layers.Select(), valid, column, 0))
        for column in [picks, picked_scores][: 1 + with_scores]
    ]
    return *padded, node.add(layers.Reduce("sum", (0,)), node.cast(valid, np.int32))


def _hard(
    node: Node, boxes: Tensor, scores: Tensor, rounds: int, overlap: Tensor, least: Tensor
) -> tuple[Tensor, Tensor]:
    """The indices and scores, which are -inf in unused places.

    TFLite drops a box that reaches the limit, and the layer one that exceeds it.
    """
    next_below = node.add(layers.Multiplication(), overlap, 1 - np.finfo(np.float32).epsneg)
    rows, count = node.add_many(
        layers.NonMaxSuppression(rounds),
        node.reshape(boxes, (1, *boxes.shape)),
        node.reshape(scores, (1, 1, *scores.shape)),
        next_below,
        least,
    )
    picks = node.cast(node.reshape(node.slice(rows, slice(None), slice(2, 3)), (rounds,)), np.int32)
    is_used = node.add(layers.Less(), node.arange(rounds), count)
    return picks, node.add(
        layers.Select(), is_used, node.add(layers.Gather(), scores, picks), -math.inf
    )


def _soft(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    rounds: int,
    overlap: Tensor,
    least: Tensor,
    sigma: float,
) -> Sequence[Tensor]:
    """As `_hard`, for any limit. Each round picks the best box and demotes its neighbours."""
    add, overlaps_with, positions = node.add, _overlaps(node, boxes), node.arange(scores.shape[0])

    def passing(scores: Tensor) -> Tensor:
        return add(layers.Select(), add(layers.Greater(), scores, least), scores, -math.inf)

    def pick(_: Tensor, scores: Tensor) -> Sequence[Tensor]:
        best = node.reshape(add(layers.ArgMinMax("max"), scores), (1,))
        best_score, overlaps = add(layers.Gather(), scores, best), overlaps_with(best)
        if sigma:
            exponents = add(layers.Multiplication(), add(layers.Square(), overlaps), -0.5 / sigma)
            scores = passing(add(layers.Multiplication(), scores, add(layers.Exp(), exponents)))
        stays = add(layers.Less(), overlaps, overlap)
        stays = add(layers.And(), stays, add(layers.NotEqual(), positions, best))
        return add(layers.Select(), stays, scores, -math.inf), best, best_score

    return [node.reshape(x, (rounds,)) for x in node.repeat(rounds, pick, passing(scores))[1:]]


RULES: dict[str, Rule] = {
    "NON_MAX_SUPPRESSION_V4": partial(non_max_suppression, False),
    "NON_MAX_SUPPRESSION_V5": partial(non_max_suppression, True),
}
