"""Faults that other runtimes have had, each with its whole kind, on every backend."""

import itertools
import math

import numpy as np
import pytest

from tests.support.backends import load_on
from tests.support.litert import (
    LiteRT,
    ModelWriter,
    Operator,
    computed,
    constant,
    fed,
    options,
    write_model,
)
from tests.support.placement import assert_placed
from tests.tflite.cases.operands import VALID, random
from tests.tflite.cases.products import window


def ramp(*shape, first=0, dtype=np.float32):
    return np.arange(first, first + math.prod(shape), dtype=dtype).reshape(shape)


def run(backend, *operators):
    """The output of each operator, all from one model."""
    data, feeds = write_model(*operators, outputs=[operator.outputs[0] for operator in operators])
    with load_on(backend, data) as model:
        results = list(model.run(*feeds).values())
        assert_placed(model, backend)
    return results


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, np.asarray(theirs, ours.dtype), strict=True)


def depthwise(x, weights, multiplier):
    chosen = window("DepthwiseConv2D", VALID, (1, 1), depthMultiplier=multiplier)
    bias = constant(np.zeros(weights.shape[3], np.float32))
    return Operator("DEPTHWISE_CONV_2D", [fed(x), constant(weights), bias], [computed()], chosen)


def test_depth_multiplier(backend):
    x = np.float32([1, 10]).reshape(1, 1, 1, 2)
    operators, expected = [depthwise(x, ramp(1, 1, 1, 4, first=1), 2)], [[[[[1, 2, 30, 40]]]]]
    for channels, multiplier in (1, 8), (3, 3), (9, 2):
        x, weights = ramp(1, 2, 3, channels), ramp(1, 2, 3, channels * multiplier)
        operators.append(depthwise(x, weights, multiplier=0))  # Converters have written 0 here.
        expected.append((np.repeat(x, multiplier, 3) * weights).sum((1, 2), keepdims=True))
    assert_same(run(backend, *operators), expected)


def test_space_to_batch_and_back_on_rank_3(backend):
    x = fed(ramp(1, 4, 1, first=1))
    operators = [Operator("SPACE_TO_BATCH_ND", [x, [2], [[1, 1]]], [computed()])]
    expected = [np.reshape([0, 2, 4, 1, 3, 0], (2, 3, 1))]
    for dtype, block, padding in ("float32", 3, [[2, 0]]), ("int8", 4, [[0, 1]]):
        x = random((2, 7, 3), dtype)
        batched = x.like()
        operators.append(Operator("SPACE_TO_BATCH_ND", [x, [block], padding], [batched]))
        operators.append(Operator("BATCH_TO_SPACE_ND", [batched, [block], padding], [x.like()]))
        padded = np.pad(x.data, [(0, 0), *padding, (0, 0)], constant_values=x.zero_point)
        expected += np.concatenate([padded[:, i::block] for i in range(block)]), x.data
    assert_same(run(backend, *operators), expected)


def resize(x, size, **fields):
    return Operator("RESIZE_BILINEAR", [x, size], [x.like()], options("ResizeBilinear", **fields))


def test_bilinear_pixel_centres(backend):
    x = fed(np.float32([0, 4]).reshape(1, 1, 2, 1))
    assert_same(run(backend, resize(x, [1, 4], halfPixelCenters=True)), [[[[[0], [1], [3], [4]]]]])
    operators = [
        resize(random((1, 3, 5, 2)), size, **fields)
        for size in ([1, 1], [7, 2])
        for fields in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ]
    for actual, operator in zip(run(backend, *operators), operators):
        data, feeds = write_model(operator)
        np.testing.assert_allclose(actual, *LiteRT(data).run(*feeds), atol=1e-5)


