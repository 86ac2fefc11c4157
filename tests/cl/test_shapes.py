"""The index arithmetic of the kernels between the products, on shapes that Hypothesis draws."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from armnn_core import layers
from armnn_core.backend import is_view
from armnn_tools.conformance import Case, check_case
from tests.cl.runtimes import runtime_as

SIZES = st.sampled_from([2, 1, 3, 4, 8, 13])
SHAPES = st.lists(SIZES, min_size=1, max_size=4)
WIDTHS = st.sampled_from(["float32", "uint8", "float16", "int64"])


def axis_of(draw, shape):
    return draw(st.integers(0, len(shape) - 1))


def permute(net, draw):
    x = net.data(draw(SHAPES), draw(WIDTHS))
    return net.add(layers.Permute(draw(st.permutations(range(x.info.rank)))), x)


def strided_slice(net, draw):
    x = net.data(draw(SHAPES), draw(WIDTHS))
    slices = (draw(st.slices(n).filter(lambda part, n=n: range(n)[part])) for n in x.shape)
    return net.add(layers.StridedSlice.of(x.shape, *slices), x)


def pad(net, draw):
    x = net.data(draw(SHAPES), draw(WIDTHS))
    padding = [draw(st.tuples(*[st.integers(0, size - 1)] * 2)) for size in x.shape]
    mode = draw(st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]))
    return net.add(layers.Pad(padding, mode=mode), x)


def split_and_merge(net, draw):
    shape, sizes = draw(SHAPES), draw(st.lists(SIZES, min_size=2, max_size=10))
    axis = axis_of(draw, shape)
    shape[axis] = sum(sizes)
    parts = net.add_many(layers.Splitter(sizes, axis=axis), net.data(shape, draw(WIDTHS)))
    return net.add(layers.Merger(axis=axis), *parts[::-1])


def gather(net, draw):
    x = net.data(draw(SHAPES), draw(WIDTHS))
    axis = axis_of(draw, x.shape)
    batch_dims, size = draw(st.integers(0, axis)), x.shape[axis]
    shape = (*x.shape[:batch_dims], *draw(st.lists(SIZES, max_size=2)))
    indices = net.given(net.random.integers(-size, size, shape), np.int32)
    return net.add(layers.Gather(axis=axis, batch_dims=batch_dims), x, indices)


def gather_nd(net, draw):
    x = net.data(draw(SHAPES), draw(WIDTHS))
    batch_dims = axis_of(draw, x.shape)
    sizes = np.array(x.shape[batch_dims : draw(st.integers(batch_dims + 1, x.info.rank))])
    shape = (*x.shape[:batch_dims], *draw(st.lists(SIZES, max_size=2)), len(sizes))
    indices = net.given(net.random.integers(0, sizes.min(), shape), np.int32)
    return net.add(layers.GatherNd(batch_dims=batch_dims), x, indices)


def mean(net, draw):
    x = net.data(draw(SHAPES), "qint8")
    return net.rescaled(layers.Mean(sorted(draw(st.sets(st.integers(0, x.info.rank - 1))))), x)


def pooling(net, draw):
    x = net.data(draw(st.tuples(*[SIZES] * 4)), "qint8")
    size, strides, dilations = (draw(st.tuples(*[st.integers(1, 3)] * 2)) for _ in range(3))
    padding = []
    for length, taps, dilation in zip(x.shape[1:], size, dilations):
        before, after = draw(st.tuples(*[st.integers(0, 3)] * 2))
        padding.append((before, max(after, (taps - 1) * dilation + 1 - length - before)))
    pool = layers.Pooling2d("average", size, strides=strides, dilations=dilations, padding=padding)
    return net.rescaled(pool, x)


def broadcast(net, draw):
    shapes = draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=4)).input_shapes
    return net.add(layers.Subtraction(), *(net.data(shape, "float32") for shape in shapes))


# On PoCL, each of these needs one or two programs, whatever the shapes.
QUICK = [permute, strided_slice, pad, split_and_merge, gather, gather_nd, mean, pooling]
SLOW = [("native", broadcast), *(("capped", layer) for layer in (*QUICK, broadcast))]


@pytest.mark.parametrize(
    ("device", "layer"),
    [
        *(("native", layer) for layer in QUICK),
        *(pytest.param(*run, marks=pytest.mark.slow) for run in SLOW),
    ],
)
@given(data=st.data())
def test_agrees_with_reference(device, layer, data):
    def draw_work(net):
        output = layer(net, data.draw)
        assume(not is_view(net.layers[-1]))
        return output

    result = check_case(Case(layer.__name__, draw_work), "GpuAcc", runtime_as(device))
    assert result.status == "passed", result.detail
