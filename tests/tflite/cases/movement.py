"""Operators that move values, or make them from shapes."""

import numpy as np

from tests.support.litert import computed, constant, fed, options

from .operands import case, random, result

SHAPE = (2, 3, 5, 7)
TYPES = ("float32", "int8", "uint8", "int32", "int64")


def moved(name, shape, *operands, table=None, count=1, dtypes=TYPES, **fields):
    """For each type: an operator whose outputs have the type of its first input."""
    for dtype in dtypes:
        x = random(shape, dtype, -40, 50)
        outputs = [x.like() for _ in range(count)]
        yield case(name, [x, *operands], outputs, table and options(table, **fields))


def reshaping():
    yield from moved("RESHAPE", SHAPE, [6, -1, 5], dtypes=(*TYPES, "int16", "bool", "complex64"))
    yield from moved("RESHAPE", SHAPE, table="Reshape", newShape=[-1, 7])
    yield from moved("RESHAPE", SHAPE, fed([35, 6]), dtypes=["float32"])
    yield from moved("RESHAPE", (1, 1), constant([], "int32"), dtypes=["float32"])
    yield case("RESHAPE", [random(SHAPE, "uint8"), [-1]], result("uint8", -1, 1))
    weights = random((3, 5), "int8").but(scale=[0.1, 0.2, 0.3]).constant()
    for name, operand, shape in ("TRANSPOSE", [1, 0], (5, 3)), ("RESHAPE", [1, 3, 5], (1, 3, 5)):
        yield case(name, [weights, operand], weights.like(shape).but(axis=1))
    for axes in [], [0], [-2, 0]:
        yield from moved("SQUEEZE", (1, 3, 1, 5), table="Squeeze", squeezeDims=axes)
    for axis in 0, [2], -1:
        yield from moved("EXPAND_DIMS", (3, 5), axis)
    yield from moved("TRANSPOSE", SHAPE, [0, 3, 1, 2], dtypes=(*TYPES, "int16", "bool"))
    yield from moved("TRANSPOSE", (2, 3, 1, 5, 3), [-1, 2, 0, 3, 1])
    yield from moved("TILE", (2, 1, 3), [2, 3, 1])
    yield from moved("TILE", SHAPE, constant([1, 2, 2, 3], "int64"), dtypes=["float32", "bool"])
    yield from moved("BROADCAST_TO", (3, 1, 5), [2, 3, 7, 5])
    for block in 2, 3:
        yield from moved("SPACE_TO_DEPTH", (2, 6, 12, 5), table="SpaceToDepth", blockSize=block)
        yield from moved("DEPTH_TO_SPACE", (2, 3, 5, 36), table="DepthToSpace", blockSize=block)
    yield from moved("SPACE_TO_BATCH_ND", SHAPE, [2, 3], [[1, 0], [2, 2]])
    yield from moved("SPACE_TO_BATCH_ND", (2, 5, 3), [3], [[0, 1]])
    yield from moved("BATCH_TO_SPACE_ND", (12, 3, 5, 3), [2, 3], [[1, 0], [2, 3]])
    yield from moved("BATCH_TO_SPACE_ND", (6, 5, 3), [3], [[2, 1]])


def joining():
    for dtype in (*TYPES, "int16", "bool"):
        for axis, shapes in (-1, [(3, 5), (3, 1), (3, 7)]), (1, [(2, 1, 3), (2, 5, 3)]):
            parts = [random(shape, dtype) for shape in shapes]
            yield case("CONCATENATION", parts, result(dtype), options("Concatenation", axis=axis))
    parts = [random((3, 5), "uint8", -1, 1), random((2, 5), "uint8", 0, 9).constant()]
    yield case("CONCATENATION", parts, result("uint8", -1, 9), options("Concatenation"), steps=1)
    for dtype in TYPES:
        for shape, axis, count in ((3, 5), 1, 3), ((3, 5), -1, 2), ((), 0, 4), ((3,), 0, 1):
            parts = [random(shape, dtype, seed=i) for i in range(count)]
            yield case("PACK", parts, result(dtype), options("Pack", valuesCount=count, axis=axis))
    for dtype in "float32", "int8", "uint8", "int16", "int32":
        for shape, axis in (SHAPE, 1), ((5, 3), -1), ((3,), 0):
            fields = {"table": "Unpack", "num": 3, "axis": axis}
            yield from moved("UNPACK", shape, count=3, dtypes=[dtype], **fields)
        for axis in 1, -1:
            x = random((2, 9, 3), dtype)
            outputs = [x.like() for _ in range(3)]
            yield case("SPLIT", [axis, x], outputs, options("Split", numSplits=3))
    for sizes, axis in ([1, 4, 2], 3), ([2, -1, 1], -2):
        yield from moved("SPLIT_V", SHAPE, sizes, axis, count=3, table="SplitV", numSplits=3)


