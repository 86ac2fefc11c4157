"""The other operators of `ai.onnx.ml`, in forms that converters seldom write."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import armnn_core as armnn
from tests.support.onnx_models import (
    Fixed,
    assert_same,
    model_of,
    node,
    one_node,
    onnx_runtime,
    random,
    run_on,
)

X = random(20, 3)
GAPS = np.float32([[np.nan, 0, 2], [-0.0, np.nan, -3], [0, 0, 0]])
WHOLE = np.int64([[3, -1, 70], [0, 3, 5]])
WORDS = np.array([["a", "?"], ["c", "b"]], object)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def numbers(count, seed=0):
    return random(count, seed=seed).tolist()


def machine(classes, **attributes):
    """Attributes of an SVMClassifier with two vectors for each class."""
    return {
        "outputs": "label,y",
        "classlabels_ints": [9, 4, 6, 5][:classes],
        "vectors_per_class": [2] * classes,
        "support_vectors": X[: 2 * classes].ravel().tolist(),
        "coefficients": numbers(2 * classes * (classes - 1)),
        "rho": numbers(classes * (classes - 1) // 2, 1),
        "kernel_params": [0.4, 0.1, 3.0],
        **attributes,
    }


CASES = [
    ("ArrayFeatureExtractor", [X[0], np.int64([2, 0])], {}),
    ("ArrayFeatureExtractor", [WORDS, Fixed(np.int64([[1], [1]]))], {}),
    ("Binarizer", [X], {"threshold": 0.2}),
    (
        "CategoryMapper",
        [WORDS],
        {
            "cats_strings": [*"aba"],
            "cats_int64s": [1, 2, 3],
            "default_int64": 7,
            "default_string": "-",
        },
    ),
    (
        "CategoryMapper",
        [WHOLE],
        {
            "cats_strings": [*"abc"],
            "cats_int64s": [3, 5, 3],
            "default_int64": 7,
            "default_string": "-",
        },
    ),
    ("FeatureVectorizer", [X, X[:, :2]], {"inputdimensions": [2, 4]}),
    ("Imputer", [GAPS], {"imputed_value_floats": [1.0, 2, 3], "replaced_value_float": np.nan}),
    ("Imputer", [GAPS], {"imputed_value_floats": [9.0], "replaced_value_float": 0.0}),
    ("Imputer", [WHOLE], {"imputed_value_int64s": [1, 2, 4], "replaced_value_int64": 3}),
    (
        "LabelEncoder",
        [WORDS],
        {"classes_strings": [*"cab"], "default_int64": -5, "default_string": "-"},
    ),
    (
        "LabelEncoder",
        [WHOLE],
        {"classes_strings": [*"cabd"], "default_int64": -5, "default_string": "-"},
    ),
    *(
        ("Normalizer", [x], {"norm": norm})
        for norm in ("MAX", "L1", "L2")
        for x in (X[0], WHOLE, GAPS[2:])
    ),
    ("OneHotEncoder", [WORDS], {"cats_strings": [*"abc"]}),
    ("OneHotEncoder", [np.float32([1.9, -0.5, 8])], {"cats_int64s": [0, 1, 2]}),
    ("OneHotEncoder", [WHOLE], {"cats_int64s": list(range(-1, 80)), "zeros": 0}),
    ("Scaler", [WHOLE], {"offset": [1.0, 2, 3], "scale": [0.5, 1, 2]}),
    ("Scaler", [X.astype(np.float64)], {"offset": [1.0], "scale": [0.5]}),
    ("ZipMap", [X], {"classlabels_strings": [*"cab"]}),
    ("ZipMap", [X[0]], {"classlabels_int64s": [7, -1, 3]}),
    *(
        (
            "LinearRegressor",
            [X],
            {"targets": n, "coefficients": numbers(3 * n), "post_transform": x},
        )
        for n in (1, 2)
        for x in TRANSFORMS
    ),
    *(
        (
            "LinearClassifier",
            [X],
            {
                "outputs": "label,y",
                "classlabels_strings": [*"ba"],
                "coefficients": numbers(3 * n),
                "intercepts": numbers(n),
                "post_transform": x,
            },
        )
        for n in (1, 2)
        for x in TRANSFORMS[:3]
    ),
    *(
        ("SVMClassifier", [X], machine(n, kernel_type="RBF", post_transform=x))
        for n in (2, 3)
        for x in TRANSFORMS[:3]
    ),
    ("SVMClassifier", [X], machine(4, kernel_type="POLY", prob_a=numbers(6), prob_b=numbers(6, 2))),
    ("SVMClassifier", [X], machine(3, kernel_type="SIGMOID", vectors_per_class=[5, 0, 1])),
    *(
        (
            "SVMClassifier",
            [X],
            {
                "outputs": "label,y",
                "classlabels_ints": [9, 4, 6][:n],
                "coefficients": numbers(3 * n),
                "rho": [0.1],
                "kernel_params": [0.0] * 3,
            },
        )
        for n in (2, 3)
    ),
    *(
        (
            "SVMRegressor",
            [X],
            {
                "coefficients": numbers(3),
                "rho": [0.1],
                "kernel_params": [0.0] * 3,
                "post_transform": x,
            },
        )
        for x in ("NONE", "LOGISTIC")
    ),
    # Far from 0 and from each other, squared distances from a float32 product would be off by 1.
    (
        "SVMRegressor",
        [X * 999 + 0.1],
        {
            "n_supports": 20,
            "support_vectors": (X * 999).ravel().tolist(),
            "coefficients": numbers(20),
            "rho": [0.1],
            "kernel_type": "RBF",
            "kernel_params": [1.0, 0, 0],
        },
    ),
]


@pytest.mark.parametrize(("operator", "operands", "attributes"), CASES)
def test_operators_agree(operator, operands, attributes):
    model, feeds = one_node(f"ai.onnx.ml.{operator}", *operands, **attributes)
    assert_same(run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds))


@pytest.mark.parametrize("count", [3, 99])
def test_a_label_encoder_finds_nan_and_either_zero(count):
    keys = [np.nan, 0.0, 2.0, 2.0, *map(float, range(10, 10 + count))]
    encoder = node(
        "ai.onnx.ml.LabelEncoder", "x", "y", keys_floats=keys, values_int64s=range(len(keys))
    )
    model = model_of([encoder], feeds := {"x": GAPS})
    model.opset_import[1].version = 4
    assert_same(run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds))


@pytest.mark.parametrize(
    ("operator", "value", "attributes"),
    [
        ("DictVectorizer", {"b": 1.5, "new": 2.0, "a": -1.0}, {"string_vocabulary": [*"abc"]}),
        ("DictVectorizer", {7: 3.0, 1: 4.0}, {"int64_vocabulary": [1, 2, 7]}),
        ("CastMap", {7: 2.5, 1: -1.5}, {"cast_to": "TO_INT64", "map_form": "DENSE", "max_map": 1}),
        (
            "CastMap",
            {3: 2.5, 1: -1.0},
            {"cast_to": "TO_FLOAT", "map_form": "SPARSE", "max_map": 5},
        ),
    ],
)
def test_a_dict_is_an_input(operator, value, attributes):
    types = {str: TensorProto.STRING, int: TensorProto.INT64, float: TensorProto.FLOAT}
    key, content = (types[type(x)] for x in next(iter(value.items())))
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(content, []))
    nodes = [node(f"ai.onnx.ml.{operator}", "x", "y", **attributes)]
    model = model_of(nodes, [helper.make_value_info("x", kind)]).SerializeToString()
    with armnn.load(model, backends="CpuRef") as loaded:
        for given in value, {"x": value}:
            assert_same(list(loaded.run(given).values()), onnx_runtime(model)({"x": value}))


def test_an_unknown_category_is_an_error_if_the_model_says_so():
    model, feeds = one_node("ai.onnx.ml.OneHotEncoder", WORDS, cats_strings=[*"abc"], zeros=0)
    with pytest.raises(armnn.InvalidArgumentException, match="none of its categories"):
        run_on("CpuRef", model, feeds)
