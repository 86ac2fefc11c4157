"""A backend with memory of its own: what stays there, and what is not worth sending."""

import time

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import TensorInfo, layers
from armnn_core.backend import Rates, Split, Workload
from tests.support.open_sizes import DrawnSource, programs_made
from tests.support.plugins import Partial, accumulator, chain


class Held:
    def __init__(self, shape, dtype):
        self.values, self.shape, self.dtype, self.ndim = (
            np.zeros(shape, dtype),
            shape,
            dtype,
            len(shape),
        )

    def __array__(self, *_, **__):
        return self.values.copy()


class Device(Partial):
    """It notes, for each run, which of the inputs and outputs crossed to or from the host."""

    uses_host_memory, takes_open_sizes = False, True

    def __init__(self, seconds=0):
        super().__init__("Device", "Negate", "Abs", "Addition", priority=150)
        self.crossings, self.seconds = [], seconds

    def get_rates(self, options):
        return Rates(1e-4, 1e-5, 1e13, 1e13, transferred=1e13)

    def allocate(self, shape, dtype):
        return Held(shape, dtype)

    def choose(self, subgraph, graph):
        return Split(cuts=[x for x in subgraph.layers if x.type == "Abs"])

    def compile(self, subgraph, options):
        inner, backend = super().compile(subgraph, options), self

        class Outer(Workload):
            resize = staticmethod(inner.resize)

            def run(self, inputs, outputs):
                time.sleep(backend.seconds)
                backend.crossings.append([not isinstance(x, Held) for x in (*inputs, *outputs)])
                inner.run(*([getattr(x, "values", x) for x in side] for side in (inputs, outputs)))

        return Outer()


def homes(model):
    return {place.backend for place in model.placement}


def test_a_tensor_stays_between_its_subgraphs(register):
    device = register(Device(), (1, 1))
    model = armnn.load(chain(layers.Negate(), layers.Abs(), shape=(2,)), backends="Device")
    assert [model.run([x, -3])["y"].tolist() for x in (1, 2)] == [[1, 3], [2, 3]]
    assert device.crossings == [[True, False], [False, True]] * 2


def test_state_stays_between_runs(register):
    def draw(network, x, total):
        return network.add(layers.Negate(), x), network.add(layers.Addition(), x, total)

    source = DrawnSource(draw, dict.fromkeys(("x", "total"), TensorInfo([2])))
    source.outputs = dict.fromkeys(("output0", "output1"), TensorInfo([2]))
    device = register(Device(), (1, 1))
    model = armnn.load(source, backends="Device", state={"total": "output1"})
    assert [model.run([1, 2])["output0"].tolist() for _ in range(3)] == [[-1, -2]] * 3
    assert device.crossings == [[True, True, True, False], *[[True, False, True, False]] * 2]


def test_state_that_is_an_output_too_comes_to_the_host(register):
    register(Device(), (1, 1))
    model = armnn.load(accumulator(), backends="Device")
    assert [model.run([1, 2])["total"].tolist() for _ in range(3)] == [[1, 2], [2, 4], [3, 6]]


def negation():
    return DrawnSource(lambda net, x: net.add(layers.Negate(), x), {"x": TensorInfo([None])})


def test_by_default_a_device_gets_only_what_is_worth_it(register):
    register(Device(), (1, 1))
    model = armnn.load(negation(), threads=1)
    with programs_made() as made:
        for size, home in (10, "CpuAcc"), (2**22, "Device"), (900, "CpuAcc"), (2**23, "Device"):
            assert model.run(np.ones(size, "f"))["output0"][-1] == -1
            assert homes(model) == {home}
    assert made == [{}, {}]
    model.run([1])
    assert "cost more than it saves" in model.placement[0].declined["Device"]
    assert homes(armnn.load(negation(), backends=["Device", "CpuAcc"])) == {"Device"}


def test_a_measured_placement_overrules_the_order(register):
    register(Device(seconds=0.05), (1, 1))
    model = armnn.load(negation(), backends=["Device", "CpuAcc"], placement="measured")
    assert model.run([1, 2])["output0"].tolist() == [-1, -2]
    assert homes(model) == {"CpuAcc"}
    with pytest.raises(armnn.InvalidArgumentException, match="measured"):
        armnn.load(negation(), placement="fastest")
