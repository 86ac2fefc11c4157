"""Sequences, maps and optionals as a model's inputs and outputs, against ONNX Runtime."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, helper

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import assert_same, declared, model_of, node, onnx_runtime, random

TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(TENSOR)
LISTS = [[], [random(2)], [random(3), random(0), random(1)], [random(2, 2), random(), random(3)]]


def with_input(kind, nodes, outputs="y", others=(), constants=None):
    inputs = [helper.make_value_info("x", kind), *others]
    return model_of(nodes, inputs, outputs, constants).SerializeToString()


def test_lists_of_any_length_and_shapes_go_in_and_out(backend):
    nodes = [node("SequenceInsert", "x,new", "y"), node("SequenceLength", "x", "n")]
    model = with_input(SEQUENCE, nodes, "y,n", [declared("new", [2])])
    with load_on(backend, model) as loaded:
        assert str(loaded.inputs["x"]) == "sequence(float32[?])"
        for items in LISTS:
            feeds = {"x": items, "new": random(2)}
            outputs = loaded.run(feeds)
            assert_same(outputs, {"y": [*items, random(2)], "n": np.array(len(items))})


def test_an_element_is_taken_whatever_its_rank():
    model = with_input(SEQUENCE, [node("SequenceAt", "x,i", "y")], others=[declared("i", [], int)])
    with armnn.load(model, backends="CpuRef") as loaded:
        for items in LISTS:
            for index in range(-len(items), len(items)):
                feeds = {"x": items, "i": np.array(index)}
                assert_same([loaded.run(feeds)["y"]], onnx_runtime(model)(feeds))


@pytest.mark.parametrize(("kind", "value"), [(TENSOR, random(2, 3)), (SEQUENCE, LISTS[2])])
def test_an_optional_may_be_none_or_left_out(kind, value):
    nodes = [node("Identity", "x", "y"), node("OptionalHasElement", "x", "has")]
    model = with_input(helper.make_optional_type_proto(kind), nodes, "y,has")
    with armnn.load(model) as loaded:
        for feeds in {"x": value}, {"x": None}, {}:
            assert_same(list(loaded.run(feeds).values()), onnx_runtime(model)(feeds))


def test_a_list_comes_from_fixed_shapes_a_pickle_and_a_parsed_network():
    nodes = [node("SplitToSequence", "x", "y"), node("Neg", "x", "z")]
    model, x = model_of(nodes, {"x": random(3, 2)}, "y,z").SerializeToString(), random(3, 2)
    with armnn.load(model) as loaded, armnn.load(armnn.parse(model)) as parsed:
        for each in loaded, parsed, pickle.loads(pickle.dumps(loaded)):
            assert [getattr(x, "kind", "") for x in each.outputs.values()] == ["sequence", ""]
            assert_same(each.run(x), {"y": list(x[:, None]), "z": -x})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (random(2), "is a ndarray; the model takes a list"),
        ([random(2), np.int64([1])], r'input "x\[1\]" has dtype int64'),
    ],
)
def test_a_wrong_list_is_named(value, message):
    with (
        armnn.load(with_input(SEQUENCE, [node("Identity", "x", "y")])) as loaded,
        pytest.raises(armnn.InvalidArgumentException, match=message),
    ):
        loaded.run(value)


@pytest.mark.parametrize("options", [{"state": {"x": "y"}}, {"input_shapes": {"x": [2]}}])
def test_a_list_is_no_state_and_has_no_shape(options):
    with pytest.raises(armnn.InvalidArgumentException, match="sequence"):
        armnn.load(with_input(SEQUENCE, [node("Identity", "x", "y")]), **options)
