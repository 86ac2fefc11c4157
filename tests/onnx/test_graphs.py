"""What holds nodes together: functions, branches, names, deciding inputs and unknown operators."""

import io
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions, Scope
from armnn_onnx import read_model
from tests.support.backends import load_on
from tests.support.onnx_models import (
    Fixed,
    assert_agrees,
    declared,
    graph_of,
    model_of,
    node,
    one_node,
    random,
    run_on,
)

X = {"x": random(2, 3)}


def load(model, **options):
    return load_on("CpuRef", model.SerializeToString(), **options)


def function(name, inputs, nodes, **more):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(","), ["out"], nodes, opsets, **more)


def test_functions_nest_and_pass_attributes_on():
    leaky, inner = node("LeakyRelu", "a", "out"), node("local.Leaky", "sum", "out")
    leaky.attribute.append(
        helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope")
    )
    inner.attribute.append(
        helper.make_attribute_ref("slope", onnx.AttributeProto.FLOAT, ref_attr_name="k")
    )
    functions = [
        function("Leaky", "a", [leaky], attribute_protos=[helper.make_attribute("slope", 0.25)]),
        function("Block", "a,low", [node("Clip", "a,low", "sum"), inner], attributes=["k"]),
    ]
    nodes = [
        node("local.Block", "x", "y", k=0.5, name="first"),
        node("local.Block", "x,floor", "z", k=2.0),
        node("local.Leaky", "x", "w"),
    ]
    model = model_of(nodes, X, "y,z,w", {"floor": np.float32(-0.3)}, functions=functions)
    assert_agrees("CpuRef", model, X)
    assert {place.name for place in load(model).placement} == {"first", "z", "w"}


def test_a_recursive_function_meets_the_nesting_limit():
    endless = function("Endless", "a", [node("local.Endless", "a", "out")])
    with pytest.raises(armnn.GraphValidationException, match="max_nesting"):
        load(model_of([node("local.Endless", "x", "y")], X, functions=[endless]))


def test_functions_that_double_at_each_level_meet_the_layer_limit():
    functions = [function("F0", "a", [node("Identity", "a", "out")])]
    for level in range(1, 30):
        calls = [node(f"local.F{level - 1}", *names) for names in (("a", "b"), ("b", "out"))]
        functions.append(function(f"F{level}", "a", calls))
    model = model_of([node("local.F29", "x", "y")], X, functions=functions)
    with pytest.raises(armnn.GraphValidationException, match="max_layers"):
        load(model, limits=armnn.Limits(max_layers=1000))


def branching(condition):
    branches = {
        "then_branch": graph_of([node("Neg", "x", "a")], outputs="a"),
        "else_branch": graph_of([node("Concat", "x,x", "b", axis=0)], outputs="b"),
    }
    return node("If", condition, "y", **branches)


def test_an_input_that_decides_a_branch_gets_a_plan_for_each_value():
    x = X["x"]
    model = load(model_of([branching("flag")], {**X, "flag": np.array(True)}))
    for flag, expected in (True, -x), (False, np.concatenate([x, x])), (True, -x):
        np.testing.assert_array_equal(model.run(x, np.array(flag))["y"], expected)


def test_a_branch_may_depend_on_a_shape():
    nodes = [node("Size", "x", "size"), node("Less", "size,four", "small"), branching("small")]
    model = load(model_of(nodes, [declared("x", ["n"])], constants={"four": 4}))
    assert model.run(random(3))["y"].shape == (3,)
    assert model.run(random(5))["y"].shape == (10,)


def test_an_input_that_decides_a_shape_is_read_on_every_run():
    model = load_on("CpuRef", one_node("Reshape", X["x"], np.int64([3, 2]))[0])
    for shape in (3, 2), (1, 6), (3, 2):
        assert model.run(X["x"], shape)["y"].shape == shape


def test_any_tensor_can_be_an_output_and_only_its_nodes_matter():
    model = model_of([node("Neg", "x", "hidden"), node("ImageDecoder", "hidden", "y")], X)
    np.testing.assert_array_equal(load(model, outputs="hidden").run(X)["hidden"], -X["x"])
    with pytest.raises(armnn.InvalidArgumentException, match=r'no tensor "hiden".*"hidden"'):
        load(model, outputs="hiden")


def test_inputs_and_constants_can_be_outputs():
    x, constant = run_on("CpuRef", model_of([], X, "x,c", {"c": [1, 2]}), X)
    np.testing.assert_array_equal(x, X["x"])
    np.testing.assert_array_equal(constant, [1, 2])


def test_a_long_chain_in_reverse_order_needs_no_recursion():
    nodes = [node("Transpose", f"t{i}", f"t{i + 1}") for i in range(3000)][::-1]
    nodes += [node("DequantizeLinear", "x,scale", "real"), node("Sigmoid", "real", "t0")]
    feeds = {"x": np.int8([[0, 0]])}
    (y,) = run_on("CpuRef", model_of(nodes, feeds, "t3000", {"scale": np.float32(1)}), feeds)
    np.testing.assert_array_equal(y, [[0.5, 0.5]])


def test_an_operator_of_another_domain_becomes_a_stand_in():
    nodes = [node("acme.Warp", "x", "y", gain=2.5, axes=[0, 1])]
    model = model_of(nodes, [declared("x", ["n", 3])], [declared("y", ["n", 7], np.int32)])
    (layer,) = armnn.parse(model.SerializeToString(), input_shapes={"x": (4, 3)}).layers
    assert (layer.type, layer.descriptor.operator) == ("StandIn", "acme.Warp")
    assert layer.descriptor.attributes == {"gain": 2.5, "axes": (0, 1)}
    assert layer.output.info == armnn.TensorInfo((4, 7), np.int32)
    with pytest.raises(armnn.InvalidArgumentException, match=r"acme\.Warp"):
        load(model)


def test_every_build_reads_the_same_weights():
    nodes = [node("Conv", "x,w", "a"), node("MatMul", "a,m", "y")]
    constants = {"w": random(4, 2, 3, 3), "m": random(3, 5)}
    data = model_of(nodes, [declared("x", ["n", 2, 5, 5])], "y", constants).SerializeToString()
    source = read_model(io.BytesIO(data), ParseOptions())
    networks = [source.build({"x": (batch, 2, 5, 5)}, {}, Scope()) for batch in (1, 2)]
    first, second = ([x.inputs[1].data for x in net.layers if x.inputs[1:]] for net in networks)
    assert list(map(np.shares_memory, first, second)) == [True, True]


def test_a_plain_model_loads_without_the_onnx_package_which_still_works_afterwards(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(one_node("Add", X["x"], Fixed(X["x"]))[0])
    script = (
        "import sys, armnn_core; armnn_core.parse(sys.argv[1]); assert 'onnx' not in sys.modules;"
        "import onnx; print(onnx.load(sys.argv[1]).graph.node[0].op_type)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "Add\n"