def strided_slice(x, subscripts):
    """`x[subscripts]`, encoded as TensorFlow does."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "newAxis", "shrinkAxis"], 0)
    triples = []
    for position, item in enumerate(subscripts):
        if isinstance(item, slice):
            triples.append((item.start or 0, item.stop or 0, item.step or 1))
            names = ["begin"] * (item.start is None) + ["end"] * (item.stop is None)
        elif isinstance(item, int):
            triples.append((item, item + 1, 1))
            names = ["shrinkAxis"]
        else:
            triples.append((0, 0, 1))
            names = ["newAxis" if item is None else "ellipsis"]
        for name in names:
            masks[name] |= 1 << position
    chosen = options("StridedSlice", **{f"{name}Mask": mask for name, mask in masks.items()})
    return Operator("STRIDED_SLICE", [x, *map(list, zip(*triples))], [x.like()], chosen)


def test_strided_slice_masks(backend):
    assert_same(run(backend, strided_slice(fed(ramp(1, 3, 1)), (..., 0))), [[[0, 1, 2]]])
    x = fed(ramp(3, 4, 5))
    items = [..., None, -1, slice(None, None, -2), slice(1, 3)]
    every = [s for s in itertools.product(items, repeat=3) if s.count(...) <= 1]
    every = every if backend == "CpuRef" else every[::7]
    assert_same(run(backend, *(strided_slice(x, s) for s in every)), [x.data[s] for s in every])


def test_slice_to_the_end(backend):
    operators = [Operator("SLICE", [fed(ramp(2, 4)), [0, 1], [-1, -1]], [computed()])]
    expected = [[[1, 2, 3], [5, 6, 7]]]
    x = fed(ramp(3, 4, 5))
    for begin, size in ([1, 2, 3], [-1, 1, -1]), ([0, 0, 4], [2, -1, -1]), ([0, 4, 0], [-1, -1, 2]):
        operators.append(Operator("SLICE", [x, begin, size], [computed()]))
        expected.append(x.data[*(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size))])
    assert_same(run(backend, *operators), expected)


def arg_max(x, axis, dtype="int32"):
    return Operator("ARG_MAX", [x, axis], [computed(dtype)])


def test_arg_max_on_negative_axes(backend):
    x = random((2, 3, 5, 7), "int8")
    operators = [
        arg_max(fed(ramp(1, 2, 2, 3)), -1),
        *(arg_max(x, a, "int64") for a in range(-4, 0)),
    ]
    expected = [np.full((1, 2, 2), 2), *(x.data.argmax(axis) for axis in range(-4, 0))]
    assert_same(run(backend, *operators), expected)


def fully_connected(x, keep):
    weights = constant([[1, 2], [3, 4]], "int8", 1.0)
    x, chosen = fed(x, scale=1.0), options("FullyConnected", keepNumDims=keep)
    return Operator("FULLY_CONNECTED", [x, weights, None], [x.like()], chosen)


@pytest.mark.parametrize("dtype", ["int16", "int8"])
def test_fully_connected_keeps_or_flattens_dimensions(backend, dtype):
    operators = [fully_connected(ramp(1, 3, 2, first=1, dtype=dtype), keep=True)]
    expected = [[[[5, 11], [11, 25], [17, 39]]]]
    for shape, keep in ((2, 1, 3, 2), True), ((2,), True), ((2, 3, 2), False), ((1, 4), False):
        x = ramp(*shape, first=-5, dtype=dtype)
        operators.append(fully_connected(x, keep))
        expected.append((x if keep else x.reshape(-1, 2)) @ [[1, 3], [2, 4]])
    assert_same(run(backend, *operators), expected)


def test_an_uncopied_transpose_passes_through(backend):
    x = fed(ramp(1, 2, 2, 2))
    data, _ = write_model(Operator("RESHAPE", [x, [1, 2, 2, 2]], [computed()]))
    with load_on(backend, data) as model:
        (y,) = model.run(x.data.transpose(0, 2, 3, 1)).values()
    assert y.ravel().tolist() == [0, 4, 1, 5, 2, 6, 3, 7]


@pytest.mark.parametrize(
    ("indices", "names"),
    [([2, 3], ["t0", "t1"]), ([0, 99], ["a", "t1"]), ([0, 0], ["a", "t1"])],
)
def test_a_stale_signature_gives_way_to_the_graph(backend, indices, names):
    difference = Operator("SUB", [fed([5.0]), fed([3.0])], [computed()])
    writer = ModelWriter().subgraph([difference], signature="s", names="aby")
    (signature,) = writer.model.signatureDefs
    for port, index in zip(signature.inputs + signature.outputs, [*indices, 0]):
        port.tensorIndex = index
    with load_on(backend, writer.to_bytes(), alone=True) as model:
        assert list(model.inputs) == names
        assert model.run(*writer.feeds)["t2"].tolist() == [2]


def test_zeros_with_a_scale_of_zero(backend):
    x, real = fed(ramp(1, 1, 1, 2, dtype=np.int8), scale=0.5), fed(ramp(1, 1, 1, 2))
    zeros, bias = constant(np.zeros((1, 1, 1, 2), np.int8), scale=0), constant([0], scale=0)
    y, conv = computed(np.int8, 0.5, 3), window("Conv2D", VALID, (1, 1))
    operators = [
        Operator("CONV_2D", [x, zeros, bias], [y], conv),
        Operator("CONV_2D", [real, zeros, [7.0]], [computed()], conv),
        Operator("FULLY_CONNECTED", [x, constant([[0, 0]], np.int8, 0), bias], [y.like()]),
        Operator("ADD", [x, zeros], [y.like()]),
        Operator("DEQUANTIZE", [zeros], [computed()]),
    ]
    actual = [result.ravel().tolist() for result in run(backend, *operators)]
    assert actual == [[3], [7], [3], [3, 4], [0, 0]]


def test_the_stand_in_for_an_open_size_need_not_fit(backend):
    x = fed(ramp(1), fields={"shapeSignature": [-1]})
    model = load_on(backend, write_model(Operator("RESHAPE", [x, [-1, 4]], [computed()]))[0])
    for rows in 4, 1:
        (y,) = model.run(ramp(4 * rows)).values()
        np.testing.assert_array_equal(y, ramp(rows, 4), strict=True)
