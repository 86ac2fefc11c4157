"""Tree ensembles that are written by hand, against ONNX Runtime, and damaged ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import assert_same, declared, model_of, node, onnx_runtime, random

MODES = [f"BRANCH_{x}" for x in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
NUMBERS = [
    -np.inf,
    -1,
    -0.0,
    0,
    1e-45,
    0.1,
    np.nextafter(np.float32(0.1), 1),
    2,
    40,
    np.inf,
    np.nan,
]
CPUS = pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])


def trees(seed, votes, prefix="target", count=3, depth=4, least=-1):
    """Attributes. Each leaf votes for one of the lists of targets in `votes`."""
    draw, nodes, weights = np.random.default_rng(seed), [], []

    def grow(tree, level):
        own = len(nodes)
        nodes.append([tree, own, 0, "LEAF", 0.0, 0, 0, 0])
        if level < depth and draw.random() < 0.85:
            split = draw.integers(3), draw.choice(MODES), float(draw.choice(NUMBERS))
            nodes[own][2:] = *split, draw.integers(2), *(grow(tree, level + 1) for _ in "tf")
        else:
            for target in votes[draw.integers(len(votes))]:
                weights.append([tree, own, target, draw.uniform(least, 1) / count])
        return own

    for tree in range(count):
        grow(tree, 0)
    names = "treeids nodeids featureids modes values missing_value_tracks_true truenodeids"
    names = [f"nodes_{x}" for x in (*names.split(), "falsenodeids")]
    names += [f"{prefix}_{x}" for x in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes), *zip(*weights)])))


def file_of(operator, attributes, dtype=np.float32, opset=3):
    outputs = "label,y" if "Classifier" in operator else "y"
    nodes = [node(f"ai.onnx.ml.{operator}", "x", outputs, **attributes)]
    model = model_of(nodes, [declared("x", [None, 3], dtype)], outputs)
    model.opset_import[1].version = opset
    return model.SerializeToString()


def assert_agrees(backend, model, dtype=np.float32, numbers=NUMBERS, **tolerances):
    """For all rows of awkward numbers at once, and for a few by themselves."""
    x = np.stack(np.meshgrid(*[np.array(numbers, dtype)] * 3), -1).reshape(-1, 3)
    oracle = onnx_runtime(model)
    with load_on(backend, model) as loaded:
        for rows in x, x[::97]:
            assert_same(list(loaded.run(rows).values()), oracle({"x": rows}), **tolerances)
        assert {place.backend for place in loaded.placement} == {backend}


@CPUS
@settings(max_examples=15)
@given(seed=st.integers(0, 999), dtype=st.sampled_from(["f4", "f8"]), depth=st.integers(0, 9))
def test_comparisons_and_sums_are_exact(backend, seed, dtype, depth):
    attributes = trees(seed, [[0, 4], [3, 4], [4, 8]], depth=depth) | {"n_targets": 9}
    model = file_of("TreeEnsembleRegressor", attributes, dtype)
    assert_agrees(backend, model, dtype, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "transform"), list(zip(["MIN", "MAX", "AVERAGE", "SUM", "SUM"], TRANSFORMS))
)
@pytest.mark.parametrize("votes", [[[0]], [[0], [1], [0, 1]]])
def test_regressors(function, transform, votes):
    count = len(votes[-1])
    attributes = trees(1, votes, least=0 if transform == "PROBIT" else -1)
    attributes |= {"n_targets": count, "base_values": [0.01] if count == 1 else [0.0] * count}
    attributes |= {"aggregate_function": function, "post_transform": transform}
    assert_agrees("CpuRef", file_of("TreeEnsembleRegressor", attributes), atol=2e-4)


@pytest.mark.parametrize(("transform", "least"), list(zip(TRANSFORMS[:3] * 2, [0, -1] * 3)))
@pytest.mark.parametrize(
    ("classes", "votes", "base"),
    [
        *((2, votes, base) for votes in ([[0]], [[1]], [[0, 1]]) for base in (0, 1, 2)),
        *((3, votes, base) for votes in ([[0, 1, 2]], [[0], [1], [2]]) for base in (0, 3)),
    ],
)
def test_classifiers(classes, votes, base, transform, least):
    attributes = trees(2, votes, "class", least=least) | {"post_transform": transform}
    attributes |= {"classlabels_strings": list("cab")[:classes]}
    attributes |= {"base_values": [0.1, -0.2, 0.3][:base]} if base else {}
    assert_agrees("CpuRef", file_of("TreeEnsembleClassifier", attributes))


def test_integers_are_compared_as_floats():
    attributes = trees(3, [[0, 1, 2]], "class") | {"classlabels_int64s": [7, -3, 5]}
    model = file_of("TreeEnsembleClassifier", attributes, np.int64)
    assert_agrees("CpuRef", model, np.int64, [-1, 0, 2, 2**24 + 1])


def test_labels_and_dicts_come_from_the_store_and_through_the_drop_in(tmp_path):
    from armnn_compat import onnxruntime

    labels = {"classlabels_strings": [*"cab"]}
    nodes = [
        node(
            "ai.onnx.ml.TreeEnsembleClassifier",
            "x",
            "label,p",
            **trees(4, [[0, 1, 2]], "class"),
            **labels,
        ),
        node("ai.onnx.ml.ZipMap", "p", "y", **labels),
    ]
    model = model_of(nodes, [declared("x", [None, 3])], "label,y").SerializeToString()
    (path := tmp_path / "forest.onnx").write_bytes(model)
    for rows in 1, 40, 0:
        feeds = {"x": random(rows, 3)}
        expected = onnx_runtime(model)(feeds)
        with armnn.load(path, backends="CpuAcc", cache=tmp_path / "store") as loaded:
            assert_same(list(loaded.run(feeds).values()), expected)
        assert_same(onnxruntime.InferenceSession(path).run(None, feeds), expected)


def sets(members, dtype=np.float32):
    """Opset 5's operator: a node for each set, and the last leads to one of the mode LT."""
    count = len(members)
    return {
        "n_targets": 2,
        "tree_roots": [0],
        "nodes_featureids": [index % 3 for index in range(count + 1)],
        "nodes_modes": numpy_helper.from_array(np.uint8([6] * count + [1])),
        "nodes_splits": numpy_helper.from_array(np.full(count + 1, 2, dtype)),
        "nodes_missing_value_tracks_true": [index % 2 for index in range(count + 1)],
        "nodes_truenodeids": list(range(count + 1)),
        "nodes_trueleafs": [1] * (count + 1),
        "nodes_falsenodeids": list(range(1, count + 2)),
        "nodes_falseleafs": [0] * count + [1],
        "leaf_targetids": [index % 2 for index in range(count + 2)],
        "leaf_weights": numpy_helper.from_array(np.arange(1, count + 3, dtype=dtype)),
        "membership_values": numpy_helper.from_array(
            np.array([x for some in members for x in (*some, np.nan)], dtype)
        ),
    }


