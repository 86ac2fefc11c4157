"""Non-maximum suppression."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, minimum

from ..node import Node, Rule, require, require_shape


def _overlaps(boxes: Value) -> Callable[[Value], Value]:
    """A function from the index of a box to its intersection over union with every box."""
    first, second = boxes.split(2, 1)
    starts, ends = first.minimum(second), first.maximum(second)

    def area(starts: Value, ends: Value) -> Value:
        return (ends - starts).activate("relu").reduce("product", [1], keep_dims=False)

    areas = area(starts, ends)

    def with_box(index: Value) -> Value:
        common = area(starts.maximum(starts.take(index, 0)), ends.minimum(ends.take(index, 0)))
        union = areas + areas.take(index, 0) - common
        return common / union.maximum(float(np.finfo(np.float32).tiny))

    return with_box


def non_max_suppression(with_scores: bool, node: Node) -> Sequence[Value]:
    """The indices, perhaps the scores, and the count. Unused places hold zeros."""
    boxes, scores = node.ranked(0, 2), node.ranked(1, 1)
    (most,) = node.sizes(2, "output size", 1)
    overlap_limit, score_limit = (node.input(i).reshape() for i in (3, 4))
    sigma = node.values(5, "sigma").astype(np.float32).sum() if with_scores else 0
    require_shape(boxes.shape, (*scores.shape, 4), f"boxes {boxes.shape} do not fit {scores.shape}")
    require(scores.dtype == np.float32, f"scores must be float32, not {scores.info}")
    require((most >= 0) & bool(sigma >= 0), f"it cannot pick {most} boxes with sigma {sigma}")
    rounds = minimum(most, scores.shape[0])
    if rounds == 0 or (not sigma and overlap_limit.data is not None and overlap_limit.data > 0):
        picks, picked_scores = _hard(node, boxes, scores, rounds, overlap_limit, score_limit)
    else:
        picks, picked_scores = _soft(node, boxes, scores, rounds, overlap_limit, score_limit, sigma)
    valid = picked_scores > -math.inf
    columns = [picks, picked_scores][: 1 + with_scores]
    padded = [valid.select(column, 0).pad_axis(0, 0, most - rounds) for column in columns]
    return *padded, valid.cast(np.int32).reduce("sum", [0], keep_dims=False)


def _hard(
    node: Node, boxes: Value, scores: Value, rounds: int, overlap: Value, least: Value
) -> tuple[Value, Value]:
    """The indices and scores, which are -inf in unused places.

    TFLite drops a box that reaches the limit, and the layer one that exceeds it.
    """
    next_below = overlap * float(1 - np.finfo(np.float32).epsneg)
    rows, count = boxes.unsqueeze(0).apply_many(
        layers.NonMaxSuppression(rounds), scores.reshape(1, 1, *scores.shape), next_below, least
    )
    picks = rows.window(1, 2, 1).reshape(rounds).cast(np.int32)
    return picks, (node.arange(rounds) < count).select(scores.take(picks, 0), -math.inf)


def _soft(
    node: Node,
    boxes: Value,
    scores: Value,
    rounds: int,
    overlap: Value,
    least: Value,
    sigma: float,
) -> Sequence[Value]:
    """As `_hard`, for any limit. Each round picks the best box and demotes its neighbours."""
    overlaps_with, positions = _overlaps(boxes), node.arange(scores.shape[0])

    def passing(scores: Value) -> Value:
        return (scores > least).select(scores, -math.inf)

    def pick(_: Value, scores: Value) -> Sequence[Value]:
        best = scores.apply(layers.ArgMinMax("max")).reshape(1)
        best_score, overlaps = scores.take(best, 0), overlaps_with(best)
        if sigma:
            scores = passing(scores * (overlaps.square() * (-0.5 / sigma)).exp())
        stays = (overlaps < overlap) & positions.differs(best)
        return stays.select(scores, -math.inf), best, best_score

    return [x.reshape(rounds) for x in node.repeat(rounds, pick, passing(scores))[1:]]


RULES: dict[str, Rule] = {
    "NON_MAX_SUPPRESSION_V4": partial(non_max_suppression, False),
    "NON_MAX_SUPPRESSION_V5": partial(non_max_suppression, True),
}
