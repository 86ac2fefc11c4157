"""How tensors are stored, and files that must be refused."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import (
    Fixed,
    graph_of,
    model_of,
    node,
    one_node,
    random,
    serialized,
)

X = {"x": random(2, 3)}
WEIGHTS = random(2, 3, seed=1)


def adder():
    return model_of([node("Add", "x,w", "y")], X, constants={"w": WEIGHTS})


def refusal(model, kind=armnn.ParseException):
    with pytest.raises(kind) as caught:
        load_on("CpuRef", serialized(model))
    assert caught.value.__cause__ is None
    return str(caught.value)


@pytest.mark.parametrize("dtype", "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())  # noqa: SIM905
@pytest.mark.parametrize("raw", [False, True])
def test_constants_of_each_type(dtype, raw):
    values = random(2, 3) > 0 if dtype == "?" else random(2, 3, dtype=dtype)
    element_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("c", element_type, (2, 3), values.tobytes() if raw else values, raw)
    model = model_of([node("Constant", "", "y", value=tensor)], X)
    np.testing.assert_array_equal(
        load_on("CpuRef", serialized(model)).run(X)["y"], values, strict=True
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constant(indices):
    parts = (
        numpy_helper.from_array(np.float32([7, 9]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model = model_of([node("Identity", "w", "y")], X)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, (2, 3)))
    assert load_on("CpuRef", serialized(model)).run(X)["y"].tolist() == [[0, 7, 0], [0, 0, 9]]


def test_external_weights_travel_in_a_pickle(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(adder(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert "from its path" in refusal(path.read_bytes())
    pickled = pickle.dumps(load_on("CpuRef", path))
    (tmp_path / "weights.bin").unlink()
    np.testing.assert_array_equal(pickle.loads(pickled).run(X)["y"], X["x"] + WEIGHTS)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "{parent}/outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "missing.bin"}, "no such file"),
        ({"location": "."}, "no such file"),
        ({"location": "a\0b"}, "cannot be read"),
        ({"location": "inside.bin", "offset": "8"}, "no 24 bytes at offset 8"),
        ({"location": "inside.bin", "offset": "-4"}, "no 24 bytes at offset -4"),
        ({"location": "inside.bin", "offset": "x"}, "cannot be read"),
        ({"location": "inside.bin", "length": "20"}, "has 20 bytes of data"),
    ],
)
def test_bad_external_weights(tmp_path, entries, cause):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in tmp_path / "outside.bin", folder / "inside.bin":
        path.write_bytes(WEIGHTS.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    model = adder()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(parent=tmp_path))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert cause in refusal(folder / "model.onnx")


def test_all_that_is_unsupported_is_in_one_message():
    inner = graph_of([node("MaxRoiPool", "x", "r")], outputs="r")
    nodes = [
        node("ImageDecoder", "x", "a"),
        node("ImageDecoder", "a", "b"),
        node("ai.onnx.ml.Unheard", "x", "c"),
        node("Cast", "x", "d", to=TensorProto.COMPLEX128),
        node("If", "flag", "e", then_branch=inner, else_branch=inner),
        node("acme.Untyped", "x", "g"),
    ]
    message = refusal(model_of(nodes, X, "b,c,d,e,g", {"flag": True}))
    for part in (
        'ImageDecoder (at "a" and 1 more)',
        "ai.onnx.ml.Unheard",
        "complex128 tensors",
        "MaxRoiPool",
        "acme.Untyped",
    ):
        assert part in message


def edited(change):
    model = adder()
    change(model)
    return model


def with_dims(*dims):
    return edited(lambda model: model.graph.initializer[0].dims.__setitem__(slice(None), dims))


IMAGE, FILTERS = random(1, 2, 4, 4), Fixed(random(2, 2, 3, 3))
BROKEN = {
    "truncated or corrupt": serialized(adder())[:-30],
    "imports no operator set": edited(lambda model: model.ClearField("opset_import")),
    "has no outputs": edited(lambda model: model.graph.ClearField("output")),
    "names no operator": edited(lambda model: model.graph.node[0].ClearField("op_type")),
    "negative size": with_dims(-2, -3),
    "has 24 bytes of data": with_dims(1000, 1000),
    'tensor "w" is used, but nothing provides it': model_of([node("Add", "x,w", "y")], X),
    "a cycle": model_of([node("Add", "x,y", "z"), node("Neg", "z", "y")], X),
    "exists already": model_of([node("Abs", "x", "y"), node("Neg", "x", "y")], X),
    "an element type": model_of([node("Abs", "x", "y")], [onnx.ValueInfoProto(name="x")]),
    "Add of opset 6": one_node("Add", IMAGE, IMAGE, opset=6)[0],
    "Abs of opset 99": one_node("Abs", IMAGE, opset=99)[0],
    'lacks its input "weights"': one_node("Conv", IMAGE)[0],
    "has 2 inputs, and takes 1": one_node("Abs", IMAGE, IMAGE)[0],
    "cannot have 2 outputs": one_node("Abs", IMAGE, outputs="y,z")[0],
    'attribute "axis" is missing': one_node("Concat", IMAGE)[0],
    'attribute "group" has the wrong type': one_node("Conv", IMAGE, FILTERS, group="two")[0],
    "strides (0, 1)": one_node("Conv", IMAGE, FILTERS, strides=[0, 1])[0],
    "axis 7 does not exist": one_node("Softmax", IMAGE, axis=7)[0],
    "cannot become (5, -1)": one_node("Reshape", IMAGE, Fixed([5, -1]))[0],
    "cannot count from 0 to 5 by 0": one_node("Range", Fixed(0), Fixed(5), Fixed(0))[0],
}
HUGE = {
    "initializer": with_dims(2**40),
    "ConstantOfShape": one_node("ConstantOfShape", Fixed([2**30, 2**30]))[0],
    "OneHot": one_node("OneHot", np.int64([1]), Fixed(2**40), Fixed([0, 1]))[0],
    "Pad": one_node("Pad", random(3), Fixed([2**40, 0]), mode="reflect")[0],
    "Range": one_node("Range", Fixed(0), Fixed(2**60), Fixed(1))[0],
    "Resize": one_node("Resize", IMAGE, None, Fixed(np.float32([1, 1, 1e9, 1])))[0],
    "Tile": one_node("Tile", random(3), Fixed([2**40]))[0],
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_the_cause(cause):
    assert cause in refusal(BROKEN[cause])


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_tensor_is_refused_before_it_is_made(name):
    assert "max_tensor_bytes" in refusal(HUGE[name], armnn.GraphValidationException)


@pytest.mark.parametrize("data_is_linked", [True, False])
def test_a_linked_model_finds_its_data(tmp_path, data_is_linked):
    """The first is the layout of Hugging Face's cache."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(adder(), blobs / "1", save_as_external_data=True, location="data", size_threshold=0)
    (snapshot / "model.onnx").symlink_to("../blobs/1")
    if data_is_linked:
        (snapshot / "data").symlink_to((blobs / "data").rename(blobs / "2"))
    actual = load_on("CpuRef", snapshot / "model.onnx").run(X)["y"]
    np.testing.assert_array_equal(actual, X["x"] + WEIGHTS)
