"""Suppression, RoiAlign and the Fourier transform against CpuRef, at open sizes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from tests.neon.guards import guard_pages
from tests.support.open_sizes import load_open, programs_made

seeds = st.integers(0, 2**16).map(np.random.default_rng)


def check(descriptor, open_axes, *calls, tolerance=0):
    """Each call is a list of arrays. `open_axes` counts the leading axes of each that are open."""
    infos = [
        armnn.TensorInfo((None,) * count + x.shape[count:], x.dtype)
        for x, count in zip(calls[0], open_axes)
    ]

    def draw(network, *inputs):
        return network.add_many(descriptor, *inputs)

    with load_open("CpuRef", draw, *infos) as reference, np.errstate(all="ignore"):
        expected = [reference.run(*arrays) for arrays in calls]
    with guard_pages(), programs_made() as programs, load_open("CpuAcc", draw, *infos) as model:
        for arrays, outputs in zip(calls, expected):
            for actual, wanted in zip(model.run(*arrays).values(), outputs.values()):
                limit = tolerance and tolerance * np.abs(wanted).max(initial=0)
                np.testing.assert_allclose(actual, wanted, 0, limit, strict=True)
    assert programs == [{}]


def scores_with_ties(random, *shape):
    scores = random.integers(-20, 20, shape) / 20
    special = random.choice([np.nan, -0.0, np.inf, -np.inf], shape)
    return np.where(random.random(shape) < 0.03, special, scores).astype(np.float32)


@settings(max_examples=15)
@given(seeds, st.sampled_from([30, 0, 1, 1000]), st.sampled_from([0.3, 0, 1, -1]), st.booleans())
def test_suppression(random, most, overlap, has_least):
    def call(images, classes, count):
        boxes = random.integers(0, 12, (images, count, 4)).astype(np.float32)
        boxes[random.random(boxes.shape) < 0.01] = np.nan
        thresholds = [overlap, 0.25][: 1 + has_least]
        scores = scores_with_ties(random, images, classes, count)
        return [boxes, scores, *(np.array(x, np.float32) for x in thresholds)]

    shapes = (2, 3, 40), (1, 1, 200), (1, 2, 0), (0, 2, 5), (1, 0, 5), (1, 1, 1)
    check(layers.NonMaxSuppression(most), (2, 3, 0, 0), *(call(*shape) for shape in shapes))


@settings(max_examples=12)
@given(seeds, st.booleans(), st.sampled_from([1, 3, 21]), st.integers(1, 4), st.integers(0, 1))
def test_post_processing(random, is_regular, classes, per_box, background):
    descriptor = layers.DetectionPostProcess(
        num_classes=classes,
        max_detections=12,
        score_threshold=0.5,
        iou_threshold=0.3,
        max_classes_per_detection=per_box,
        detections_per_class=5,
        regular_nms=is_regular,
    )

    def call(images, count):
        scores = (random.integers(0, 20, (images, count, classes + background)) / 20).astype("f4")
        anchors = random.uniform(0.1, 0.6, (count, 4)).astype(np.float32)
        return [random.standard_normal((images, count, 6), np.float32), scores, anchors]

    check(descriptor, (2, 2, 1), call(2, 150), call(1, 3), call(0, 4), tolerance=1e-6)


def regions_call(random, shape, count):
    regions = random.uniform(-9, 30, (count, 4)).astype(np.float32)
    return [random.standard_normal(shape, np.float32), regions, random.integers(0, shape[0], count)]


@settings(max_examples=12)
@given(seeds, st.sampled_from(["average", "max"]), st.integers(0, 3), st.booleans())
def test_roi_align(random, function, samples, half_pixel):
    options = {"function": function, "samples": samples, "half_pixel": half_pixel}
    shapes = ((2, 9, 14, 70), 9), ((1, 1, 1, 3), 4), ((3, 20, 2, 1), 30), ((1, 4, 4, 8), 0)
    calls = (regions_call(random, *shape) for shape in shapes)
    check(layers.RoiAlign((3, 4), scale=0.7, **options), (4, 1, 1), *calls, tolerance=1e-5)


@pytest.mark.parametrize(
    ("operand", "value", "message"),
    [
        (2, 2, "index 2 is out of range"),
        (2, -1, "index -1 is out of range"),
        (1, np.nan, "region 3 is not finite"),
        (1, [0, 0, 1e9, 1], "region 3 .* more than 1024 samples"),
    ],
)
def test_a_bad_region_is_named(operand, value, message):
    arrays = regions_call(np.random.default_rng(0), (2, 5, 5, 8), 6)
    arrays[operand][3] = value
    infos = (armnn.TensorInfo(x.shape, x.dtype) for x in arrays)
    model = load_open("CpuAcc", lambda net, *xs: net.add(layers.RoiAlign((2, 2)), *xs), *infos)
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        model.run(*arrays)


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13)])
def test_fft(inverse, dtype, tolerance):
    random = np.random.default_rng(0)
    shapes = [(9, length) for length in (20, *range(1, 33), 58, 400, 512)]
    shapes += [(0, 4), (1, 10007), (1, 2**15), (300, 20)]
    calls = ([random.standard_normal((*shape, 2)).astype(dtype)] for shape in shapes)
    check(layers.Fft(inverse=inverse), [2], *calls, tolerance=tolerance)
