"""The random operators: their distributions, and when they repeat themselves."""

import numpy as np
import pytest

from tests.onnx.nested_graphs import loop
from tests.support.backends import load_on
from tests.support.onnx_models import declared, model_of, node, one_node, run_on

COUNT = 40_000
ZEROS = np.zeros(COUNT, np.float32)


def drawn(backend, operator, *operands, **attributes):
    return run_on(backend, *one_node(operator, *operands, seed=1.0, **attributes))[0]


def test_normal_values(backend):
    y = drawn(backend, "RandomNormalLike", ZEROS, mean=3.0, scale=2.0)
    quantiles = np.quantile((y - 3) / 2, [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    np.testing.assert_allclose(quantiles, [-2, -1, 0, 1, 2], atol=0.05)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize(("number", "dtype"), [(1, "f4"), (10, "f2"), (11, "f8")])
def test_uniform_values(number, dtype):
    y = drawn("CpuRef", "RandomUniform", shape=[2, COUNT // 2], low=-1.0, high=3.0, dtype=number)
    assert (y.shape, y.dtype) == ((2, COUNT // 2), dtype)
    assert -1 <= y.min() < y.max() < 3
    np.testing.assert_allclose(np.histogram(y, 4, (-1, 3))[0] / COUNT, 0.25, atol=0.01)


def test_choices(backend):
    chances = np.float32([0, 0.2, 0.8, 1])
    y = drawn(backend, "Bernoulli", ZEROS[:, None] + chances)
    np.testing.assert_allclose(y.mean(0), chances, atol=0.01)
    logits = np.float32([[-np.inf, 0, np.log(4), -np.inf]])
    y = drawn(backend, "Multinomial", logits, sample_size=COUNT)
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, [0, 0.2, 0.8], atol=0.01)


def test_only_a_seed_repeats_numbers():
    nodes = [node("RandomUniformLike", "x", name) for name in "ab"]
    nodes += [
        node("RandomUniformLike", "x", name, seed=seed) for name, seed in zip("cd", (1.0, 2.0))
    ]
    file = model_of(nodes, [declared("x", ["n"])], "a,b,c,d").SerializeToString()
    model = load_on("CpuRef", file)
    runs = [x.run(ZEROS[:8]) for x in (model, model, load_on("CpuRef", file))]
    assert len({run[name].tobytes() for run in runs for name in "ab"}) == 6
    assert len({run[name].tobytes() for run in runs for name in "cd"}) == 2


@pytest.mark.parametrize("unrolled", [False, True])
def test_each_iteration_draws_other_numbers(unrolled):
    nodes = [loop("count", "y", [], [node("RandomNormal", "", "r", shape=[4], seed=1.0)], "r")]
    feeds = {"count": np.array(3)}
    file = model_of(nodes, {} if unrolled else feeds, "y", feeds if unrolled else {})
    model = load_on("CpuRef", file.SerializeToString())
    first, second = (model.run({} if unrolled else feeds)["y"] for _ in range(2))
    assert len(np.unique(first)) == 12
    np.testing.assert_array_equal(first, second)
