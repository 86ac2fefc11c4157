"""Spelled-out transformers become composite layers, and still agree with ONNX Runtime."""

import numpy as np
import pytest

from tests.onnx.spelling import LOWEST, Spelling
from tests.support.backends import load_on
from tests.support.onnx_models import onnx_runtime, random
from tests.support.open_sizes import programs_made


class Graph(Spelling):
    def check(self, *outputs):
        """The layers of the one program that agrees with ONNX Runtime at two sets of sizes."""
        model = self.model(*outputs)
        with programs_made() as programs, load_on("CpuRef", model) as loaded:
            for sizes in {"B": 2, "S": 5, "P": 3, "T": 8}, {"B": 3, "S": 2, "P": 7, "T": 9}:
                feeds = {
                    name: random(*(sizes.get(x, x) for x in shape), seed=seed).astype(dtype)
                    for seed, (name, (shape, dtype)) in enumerate(self.inputs.items())
                }
                if "padding" in feeds:  # On the left, so that some queries see nothing.
                    feeds["padding"] = np.arange(sizes["T"]) >= 4 * np.arange(sizes["B"])[:, None]
                results = loaded.run(feeds).values()
                for actual, expected in zip(results, onnx_runtime(model)(feeds), strict=True):
                    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)
            assert programs == [{}]
            return [place.layer for place in loaded.placement]


def only(layers, layer_type):
    (layer,) = [layer for layer in layers if layer.type == layer_type]
    return layer


def types(layers):
    return [layer.type for layer in layers]


def heads(g, name, count):
    return g.Transpose(g.input(name, "B", "S", count, 8), perm=[0, 2, 1, 3])


def transposed(g, x):
    return g.Transpose(x, perm=[0, 1, 3, 2])


def finish(g, scores, values, guarded=False):
    shares = g.Softmax(scores)
    shares = g.Where(g.IsNaN(shares), 0.0, shares) if guarded else shares
    return g.Transpose(g.MatMul(shares, values), perm=[0, 2, 1, 3])


def folded(g, x):
    return g.Reshape(x, g.Concat([-1], g.Shape(x, start=2), axis=0))


SCORES = {
    "scaled after": lambda g, q, k: g.Div(g.MatMul(q, transposed(g, k)), 3.0),
    "scaled before": lambda g, q, k: g.MatMul(g.Mul(0.3, q), transposed(g, k)),
    "split scale": lambda g, q, k: g.MatMul(g.Mul(q, 0.6), g.Mul(transposed(g, k), 0.6)),
    "softcap": lambda g, q, k: g.Mul(g.Tanh(g.Div(g.MatMul(q, transposed(g, k)), 5.0)), 2.0),
    "scaled bias": lambda g, q, k: g.Mul(
        g.Add(g.input("bias", 4, "S", "S"), g.MatMul(q, transposed(g, k))), 0.5
    ),
    "heads in the batch": lambda g, q, k: g.Reshape(
        g.MatMul(folded(g, q), g.Transpose(folded(g, k), perm=[0, 2, 1])),
        g.Concat(g.Shape(q, end=3), g.Shape(q, start=2, end=3), axis=0),
    ),
}


@pytest.mark.parametrize("spelling", SCORES)
def test_attention_absorbs_scales_and_permutes(spelling):
    g = Graph()
    q, k, v = (heads(g, name, 4) for name in "qkv")
    layers = g.check(finish(g, SCORES[spelling](g, q, k), v))
    assert set(types(layers)) - {"Reshape", "Multiplication"} == {"Attention"}


def by_expanding(g, x):
    expanded = g.Expand(g.Unsqueeze(x, [2]), [1, 1, 2, 1, 1])
    return g.Reshape(expanded, [0, 4, -1, 8])


REPEATS = {
    "expand": (by_expanding, 2),
    "gather": (lambda g, x: g.Gather(x, [0, 0, 1, 1], axis=1), 2),
    "in another order": (lambda g, x: g.Gather(x, [0, 1, 0, 1], axis=1), 4),
    "one for all": (lambda g, x: g.ReduceMax(x, [1]), 1),
}


@pytest.mark.parametrize("spelling", REPEATS)
def test_repeated_heads_are_shared(spelling):
    g, (repeat, key_heads) = Graph(), REPEATS[spelling]
    k, v = (repeat(g, heads(g, name, 2)) for name in "kv")
    layers = g.check(finish(g, g.MatMul(heads(g, "q", 4), transposed(g, k)), v))
    attention = only(layers, "Attention")
    assert attention.inputs[1].shape[1 if attention.descriptor.heads_first else 2] == key_heads


def ages(g):
    """How far each key is behind each query."""
    past, count = g.size("past_k", 2), g.size("q", 1)
    total = g.Add(past, count)
    return g.Unsqueeze(g.Range(past, total, 1), [1]), g.Range(0, total, 1)


def causal(g, shift=0):
    queries, keys = ages(g)
    return g.LessOrEqual(keys, g.Add(queries, shift))


def windowed(g):
    queries, keys = ages(g)
    return g.And(causal(g), g.Greater(keys, g.Sub(queries, 3)))


def padded(g):
    return g.And(causal(g), g.Unsqueeze(g.input("padding", "B", "T", dtype=bool), [1, 2]))


def from_buffer(g):
    past = g.Shape("past_k", start=2, end=3)
    total = g.Add(past, g.Shape("q", start=1, end=2))
    limits = g.Concat(past, [0], axis=0), g.Concat(total, total, axis=0)
    return g.Slice(np.tri(16, dtype=bool), *limits)


