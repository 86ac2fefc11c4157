"""Cases for decision trees."""

import numpy as np

from armnn_core import Tensor, layers

from ..sketch import Sketch
from .table import FULL_SIZE, cases


def _ensemble(
    sketch: Sketch,
    kind: str,
    rows: int,
    trees: int,
    nodes: int,
    outputs: int,
    width: int,
    features: int = 7,
) -> Tensor:
    """Each tree has `nodes`. Features and thresholds are often equal, and sometimes not finite."""
    random = sketch.random
    numbers = [*np.arange(-20, 20) / 4, -0.0, 1e-42, -np.inf, np.inf, np.nan, np.nan]
    children = np.arange(1, 2 * nodes + 1).reshape(nodes, 2)
    firsts = np.arange(trees)[:, None, None]
    children = np.where(
        children < nodes, children + firsts * nodes, ~(children - nodes + firsts * (nodes + 1))
    )
    count, leaves = trees * nodes, trees * (nodes + 1)
    descriptor = layers.TreeEnsemble(
        outputs=outputs,
        roots=np.arange(trees) * nodes if nodes else ~np.arange(trees),
        features=random.integers(features, size=count),
        thresholds=random.choice(numbers, count).astype(kind),
        tests_equality=random.random(count) < 0.2,
        missing_first=random.random(count) < 0.5,
        children=children.reshape(count, 2),
        leaves=random.uniform(-1, 1, (leaves, width)).astype(kind),
        columns=random.integers(outputs - width + 1, size=leaves),
    )
    return sketch.add(descriptor, sketch.given(random.choice(numbers, (rows, features)), kind))


CASES = cases(
    "TreeEnsemble",
    _ensemble,
    ("float32", "float64"),
    {
        "boosting": {"rows": 83, "trees": 30, "nodes": 7, "outputs": 3, "width": 1},
        "deep forest": {"rows": 2053, "trees": 5, "nodes": 700, "outputs": 6, "width": 5},
        "one row": {"rows": 1, "trees": 600, "nodes": 20, "outputs": 1, "width": 1},
        "only leaves": {"rows": 20, "trees": 2, "nodes": 0, "outputs": 2, "width": 2},
        FULL_SIZE: {"rows": 1100, "trees": 20, "nodes": 30, "outputs": 1, "width": 1},
        f"{FULL_SIZE}, wide": {
            "rows": 3,
            "trees": 1100,
            "nodes": 3,
            "outputs": 1100,
            "width": 1,
            "features": 70_000,
        },
    },
)
