"""The vectorised functions and conversions, against float64 arithmetic and NumPy's casts."""

import math

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on

FUNCTIONS = {
    "exp": (layers.Exp(), np.exp, 2),
    "log": (layers.Log(), np.log, 2),
    "tanh": (layers.Activation("tanh"), np.tanh, 3),
    "sin": (layers.Sin(), np.sin, 3),
    "cos": (layers.Cos(), np.cos, 3),
    "erf": (layers.Erf(), np.vectorize(math.erf), 5),
}


def run(descriptor, values, *, backend="CpuAcc", given=None, **output):
    network = armnn.Network()
    x = network.input("x", values.shape, values.dtype, quantization=given)
    network.output("y", network.add(descriptor, x, **output))
    return load_on(backend, network, alone=True).run(values)["y"]


def floats_of_every_size():
    spread = np.arange(0, 2**32, 2**14 + 1).astype(np.uint32).view(np.float32)
    edges = [0.0, -0.0, np.inf, -np.inf, 1, 88.72283, 88.72284, -87.33654, -103.97, 1e-45]
    return np.concatenate([spread, edges, np.linspace(-5, 5, 100_001)], dtype=np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_units_of_the_last_place(name):
    descriptor, precise, limit = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        x = floats_of_every_size()
        expected = precise(x.astype(np.float64))
        rounded = expected.astype(np.float32)
    found, finite = run(descriptor, x), np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    errors = np.abs(found[finite] - expected[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= limit
    np.testing.assert_array_equal(np.signbit(found[finite]), np.signbit(rounded[finite]))


def test_erf_rounds_well_where_gelu_adds_it_to_one():
    x = np.linspace(-5, -2, 10_001, dtype=np.float32)
    errors = run(layers.Erf(), x) - np.vectorize(math.erf)(x.astype(np.float64))
    assert np.abs(errors).max() <= 2**-24


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_casts_to_integers_saturate(dtype):
    with np.errstate(all="ignore"):
        x = np.append(floats_of_every_size(), 2 ** np.arange(66, dtype=np.float32))
        expected = run(layers.Cast(), x, backend="CpuRef", dtype=dtype)
    np.testing.assert_array_equal(run(layers.Cast(), x, dtype=dtype), expected)


def test_every_float16_widens():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(run(layers.ConvertFp16ToFp32(), halves), halves)


def test_float16_rounds_to_nearest_even_and_saturates():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(2**16))) / 2
    with np.errstate(all="ignore"):
        near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
        x = np.concatenate([ties, -ties, *near, floats_of_every_size()])
        expected = np.where(np.isfinite(x), x.clip(-65504, 65504), x).astype(np.float16)
        np.testing.assert_array_equal(run(layers.ConvertFp32ToFp16(), x), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_lookup_table_of_every_value(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).permutation(np.arange(limits.min, limits.max + 1)).astype(dtype)
    types = {
        "given": armnn.Quantization(0.37, 3),
        "quantization": armnn.Quantization(2 / (limits.max - limits.min), limits.min // 2 + 70),
    }
    for values in x, x[:7]:
        expected = run(layers.Sin(), values, backend="CpuRef", **types)
        np.testing.assert_array_equal(run(layers.Sin(), values, **types), expected)
