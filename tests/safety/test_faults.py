"""Backends that fail, and memory that must not grow."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import FunctionBackend
from tests.support.models import ROOT
from tests.support.plugins import Partial, chain

X = np.ones((2, 3), np.float32)


def start():
    return armnn.Runtime(armnn.CreationOptions(backends=["Toy", "CpuRef"]))


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: None])
def test_a_fault_in_compiling_names_the_backend_and_its_layers(register, fault):
    class Faulty(Partial):
        def compile(self, subgraph, options):
            return fault()

    register(Faulty("Toy", "Abs"))
    runtime = start()
    with pytest.raises(armnn.RuntimeException, match=r'backend Toy, asked to compile "layer1"'):
        armnn.load(chain(layers.Negate(), layers.Abs()), runtime=runtime)
    assert (armnn.load(chain(layers.Negate()), runtime=runtime).run(X)["y"] == -1).all()


@pytest.mark.parametrize("others", [(), (layers.Negate(), layers.Negate())])
def test_a_fault_in_running_names_them_and_the_model_goes_on(register, others):
    def fragile(layer, x):
        if x.min() < 0:
            raise MemoryError("no room")
        return x

    register(FunctionBackend("Toy", {"Abs": fragile}))
    model = armnn.load(chain(layers.Abs(), *others), runtime=start())
    with pytest.raises(
        armnn.RuntimeException, match=r'no room \(backend Toy, asked to run "layer0"'
    ):
        model.run(-X)
    assert (model.run(X)["y"] == 1).all()


def test_a_function_that_gives_the_wrong_type_is_caught(register):
    register(FunctionBackend("Toy", {"Abs": lambda layer, x: x[0]}))
    with pytest.raises(armnn.RuntimeException, match=r"gave float32\[3\] for float32\[2,3\]"):
        armnn.load(chain(layers.Abs()), runtime=start()).run(X)


GROWTH = """
import gc, json, resource, sys
import numpy as np
import armnn_core as armnn

def resident():
    gc.collect()
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()

def growth(action, count):
    for index in range(count // 4):
        action(index)
    before = resident()
    for index in range(count):
        action(index)
    return resident() - before

def load():
    return armnn.load(sys.argv[1], backends=sys.argv[2:], threads=2)

def images(count):
    return np.ones((count, 1, 8, 8), np.float32)

def load_and_close(_):
    with load() as fresh:
        fresh.run(images(40))

model = load()
print(json.dumps({
    "runs": growth(lambda _: model.run(images(4)), 10_000),
    "loads": growth(load_and_close, 200),
    "shapes": growth(lambda index: model.run(images(2_100 - index)), 2_000),
}))
"""


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads /proc")
def test_memory_stays_flat(backend):
    command = [sys.executable, "-c", GROWTH, ROOT / "examples" / "digits" / "digits.onnx", backend]
    growth = json.loads(subprocess.check_output(command))
    assert max(growth.values()) < 8e6, growth
