"""The arena and the pinned memory: they fit the device, follow the sizes, and come back."""

from dataclasses import replace
from itertools import pairwise
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import armnn_core as armnn
from armnn_cl.compiler.lowering import plan_of
from armnn_cl.compiler.products import convolution
from armnn_cl.compiler.products.dense import Staged
from armnn_cl.compiler.products.winograd import Winograd
from armnn_cl.runtime.device import Device
from armnn_cl.runtime.reserves import Reserve
from armnn_cl.runtime.workload import DeviceWorkload
from armnn_core import TensorInfo, layers
from armnn_core.backend import Subgraph
from tests.cl.runtimes import runtime_as
from tests.cl.test_open_sizes import assert_same, normal
from tests.support import open_sizes

MB = 1 << 20


class Blocks:
    """The device memory that exists, on a device that has `total` bytes of it."""

    def __init__(self, monkeypatch):
        self.watched, self.total = [], np.inf
        buffer = Device.buffer

        def counted(device, flags, size, purpose):
            if self.held + size > self.total:
                raise armnn.RuntimeException("out of device memory")
            memory = buffer(device, flags, size, purpose)
            self.watched.append(cl.Buffer.from_int_ptr(memory.int_ptr, retain=True))
            return memory

        monkeypatch.setattr(Device, "buffer", counted)

    @property
    def held(self):
        self.watched = [x for x in self.watched if x.reference_count > 1]
        return sum(x.size for x in self.watched)


@pytest.fixture
def blocks(monkeypatch):
    runtime_as("discrete")
    return Blocks(monkeypatch)


def ends_of(outputs=1):
    """A model that needs little memory beyond its input's, or that gives it back several times."""

    def draw(net, x):
        if outputs == 1:
            return net.add(layers.Reduce("max", (1,)), x)
        return [net.add(layers.Reshape((-1, 2**number)), x) for number in range(outputs)]

    with mock.patch.object(open_sizes, "runtime_with", lambda _: runtime_as("discrete")):
        return open_sizes.load_open("GpuAcc", draw, TensorInfo((None, 256)))


def run(model, megabytes):
    x = np.arange(int(megabytes * 1024) * 256, dtype=np.float32).reshape(-1, 256)
    for y in model.run(x).values():
        assert np.array_equal(y.ravel(), x.ravel() if y.size == x.size else x[:, -1])


@pytest.mark.parametrize("outputs", [1, 3])
def test_what_fits_the_largest_allocation_runs(monkeypatch, outputs):
    """Doubling would pass the limit, and so would three outputs in one block of pinned memory."""
    model = ends_of(outputs)
    monkeypatch.setattr(cl.Device, "max_mem_alloc_size", 10 * MB)
    for megabytes in 0.7, 5.2, 5.5, 9, 1:
        run(model, megabytes)


def test_the_old_blocks_go_before_larger_ones_are_made(blocks):
    model, blocks.total = ends_of(), 25 * MB
    for megabytes in 17, 20, 24:
        run(model, megabytes)


@pytest.mark.parametrize(
    "variant",
    [Staged((32, 32), (4, 4), splits=3), Winograd(Staged((32, 32), (4, 4)))],
    ids=["split", "winograd"],
)
def test_scratch_memory_is_left_out_where_it_would_not_fit(monkeypatch, variant):
    def draw(net, x):
        return net.add(layers.Convolution2d(padding=((2, 1), (1, 1))), x, normal(12, 3, 3, 32) / 9)

    context = runtime_as("native").device_spec.get_backend("GpuAcc").context
    monkeypatch.setitem(vars(context), "traits", replace(context.traits, largest_allocation=MB))
    monkeypatch.setattr(cl.Device, "max_mem_alloc_size", MB)
    monkeypatch.setattr(convolution, "dense_variants", lambda *_: [variant])
    info = TensorInfo((None, None, None, 32))
    models = [open_sizes.load_open(backend, draw, info) for backend in ("GpuAcc", "CpuRef")]
    for side in 8, 70, 9:
        assert_same(*models, [normal(1, side, side, 32)])


def test_memory_comes_back_when_the_sizes_are_small_again_and_at_close(blocks):
    model = ends_of()
    run(model, 0.1)
    before = blocks.held
    run(model, 20)
    assert blocks.held > before + 35 * MB
    for _ in range(8):
        run(model, 0.1)
    assert blocks.held <= 1.2 * before
    model.close()
    assert blocks.held == 0


def test_an_idle_workload_gives_its_memory_back_and_runs_again(blocks):
    net, x = armnn.Network(), np.float32([[1, -2], [3, 4]])
    y = net.add(layers.FullyConnected(), net.input("x", x.shape), x)
    subgraph = Subgraph(tuple(net.layers), tuple(net.inputs.values()), (y,))
    context = runtime_as("discrete").device_spec.get_backend("GpuAcc").context
    loaded = plan_of(subgraph, context.device, context.traits)
    workload, weights = DeviceWorkload(loaded, subgraph), sum(x.size for x in loaded.weights)
    for _ in range(2):
        workload.resize({})
        workload.run([x], [result := np.zeros_like(x)])
        assert np.array_equal(result, x @ x.T)
        workload.release_memory()
        assert blocks.held == weights


def allocations(needs, *, has_headroom=False):
    made = []
    reserve = Reserve(lambda size: made.append(size) or size, has_headroom=has_headroom)
    for need in needs:
        if not reserve.suits(need):
            reserve.replace(need)
        assert reserve.block >= need
    return made


def test_a_growing_need_doubles_the_block():
    made = allocations(range(1000, 200_000, 1000))
    assert all(later == 2 * earlier for earlier, later in pairwise(made))
    assert allocations(range(1000, 16_001, 1000), has_headroom=True) == [16_000]
    assert len(allocations(range(100 * MB, 2100 * MB, MB))) < 25


@pytest.mark.parametrize("period", [2, 8, 9, 30, 100])
def test_sizes_that_alternate_settle(period):
    needs = [100 * MB, *[MB] * (period - 1)]
    assert len(allocations(needs * 50)) == len(allocations(needs * 5))


def test_a_rare_large_run_is_always_followed_by_a_cut():
    assert allocations([100 * MB, *[MB] * 200] * 20) == [100 * MB, MB] * 20
