"""What no rule reads is refused, and what ordinary files have is read."""

import dis
import inspect
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnxruntime.capi import _pybind_state

import armnn_core as armnn
from armnn_onnx.operators import OPERATORS
from tests.onnx.node_tests import PASSING, as_array, collect
from tests.support.onnx_models import (
    Fixed,
    assert_agrees,
    declared,
    model_of,
    node,
    one_node,
    random,
    run_on,
    serialized,
)


@pytest.mark.parametrize(
    ("operator", "attribute"),
    [("Relu", "alpha"), ("Softmax", "beta"), ("com.microsoft.FastGelu", "approximate")],
)
def test_an_attribute_that_no_rule_reads_is_refused(operator, attribute):
    with pytest.raises(armnn.UnsupportedOperatorException, match=f'attribute "{attribute}"'):
        run_on("CpuRef", *one_node(operator, random(3), **{attribute: 2.0}))


def test_a_tool_s_own_attribute_is_accepted():
    assert_agrees("CpuRef", *one_node("Relu", random(3), __note="by hand"))


def test_an_input_that_no_rule_takes_is_refused():
    with pytest.raises(armnn.ParseException, match="has 3 inputs, and takes 2"):
        run_on("CpuRef", *one_node("com.microsoft.FastGelu", *[random(3)] * 3))


def test_each_rule_reads_each_input_that_it_takes():
    for operator, rule in OPERATORS.items():
        function = inspect.unwrap(getattr(rule, "func", rule))
        loads = [x.argval for x in dis.get_instructions(function) if "LOAD" in x.opname]
        read = {y for x in loads for y in (x if isinstance(x, tuple) else [x])}
        assert set(list(inspect.signature(function).parameters)[1:]) <= read, operator


def test_each_fused_rule_takes_all_inputs_that_onnx_runtime_knows():
    for schema in _pybind_state.get_all_operator_schema():
        if schema.domain == "com.microsoft" and (
            rule := OPERATORS.get(f"{schema.domain}.{schema.name}")
        ):
            parameters = list(inspect.signature(rule).parameters.values())[1:]
            is_open = parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL
            assert is_open or len(parameters) >= len(schema.inputs), schema.name


@pytest.mark.slow
def test_attributes_may_be_given_their_defaults():
    """Exporters write those out, also where a node's form has no use for them."""
    for case in map(collect().get, PASSING):
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        opsets = {x.domain: x.version for x in model.opset_import}
        for step in model.graph.node:
            schema = onnx.defs.get_schema(step.op_type, opsets[step.domain], step.domain)
            missing = schema.attributes.keys() - {x.name for x in step.attribute}
            defaults = [schema.attributes[name].default_value for name in missing]
            step.attribute.extend(x for x in defaults if x.type)
        with armnn.load(model.SerializeToString(), backends=["CpuRef"]) as loaded:
            loaded.run(*map(as_array, case.data_sets[0][0]))


@pytest.mark.parametrize(
    ("operator", "count", "outputs"),
    [
        ("SimplifiedLayerNormalization", 2, "y,factor"),
        ("LayerNormalization", 2, "y,mean,factor"),
        ("com.microsoft.SkipSimplifiedLayerNormalization", 3, "y,mean,factor,sum"),
    ],
)
def test_an_output_that_nothing_reads_costs_nothing(operator, count, outputs):
    nodes = [node(operator, ",".join(["x"] * (count - 1) + ["gamma"]), outputs)]
    model = model_of(nodes, {"x": random(1, 2, 8)}, "y", {"gamma": random(8)})
    assert_agrees("CpuRef", model, {"x": random(1, 2, 8)})
    with armnn.load(serialized(model), backends=["CpuRef"]) as loaded:
        assert len(loaded.placement) == count - 1


def test_an_output_that_we_lack_is_refused_only_if_it_is_read():
    operands = *[random(1, 1, 16)] * 3, None, None, np.int32([0]), np.int32(1)
    heads = {"num_heads": 1, "kv_num_heads": 1, "qk_output": 1}
    model, feeds = one_node(
        "com.microsoft.GroupQueryAttention", *operands, outputs="y,k,v,qk", **heads
    )
    np.testing.assert_allclose(run_on("CpuRef", model, feeds, outputs=["y"])[0], operands[0], 1e-6)
    with pytest.raises(armnn.ParseException, match="output_qk"):
        run_on("CpuRef", model, feeds)


def test_old_batch_normalization_trains_if_it_has_more_outputs():
    nodes = [node("BatchNormalization", "x,a,b,c,d", "y,mean,variance,saved_mean,saved_variance")]
    feeds = {"x": random(4, 3, 2)}
    assert_agrees(
        "CpuRef", model_of(nodes, feeds, "y", dict(zip("abcd", abs(random(4, 3)))), opset=12), feeds
    )


@pytest.mark.parametrize("outputs", ["y", [declared("y", [1, 8, 2, 2])]])
def test_a_model_saved_for_one_processor_gets_advice(outputs):
    nodes = [node("com.microsoft.nchwc.ReorderInput", "x", "y")]
    model = model_of(nodes, {"x": random(1, 8, 2, 2)}, outputs)
    with pytest.raises(
        armnn.UnsupportedOperatorException, match="one processor: load the original"
    ):
        armnn.load(serialized(model))


def test_no_result_can_depend_on_the_version_of_onnx(tmp_path):
    """Every operator has a rule of our own, so only the package's message classes are loaded."""
    x = random(1, 2, 3, 4)
    model, _ = one_node("Attention", x, Fixed(x), Fixed(x), outputs="y,,,scores", opset=23)
    (path := tmp_path / "model.onnx").write_bytes(model)
    program = "import sys, armnn_core; armnn_core.parse(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert not {"onnx", "ml_dtypes"} & set(modules)