def slicing():
    yield from moved("SLICE", SHAPE, [1, 0, 2, 3], [1, -1, 2, -1], dtypes=(*TYPES, "int16", "bool"))
    yield from moved("SLICE", SHAPE, fed([1, 0, 2, 3]), [1, 3, 2, 3])
    yield from moved("SLICE", (3, 5), constant([1, 2], "int64"), constant([2, 2], "int64"))
    yield from moved(
        "STRIDED_SLICE", SHAPE, [0, 1, 4, -6], [2, 9, 0, -1], [1, 1, -2, 3], table="StridedSlice"
    )
    for begin, end, strides, masks in [
        ([1, 1, 1, 1], [2, 2, 2, 2], [1, -1, 1, -2], {"beginMask": 0b1001, "endMask": 0b1110}),
        ([1, -1, 2, 0], [2, 0, 3, 7], [1, 1, 1, 2], {"shrinkAxisMask": 0b0110}),
        ([1, 2, 3, 4], [2, 3, 4, 5], [1, 1, 1, 1], {"shrinkAxisMask": 0b1111}),
        ([1, 0], [2, 2], [1, 1], {}),
        ([1, 0, 2], [2, 0, 6], [1, 1, 2], {"ellipsisMask": 0b010}),
        ([0, 3], [0, 4], [1, 1], {"ellipsisMask": 0b01, "shrinkAxisMask": 0b10}),
        ([0, 0, 1], [2, 0, 3], [1, 1, 1], {"newAxisMask": 0b010}),
        ([0, 0], [0, 0], [1, 1], {"ellipsisMask": 0b01, "newAxisMask": 0b10}),
        ([-9, 9, 0, 0], [9, -9, 5, 7], [1, -1, 1, 1], {}),
        ([1, 1, 2, 3], [1, 2, 2, 3], [1, 1, 1, 1], {"offset": True}),
        ([1, 0, 0, 0], [1, 3, 5, 7], [1, 1, 1, 1], {}),
    ]:
        fields = {"table": "StridedSlice", "dtypes": ["float32"], **masks}
        yield from moved("STRIDED_SLICE", SHAPE, begin, end, strides, **fields)
    for axes in [1], [-1], [1, 2]:
        yield from moved("REVERSE_V2", SHAPE, axes)


def padding():
    borders = [[0, 1], [2, 0], [1, 3], [0, 2]]
    yield from moved("PAD", SHAPE, borders, dtypes=(*TYPES, "int16"))
    yield from moved("PAD", (5,), constant([[2, 1]], "int64"))
    for dtype in TYPES:
        x, value = random(SHAPE, dtype), random((), dtype)
        yield case("PADV2", [x, borders, value.constant()], x.like())
        yield case("PADV2", [x, borders, value], x.like())
    for mode in 0, 1:
        yield from moved("MIRROR_PAD", SHAPE, borders, table="MirrorPad", mode=mode)
    for dtype in "float32", "int32":
        x = random((3, 1, 5), dtype)
        yield case("DILATE", [x, [2, 2, 3], constant(7, dtype)], x.like(), kernels="builtin")


def generating():
    for dtype, code in ("int32", 2), ("int64", 4):
        yield case("SHAPE", [random(SHAPE)], result(dtype), options("Shape", outType=code))
        yield case(
            "BROADCAST_ARGS", [constant([3, 1, 5], dtype), fed([7, 1], dtype)], result(dtype)
        )
    yield case("RANK", [random(SHAPE, "int8")], result("int32"))
    yield from moved("ZEROS_LIKE", SHAPE, dtypes=["float32", "int32", "int64"])
    for dtype in "float32", "int8", "int32", "int64", "bool":
        yield case("FILL", [[3, 5], random((), dtype)], result(dtype))
    for numbers in (2, 13, 3), (7, -4, -2), (0.5, 3.0, 0.3), (1.0, -1.0, -0.25):
        yield case("RANGE", list(numbers), constant(numbers[0]).like())
    yield case("RANGE", [0, fed(9), 2], result("int32"))
    for axis, dtype, index_type in (
        (-1, "float32", "int32"),
        (0, "int32", "int64"),
        (1, "bool", "int32"),
    ):
        inputs = [random((3, 5), index_type, -1, 8), 7, constant(5, dtype), fed(0, dtype)]
        yield case("ONE_HOT", inputs, computed(dtype), options("OneHot", axis=axis))
    yield from moved("MATRIX_DIAG", (2, 5), dtypes=["float32", "int32"])
    for shape in (2, 3, 5), (2, 5, 3):
        yield case("MATRIX_SET_DIAG", [random(shape), random((2, 3))], result())
    yield case("MATRIX_SET_DIAG", [fed(np.full((3, 3), np.inf, "f")), random((3,))], result())


def cases():
    for family in reshaping, joining, slicing, padding, generating:
        yield from family()
