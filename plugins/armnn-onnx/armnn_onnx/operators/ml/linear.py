"""Linear models, support vector machines and distances, as matrix products."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import STRING, Array, Value, concatenate

from ...call import Call, Rule
from ...containers import Item
from ...nesting import repeat
from .attributes import floats, integers, one_of
from .scores import TRANSFORMS, as_rows, best, both_classes, labelled, predicted, transformed

# A squared distance from a product is off by about 1e-7 of the squared lengths. Where gamma times
# those can be over this, an RBF kernel in float32 would be off by more than 1e-5.
_MOST_FLOAT32_EXPONENT = 100
# These are libsvm's, so that probabilities stop improving where scikit-learn's do.
_MOST_SWEEPS, _TOLERANCE, _LEAST_PROBABILITY = 100, 0.005, 1e-7


def _matrix(call: Call, name: str, rows: int) -> Array:
    values = floats(call, name, required=True)
    fits = rows > 0 and values.size and values.size % rows == 0
    call.require(fits, f"its {values.size} {name} do not make {rows} rows")
    return values.reshape(rows, -1)


def _product(call: Call, x: Value, weights: Array, bias: Array | None = None) -> Value:
    """`x @ weights.T + bias`."""
    count = weights.shape[1]
    call.require(sizes.equal(x.shape[1], count), f"it takes {count} features, not {x.info}")
    operands = (call.constant(y, x.dtype) for y in (weights, bias) if y is not None)
    return x.apply(layers.FullyConnected(), *operands)


def _affine(call: Call, x: Value, count: int) -> Value:
    intercepts = floats(call, "intercepts")
    call.require(len(intercepts) in (0, count), f"it has {len(intercepts)} intercepts for {count}")
    weights, rows = _matrix(call, "coefficients", count), as_rows(call, x)
    # ONNX Runtime reads only the coefficients that it needs, and its own example file has more.
    if isinstance(features := rows.shape[1], int) and 0 < features < weights.shape[1]:
        weights = weights.ravel()[: count * features].reshape(count, features)
    return _product(call, rows, weights, intercepts if intercepts.size else None)


def linear_regressor(call: Call, x: Value) -> Value:
    values = _affine(call, x, call.integer("targets", 1))
    return predicted(values, call.choice("post_transform", TRANSFORMS))


def linear_classifier(call: Call, x: Value) -> tuple[Value, Value]:
    labels = one_of(call, classlabels_strings=STRING, classlabels_ints=np.int64)
    call.integer("multi_class", 0)  # It says how the model was trained.
    count = len(floats(call, "intercepts")) or len(labels)
    scores, transform = _affine(call, x, count), call.choice("post_transform", TRANSFORMS)
    if count == 1 and len(labels) == 2:
        return labelled(call, labels, scores > 0), both_classes(
            scores, transform, is_probability=True
        )
    call.require(count == len(labels), f"it has {len(labels)} labels for {count} scores")
    if count == 1:
        labels = np.array(["0", "1"], STRING) if labels.dtype == STRING else np.arange(2)
    return labelled(call, labels, best(scores) if count > 1 else scores > 0), predicted(
        scores, transform
    )


def _squared_distances(a: Value, b: Value) -> Value:
    lengths = a.square().reduce("sum", [1]) + b.square().reduce("sum", [1], keep_dims=False)
    return (lengths - 2 * a.apply(layers.FullyConnected(), b)).maximum(0)


def distances(call: Call, a: Value, b: Value) -> Value:
    for x in a, b:
        call.require_rank(x, 2, 2)
    squared = _squared_distances(a, b)
    is_squared = call.choice("metric", ("sqeuclidean", "euclidean")) == "sqeuclidean"
    return squared if is_squared else squared.sqrt()


def _gaussians(call: Call, x: Value, vectors: Array, gamma: float) -> Value:
    centre = vectors.mean(0)
    call.require(sizes.equal(x.shape[1], len(centre)), f"it takes {len(centre)} features")
    centred = vectors.astype(np.float64) - centre
    is_narrow = gamma * np.square(centred).sum(1).max() <= _MOST_FLOAT32_EXPONENT
    dtype = np.float32 if is_narrow else np.float64
    rows = x.cast(dtype) - call.constant(centre, dtype)
    squared = _squared_distances(rows, call.constant(centred, dtype))
    return (squared.cast(np.float32) * -gamma).exp()


def _kernel_sums(call: Call, x: Value, count: int, blocks: Sequence[Array]) -> list[Value]:
    """For each block of coefficients: their products with the kernel's values for its vectors.

    The blocks share out the `count` support vectors in order. With none, the features stand in.
    """
    kind = call.choice("kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID"))
    parameters = floats(call, "kernel_params").tolist() or [0.0] * 3
    call.require(len(parameters) == 3, "its kernel_params must be gamma, coef0 and degree")
    gamma, offset, degree = parameters
    if not count:
        call.require(not floats(call, "support_vectors").size, "its support vectors have no count")
        return [_product(call, x, block) for block in blocks]
    vectors, bounds = _matrix(call, "support_vectors", count), [0]
    bounds += accumulate(block.shape[1] for block in blocks)
    call.require(bounds[-1] == count, f"it has {bounds[-1]} coefficients for {count} vectors")
    parts = list(zip(blocks, pairwise(bounds)))
    if kind == "LINEAR":
        return [_product(call, x, y.astype(np.float64) @ vectors[a:b]) for y, (a, b) in parts]
    if kind == "RBF":
        values = _gaussians(call, x, vectors, gamma)
    else:
        shifted = _product(call, x, vectors) * gamma + offset
        values = shifted.activate("tanh") if kind == "SIGMOID" else shifted**degree
    return [_product(call, values.window(1, a, b - a), y) for y, (a, b) in parts]


def _rho(call: Call, count: int) -> Value:
    rho = floats(call, "rho", required=True)
    call.require(len(rho) >= count, f"it needs {count} values of rho, not {len(rho)}")
    return call.constant(rho[:count], np.float32)


def svm_regressor(call: Call, x: Value) -> Value:
    count, coefficients = call.integer("n_supports", 0), _matrix(call, "coefficients", 1)
    values = _kernel_sums(call, as_rows(call, x), count, [coefficients])[0] + _rho(call, 1)
    call.choice("post_transform", TRANSFORMS)  # ONNX Runtime applies none to one target.
    return (values > 0).select(values.like(1), -1) if call.flag("one_class") else values


def _pairwise_scores(call: Call, x: Value, counts: Array) -> Value:
    """Of class i against j, for each i < j. A vector has a coefficient for each other class."""
    others = len(counts) - 1
    blocks = np.split(_matrix(call, "coefficients", others), counts.cumsum()[:-1], axis=1)
    sums = concatenate(_kernel_sums(call, x, int(counts.sum()), blocks), 1)
    i, j = np.triu_indices(len(counts), 1)
    return sums.take(i * others + j - 1, 1) + sums.take(j * others + i, 1) + _rho(call, len(i))


def _against_each(call: Call, first: Value, second: Value, count: int) -> Value:
    """[rows, count, count]: `first` for each pair i < j, `second` for j, i, and 0 for i, i."""
    (i, j), pairs = np.triu_indices(count, 1), first.shape[1]
    places = np.full((count, count), 2 * pairs)
    places[i, j], places[j, i] = np.arange(pairs), pairs + np.arange(pairs)
    return concatenate([first, second], 1).pad_axis(1, 0, 1).take(places, 1)


def _coupled(call: Call, wins: Value) -> Value:
    """The classes' probabilities, from those of each beating each other: Wu, Lin and Weng's method.

    It minimizes p'Qp by sweeps over the classes. A row that has converged keeps its values.
    """
    rows, count, _ = wins.shape
    identity = np.eye(count, dtype=np.float32)
    diagonal = wins.square().reduce("sum", [1], keep_dims=False)
    q = diagonal.unsqueeze(1) * call.constant(identity) - wins * wins.permute(0, 2, 1)

    def sweep(_: Value, carried: list[Item]) -> tuple[Value, list[Value], list[Value]]:
        (start,) = carried
        assert isinstance(start, Value)
        p, qp = start, (q * start.unsqueeze(1)).reduce("sum", [2], keep_dims=False)
        pqp = (p * qp).reduce("sum", [1])
        goes_on = abs(qp - pqp).reduce("max", [1]) >= _TOLERANCE / count
        for k in range(count):
            own, q_own = qp.window(1, k, 1), diagonal.window(1, k, 1)
            change = (pqp - own) / q_own
            total = 1 + change
            pqp = (pqp + change * (change * q_own + 2 * own)) / total / total
            qp = (qp + change * q.at(1, k)) / total
            p = (p + change * call.constant(identity[k])) / total
        remaining = goes_on.cast(np.int32).reduce("sum", [0, 1])
        return remaining > 0, [goes_on.select(p, start)], []

    uniform = call.full((rows, count), 1 / count, np.float32)
    (result,), _ = repeat(call, call.constant(_MOST_SWEEPS), [uniform], sweep)
    assert isinstance(result, Value)
    return result


def svm_classifier(call: Call, x: Value) -> tuple[Value, Value]:
    labels = one_of(call, classlabels_strings=STRING, classlabels_ints=np.int64)
    counts, classes = integers(call, "vectors_per_class"), len(labels)
    slopes, offsets = floats(call, "prob_a"), floats(call, "prob_b")
    transform = call.choice("post_transform", TRANSFORMS)
    call.require(np.all((counts >= 0) & (counts < 2**31)), "its vectors_per_class are out of range")
    x = as_rows(call, x)
    if not counts.any():
        weights = _matrix(call, "coefficients", classes)
        scores = _kernel_sums(call, x, 0, [weights])[0] + _rho(call, 1)
        chosen = best(scores)
        if classes == 2 and not slopes.size:  # ONNX Runtime looks at the higher score alone.
            top = scores.reduce("max", [1], keep_dims=False)
            chosen = (top >= 0.5 if weights.min() >= 0 else top > 0).select(1, chosen)
        return labelled(call, labels, chosen), predicted(scores, transform)
    call.require(len(counts) == classes, f"it has {classes} labels for {len(counts)} classes")
    call.require_size((classes, classes))
    scores = _pairwise_scores(call, x, counts)
    won = (scores > 0).cast(np.float32)
    votes = _against_each(call, won, 1 - won, classes).reduce("sum", [2], keep_dims=False)
    label = labelled(call, labels, best(votes))
    if slopes.size or offsets.size:
        call.require(
            len(slopes) == len(offsets) == scores.shape[1], "its prob_a and prob_b do not fit"
        )
        odds = -(scores * call.constant(slopes, "f4") + call.constant(offsets, "f4"))
        first = odds.activate("sigmoid").clamp(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        scores = _coupled(call, _against_each(call, first, 1 - first, classes))
    elif classes == 2:
        return label, both_classes(scores, transform, is_probability=transform != "NONE")
    return label, transformed(scores, transform)


RULES: dict[str, Rule] = {
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "SVMClassifier": svm_classifier,
    "SVMRegressor": svm_regressor,
}
