"""GpuAcc with open sizes: one plan and one set of programs serve every shape and every session."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

import armnn_core as armnn
from armnn_cl.compiler.products import convolution, tuner
from armnn_cl.compiler.products.dense import Staged
from armnn_cl.compiler.products.winograd import Winograd
from armnn_cl.options import Options
from armnn_cl.runtime import driver
from armnn_cl.runtime.device import open_device
from armnn_core import Quantization, TensorInfo, layers
from armnn_core.backend import shared
from armnn_tools.conformance.cases import SMALL_CASES
from tests.cl.runtimes import runtime_as
from tests.cl.test_conformance import LEFT_TO_OTHERS, sample
from tests.support import open_sizes
from tests.support.open_sizes import check_with_open_sizes, load_open, programs_made

slow = pytest.mark.slow
DEVICES = ["native", pytest.param("discrete", marks=slow)]


@pytest.fixture
def device(request, monkeypatch):
    """GpuAcc chooses the kernels of this kind of device."""
    name, usual = getattr(request, "param", "native"), open_sizes.runtime_with
    monkeypatch.setattr(
        open_sizes, "runtime_with", lambda x: runtime_as(name) if x == "GpuAcc" else usual(x)
    )


@pytest.fixture
def calls_of(monkeypatch):
    """`calls_of(owner, name)` is a list that gets the arguments of each later call."""

    def watch(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *x: calls.append(x) or function(*x))
        return calls

    runtime_as("native")
    return watch


def _runs():
    quick = sample()
    for device in "native", "discrete":
        for case in SMALL_CASES:
            if not case.name.startswith(LEFT_TO_OTHERS):
                marks = [] if device == "native" and case in quick else slow
                yield pytest.param(device, case, id=f"{device}-{case}", marks=marks)


@pytest.mark.parametrize(("device", "case"), list(_runs()), indirect=["device"])
def test_case(device, case):
    check_with_open_sizes(case, "GpuAcc")


def normal(*shape):
    """The same numbers for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def image_network(net, x):
    x = net.add(
        layers.Convolution2d(strides=(2, 2), padding=layers.SAME), x, normal(8, 3, 3, 3), normal(8)
    )
    y = net.add(layers.DepthwiseConvolution(padding=layers.SAME), x, normal(3, 3, 8) / 3)
    y = net.add(layers.Convolution2d(), y, normal(8, 1, 1, 8) / 3)
    y = net.add(layers.Addition(), y, x)
    y = net.add(layers.Pooling2d("average", (3, 2), strides=(2, 1), padding=layers.SAME), y)
    larger = layers.ResizeBilinear((2 * y.shape[1] + 1, 3 * y.shape[2]), half_pixel_centers=True)
    return net.add(larger, y), net.add(layers.Mean((1, 2)), y)


def attention(net, queries, cache):
    keys = net.add(layers.Merger(axis=2), cache, queries)
    scores = net.add(layers.BatchMatMul(transpose_b=True), queries, keys)
    mixed = net.add(layers.BatchMatMul(), net.add(layers.Softmax(), scores), keys)
    return net.add(layers.Permute((0, 2, 1, 3)), mixed), keys


def recurrence(net, x, state):
    weights = normal(24, 5), normal(24, 6) / 3, normal(24)
    sequence, *_ = net.add_many(layers.Lstm(), x, state, state, *weights)
    weights = normal(18, 6), normal(18, 6) / 3, normal(18), normal(18)
    return net.add_many(layers.Gru(reverse=True), sequence, state, *weights)


