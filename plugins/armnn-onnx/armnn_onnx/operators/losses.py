"""The losses of a classifier, whose scores are [N, classes, ...] and whose labels are [N, ...]."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from .normalization import log_softmax
from .widening import in_float32


@in_float32
def negative_log_likelihood(
    call: Call, scores: Value, labels: Value, weights: Value | None = None
) -> Value:
    call.require_rank(scores, 2)
    shape = (scores.shape[0], *scores.shape[2:])
    call.require_shape(labels.shape, shape, f"labels {labels.shape} do not fit {scores.shape}")
    labels, counts = labels.cast(np.int64), call.constant(True)
    if call.has("ignore_index"):
        counts = labels.differs(call.integer("ignore_index"))
    labels = counts.select(labels, 0)
    losses = -scores.apply(layers.GatherElements(axis=1), labels.unsqueeze(1)).squeeze(1)
    shares = weights.take(labels, 0) if weights else call.full(shape, 1, scores.dtype)
    losses, shares = (counts.select(x, 0) for x in (losses * shares, shares))
    if (reduction := call.choice("reduction", ("mean", "sum", "none"))) == "none":
        return losses
    total, weight = (x.reduce("sum", range(x.rank), keep_dims=False) for x in (losses, shares))
    return total / weight if reduction == "mean" else total


@in_float32
def cross_entropy(
    call: Call, scores: Value, labels: Value, weights: Value | None = None
) -> list[Value]:
    call.require_rank(scores, 2)
    logarithms = log_softmax(call, scores, 1)
    return [negative_log_likelihood(call, logarithms, labels, weights), logarithms]


RULES: dict[str, Rule] = {
    "NegativeLogLikelihoodLoss": negative_log_likelihood,
    "SoftmaxCrossEntropyLoss": cross_entropy,
}
