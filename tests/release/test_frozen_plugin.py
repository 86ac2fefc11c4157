"""A plugin for backend API 1.0 runs real models, and sees only what that API promised."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import armnn_core as armnn
from tests.onnx.nested_graphs import feeds_of, file_of
from tests.support.litert import LiteRT
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import distance, onnx_runtime, random

OCR = "ppocr_v4_rec_float.onnx"


@contextmanager
def on_vendor(name, **settings):
    """The model, and the plugin's backend."""
    options = armnn.CreationOptions(
        backends=["Vendor", "CpuRef"],
        backend_options={"Vendor": settings},
        dynamic_backends_path=ROOT / "tests" / "frozen" / "vendor_backend.py",
    )
    with armnn.Runtime(options) as runtime:
        vendor = runtime.device_spec.get_backend("Vendor")
        with armnn.load(
            name if isinstance(name, bytes) else model_path(name), runtime=runtime
        ) as model:
            yield model, vendor
    assert vendor.broken_promises == []
    assert all(workload.closed for workload in vendor.workloads)


def types_on(backend, model):
    assert all(type(n) is int for x in model.placement for n in x.layer.output.shape)
    return {place.type for place in model.placement if place.backend == backend}


def assert_agrees(model, oracle, feeds):
    for actual, expected in zip(model.run(feeds).values(), oracle(feeds), strict=True):
        assert distance(actual, expected) <= 1e-4


def test_a_model_of_fixed_shape():
    name, image = "mlperf_resnet8_float.tflite", 128 + 40 * random(1, 32, 32, 3)
    with on_vendor(name) as (model, vendor):
        (scores,) = model.run(image).values()
        assert types_on("CpuRef", model) == {"Pooling2d"}
    assert [len(x.subgraph.layers) for x in vendor.workloads] == [19, 3]
    assert distance(scores, *LiteRT(model_path(name).read_bytes()).run(image)) <= 1e-4


def test_open_sizes_are_compiled_once_for_each_shape():
    oracle, compiled = onnx_runtime(model_path(OCR)), []
    with on_vendor(OCR) as (model, vendor):
        for shape in (1, 3, 48, 40), (2, 3, 48, 57), (1, 3, 48, 96), (1, 3, 48, 40):
            assert_agrees(model, oracle, {"x": random(*shape)})
            assert {"Convolution2d", "BatchMatMul", "Softmax"} <= types_on("Vendor", model)
            compiled.append(len(vendor.workloads))
    assert 0 < compiled[0] < compiled[1] < compiled[2] == compiled[3]


def test_another_answer_for_another_shape_gives_another_placement():
    oracle = onnx_runtime(model_path(OCR))
    with on_vendor(OCR, largest_tensor=50_000) as (model, _):
        for width, declined in (32, False), (96, True), (32, False):
            assert_agrees(model, oracle, {"x": random(1, 3, 48, width)})
            assert ("Softmax" in types_on("CpuRef", model)) == declined


def test_the_body_of_a_loop_arrives_as_a_subgraph():
    oracle = onnx_runtime(file := file_of("a loop that collects"))
    with on_vendor(file) as (model, vendor):
        for rows, count in (2, 3), (5, 0), (2, 7):
            assert_agrees(model, oracle, feeds_of(rows, count))
        assert "FullyConnected" in types_on("Vendor", model)
    types = [layer.type for x in vendor.workloads for layer in x.subgraph.layers]
    assert 1 <= types.count("FullyConnected") <= 2


def test_a_transformer_arrives_as_layers_of_that_api():
    name = "today/tiny_llama/optimum/model.onnx"
    oracle = onnx_runtime(model_path(name))
    with on_vendor(name) as (model, _):
        for past, new in (0, 5), (5, 1), (6, 1):
            positions = np.arange(past, past + new)[None]
            feeds = {
                "input_ids": positions + 7,
                "attention_mask": np.ones((1, past + new), np.int64),
                "position_ids": positions,
            }
            for cache in model.inputs.keys() - feeds.keys():
                _, heads, _, size = model.inputs[cache].shape
                feeds[cache] = random(1, heads, past, size)
            assert_agrees(model, oracle, feeds)
            assert {"FullyConnected", "BatchMatMul", "Softmax"} <= types_on("Vendor", model)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("mnist_cnn_float.onnx", [(1, 1, 28, 28)]), (OCR, [(1, 3, 48, 32), (1, 3, 48, 40)])],
)
def test_threads_reach_it_one_call_at_a_time(name, shapes):
    images = [random(*shapes[seed % len(shapes)], seed=seed) for seed in range(8)]
    oracle = onnx_runtime(model_path(name))
    with on_vendor(name) as (model, vendor), ThreadPoolExecutor(4) as threads:
        (key,) = model.inputs
        list(threads.map(lambda image: assert_agrees(model, oracle, {key: image}), images))
    assert vendor.workloads


def test_sessions_reach_it_one_call_at_a_time_too():
    name = "mnist_cnn_float.onnx"
    oracle = onnx_runtime(model_path(name))

    def work(seed):
        with model.session() as session:
            for _ in range(5):
                assert_agrees(session, oracle, {"Input3": random(1, 1, 28, 28, seed=seed)})

    with on_vendor(name) as (model, vendor), ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert vendor.workloads
