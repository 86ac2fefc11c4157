"""Small networks of products, and a way to run them with chosen kernels."""

from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

from armnn_cl.compiler import lowering
from armnn_cl.runtime.device import DeviceClass
from armnn_cl.runtime.workload import DeviceWorkload
from armnn_core import Network, Quantization, layers
from armnn_core.backend import Subgraph
from armnn_ref.backend import evaluate


class Types(NamedTuple):
    values: str
    weights: str
    weight_zero_point: int = 0


TYPES = {
    "float32": Types("float32", "float32"),
    "float16": Types("float16", "float16"),
    "int8": Types("int8", "int8"),
    "uint8": Types("uint8", "uint8", 119),
    "int16x8": Types("int16", "int8"),
}
TOLERANCES = {"float32": 2e-5, "float16": 8e-3}


class Products(Network):
    """A network of one type with seeded constants, and outputs that fill that type's range."""

    def __init__(self, types):
        super().__init__()
        self.types = TYPES[types]
        self.random = np.random.default_rng(0)

    def values(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return self.random.standard_normal(shape).astype(dtype)
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)

    def quantization(self, deviation=1.0):
        """That of activations with this standard deviation."""
        scale, zero_point = {
            "int8": (1 / 64, -9),
            "uint8": (1 / 64, 140),
            "int16": (2**-14, 0),
        }.get(self.types.values, (0, 0))
        return Quantization(scale * deviation, zero_point) if scale else None

    def variable(self, shape):
        name = f"x{len(self.inputs)}"
        return self.input(name, shape, self.types.values, quantization=self.quantization())

    def product(self, descriptor, x, weights_shape, channel_axis=0):
        channels = weights_shape[channel_axis]
        spread = np.sqrt(channels / np.prod(weights_shape))
        weights = self.values(weights_shape, self.types.weights)
        if not x.quantization:
            bias = self.values(channels, x.dtype)
            return self.add(descriptor, x, (weights * spread).astype(x.dtype), bias)
        scales = spread / 128 * self.random.uniform(0.5, 1, channels)
        quantization = Quantization(scales, self.types.weight_zero_point, axis=channel_axis)
        bias = self.random.integers(-5000, 5000, channels, np.int32)
        weights = self.constant(weights, quantization=quantization)
        return self.add(descriptor, x, weights, bias, quantization=self.quantization())

    def convolution(self, x, channels, kernel=(1, 1), groups=1, **options):
        descriptor = layers.Convolution2d(groups=groups, **options)
        return self.product(descriptor, x, (channels, *kernel, x.shape[3] // groups))

    def depthwise(self, x, kernel=(3, 3), multiplier=1, **options):
        descriptor = layers.DepthwiseConvolution(**options)
        return self.product(descriptor, x, (*kernel, x.shape[3] * multiplier), channel_axis=2)

    def check(self, device, traits, *results, tune=False, spoil=()):
        """Compare `results` with CpuRef's, and return the builder of the plan that made them.

        `spoil` lists indices of the first input, each with a value to put there.
        """
        subgraph = Subgraph(tuple(self.layers), tuple(self.inputs.values()), results)
        known = {x: self.values(x.shape, x.dtype) for x in subgraph.inputs}
        for index, value in spoil:
            known[subgraph.inputs[0]][index] = value
        with mock.patch.object(lowering, "link", wraps=lowering.link) as link:
            loaded = lowering.plan_of(subgraph, device, traits, tune=tune)
        outputs = [np.empty(y.shape, y.dtype) for y in results]
        DeviceWorkload(loaded, subgraph).run(list(known.values()), outputs)

        for layer in self.layers:
            operands = [known.get(x, x.data) for x in layer.inputs]
            known.update(zip(layer.outputs, evaluate(layer, *operands)))
        for result, output in zip(results, outputs):
            assert len(np.unique(known[result])) > 1
            tolerance = TOLERANCES.get(result.dtype.name, 0)
            np.testing.assert_allclose(
                output, known[result], tolerance, tolerance, err_msg=result.name
            )
        return link.call_args.args[0]


def as_class(traits, device_class):
    """The traits of a device of another class, to run the kernels that such a device would get."""
    units = 132 if device_class is DeviceClass.DISCRETE else 8
    return replace(traits, device_class=device_class, compute_units=units)


def launches(plan):
    return [launch for step in plan.steps for launch in step.launches]
