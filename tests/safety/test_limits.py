import sys
import tracemalloc

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.models import model_path
from tests.support.onnx_models import declared, model_of, node, onnx_runtime, random
from tests.support.plugins import chain


@pytest.mark.parametrize("limit", ["max_tensor_bytes", "max_rank", "max_layers"])
@pytest.mark.parametrize("name", ["micro_speech_int8.tflite", "mnist_cnn_float.onnx"])
def test_each_limit_is_adjustable_and_named(name, limit):
    with pytest.raises(armnn.GraphValidationException, match=f"over the limit of 2.*{limit}"):
        load_on("CpuRef", model_path(name), limits=armnn.Limits(**{limit: 2}))


def test_a_huge_tensor_is_refused_before_it_is_allocated():
    model = model_path("super_resolution_float.onnx")
    load_on("CpuRef", model)
    tracemalloc.start()
    try:
        with pytest.raises(armnn.GraphValidationException, match="max_tensor_bytes"):
            load_on("CpuRef", model, input_shapes={"input": (5_000_000, 1, 224, 224)})
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["mlperf_ad_float.tflite", "today/tiny_llama/optimum/model.onnx"])
def test_weights_that_the_file_holds_have_no_limit(name, backend):
    limits = armnn.Limits(max_tensor_bytes=10_000)
    with load_on(backend, model_path(name), limits=limits) as model:
        operands = (x for place in model.placement for x in place.layer.inputs)
        assert max(x.info.nbytes for x in operands if x.is_constant) > limits.max_tensor_bytes


def test_a_variable_sets_a_limit_also_for_a_stored_model(monkeypatch):
    path = model_path("micro_speech_int8.tflite")
    load_on("CpuRef", path).close()
    monkeypatch.setenv("ARMNN_MAX_LAYERS", "2")
    with pytest.raises(armnn.GraphValidationException, match=r"limit of 2; .* ARMNN_MAX_LAYERS"):
        load_on("CpuRef", path)
    monkeypatch.setenv("ARMNN_MAX_LAYERS", "many")
    with pytest.raises(armnn.InvalidArgumentException, match="ARMNN_MAX_LAYERS"):
        load_on("CpuRef", path)


def assert_needs_no_more_than(nbytes, backend, model, *feeds):
    """No tensor is larger, and the results are ONNX Runtime's."""
    limits, oracle = armnn.Limits(max_tensor_bytes=nbytes), onnx_runtime(model)
    with load_on(backend, model.SerializeToString(), limits=limits) as loaded:
        for feed in feeds:
            np.testing.assert_array_equal(loaded.run(feed)["y"], oracle(feed)[0], strict=True)


@pytest.mark.parametrize("shape", [(1, 1, 1100, 1100), (1, 1, "h", "w")])
def test_non_zero_takes_room_only_for_what_it_finds(backend, shape):
    model = model_of([node("NonZero", "x", "y")], [declared("x", shape, bool)], "y")
    masks = np.zeros((3, 1, 1, 1100, 1100), bool)
    masks[1, 0, 0, 7, 1099] = masks[2, 0, 0, ::3, ::50] = True
    assert_needs_no_more_than(masks[0].nbytes, backend, model, *({"x": x} for x in masks))


@pytest.mark.parametrize("usual_rows", [2**16, 5], ids=["enough room", "a second run"])
def test_suppression_takes_room_only_for_what_it_finds(backend, usual_rows, monkeypatch):
    monkeypatch.setattr("armnn_core.compiler.parsing.folding._USUAL_ROWS", usual_rows)
    generator = np.random.default_rng(0)
    feeds = {"boxes": random(1, 20_000, 4), "scores": generator.random((1, 80, 20_000), "f")}
    constants = {"most": [2**40], "overlap": np.float32([0.5]), "least": np.float32([0.9995])}
    suppression = node("NonMaxSuppression", "boxes,scores,most,overlap,least", "y")
    model, none = model_of([suppression], feeds, "y", constants), feeds["scores"] * 0
    assert_needs_no_more_than(none.nbytes, backend, model, feeds, feeds | {"scores": none})


def test_an_empty_tensor_cannot_hide_huge_axes():
    with pytest.raises(armnn.GraphValidationException, match="max_tensor_bytes"):
        armnn.Network().input("x", (0, 2**40))


def test_pooling_takes_no_step_for_each_cell_of_padding():
    pooling = layers.Pooling2d("average", (2, 1), padding=((10**7, 0), (0, 0)))
    model = load_on("CpuRef", chain(pooling, shape=(1, 2, 1, 1)))
    assert model.run([[[[2]], [[4]]]])["y"].ravel()[-3:].tolist() == [0, 2, 3]


def test_a_network_deeper_than_the_stack_runs(backend):
    rounds = sys.getrecursionlimit() + 1
    network = chain(*[layers.Negate(), layers.Permute((1, 0))] * rounds, shape=(2, 2))
    x = np.array([[1, 2], [3, 4]], np.float32)
    assert (
        load_on(backend, network, alone=True).run(x)["y"].tolist()
        == (-x.T if rounds % 2 else x).tolist()
    )