def from_trilu(g):
    shape = g.Shape(causal(g))
    return g.Cast(g.Trilu(g.Expand(1.0, shape), g.size("past_k", 2), upper=0), to=9)


# What is visible and the score of the rest; then causal, the window, and the mask's rows.
MASKS = {
    "causal": (causal, -np.inf, (True, None, None)),
    "causal and finite": (causal, LOWEST, (True, None, None)),
    "a triangle of ones": (from_trilu, LOWEST, (True, None, None)),
    "a slice of a constant": (from_buffer, LOWEST, None),
    "a window": (windowed, LOWEST, (True, 3, None)),
    "padding": (padded, -np.inf, (True, None, 1)),
    "finite padding, which hides no row": (padded, LOWEST, (False, None, 2)),
    "one step ahead": (lambda g: causal(g, 1), -np.inf, (False, None, 2)),
    "no look at itself": (lambda g: causal(g, -1), -np.inf, (True, None, 2)),
}


@pytest.mark.parametrize("selects", [False, True], ids=["added", "selected"])
@pytest.mark.parametrize("kind", MASKS)
def test_masks_are_as_small_as_can_be_proved(kind, selects):
    g, (visible, hidden, expected) = Graph(), MASKS[kind]
    k, v = (g.Concat(g.input(f"past_{x}", "B", 4, "P", 8), heads(g, x, 4), axis=2) for x in "kv")
    scores = g.MatMul(heads(g, "q", 4), transposed(g, k))
    if selects:
        scores = g.Where(visible(g), scores, np.float32(hidden))
    else:
        scores = g.Add(scores, g.Where(visible(g), 0.0, np.float32(hidden)))
    layer = only(g.check(finish(g, scores, v, guarded=True), k, v), "Attention")
    descriptor, mask = layer.descriptor, layer.descriptor.named(layer.inputs).mask
    assert descriptor.past == 7
    assert expected in (None, (descriptor.causal, descriptor.window, mask and mask.shape[2]))


def test_a_mask_loses_the_rows_that_it_was_expanded_to():
    g = Graph()
    q, k, v = (heads(g, name, 4) for name in "qkv")
    rows = g.Concat([1, 1], g.Shape("q", start=1, end=2), [1], axis=0)
    mask = g.Mul(g.Sub(1.0, g.Expand(g.input("mask", "B", 1, 1, "S"), rows)), -2.0)
    layers = g.check(finish(g, g.Add(g.MatMul(q, transposed(g, k)), mask), v))
    assert only(layers, "Attention").inputs[3].shape == (3, 1, 1, 2)


def test_shares_that_are_outputs_are_not_computed_twice():
    g = Graph()
    q, k, v = (heads(g, name, 4) for name in "qkv")
    shares = g.Softmax(g.MatMul(q, transposed(g, k)))
    assert "Attention" not in types(g.check(g.MatMul(shares, v), shares))


def joined(g, a, b, interleaved):
    if not interleaved:
        return g.Concat(a, b, axis=-1)
    return g.Reshape(g.Concat(g.Unsqueeze(a, [-1]), g.Unsqueeze(b, [-1]), axis=-1), [0, 0, 0, 8])


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("spelling", ["whole", "parts", "swapped"])
def test_rotary_embedding_moves_in_front_of_the_permute(spelling, interleaved):
    g = Graph()
    x, cuts = heads(g, "x", 4), [(0, 8, 2), (1, 8, 2)] if interleaved else [(0, 4, 1), (4, 8, 1)]
    a, b = (g.Slice(x, [start], [stop], [-1], [step]) for start, stop, step in cuts)
    cos, sin = (g.input(name, "S", 4 if spelling == "parts" else 8) for name in ("cos", "sin"))
    if spelling == "parts":
        parts = g.Sub(g.Mul(a, cos), g.Mul(b, sin)), g.Add(g.Mul(sin, a), g.Mul(b, cos))
        y = joined(g, *parts, interleaved)
    else:
        a, b = (b, a) if spelling == "swapped" else (a, b)
        y = g.Add(g.Mul(x, cos), g.Mul(joined(g, g.Neg(b), a, interleaved), sin))
    found = types(g.check(g.Transpose(y, perm=[0, 2, 1, 3])))
    assert ("RotaryEmbedding" in found and "Permute" not in found) == (spelling != "swapped")


NORMALIZATIONS = {
    "division": lambda g, x, square: g.Div(x, g.Sqrt(square)),
    "reciprocal": lambda g, x, square: g.Mul(g.Reciprocal(g.Sqrt(square)), x),
    "power": lambda g, x, square: g.Mul(x, g.Pow(square, -0.5)),
}


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("spelling", NORMALIZATIONS)
def test_rms_normalization(spelling, summed):
    g = Graph()
    x = heads(g, "x", 4)
    energy = (
        g.Div(g.ReduceSum(g.Mul(x, x), [3]), 8.0) if summed else g.ReduceMean(g.Pow(x, 2.0), [3])
    )
    y = g.Mul(random(8), NORMALIZATIONS[spelling](g, x, g.Add(energy, 0.1)))
    assert types(g.check(y)) == ["RmsNormalization", "Permute"]


def test_a_variance_with_its_correction_is_a_layer_normalization():
    g = Graph()
    x = g.input("x", "B", "S", 8)
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    moments = g.ReduceMean(g.Pow(centred, 2.0), [-1]), g.Pow(g.ReduceMean(centred, [-1]), 2.0)
    factor = g.Mul(g.Pow(g.Add(g.Relu(g.Sub(*moments)), 0.1), -0.5), random(8))
    assert types(g.check(g.Add(g.Mul(centred, factor), random(8, seed=1)))) == [
        "LayerNormalization"
    ]
