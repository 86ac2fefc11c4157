"""One program serves every size: random graphs, and the jobs of real models."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from tests.onnx.open_graphs import CHANNELS, STEPS, OpenGraph
from tests.support.backends import BACKENDS, load_on
from tests.support.models import model_path
from tests.support.onnx_models import declared, distance, model_of, node, onnx_runtime, random
from tests.support.open_sizes import programs_made

SIZES = st.sampled_from([1, 2, 3, 5, 7, 8, 13, 16, 0])
CALLS = st.lists(st.tuples(st.sampled_from([1, 2, 3, 0]), SIZES, SIZES), min_size=3, max_size=5)
GROWING_AND_SHRINKING = [(2, 9, 10), (1, 11, 17), (3, 19, 23), (2, 12, 14), (1, 6, 5), (2, 5, 7)]


def assert_close(results, expected):
    for actual, wanted in zip(results.values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, strict=True)


def feeds_of(batch, height, width, lies=False):
    """Both inputs name their axes alike, which is a lie if `z` has another width."""
    return {
        "x": random(batch, CHANNELS, height, width),
        "z": random(batch, CHANNELS, height, 2 * width + 1 if lies else width, seed=1),
    }


def check_calls(backend, graph, calls):
    """The programs that it took."""
    oracle = onnx_runtime(graph.model)
    with programs_made() as programs, load_on(backend, graph.model) as model:
        for call in calls:
            feeds = feeds_of(*call)
            if 0 in call[:3] and not graph.takes_empty(*call[:3]):
                try:  # ONNX Runtime is no oracle here, but nothing may break.
                    model.run(feeds)
                except armnn.ArmnnException as error:
                    assert not isinstance(error, armnn.RuntimeException)
            else:
                assert_close(model.run(feeds), oracle(feeds))
    return programs


@pytest.mark.parametrize("step", STEPS)
def test_each_step_makes_one_program(step):
    for variant in range(4):
        graph = OpenGraph([(step, variant)])
        assert check_calls("CpuRef", graph, GROWING_AND_SHRINKING) == [{}]


def check_random_graph(backend, steps, calls, liar):
    calls = [(*call, index == liar) for index, call in enumerate(calls + GROWING_AND_SHRINKING[:3])]
    programs = check_calls(backend, OpenGraph(steps), calls)
    # A call with an empty axis, or with an axis of 1 that broadcasts, may need one of its own.
    unusual = sum(call[3] or min(call[:3]) == 0 or min(call[1:3]) == 1 for call in calls)
    assert len(programs) <= 1 + unusual
    assert not any(programs) or any(0 in call[:3] for call in calls)


# Each new graph compiles kernels, and those for OpenCL take longest.
@pytest.mark.parametrize(
    ("backend", "examples"),
    [
        ("CpuRef", 40),
        ("CpuAcc", 10),
        ("GpuAcc", 3),
        *(pytest.param(x, 100, marks=pytest.mark.slow) for x in BACKENDS),
    ],
)
def test_random_graphs_over_series_of_shapes(backend, examples):
    step = st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 3))

    @settings(max_examples=examples)
    @given(st.lists(step, min_size=2, max_size=6), CALLS, st.integers(0, 7))
    def check(steps, calls, liar):
        check_random_graph(backend, steps, calls, liar)

    check()


@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Round", "Identity"])
def test_float_arithmetic_on_sizes_is_exact(rounding):
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "real", to=1),
        node("Mul", "real,factor", "scaled"),
        node("Sqrt", "real", "root"),
        node("Div", "scaled,root", "ratio"),
        node("Concat", "scaled,ratio", "both", axis=0),
        node(rounding, "both", "rounded"),
        node("Cast", "rounded", "sizes", to=7),
        node("ConstantOfShape", "sizes", "y"),
    ]
    file = model_of(nodes, [declared("x", ["n"])], constants={"factor": np.float32(0.7)})
    oracle = onnx_runtime(file)
    with programs_made() as programs, load_on("CpuRef", file.SerializeToString()) as model:
        for feeds in ({"x": random(size)} for size in range(1, 120)):
            assert_close(model.run(feeds), oracle(feeds))
        assert [place.type for place in model.placement] == ["BroadcastTo"]
    assert programs == [{}]


def check_job(name, calls, tolerance=1e-4, **options):
    oracle = onnx_runtime(model_path(name), optimized=True)
    with programs_made() as programs, load_on("CpuRef", model_path(name), **options) as model:
        for feeds in calls:
            for actual, expected in zip(model.run(feeds).values(), oracle(feeds), strict=True):
                assert distance(actual, expected) <= tolerance
    assert programs == [{}]


def test_text_lines_of_any_width():
    shapes = (1, 3, 48, 16), (2, 3, 48, 27), (1, 3, 48, 9)
    check_job("ppocr_v4_rec_float.onnx", [{"x": random(*shape)} for shape in shapes])


def test_clips_of_any_length():
    state = {"h": random(1, 1, 128), "c": random(1, 1, 128, seed=1)}
    calls = [{"input": random(frames, 576), **state} for frames in (3, 1, 7)]
    check_job("today/silero_vad_sequence.onnx", calls)


@pytest.mark.parametrize(("name", "tolerance"), [("model", 1e-4), ("model_int8", 0.05)])
def test_a_prompt_and_its_decoding(name, tolerance):
    def feeds(batch, past, new):
        positions = np.tile(np.arange(past, past + new), (batch, 1))
        caches = [f"past_key_values.{i}.{part}" for i in range(2) for part in ("key", "value")]
        return {
            "input_ids": positions + 7,
            "attention_mask": np.ones((batch, past + new), np.int64),
            "position_ids": positions,
            **{cache: random(batch, 2, past, 16) for cache in caches},
        }

    calls = [feeds(1, 0, 5), feeds(1, 5, 1), feeds(1, 6, 1), feeds(2, 3, 2), feeds(1, 0, 1)]
    check_job(f"today/tiny_llama/optimum/{name}.onnx", calls, tolerance)


def test_a_fixed_model_may_be_opened():
    """Up to its last convolution: the reshapes after that spell out one size."""
    path = model_path("super_resolution_float.onnx")
    options = {"input_shapes": {"input": (None, 1, None, None)}, "outputs": "15"}
    with programs_made() as programs, load_on("CpuRef", path, **options) as model:
        images = [random(*shape) for shape in [(1, 1, 5, 7), (2, 1, 3, 1), (1, 1, 9, 4)]]
        results = [model.run(image)["15"] for image in images]
    assert programs == [{}]
    for image, result in zip(images, results):
        fixed = load_on("CpuRef", path, input_shapes={"input": image.shape}, outputs="15")
        np.testing.assert_array_equal(result, fixed.run(image)["15"])
