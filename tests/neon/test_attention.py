"""Attention and its companions against CpuRef, at the sizes where tiles and chunks end."""

import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.kernels import kernel
from armnn_tools.conformance.cases import SMALL_CASES
from tests.neon.guards import guard_pages
from tests.support.open_sizes import check_with_open_sizes, load_open, programs_made

TYPES = ("Attention/", "AppendToCache/", "RmsNormalization/", "RotaryEmbedding/")
lengths = st.sampled_from([1, 0, 2, 5, 6, 7, 16, 17, 63, 65, 128, 131, 300])


@pytest.mark.parametrize(
    "case", [x for x in SMALL_CASES if x.name.startswith(TYPES) and "float32" in x.name], ids=str
)
def test_cases_with_open_sizes(case):
    check_with_open_sizes(case, "CpuAcc")


def check(draw, open_shapes, feeds, threads=None, tolerance=2e-5):
    """CpuAcc agrees with CpuRef on each feed, with the program and kernels of the first."""
    infos = [armnn.TensorInfo(shape, x.dtype) for shape, x in zip(open_shapes, feeds[0])]
    with load_open("CpuRef", draw, *infos) as reference:
        expected = [reference.run(*arrays)["output0"] for arrays in feeds]
    with (
        guard_pages(),
        programs_made() as made,
        load_open("CpuAcc", draw, *infos, threads=threads) as model,
    ):
        found = [model.run(*feeds[0])["output0"]]
        with mock.patch.object(kernel.Kernel, "bind", side_effect=AssertionError):
            found += [model.run(*arrays)["output0"] for arrays in feeds[1:]]
    assert made == [{}]
    for arrays, actual, wanted in zip(feeds, found, expected):
        shapes = str([x.shape for x in arrays])
        np.testing.assert_allclose(
            actual, wanted, rtol=0, atol=tolerance, err_msg=shapes, strict=True
        )


