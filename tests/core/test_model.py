import pickle

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.models import ROOT
from tests.support.plugins import Partial, accumulator, chain, small_cnn

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_state_is_kept_until_it_is_reset(backend):
    model = load_on(backend, accumulator())
    model.run([1, 2])["total"][:] = 99
    assert model.run([1, 2])["total"].tolist() == [2, 4]
    assert pickle.loads(pickle.dumps(model)).run([1, 2])["total"].tolist() == [1, 2]
    assert model.profile([1, 2]).outputs["total"].tolist() == [3, 6]
    model.reset_state()
    assert model.run([1, 2])["total"].tolist() == [1, 2]


def test_outputs_are_fresh_even_if_they_are_inputs_constants_or_repeats(backend):
    network = chain(layers.Negate())
    network.output("again", network.outputs["y"])
    network.output("input", network.inputs["x"])
    network.output("constant", network.constant(X))
    outputs = load_on(backend, network).run(X)
    assert list(outputs) == ["y", "again", "input", "constant"]
    for array, expected in zip(outputs.values(), (-X, -X, X, X)):
        assert array.tolist() == expected.tolist()
        assert array.flags.owndata


def test_open_dimensions_are_bound_by_each_run():
    model = load_on("CpuRef", DIGITS)
    assert model.inputs["image"].shape == (None, 1, 8, 8)
    assert model.placement[-1].type == "Softmax"
    for batch in [*range(20), 1]:
        assert model.run(np.zeros((batch, 1, 8, 8), "f"))["probabilities"].shape == (batch, 10)


def test_input_shapes_fix_open_dimensions():
    shapes = {"image": (3, 1, 8, 8)}
    assert load_on("CpuRef", DIGITS, input_shapes=shapes).outputs["probabilities"].shape == (3, 10)
    assert armnn.parse(DIGITS.read_bytes(), input_shapes=shapes).inputs["image"].shape == (
        3,
        1,
        8,
        8,
    )
    with pytest.raises(armnn.InvalidArgumentException, match="input_shapes"):
        armnn.parse(DIGITS)
    with pytest.raises(armnn.InvalidArgumentException, match='no input "picture"'):
        armnn.parse(DIGITS, input_shapes={"picture": (1,)})


def test_a_closed_model_says_so():
    with load_on("CpuRef", chain(layers.Negate())) as model:
        model.run(X)
    model.close()
    with pytest.raises(armnn.RuntimeException, match="closed"):
        model.run(X)


def test_the_profile_names_every_layer_and_its_backend(backend):
    network, image = small_cnn()
    model = load_on(backend, network)
    profile = model.profile(image)
    transfers = {"upload", "download"} if backend == "GpuAcc" else set()
    assert {x for event in profile.events for x in event.names} == {
        "convolution",
        "relu",
        *transfers,
    }
    assert {event.backend for event in profile.events} == {backend}
    assert all(0 <= event.duration <= profile.duration for event in profile.events)
    assert (profile.outputs["features"] == model.run(image)["features"]).all()


def test_debug_shows_every_intermediate_tensor(backend):
    network, image = small_cnn()
    seen = {}
    outputs = load_on(backend, network, debug=seen.__setitem__).run(image)
    assert list(seen) == ["convolution", "relu"]
    assert seen["convolution"].min() < 0
    assert (seen["relu"] == outputs["features"]).all()


def test_fp16_runs_between_conversions():
    network, image = small_cnn()
    half = load_on("CpuRef", network, precision="fp16")
    types = [place.type for place in half.placement]
    assert types == ["ConvertFp32ToFp16", "Convolution2d", "Activation", "ConvertFp16ToFp32"]
    found, expected = (m.run(image)["features"] for m in (half, load_on("CpuRef", network)))
    assert found.dtype == np.float32
    assert 0 < np.linalg.norm(found - expected) < 2e-3 * np.linalg.norm(expected)


def test_fp16_leaves_what_a_backend_or_a_constant_cannot_bear(register):
    register(Partial("Toy", "Negate"))
    network = chain(layers.Negate())
    network.output("large", network.add(layers.Multiplication(), network.outputs["y"], 1e6))
    model = armnn.load(network, backends=["Toy", "CpuRef"], precision="fp16")
    assert [place.type for place in model.placement] == ["Negate", "Multiplication"]
