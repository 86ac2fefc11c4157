"""A plugin that is named gets the operators that it claims, and the parts of composites."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core.backend import FunctionBackend
from armnn_ref import BackendFactory
from tests.support.litert import Operator, computed, constant, fed, options, write_model
from tests.support.onnx_models import declared, model_of, node, random

BACKENDS = ["Old", "CpuRef"]
PLAIN = "Addition BatchMatMul Division FullyConnected Mean Multiplication Softmax Sqrt Square"


@pytest.fixture(params=["load", "optimize"])
def placed(request):
    """A function from a file to its layers, each with its backend."""

    def place(data):
        if request.param == "load":
            with armnn.load(data, backends=BACKENDS) as model:
                return [(place.layer, place.backend) for place in model.placement]
        network = armnn.optimize(armnn.parse(data), BACKENDS, armnn.Runtime().device_spec)
        return [(place.layer, place.backend) for place in network.placement]

    return place


def register_plain(register):
    functions = BackendFactory().functions
    register(FunctionBackend("Old", {name: functions[name] for name in PLAIN.split()}))


def register_claiming(register):
    def stand_in(layer, x, *others):
        return tuple(np.full(y.shape, index, y.dtype) for index, y in enumerate(layer.outputs))

    register(FunctionBackend("Old", {"StandIn": stand_in}))


def test_dynamic_range_weights_are_floats(register, placed):
    weights = constant(random(4, 8, dtype=np.int8), None, 0.5)
    inputs = [fed(random(2, 8)), weights, None]
    data, _ = write_model(
        Operator("FULLY_CONNECTED", inputs, [computed()], options("FullyConnected"))
    )
    register_plain(register)
    ((layer, backend),) = placed(data)
    assert (layer.type, backend) == ("FullyConnected", "Old")
    np.testing.assert_array_equal(layer.inputs[1].data, weights.data * np.float32(0.5), strict=True)


def skip_normalization(batch=2, gamma=4):
    nodes = [
        node("Neg", "x", "skip"),
        node("com.microsoft.SkipLayerNormalization", "x,skip,gamma", "a,,,b", epsilon=0.5),
        node("Sub", "a,b", "y"),
    ]
    model = model_of(nodes, [declared("x", [batch, 3, 4])], "y", {"gamma": random(gamma)})
    model.graph.value_info.extend(declared(name, [batch, 3, 4]) for name in "ab")
    return model.SerializeToString()


@pytest.mark.parametrize("gamma", [4, 5], ids=["with a rule", "in a form that the rule refuses"])
def test_microsoft_operators_are_stand_ins(register, placed, gamma):
    register_claiming(register)
    _, (layer, backend), _ = placed(skip_normalization(gamma=gamma))
    assert (layer.descriptor.operator, backend) == ("com.microsoft.SkipLayerNormalization", "Old")
    assert (layer.descriptor.attributes, len(layer.inputs)) == ({"epsilon": 0.5}, 3)


def test_a_claimed_operator_gives_the_results_at_any_size(register):
    register_claiming(register)
    with armnn.load(skip_normalization("n"), backends=BACKENDS) as model:
        for batch in 1, 5:
            assert model.run(random(batch, 3, 4))["y"].tolist() == [[[-1] * 4] * 3] * batch


def test_unclaimed_operators_follow_their_rule(register, placed):
    register_plain(register)
    assert "StandIn" not in [layer.type for layer, _ in placed(skip_normalization())]
    with pytest.raises(armnn.LayerValidationException, match=r"\(5,\)"):
        placed(skip_normalization(gamma=5))
