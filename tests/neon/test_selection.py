"""The kernels that sort, against NumPy, on rows long enough for every part of them."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.neon.guards import guard_pages
from tests.support.open_sizes import load_open

DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]


def awkward(dtype, count):
    """Values of every size, with many ties and the extremes of their dtype."""
    random = np.random.default_rng(count)
    pool = np.frombuffer(random.bytes(8 * count), dtype)[: count // 3]
    if pool.dtype.kind == "f":
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    return random.choice(np.append(pool, np.array(extremes * 3, dtype)), count)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("largest", [False, True])
def test_top_k_is_the_start_of_a_stable_sort(dtype, largest):
    def draw(network, x, wanted):
        return network.add_many(layers.TopK(wanted.shape[0], largest=largest), x)

    values = awkward(dtype, 3001)
    rows = np.stack([values, np.sort(values), np.sort(values)[::-1]])
    ranks = np.unique(rows, return_inverse=True)[1].reshape(rows.shape)
    order = np.argsort(-ranks if largest else ranks, stable=True)
    infos = armnn.TensorInfo((None, None), dtype), armnn.TensorInfo((None,), "int8")
    with guard_pages(), load_open("CpuAcc", draw, *infos) as model:
        for k in 1, 7, 100, 1600, 3001:
            best, indices = model.run(rows, np.zeros(k, np.int8)).values()
            np.testing.assert_array_equal(indices, order[:, :k])
            assert best.tobytes() == np.take_along_axis(rows, indices, 1).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_unique(dtype):
    def draw(network, x):
        return network.add_many(layers.Unique(sorted=True), x)

    values = awkward(dtype, 2000)
    _, *expected = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    with guard_pages(), load_open("CpuAcc", draw, armnn.TensorInfo((None,), dtype)) as model:
        firsts, inverse, counts, total = model.run(values).values()
    for found, wanted in zip((firsts[:total], inverse, counts[:total]), expected):
        np.testing.assert_array_equal(found, wanted)
