"""Operators whose indices arrive as data, and detection."""

import numpy as np
from flatbuffers import flexbuffers

from tests.support.litert import computed, constant, fed, options

from .operands import case, generator, random, result


def gathering():
    for dtype in "float32", "int8", "uint8", "int16", "int64", "bool":
        x = random((3, 5, 7), dtype)
        for axis, batch_dims, indices in [
            (0, 0, fed([2, 0, 0, 1])),
            (-1, 0, fed([[6, 0], [3, 3]], "int64")),
            (1, 0, constant(4)),
            (2, 1, fed([[6, 0], [3, 3], [1, 2]], "int16")),
            (1, -1, fed([[4, 0], [3, 3], [1, 2]])),
        ]:
            yield case(
                "GATHER", [x, indices], x.like(), options("Gather", axis=axis, batchDims=batch_dims)
            )
        for indices in fed([[2, 4], [0, 1], [2, 4]]), fed([[[1, 2, 6]]], "int64"), constant([1]):
            yield case("GATHER_ND", [x, indices], x.like())
    ids, table = fed([6, 0, 3, 3]), random((7, 5), "int8", -1, 1).but(zero_point=0).constant()
    yield case("EMBEDDING_LOOKUP", [ids, random((7, 3, 5)).constant()], result())
    yield case("EMBEDDING_LOOKUP", [ids, table], result())
    yield case("EMBEDDING_LOOKUP", [ids, table], table.like())
    yield case("EMBEDDING_LOOKUP", [ids, table.but(scale=np.arange(1, 8) / 99)], result())
    inputs = [fed([40, -5, 7, 8]), [-5, 0, 7, 40, 99], random((5, 3)).constant()]
    yield case("HASHTABLE_LOOKUP", inputs, [result(), computed("uint8")])
    for dtype, lengths, time, batch in [
        ("float32", fed([5, 1, 3]), 1, 0),
        ("int32", fed([3, 0, 2, 1, 3], "int64"), 0, 1),
        ("uint8", constant([7, 2, 4]), 2, 0),
    ]:
        x, axes = random((3, 5, 7), dtype), options("ReverseSequence", seqDim=time, batchDim=batch)
        yield case("REVERSE_SEQUENCE", [x, lengths], x.like(), axes)


def scattering():
    for dtype in "float32", "int32", "int64", "bool":
        updates = random((4, 3), dtype)
        yield case("SCATTER_ND", [fed([[4], [0], [4], [2]]), updates, [5, 3]], updates.like())
    updates = random((3,), "int8").but(zero_point=0)
    yield case("SCATTER_ND", [fed([[4, 1], [0, 2], [3, 0]]), updates, [5, 3]], updates.like())
    for indices, shape, values in [
        (fed([[0, 1], [2, 4]]), [3, 5], fed([1.5, 2.5])),
        (fed([1, 3, 6], "int64"), [7], constant(9)),
        (fed(3), [5], fed(7)),
    ]:
        inputs = [indices, shape, values, constant(-1, values.dtype)]
        yield case("SPARSE_TO_DENSE", inputs, values.like(), options("SparseToDense"))
    for dtype in "float32", "int8", "int32", "bool":
        for shape, start in ((2, 3, 7), [1, 1, 0]), ((1, 5, 2), [9, 0, -3]), ((3, 5, 7), [0, 0, 0]):
            x = random((3, 5, 7), dtype)
            yield case(
                "DYNAMIC_UPDATE_SLICE", [x, random(shape, dtype, seed=1), fed(start)], x.like()
            )
    for dtype in "float32", "int32":
        x = random((5, 3), dtype)
        yield case("SEGMENT_SUM", [x, [0, 0, 1, 2, 2]], x.like())
        for function in "SUM", "PROD", "MAX", "MIN":
            yield case(f"UNSORTED_SEGMENT_{function}", [x, fed([3, 0, -1, 3, 1]), 5], x.like())


def detection():
    count = 61
    centres_and_sizes = generator("anchors").uniform([0, 0, 0.2, 0.2], [1, 1, 0.6, 0.6], (count, 4))
    for dtype, columns, fields in [
        ("float32", 4, {}),
        ("float32", 3, {"nms_iou_threshold": 0.1, "nms_score_threshold": 0.2}),
        ("float32", 4, {"use_regular_nms": True, "detections_per_class": 4}),
        ("uint8", 4, {"nms_score_threshold": 0.1}),
    ]:
        scores = random((1, count, columns), dtype, 0, 1)
        anchors = constant(centres_and_sizes, dtype)
        if dtype == "uint8":  # Distinct scores: the order of ties is not defined.
            distinct = generator("scores").permutation(256)[: count * columns]
            scores = scores.but(data=distinct.astype(dtype).reshape(scores.shape))
            anchors = constant(centres_and_sizes * 255, dtype, 1 / 255)
        settings = {
            "max_detections": 7,
            "max_classes_per_detection": 1,
            "num_classes": 3,
            "nms_score_threshold": 0.5,
            "nms_iou_threshold": 0.4,
            "y_scale": 10.0,
            "x_scale": 9.0,
            "h_scale": 5.0,
            "w_scale": 4.0,
        }
        yield case(
            "TFLite_Detection_PostProcess",
            [random((1, count, 4), dtype), scores, anchors],
            [result() for _ in range(4)],
            bytes(flexbuffers.Dumps(settings | fields)),
        )


def suppression():
    boxes, scores = random((23, 4), low=0, high=1), random((23,), low=0, high=1)
    indices, count = result("int32"), result("int32")
    for most, overlap, least in (5, 0.3, 0.1), (30, 0.1, -1.0), (9, 1.0, 0.8), (3, 0.5, 2.0):
        inputs = [boxes, scores, most, overlap, fed(least)]
        yield case("NON_MAX_SUPPRESSION_V4", inputs, [indices, count])
        for sigma in 0.0, 0.2:
            yield case("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], [indices, result(), count])
    halves = fed(np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6], [7, 7, 8, 8]]))
    for overlap in 0.5, 0.0, fed(0.5):  # The first two overlap by exactly a half.
        inputs = [halves, fed([0.9, 0.8, 0.7, 0.6]), fed(3), overlap, 0.0]
        yield case("NON_MAX_SUPPRESSION_V4", inputs, [indices, count])


def cases():
    for family in gathering, scattering, detection, suppression:
        yield from family()