IMAGE = TensorInfo((None, None, None, 3))
HEADS = TensorInfo((None, 2, None, 8))
# For each network: its inputs, and their shapes at each call.
JOBS = {
    image_network: (
        [IMAGE],
        [[(*x, 3)] for x in [(2, 9, 7), (1, 1, 1), (3, 31, 64), (0, 5, 5), (1, 2, 97), (2, 9, 7)]],
    ),
    attention: (
        [HEADS, HEADS],
        [
            [(batch, 2, new, 8), (batch, 2, old, 8)]
            for batch, new, old in [(2, 5, 3), (1, 7, 0), (1, 1, 7), (1, 1, 300), (3, 0, 4)]
        ],
    ),
    recurrence: (
        [TensorInfo((None, None, 5)), TensorInfo((None, 6))],
        [[(n, steps, 5), (n, 6)] for n, steps in [(2, 7), (1, 1), (3, 2500), (0, 3), (1, 2)]],
    ),
}


def assert_same(model, reference, arrays):
    for found, wanted in zip(*(x.run(*arrays).values() for x in (model, reference)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("draw", JOBS)
def test_new_sizes_need_no_program_and_no_kernel_object(device, draw, calls_of):
    infos, (first, *others) = JOBS[draw]
    reference, model = (load_open(backend, draw, *infos) for backend in ("CpuRef", "GpuAcc"))
    with programs_made() as made:
        assert_same(model, reference, [normal(*shape) for shape in first])
        asked = calls_of(open_device().programs, "get"), calls_of(driver.Kernel, "__init__")
        for shapes in others:
            assert_same(model, reference, [normal(*shape) for shape in shapes])
    assert made == [{}, {}]
    assert asked == ([], [])


@pytest.mark.parametrize("device", DEVICES, indirect=True)
def test_the_first_sizes_do_not_show_in_any_source(device, calls_of):
    sources = calls_of(open_device().programs, "get")
    for shape in (1, 4, 4, 3), (5, 301, 7, 3):
        load_open("GpuAcc", image_network, IMAGE).run(normal(*shape))
    assert sources[: len(sources) // 2] == sources[len(sources) // 2 :] != []


@pytest.mark.parametrize(
    "variant",
    [Staged((32, 32), (4, 4), splits=3), Winograd(Staged((32, 32), (4, 4)))],
    ids=["split", "winograd"],
)
def test_variants_with_scratch_memory(variant, monkeypatch):
    def draw(net, x):
        return net.add(layers.Convolution2d(padding=((2, 1), (1, 1))), x, normal(12, 3, 3, 32) / 9)

    monkeypatch.setattr(convolution, "dense_variants", lambda *_: [variant])
    info = TensorInfo((None, None, None, 32))
    reference, model = (load_open(backend, draw, info) for backend in ("CpuRef", "GpuAcc"))
    for shape in (1, 6, 5), (3, 17, 23), (0, 4, 4), (1, 1, 1), (2, 0, 3):
        assert_same(model, reference, [normal(*shape, 32)])


def test_quantized_products_with_open_depth_and_columns():
    def draw(net, left, right):
        return net.add(layers.BatchMatMul(), left, right, quantization=Quantization(0.5, 3))

    info = TensorInfo((2, None, None), np.uint8, Quantization(0.02, 130))
    reference, model = (load_open(backend, draw, info, info) for backend in ("CpuRef", "GpuAcc"))
    random = np.random.default_rng(0)
    for rows, depth, columns in (3, 5, 7), (1, 8, 12), (2, 0, 3), (5, 40_000, 1), (2, 3, 0):
        shapes = (2, rows, depth), (2, depth, columns)
        assert_same(model, reference, [random.integers(0, 256, x, np.uint8) for x in shapes])


def test_sessions_run_side_by_side_at_their_own_sizes(calls_of):
    reference, model = (load_open(x, attention, HEADS, HEADS) for x in ("CpuRef", "GpuAcc"))
    model.run(normal(1, 2, 3, 8), normal(1, 2, 2, 8))
    built = calls_of(open_device().programs, "get")

    def work(session, batch):
        for length in range(1, 40, 3):
            arrays = [normal(batch, 2, batch, 8), normal(batch, 2, length, 8)]
            assert_same(session, reference, arrays)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [model.session() for _ in range(3)], (1, 2, 5)))
    assert not built


def dense(net, x):
    return net.add(layers.FullyConnected(), x, normal(64, 64))


def test_only_changed_arguments_are_set(calls_of):
    model = load_open("GpuAcc", dense, TensorInfo((None, 64)))
    model.run(normal(9, 64))
    arguments = calls_of(driver.Kernel, "set_arg")
    for rows in 5, 5, 6:
        model.run(normal(rows, 64))
    assert [type(value) for *_, value in arguments] == [bytes, bytes]


def test_arguments_in_a_buffer_follow_the_sizes(monkeypatch):
    reference, model = (load_open(x, dense, TensorInfo((None, 64))) for x in ("CpuRef", "GpuAcc"))
    monkeypatch.setattr(cl.Device, "max_parameter_size", 64)
    for rows in 3, 70, 1:
        assert_same(model, reference, [normal(rows, 64)])


def test_a_later_program_does_not_read_the_weights():
    weights = armnn.Tensor("weights", TensorInfo((64, 64)), normal(64, 64))

    def draw(net, x):
        return net.add(layers.FullyConnected(), net.add(layers.Addition(), x, weights), weights)

    first, second = (load_open("GpuAcc", draw, TensorInfo((None, 64, 64))) for _ in range(2))
    (expected,) = first.run(normal(2, 64, 64)).values()
    memory, reads = weakref.ref(weights.data.base.base.array), []
    _packed = shared(weights.data.copy, weights, key="test", restore=lambda x: reads.append(1) or x)
    gc.collect()
    assert memory() is None
    np.testing.assert_array_equal(*second.run(normal(2, 64, 64)).values(), expected)
    assert not reads


def test_a_bad_index_names_the_size_of_this_call():
    def draw(net, x, indices):
        return net.add(layers.Gather(axis=0), x, indices)

    model = load_open("GpuAcc", draw, TensorInfo((None, 4)), TensorInfo((None,), np.int32))
    indices = np.int32([0, 6])
    np.testing.assert_array_equal(*model.run(normal(9, 4), indices).values(), normal(9, 4)[indices])
    with pytest.raises(armnn.InvalidArgumentException, match=r"an axis of size 5\b"):
        model.run(normal(5, 4), indices)


def test_a_call_that_kernels_cannot_index_raises_and_the_next_one_runs(monkeypatch):
    monkeypatch.setattr("armnn_cl.compiler.linking.MOST_ELEMENTS", 1000)
    reference, model = (load_open(x, dense, TensorInfo((None, 64))) for x in ("CpuRef", "GpuAcc"))
    with pytest.raises(armnn.RuntimeException, match="1,000 elements in a tensor, not 1,024"):
        model.run(normal(16, 64))
    assert_same(model, reference, [normal(15, 64)])


def test_a_recurrence_with_variable_weights_takes_any_length():
    def draw(net, *inputs):
        return net.add_many(layers.Gru(), *inputs)

    shapes = [(2, 6), (18, 5), (18, 6), (18,), (18,)]
    infos = [TensorInfo(shape) for shape in [(2, None, 5), *shapes]]
    reference, model = (load_open(backend, draw, *infos) for backend in ("CpuRef", "GpuAcc"))
    with programs_made() as made:
        for steps in 4, 1, 11:
            assert_same(model, reference, [normal(*x) / 2 for x in [(2, steps, 5), *shapes]])
    assert made == [{}, {}]


def test_the_tuner_times_typical_sizes(monkeypatch, tmp_path, calls_of):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    backend = runtime_as("native").device_spec.get_backend("GpuAcc")
    monkeypatch.setattr(backend, "context", replace(backend.context, options=Options(tune=True)))
    monkeypatch.setattr(tuner, "_MOST_VARIANTS", 1)
    timed, info = calls_of(tuner, "nanoseconds"), TensorInfo((None, 64))
    with programs_made() as made:
        for rows in 3, 70:
            models = [load_open(x, dense, info) for x in ("GpuAcc", "CpuRef")]
            assert_same(*models, [normal(rows, 64)])
    assert not any(made)
    assert len(timed) == 1
