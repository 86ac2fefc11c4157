"""A case, and random operands for it."""

import zlib
from dataclasses import dataclass

import numpy as np

from tests.support.litert import Operator, fed, write_model

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
SAME, VALID = range(2)
QUANTIZED = ("int8", "uint8", "int16")


@dataclass(frozen=True)
class Case:
    operators: list
    """The last one is under test; any before it prepare its inputs."""
    steps: int = 0
    """How far quantized outputs may be from LiteRT's."""
    kernels: str = "reference"
    twin: object = None
    """The case that LiteRT runs instead, where its own arithmetic is not the oracle."""

    @property
    def operator(self):
        return self.operators[-1]

    @property
    def id(self):
        inputs = self.operator.inputs
        types = [x.dtype.name for x in inputs + self.operator.outputs if hasattr(x, "dtype")]
        return "-".join([self.operator.name, *dict.fromkeys(types)])

    def write(self):
        return write_model(*self.operators)


def case(name, inputs, outputs, options=None, *, intermediates=(), **more):
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return Case([Operator(name, inputs, outputs, options, intermediates)], **more)


def generator(*key):
    """Seeded by what is asked for, so that adding a case changes no other."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def scale_for(dtype, low, high):
    """The scale and the zero point that cover a range. 16 bits are symmetric."""
    if dtype == "int16":
        return max(-low, high) / 32767, 0
    low, high = min(low, 0), max(high, 0)
    scale = (high - low) / 255
    return scale, round(np.iinfo(dtype).min - low / scale)


def random(shape, dtype="float32", low=-3.0, high=4.0, *, seed=0):
    """An input with values between two bounds. 8-bit and 16-bit integers are quantized."""
    values = generator(shape, dtype, low, high, seed).uniform(low, high, shape)
    if dtype in QUANTIZED:
        scale, zero_point = scale_for(dtype, low, high)
        limits = np.iinfo(dtype)
        stored = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
        return fed(stored, dtype, scale, zero_point)
    if dtype == "bool":
        return fed(values > (low + high) / 2, dtype)
    if dtype == "complex64":
        return fed(values + 1j * np.flip(values), dtype)
    return fed(values if "float" in dtype else np.floor(values), dtype)


def result(dtype="float32", low=-3.0, high=4.0):
    """An output that can hold values between two bounds."""
    return random((), dtype, low, high).like()
