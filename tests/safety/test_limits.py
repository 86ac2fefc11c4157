import sys
import tracemalloc

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.models import model_path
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
            load_on("CpuRef", model, input_shapes={"input": (5000, 1, 224, 224)})
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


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
