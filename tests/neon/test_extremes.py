"""The least and the greatest of a whole tensor, as dynamic quantization asks for them."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.neon.guards import guard_pages
from tests.support.open_sizes import load_open


def ranges(network, *inputs):
    return [network.add(layers.Reduce(f, (0, 1)), x) for x in inputs for f in ("max", "min")]


@pytest.mark.parametrize("threads", [1, 2])
def test_each_element_counts_at_any_size(threads):
    infos, random = [armnn.TensorInfo((None, 1001))] * 2, np.random.default_rng(0)
    with guard_pages(), load_open("CpuAcc", ranges, *infos, threads=threads) as model:
        for rows in 100, 1, 0, 33, 1100:
            arrays = random.standard_normal((2, rows, 1001), np.float32)
            for place, value in (0, 9), (-1, -9), (rows * 500, np.inf), (-2, np.nan):
                arrays[0].flat[place : place + 1 or None] = value
                found = [x.item() for x in model.run(*arrays).values()]
                expected = [(x.max(initial=-np.inf), x.min(initial=np.inf)) for x in arrays]
                np.testing.assert_array_equal(found, np.ravel(expected))
