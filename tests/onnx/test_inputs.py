"""Inputs that have no rank, and inputs that have a default."""

import pickle

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import declared, model_of, node, onnx_runtime, random, serialized

UNRANKED = serialized(model_of([node("Softmax", "x", "y")], [declared("x", None)]))


def with_default(shape):
    nodes = [node("Neg", "w", "n"), node("Mul", "x,n", "y")]
    inputs = [declared("w", shape), declared("x", ["rows", 3])]
    return serialized(model_of(nodes, inputs, "y", {"w": random(1, 3)}))


def test_an_input_without_a_rank_takes_any_shape(backend):
    model, oracle = load_on(backend, UNRANKED), onnx_runtime(UNRANKED)
    for shape in (2, 3), (5,), (2, 3, 4), (4, 3), (1,):
        x = random(*shape)
        np.testing.assert_allclose(model.run(x)["y"], oracle({"x": x})[0], rtol=1e-5, strict=True)


def test_input_shapes_gives_the_rank(backend):
    model = load_on(backend, UNRANKED, input_shapes={"x": (None, 3)})
    assert model.inputs["x"].shape == (None, 3)
    np.testing.assert_allclose(model.run(np.zeros((2, 3)))["y"], np.full((2, 3), 1 / 3), rtol=1e-6)
    with pytest.raises(armnn.InvalidArgumentException, match="has shape"):
        model.run(random(3))
    assert armnn.parse(UNRANKED, input_shapes={"x": (2, 3)}).outputs["y"].shape == (2, 3)


@pytest.mark.parametrize("shape", [(1, 3), ("rows", 3), None])
def test_an_input_with_a_default_may_be_given_by_name(backend, shape):
    data = with_default(shape)
    model, oracle = load_on(backend, data), onnx_runtime(data)
    assert list(model.inputs) == ["x"]
    plain = {"x": random(2, 3)}
    given = [{"w": random(1, 3, seed=seed), **plain} for seed in (1, 2)]
    for loaded in model, pickle.loads(pickle.dumps(model)):
        for feeds in plain, *given, plain:
            np.testing.assert_array_equal(loaded.run(feeds)["y"], oracle(feeds)[0])
        np.testing.assert_array_equal(loaded.run(plain["x"])["y"], oracle(plain)[0])


def test_a_default_stays_folded_unless_it_is_given(backend):
    model = load_on(backend, with_default((1, 3)))
    for feeds, count in ({}, 1), ({"w": random(1, 3)}, 2), ({}, 1):
        model.run({"x": random(2, 3), **feeds})
        assert len(model.placement) == count
    with pytest.raises(armnn.InvalidArgumentException, match='input "w" has shape'):
        model.run({"x": random(2, 3), "w": random(3)})
