"""The cheaper error function that float16 GELU takes on NVIDIA's GPUs."""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from armnn_cl.compiler.lowering import plan_of
from armnn_cl.compiler.traits import traits_of
from armnn_cl.options import Options
from armnn_cl.runtime.device import open_device
from armnn_cl.runtime.workload import DeviceWorkload
from armnn_core import Network, layers
from armnn_core.backend import Subgraph

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = HALVES[np.isfinite(HALVES)]


def applied(descriptor, values):
    """The result, and whether the rough function made it."""
    net, device = Network(), open_device()
    traits = replace(traits_of(device, Options()), tensor_cores=True)
    x = net.input("x", values.shape, values.dtype)
    y = net.add(descriptor, x)
    subgraph, result = Subgraph(tuple(net.layers), (x,), (y,)), np.empty_like(values)
    with mock.patch.object(device.programs, "get", wraps=device.programs.get) as get:
        loaded = plan_of(subgraph, device, traits)
    DeviceWorkload(loaded, subgraph).run([values], [result])
    return result, any("rough_erf(t" in call.args[0] for call in get.call_args_list)


def test_gelu_of_every_half_keeps_the_bound():
    """An error of 2e-6 in erf is multiplied by x / 2, and the result is rounded to a half."""
    result, is_rough = applied(layers.Activation("gelu"), np.append(FINITE, np.float16("nan")))
    expected = np.array([x / 2 * math.erfc(-x / math.sqrt(2)) for x in FINITE.tolist()])
    rounding = np.maximum(2**-11 * np.abs(expected), 2**-25)
    bound = rounding + 1e-6 * np.abs(FINITE.astype(float)).clip(max=8)
    assert is_rough
    assert (np.abs(result[:-1] - expected) <= bound).all()
    assert np.isnan(result[-1])


@pytest.mark.parametrize(
    ("descriptor", "dtype"), [(layers.Erf(), "float16"), (layers.Activation("gelu"), "float32")]
)
def test_other_uses_keep_the_drivers_function(descriptor, dtype):
    _, is_rough = applied(descriptor, FINITE.astype(dtype))
    assert not is_rough