def hide_some(random, mask):
    """Holes, and runs at both ends of each row, which may meet."""
    keys, count = np.arange(mask.shape[-1]), mask.shape[-1]
    left, right = random.integers(-count // 2, count * 2 // 3 + 1, (2, *mask.shape[:-1], 1))
    is_hidden = (random.random(mask.shape) < 0.3) | (keys < left) | (keys >= count - right)
    fills = random.choice(np.float32([-np.inf, np.finfo(np.float32).min]), left.shape)
    np.copyto(mask, fills, where=is_hidden)


def check_attention(layer, heads, depths, mask_axes, calls, threads, **tolerance):
    """A call is a batch, and counts of queries, new keys and past ones. A past has spare room."""
    random = np.random.default_rng(0)

    def shapes(batch, count, length, capacity, total):
        middle = (heads[1], length) if layer.heads_first else (length, heads[1])
        yield batch, count, heads[0], depths[0]
        yield from ((batch, *middle, depth) for depth in depths)
        if layer.past is not None:
            yield from ((batch, heads[1], capacity, depth) for depth in depths)
        if layer.masked:
            yield *(n if has else 1 for n, has in zip((batch, heads[0], count), mask_axes)), total
        if layer.ragged:
            yield (batch,)

    def feed(batch, count, length, past):
        past *= layer.past is not None
        sizes = shapes(batch, count, length, past + 2, past + length)
        arrays = [random.standard_normal(shape, np.float32) for shape in sizes]
        for cache in arrays[3:5] if layer.past is not None else ():
            cache[:, :, past:] = np.nan
        if layer.masked:
            hide_some(random, arrays[-1])
        if layer.ragged:
            arrays[-1] = random.integers(-1, past + 2, batch, np.int32)
        return arrays

    def draw(network, *inputs):
        past = None if layer.past is None else inputs[3].shape[2] - 2
        return network.add(replace(layer, past=past), *inputs)

    check(draw, list(shapes(*[None] * 5)), [feed(*call) for call in calls], threads, **tolerance)


@st.composite
def attentions(draw):
    past, causal = draw(st.sampled_from([0, None])), draw(st.booleans())
    masked = draw(st.booleans())
    return layers.Attention(
        draw(st.sampled_from([0.2, -0.3])),
        heads_first=draw(st.booleans()),
        past=past,
        masked=masked,
        ragged=past is not None and not masked and draw(st.booleans()),
        causal=causal,
        window=draw(st.sampled_from([None, 1, 20, 150])) if causal else None,
        softcap=draw(st.sampled_from([None, None, 2.0])),
    )


DECODING = [(1, 131, 131, 0), (1, 1, 1, 131), (1, 1, 1, 700), (3, 1, 1, 0), (1, 4, 4, 300)]


@settings(max_examples=8)
@given(
    attentions(),
    st.sampled_from([(2, 2), (9, 3), (7, 1), (4, 2)]),
    st.sampled_from([(32, 32), (16, 48), (64, 64), (3, 5), (20, 1)]),
    st.tuples(*[st.booleans()] * 3),
    st.lists(
        st.tuples(st.sampled_from([1, 2, 0]), st.just(1) | lengths, lengths, lengths),
        min_size=8,
        max_size=12,
    ),
    st.sampled_from([1, 2]),
)
@example(layers.Attention(0.125, past=0, causal=True), (9, 3), (64, 64), (), DECODING, 2)
@example(
    layers.Attention(0.125, past=0, causal=True, window=150), (7, 1), (16, 48), (), DECODING, 2
)
def test_attention(layer, heads, depths, mask_axes, calls, threads):
    check_attention(layer, heads, depths, mask_axes, calls, threads)


@pytest.mark.parametrize("count", [1, 9])
def test_extreme_scores(count):
    """Peaks that rise from chunk to chunk, masks of the lowest float, infinities and NaN."""
    random, length = np.random.default_rng(0), 400
    shapes = [(7, n, 1, 16) for n in (count, length, length)]
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    mask = np.zeros((7, 1, 1, length), np.float32)
    mask[0], mask[1] = np.finfo(np.float32).min, -np.inf
    mask[2, ..., :-1] = -np.inf
    mask[3] = (np.arange(length) // 50 - 7) * 100
    mask[4] = np.arange(length) // 50 * -100
    mask[5, ..., 300], mask[6, ..., 200] = np.nan, np.inf

    def draw(network, *inputs):
        return network.add(layers.Attention(0.25, masked=True), *inputs)

    check(draw, [*shapes, mask.shape], [[*arrays, mask]])


@pytest.mark.parametrize("count", [1, 9])
def test_keys_at_the_ends_are_skipped_only_where_they_can_have_no_share(count):
    """A skipped key is not read, so its NaN does not show."""
    random, lowest = np.random.default_rng(0), np.finfo(np.float32).min
    queries, keys, values = (random.random((5, n, 1, 16), np.float32) for n in (count, 200, 200))
    mask = np.zeros((5, 1, 1, 200), np.float32)
    mask[..., :37] = mask[..., 150:] = np.reshape(
        [-np.inf, lowest, -1e4, lowest, lowest], (5, 1, 1, 1)
    )
    keys[2, 0], mask[3, ..., 37:150], mask[4, ..., 37:150] = 1e5, lowest, lowest / 2
    poisoned = values.copy()
    poisoned[:2, :37] = poisoned[:2, 150:] = np.nan

    def result(backend, *arrays):
        def draw(network, *inputs):
            return network.add(layers.Attention(0.25, masked=True), *inputs)

        with load_open(backend, draw, *(armnn.TensorInfo(x.shape) for x in arrays)) as model:
            return model.run(*arrays)["output0"]

    expected = result("CpuRef", queries, keys, values, mask)
    np.testing.assert_allclose(result("CpuAcc", queries, keys, poisoned, mask), expected, atol=1e-5)


@settings(max_examples=6)
@given(st.booleans(), st.sampled_from([2, 6, 32, 44]), st.sampled_from([0, 1, 19]), st.booleans())
def test_rotation(interleaved, width, rest, heads_first):
    def shapes(batch, count):
        middle = slice(None, None, -1 if heads_first else 1)
        return [(batch, *(count, 3)[middle], width + rest), *[(1, *(count, 1)[middle], width)] * 2]

    def draw(network, *inputs):
        return network.add(layers.RotaryEmbedding(interleaved=interleaved), *inputs)

    random, calls = np.random.default_rng(0), [(1, 1), (2, 0), (3, 5), (1, 400)]
    feeds = [[random.standard_normal(x, np.float32) for x in shapes(*call)] for call in calls]
    check(draw, shapes(None, None), feeds)


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
def test_memory_is_linear_in_the_length(backend):
    """The scores of 8,192 tokens would take 268 MB."""

    def draw(network, x):
        return network.add(layers.Attention(0.25, causal=True), x, x, x)

    tokens, peaks = np.random.default_rng(0).standard_normal((1, 8192, 1, 16), np.float32), []
    with load_open(backend, draw, armnn.TensorInfo((1, None, 1, 16), "float32")) as model:
        model.run(tokens[:, :8])
        for length in 2048, 8192:
            tracemalloc.start()
            result = model.run(tokens[:, :length])["output0"]
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < min(4.2 * peaks[0], 32e6), peaks
    rows = tokens[0, :, 0].astype(np.float64)
    powers = np.exp(rows @ rows[-1] * 0.25)
    np.testing.assert_allclose(result[0, -1, 0], powers @ rows / powers.sum(), atol=1e-5)
