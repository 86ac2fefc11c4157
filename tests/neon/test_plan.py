"""How a plan treats the caller's arrays."""

import tracemalloc

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.kernel import kernel
from armnn_neon.runtime.workload import NativeWorkload
from tests.neon.guards import before_a_guard_page

INT32 = np.dtype(np.int32)


@kernel
def double_three(task, source, target):
    wide = source.load(16)
    target.store((wide + wide.shuffle(range(15, -1, -1)) * 0 + wide)[:3])


def doubled(plan, source):
    target = Buffer.empty(INT32, 3)
    plan.add(double_three, 1, 1, source=source, target=target)
    return target


def test_a_kernel_that_reads_ahead_never_gets_the_callers_arrays():
    plan = Plan(threads=1)
    twice = doubled(plan, plan.input(INT32, 3))
    schedule = plan.finish([(twice, 12), (doubled(plan, twice), 12)])
    x, *results = (before_a_guard_page(np.int32([1, 2, 3])) for _ in range(3))
    NativeWorkload(schedule, None).run([x], results)
    assert [result.tolist() for result in results] == [[2, 4, 6], [4, 8, 12]]


def test_outputs_may_be_inputs_constants_parts_and_repeats():
    plan = Plan(threads=1)
    x = plan.input(INT32, 3)
    twice = doubled(plan, x)
    outputs = [(x, 12), (Buffer.of(np.int32([7])), 4), (twice + 1, 8), (twice, 12), (twice, 12)]
    results = [np.empty(nbytes // 4, INT32) for _, nbytes in outputs]
    NativeWorkload(plan.finish(outputs), None).run([np.int32([1, 2, 3])], results)
    assert [x.tolist() for x in results] == [[1, 2, 3], [7], [4, 6], [2, 4, 6], [2, 4, 6]]


def test_a_missing_array_is_an_exception():
    plan = Plan(threads=1)
    run = NativeWorkload(plan.finish([(plan.input(INT32, 3), 12)]), None).run
    with pytest.raises(IndexError):
        run([np.int32([1, 2, 3])], [])


def convolution(dtype, layer, weights_shape):
    quantization = None if dtype == "float32" else armnn.Quantization(1)
    network = armnn.Network()
    x = network.input("x", (1, 13, 11, 23), dtype, quantization=quantization)
    weights = network.constant(np.ones(weights_shape, dtype), quantization=quantization)
    network.output("y", network.add(layer, x, weights))
    return armnn.load(network, backends=["CpuAcc"]), np.zeros(x.shape, dtype)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(
    ("layer", "weights_shape"),
    [
        (layers.Convolution2d(), (5, 1, 1, 23)),
        (layers.Convolution2d(padding=layers.SAME), (37, 3, 3, 23)),
        (layers.DepthwiseConvolution(padding=layers.SAME), (3, 3, 23)),
    ],
)
def test_products_read_nothing_beyond_their_input(dtype, layer, weights_shape):
    model, zeros = convolution(dtype, layer, weights_shape)
    assert not model.run(before_a_guard_page(zeros))["y"].any()


def test_a_run_allocates_only_its_outputs():
    model, zeros = convolution("float32", layers.Convolution2d(), (64, 3, 3, 23))
    model.run(zeros)
    tracemalloc.start()
    result = model.run(zeros)["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.nbytes + 2048
