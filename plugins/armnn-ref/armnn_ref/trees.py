"""Decision trees."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer

# So many trees are walked side by side that there are about this many pairs of a tree and a row.
_WALKERS = 2**16


def _leaves_reached(trees: layers.TreeEnsemble, roots: Array, x: Array) -> Array:
    """[trees, rows]."""
    places = np.repeat(roots, len(x))
    walking = np.arange(len(places))
    while len(walking := walking[places[walking] >= 0]):
        nodes = places[walking]
        values, thresholds = x[walking % len(x), trees.features[nodes]], trees.thresholds[nodes]
        holds = np.where(trees.tests_equality[nodes], values == thresholds, values <= thresholds)
        first = holds | (np.isnan(values) & trees.missing_first[nodes])
        places[walking] = np.where(first, *trees.children[nodes].T)
    return ~places.reshape(len(roots), len(x))


def tree_ensemble(layer: Layer, x: Array) -> Array:
    trees, sums = layer.descriptor, np.zeros(layer.output.shape, x.dtype)
    rows, span = np.arange(len(x))[:, None], np.arange(trees.leaves.shape[1])
    step = max(_WALKERS // len(x), 1)
    for start in range(0, len(trees.roots), step):
        leaves = _leaves_reached(trees, trees.roots[start : start + step], x)
        np.add.at(sums, (rows, trees.columns[leaves][..., None] + span), trees.leaves[leaves])
    return sums


FUNCTIONS: dict[str, Callable[..., Array]] = {"TreeEnsemble": tree_ensemble}
