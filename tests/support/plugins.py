"""Small plugins and networks for tests of the core."""

import textwrap

import numpy as np

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import FunctionBackend
from armnn_ref.backend import evaluate

PLUGIN = """
from armnn_core.backend import FunctionBackend

def GetBackendId():
    return {id!r}

def GetVersion():
    return {version!r}

def BackendFactory():
    {factory}
"""


def plugin_source(id="Toy", version=(1, 0), factory=None):
    factory = factory or f"return FunctionBackend({id!r}, {{'Negate': lambda layer, x: -x}})"
    return textwrap.dedent(PLUGIN).format(id=id, version=version, factory=factory)


class Partial(FunctionBackend):
    """A backend that takes some layer types, and computes them as CpuRef does."""

    def __init__(self, id, *layer_types, **options):
        super().__init__(id, dict.fromkeys(layer_types, evaluate), **options)


def chain(*descriptors, shape=(2, 3)):
    """The layers one after the other, named "layer0", "layer1", ..., from "x" to "y"."""
    network = armnn.Network()
    x = network.input("x", shape)
    for index, descriptor in enumerate(descriptors):
        x = network.add(descriptor, x, name=f"layer{index}")
    network.output("y", x)
    return network


def small_cnn():
    """A network that every backend runs alone, and an input for it."""
    random = np.random.default_rng(0)
    network = armnn.Network()
    x = network.input("image", (1, 12, 12, 4))
    weights = random.standard_normal((8, 3, 3, 4), np.float32)
    x = network.add(layers.Convolution2d(padding=layers.SAME), x, weights, name="convolution")
    network.output("features", network.add(layers.Activation("relu"), x, name="relu"))
    return network, random.standard_normal((1, 12, 12, 4), np.float32)


def accumulator():
    network = armnn.Network()
    total = network.add(
        layers.Addition(), network.input("x", (2,)), network.state("sum", np.zeros(2, "f"))
    )
    network.update_state("sum", total)
    network.output("total", total)
    return network
