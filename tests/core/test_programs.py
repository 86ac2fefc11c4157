"""One program serves many sizes, and a call that breaks its assumptions gets another."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import TensorInfo, layers
from armnn_core.backend import FunctionBackend, ILayerSupport
from tests.support.backends import load_on
from tests.support.onnx_models import declared, model_of, node
from tests.support.open_sizes import load_open, programs_made

OPEN = TensorInfo((None, None))


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_sizes_that_may_broadcast_need_few_programs(backend):
    model = load_open(backend, lambda net, a, b: net.add(layers.Subtraction(), a, b), OPEN, OPEN)
    with programs_made() as made:
        for rows in [
            (3, 3),
            (5, 5),
            (0, 0),
            (1, 1),
            (1, 4),
            (1, 7),
            (6, 6),
            (1, 0),
            (9, 1),
            (2, 1),
        ]:
            a, b = (ramp(n, 5) for n in rows)
            np.testing.assert_equal(model.run(a, 2 * b)["output0"], a - 2 * b)
    assert made == [{}] * 3
    with pytest.raises(armnn.LayerValidationException, match=r"\(2, 5\), \(3, 5\)"):
        model.run(ramp(2, 5), ramp(3, 5))
    assert model.run(ramp(2, 5), ramp(2, 5))["output0"].shape == (2, 5)


def test_a_rule_that_needs_a_plain_size_pins_it():
    def rows(net, x):
        net.scope.subject = "the rule"
        return net.add_many(layers.Splitter((1,) * x.shape[0], axis=0), x)

    model = load_open("CpuRef", rows, OPEN)
    with programs_made() as made:
        assert [len(model.run(ramp(*shape))) for shape in [(2, 3), (2, 9), (4, 3)]] == [2, 2, 4]
    assert made == [{"input0[0]": "the rule"}] * 2


def test_limits_apply_to_each_call(backend):
    data = model_of([node("Relu", "x", "y")], [declared("x", ["n", 4])], "y").SerializeToString()
    model = load_on(backend, data, limits=armnn.Limits(max_tensor_bytes=160))
    model.run(ramp(10, 4))
    with pytest.raises(armnn.GraphValidationException, match="176, over the limit of 160"):
        model.run(ramp(11, 4))
    assert model.run(ramp(3, 4))["y"].shape == (3, 4)


def test_a_backend_with_one_method_can_claim_a_stand_in_of_open_size(register):
    class Support(ILayerSupport):
        def is_layer_supported(self, layer):
            return layer.type == "StandIn" and type(layer.output.shape[0]) is int

    class Backend(FunctionBackend):
        def get_layer_support(self):
            return Support()

    register(Backend("Custom", {"StandIn": lambda layer, x: x + 1}))
    proto = model_of([node("example.Next", "x", "y")], [declared("x", ["n"])], "y")
    proto.opset_import.add(domain="example", version=1)
    proto.graph.output[0].CopyFrom(declared("y", ["n"]))
    model = armnn.load(proto.SerializeToString(), backends=["Custom", "CpuRef"])
    assert [model.run(ramp(n))["y"].tolist() for n in (1, 3)] == [[1], [1, 2, 3]]
    with pytest.raises(armnn.InvalidArgumentException, match=r"example\.Next"):
        armnn.load(proto.SerializeToString(), backends=["CpuAcc", "CpuRef"])


def test_a_backend_from_code_is_for_api_1_0_unless_it_says_otherwise():
    registry = armnn.BackendRegistry.instance()
    registry.register("Old", lambda: FunctionBackend("Old", {}))
    registry.register("New", lambda: FunctionBackend("New", {}), version=(1, 1))
    try:
        reports = armnn.Runtime(armnn.CreationOptions(backends=["Old", "New"])).backend_reports
        assert [str(report.version) for report in reports[:2]] == ["1.0", "1.1"]
        with pytest.raises(armnn.InvalidArgumentException, match=r"1\.9"):
            registry.register("Future", object, version=(1, 9))
    finally:
        registry.deregister("Old")
        registry.deregister("New")


def test_an_id_equals_its_member_of_compute():
    id, member = armnn.BackendId("CpuRef"), armnn.Compute.CpuRef
    assert id == member and member == id and id != armnn.Compute.CpuAcc
    assert {id: 1}[member] == {member: 1}[id] == 1