@CPUS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sets_of_any_size(backend, dtype):
    members = [[0], [2, -1], list(range(3, 100)), [40, 7, 0]]
    model = file_of("TreeEnsemble", sets(members, dtype), dtype, 5)
    assert_agrees(backend, model, dtype, [-1, -0.0, 2, 3, 32, 33, 40, 99, 100, np.nan])


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("nodes_truenodeids", 0, 0, "has a cycle"),
        ("nodes_falsenodeids", 1, 0, "has a cycle"),
        ("nodes_truenodeids", 0, 999, "tree 0 has no node 999"),
        ("nodes_falsenodeids", 0, -1, "tree 0 has no node -1"),
        ("nodes_featureids", 0, 3, "feature 3 is out of range"),
        ("nodes_featureids", 0, -1, "feature -1 is out of range"),
        ("nodes_featureids", 0, 2**32, "is out of range"),
        ("nodes_nodeids", 1, 0, "two nodes of a tree have one id"),
        ("nodes_modes", 0, "BRANCH_ODD", "unknown mode"),
        ("nodes_values", slice(1), [], "differ in length"),
        ("target_ids", 0, 1, "target 1 is out of range"),
        ("target_nodeids", 0, 999, "has no node 999"),
    ],
)
def test_a_damaged_forest_is_refused_at_load(name, index, value, message):
    attributes = trees(0, [[0]]) | {"n_targets": 1}
    attributes[name][index] = value
    with pytest.raises(armnn.ParseException, match=message):
        armnn.load(file_of("TreeEnsembleRegressor", attributes))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_falsenodeids", [0, 2], "has a cycle"),
        ("nodes_falsenodeids", [2, 2], "child 2 is out of range"),
        ("nodes_truenodeids", [3, 1], "leaf 3 is out of range"),
        ("tree_roots", [2], "root 2 is out of range"),
        ("membership_values", numpy_helper.from_array(np.float32([1])), "lacks its set"),
    ],
)
def test_a_damaged_forest_of_opset_5_is_refused_at_load(name, value, message):
    with pytest.raises(armnn.ParseException, match=message):
        armnn.load(file_of("TreeEnsemble", sets([[1]]) | {name: value}, opset=5))


@pytest.mark.parametrize(
    ("name", "value"),
    [("children", [[0, -1]]), ("children", [[-3, -1]]), ("features", [2]), ("columns", [0, 1])],
)
def test_the_layer_refuses_tables_that_lead_astray(name, value):
    tables = {"roots": [0], "features": [1], "thresholds": [0.5], "children": [[-1, -2]]}
    tables |= {"tests_equality": [False], "missing_first": [True]}
    tables |= {"outputs": 1, "leaves": [[1.0], [2.0]], "columns": [0, 0]}
    network = armnn.Network()
    x = network.input("x", (1, 2), np.float64)
    network.add(armnn.layers.TreeEnsemble(**tables), x)
    with pytest.raises(armnn.LayerValidationException):
        network.add(armnn.layers.TreeEnsemble(**tables | {name: value}), x)
