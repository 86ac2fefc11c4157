"""Patterns that become one layer give what ONNX Runtime gives for the graph as it is written."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.onnx.spelling import LOWEST, Spelling
from tests.support.backends import load_on
from tests.support.onnx_models import onnx_runtime, random

FILLS = [np.float32(x) for x in (0, -3, -1e4, -1e9, LOWEST, -np.inf)]


def agrees(backend, g, y, feeds, rtol=1e-4, atol=2e-5):
    """The result, and the types of the layers that gave it."""
    for name, x in feeds.items():
        g.input(name, *x.shape, dtype=x.dtype)
    with load_on(backend, g.model(y)) as model:
        (result,) = model.run(feeds).values()
        (expected,) = onnx_runtime(g.model(y))(feeds)
        np.testing.assert_allclose(result, expected, rtol, atol)
        return result, [place.type for place in model.placement]


def attended(backend, masking, feeds, *, guarded=False):
    g = Spelling()
    shares = g.Softmax(masking(g, g.MatMul("q", g.Transpose("k", perm=[0, 1, 3, 2]))))
    shares = g.Where(g.IsNaN(shares), 0.0, shares) if guarded else shares
    result, types = agrees(backend, g, g.MatMul(shares, "v"), feeds)
    assert "Attention" in types
    return result[0, 0, :, 0]


def rows_of(*numbers):
    x = np.broadcast_to(np.float32(numbers)[:, None], (1, 1, len(numbers), 8))
    return dict.fromkeys("qkv", x)


@pytest.mark.parametrize("fill", FILLS[2:])
@pytest.mark.parametrize("hidden", [np.nan, np.inf, 1e12])
def test_a_key_that_where_hides_is_not_seen(backend, hidden, fill):
    feeds = {name: random(1, 1, 3, 8, seed=seed) for seed, name in enumerate("qkv")}
    feeds["k"][..., 2, :], feeds["mask"] = hidden, np.array([True, True, False])
    assert np.isfinite(attended(backend, lambda g, x: g.Where("mask", x, fill), feeds)).all()


def test_a_wholly_hidden_row_gives_the_mean_of_the_values(backend):
    feeds = rows_of(3, 0, -3) | {"mask": np.ones(3, bool)}
    result = attended(backend, lambda g, x: g.Where("mask", -1e9, x), feeds)
    np.testing.assert_allclose(result, 0, atol=1e-6)


@pytest.mark.parametrize(("fill", "large"), [(-1e4, 200), (-65504, 2000), (-1e9, 2e7)])
def test_large_scores_outweigh_an_added_causal_mask(backend, fill, large):
    mask = np.triu(np.full((2, 2), fill, np.float32), 1)
    result = attended(backend, lambda g, x: g.Add(x, mask), rows_of(10, large))
    np.testing.assert_allclose(result, large)


def test_scores_far_below_a_selected_causal_fill_lose_to_it(backend):
    feeds = rows_of(1, 2) | {"q": rows_of(-1e10, -1e10)["q"]}
    result = attended(backend, lambda g, x: g.Where(np.tri(2, dtype=bool), x, -1e9), feeds)
    np.testing.assert_allclose(result, [2, 1])


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("count", [3, 9])
def test_shares_that_are_nan_stay_so_unless_the_graph_guards_them(backend, count, guarded):
    feeds = {name: random(1, 1, count, 16, seed=seed) for seed, name in enumerate("qkv")}
    feeds["mask"] = np.zeros((count, count), np.float32)
    feeds["mask"][0], feeds["q"][..., 1, 0], feeds["mask"][2, 1] = -np.inf, np.nan, np.inf
    result = attended(backend, lambda g, x: g.Add(x, "mask"), feeds, guarded=guarded)
    np.testing.assert_array_equal(result[:3], 0 if guarded else np.nan)


STEPS = st.tuples(
    st.sampled_from(["where", "where not", "add", "bias", "scale"]),
    st.sampled_from(["keys", "full", "causal"]),
    st.sampled_from(FILLS),
)


@given(st.lists(STEPS, min_size=1, max_size=3), st.booleans(), st.integers(0, 99))
def test_any_sequence_of_masks(steps, guarded, seed):
    feeds = {name: random(2, 2, 4, 8, seed=seed + i) for i, name in enumerate("qkv")}
    feeds["keys"], feeds["full"] = random(2, 1, 1, 4, seed=seed) > 0, random(4, 4, seed=seed) > 0

    def masking(g, x):
        for kind, name, fill in steps:
            visible = np.tri(4, dtype=bool) if name == "causal" else name
            if kind == "where":
                x = g.Where(visible, x, fill)
            elif kind == "where not":
                x = g.Where(g.Not(visible), fill, x)
            elif kind == "add":  # Beside -1e4, a score keeps too few digits to compare.
                x = g.Add(x, g.Where(visible, 0.0, np.float32(-3) if -1e10 < fill < -3 else fill))
            else:
                x = g.Add(random(2, 4, 4), x) if kind == "bias" else g.Mul(x, 0.5)
        return x

    attended("CpuRef", masking, feeds, guarded=guarded)


@pytest.mark.parametrize("bias", [(6, 1, 5), (6, 4, 5), (4, 5), (5,)])
@pytest.mark.parametrize("hidden", [(), (6, 1, 1), (1, 4, 5)])
def test_masks_before_and_after_the_heads_leave_the_batch(backend, bias, hidden):
    """As in BLOOM and DeBERTa."""
    g, feeds = Spelling(), {"bias": random(*bias), "mask": random(2, 1, 4, 5) > 0}
    feeds |= {"q": random(6, 4, 8), "k": random(6, 8, 5, seed=1), "v": random(6, 5, 8, seed=2)}
    scores = g.Add(g.MatMul("q", "k"), "bias")
    scores = g.Where(random(*hidden, seed=3) > 0, -1.0, scores) if hidden else scores
    shares = g.Softmax(g.Where("mask", g.Reshape(scores, [2, 3, 4, 5]), LOWEST))
    _, types = agrees(backend, g, g.MatMul(g.Reshape(shares, [6, 4, 5]), "v"), feeds)
    assert "Attention" in types


def test_scores_that_are_rounded_to_float16_stay_so(backend):
    g, feeds = Spelling(), rows_of(16, 16.001) | {"v": rows_of(0, 1)["v"]}
    scores = g.MatMul("q", g.Transpose("k", perm=[0, 1, 3, 2]))
    y = g.MatMul(g.Softmax(g.Cast(g.Cast(scores, to=10), to=1)), "v")
    for name, x in feeds.items():
        g.input(name, *x.shape)
    with load_on(backend, g.model(y)) as model:
        np.testing.assert_allclose(model.run(feeds)[y], 0.5)


def test_float64_keeps_the_constants_that_it_is_given():
    g, x = Spelling(), random(16, dtype=np.float64)
    sixth, three, zero, six = (np.array(x, np.float64) for x in (np.float32(1 / 6), 3, 0, 6))
    y = g.Mul(g.Mul("x", g.Clip(g.Add("x", three), zero, six)), sixth)
    agrees("CpuRef", g, y, {"x": x}, rtol=1e-14, atol=0)


def test_half_a_rotation_is_not_taken_for_one(backend):
    g = Spelling()
    a, b = (g.Slice("x", [start], [start + 4], [-1]) for start in (0, 4))
    y = g.Concat(g.Sub(g.Mul(a, a), g.Mul(b, b)), g.Add(g.Mul(a, b), 1.0), axis=-1)
    agrees(backend, g, y, {"x": random(3, 8)})


def test_a_tiny_scale_is_not_folded_into_weights(backend):
    g = Spelling()
    y = g.Mul(g.MatMul("x", random(8, 4) * np.float32(1e-20)), 1e-30)
    agrees(backend, g, y, {"x": random(2, 8) * np.float32(1e30)}, atol=0)


def test_the_phase_on_the_negative_axis_is_as_written(backend):
    g = Spelling()
    real, imaginary = (g.Gather(g.DFT("x"), part, axis=2) for part in (0, 1))
    angle = g.Atan(g.Div(imaginary, real))
    left = g.Where(g.Greater(imaginary, 0.0), g.Add(angle, math.pi), g.Sub(angle, math.pi))
    y = g.Where(g.Less(real, 0.0), left, angle)
    agrees(backend, g, g.Gather(y, 0, axis=1), {"x": np.float32([[[-1], [-2], [-4], [1]]])})
