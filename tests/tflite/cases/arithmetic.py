"""Elementwise operators, conversions and reductions."""

import numpy as np

from tests.support.litert import computed, constant, fed, options

from .operands import QUANTIZED, RELU, RELU6, RELU_N1_TO_1, case, random, result

SHAPE = (2, 3, 5, 7)
FLOAT, EIGHT_BIT, SIGNED = ("float32",), ("int8", "uint8"), ("int8", "int16")

# The name, the types, and the ranges of the input and of the output.
UNARY = [
    ("ABS", (*FLOAT, *SIGNED, "int32"), (-3, 4), (0, 4)),
    ("CEIL", FLOAT, (-3, 4), (-3, 4)),
    ("COS", FLOAT, (-9, 9), (-1, 1)),
    ("ELU", (*FLOAT, "int8"), (-3, 4), (-1, 4)),
    ("EXP", (*FLOAT, "int8"), (-3, 2), (0, 8)),
    ("FLOOR", FLOAT, (-3, 4), (-3, 4)),
    ("HARD_SWISH", FLOAT + EIGHT_BIT, (-5, 4), (-1, 4)),
    ("LOG", (*FLOAT, "int8"), (0.1, 4), (-3, 2)),
    ("NEG", (*FLOAT, "int32", "int64"), (-3, 4), (-4, 3)),
    ("RELU", FLOAT + QUANTIZED, (-3, 4), (0, 5)),
    ("RELU6", FLOAT + EIGHT_BIT, (-3, 8), (0, 6)),
    ("RELU_0_TO_1", FLOAT + EIGHT_BIT, (-1, 2), (0, 1)),
    ("RELU_N1_TO_1", FLOAT + EIGHT_BIT, (-2, 2), (-1, 1)),
    ("ROUND", FLOAT, (-3, 4), (-3, 4)),
    ("RSQRT", (*FLOAT, "int8"), (0.3, 4), (0, 2)),
    ("SIGN", (*FLOAT, "float64", "int32"), (-3, 4), (-1, 1)),
    ("SIN", FLOAT, (-9, 9), (-1, 1)),
    ("SQRT", FLOAT + SIGNED, (0, 4), (0, 2)),
    ("SQUARE", FLOAT, (-3, 4), (0, 16)),
]
# The name, the types, and the ranges of the second input and of the output.
BINARY = [
    ("ADD", (*FLOAT, *QUANTIZED, "int32", "int64"), (-2, 1), (-5, 5)),
    ("SUB", (*FLOAT, *QUANTIZED, "int32", "int64"), (-2, 1), (-4, 6)),
    ("MUL", (*FLOAT, *QUANTIZED, "int32", "int64"), (-2, 1), (-8, 6)),
    ("DIV", (*FLOAT, "uint8", "int32"), (1, 3), (-3, 4)),
    ("FLOOR_DIV", (*FLOAT, "int32"), (-3, -1), (-4, 3)),
    ("FLOOR_MOD", (*FLOAT, "int32", "int64"), (-3, -1), (-4, 3)),
    ("MAXIMUM", (*FLOAT, *QUANTIZED, "int32", "int64"), (-3, 4), (-3, 4)),
    ("MINIMUM", (*FLOAT, *QUANTIZED, "int32", "int64"), (-3, 4), (-3, 4)),
    ("PRELU", FLOAT + EIGHT_BIT, (-1, 1), (-3, 4)),
    ("SQUARED_DIFFERENCE", (*FLOAT, "int8", "int32"), (-2, 1), (0, 36)),
]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]


def unary():
    for name, dtypes, domain, image in UNARY:
        for dtype in dtypes:
            yield case(name, [random(SHAPE, dtype, *domain)], result(dtype, *image), steps=1)
    yield case("ROUND", [fed([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])], result())
    yield case("LOGICAL_NOT", [random(SHAPE, "bool")], result("bool"))
    for dtype in FLOAT + QUANTIZED:
        leaky = options("LeakyRelu", alpha=0.3)
        yield case("LEAKY_RELU", [random(SHAPE, dtype)], result(dtype, -1, 4), leaky, steps=1)
    for dtype in (*FLOAT, "int8"):
        for approximate in False, True:
            gelu = options("Gelu", approximate=approximate)
            yield case("GELU", [random(SHAPE, dtype)], result(dtype, -1, 4), gelu, steps=1)
    for name, output in [
        ("LOGISTIC", computed()),
        ("LOGISTIC", computed("int8", 1 / 256, -128)),
        ("LOGISTIC", computed("uint8", 1 / 256)),
        ("TANH", computed()),
        ("TANH", computed("int8", 1 / 128)),
        ("TANH", computed("uint8", 1 / 128, 128)),
    ]:
        yield case(name, [random(SHAPE, output.dtype.name)], output, steps=1)
    for bits in 4, 8:
        fake = options("FakeQuant", min=-1.3, max=2.9, numBits=bits)
        yield case("FAKE_QUANT", [random(SHAPE)], result(), fake)
    for dtype in "float32", "float64", "int32", "int64":
        buckets = options("Bucketize", boundaries=[-2.0, 0.0, 0.5, 3.0])
        yield case("BUCKETIZE", [random(SHAPE, dtype)], result("int32"), buckets)


def binary():
    for name, dtypes, domain, image in BINARY:
        for dtype in dtypes:
            x, output = random(SHAPE, dtype), result(dtype, *image)
            yield case(name, [x, random(SHAPE, dtype, *domain, seed=1)], output, steps=1)
            yield case(name, [x, random((5, 1), dtype, *domain).constant()], output, steps=1)
    for name in "ADD", "SUB", "MUL", "DIV":
        for function, dtype in (RELU, "int32"), (RELU6, "uint8"), (RELU_N1_TO_1, "float32"):
            inputs = [random((3, 1, 7), dtype, -9, 9).constant(), random((5, 1), dtype, 1, 3)]
            fused = options(name.title(), fusedActivationFunction=function)
            yield case(name, inputs, result(dtype, -9, 9), fused, steps=1)
    yield case("ADD", [fed(1.5), fed(2.25)], result())
    fractions = [random(SHAPE, "int16", -1, 1, seed=i).but(scale=2**-15) for i in range(2)]
    yield case("MUL", fractions, computed("int8", 2**-7), steps=1)
    yield case("POW", [random(SHAPE, low=0.1), random((7,))], result())
    yield case(
        "POW", [random(SHAPE, "int32", -7, 8), random((7,), "int32", 0, 11)], result("int32")
    )
    yield case("ATAN2", [random(SHAPE), random(SHAPE, seed=1)], result())
    for dtype in "float32", "int32":
        yield case("ADD_N", [random(SHAPE, dtype, seed=i) for i in range(3)], result(dtype))
    for name, dtype in [
        ("STABLEHLO_ADD", "float32"),
        ("STABLEHLO_AND", "int32"),
        ("STABLEHLO_MAXIMUM", "float32"),
        ("STABLEHLO_MINIMUM", "int32"),
        ("STABLEHLO_MULTIPLY", "float32"),
    ]:
        inputs = [random(SHAPE, dtype, seed=i) for i in range(2)]
        yield case(name, inputs, result(dtype), kernels="builtin")


def logic():
    for name in COMPARISONS:
        for dtype in "float32", "int8", "uint8", "int32", "int64":
            x = random(SHAPE, dtype)
            row = x.but(data=x.data[0, 0, 0], shape=(7,))
            yield case(name, [x, row], result("bool"))
    for name in "EQUAL", "NOT_EQUAL", "LOGICAL_AND", "LOGICAL_OR":
        yield case(name, [random(SHAPE, "bool"), random((5, 1), "bool")], result("bool"))
    for dtype in "int8", "uint16", "int32", "uint32":
        x = fed(np.arange(-50, 55).reshape(15, 7).astype(dtype))
        yield case("BITWISE_XOR", [x, fed(np.arange(7, dtype=dtype) * 9)], x.like())
        yield case(
            "RIGHT_SHIFT", [x, fed(np.array([-1, 0, 1, 3, 7, 31, 40]).astype(dtype))], x.like()
        )
    for dtype in "float32", "int8", "int16", "int64", "bool":
        x, y = random(SHAPE, dtype), random(SHAPE, dtype, seed=1)
        yield case("SELECT", [random(SHAPE, "bool", seed=2), x, y], x.like())
        yield case("SELECT", [fed([True, False]), x, y], x.like())
        yield case("SELECT_V2", [random((7,), "bool"), x, random((5, 1), dtype)], x.like())


def conversions():
    plain = ["float32", "int32", "int64", "int16", "uint8", "bool", "complex64"]
    for source in plain:
        for target in plain if source in ("float32", "int32") else ["float32"]:
            if source != target:
                yield case("CAST", [random((3, 5), source, 0, 99)], computed(target))
    yield case("CAST", [random((3, 5), low=-99)], computed("int32"))
    yield case("CAST", [random((3, 5), "float16")], computed())
    for target in QUANTIZED:
        for source in FLOAT + (("int16",) if target == "int16" else EIGHT_BIT):
            yield case("QUANTIZE", [random(SHAPE, source)], result(target, -2, 3), steps=1)
        yield case("DEQUANTIZE", [random(SHAPE, target)], result())
    yield case("QUANTIZE", [random(SHAPE, "int16")], result("int8"), steps=1)
    yield case("QUANTIZE", [random(SHAPE, "int8")], result("int16"), steps=1)
    yield case("QUANTIZE", [random(SHAPE, "int16")], computed("int32", 1e-4), steps=1)
    per_axis = {"scale": [0.02, 0.05, 0.01], "zero_point": [3, -7, 0], "axis": 1}
    yield case("QUANTIZE", [random(SHAPE)], computed("int8", shape=SHAPE, **per_axis), steps=1)
    yield case("DEQUANTIZE", [random(SHAPE, "int8").but(**per_axis)], result())
    yield case("DEQUANTIZE", [random(SHAPE, "float16").constant()], result())
    for source, target, shape in [
        ("float32", "int32", (3, 5)),
        ("int32", "uint8", (3, 5)),
        ("uint16", "uint32", (3, 2)),
    ]:
        yield case("BITCAST", [random(shape, source, 0, 999)], computed(target))


def complex_numbers():
    for name in "REAL", "IMAG", "COMPLEX_ABS":
        yield case(name, [random((3, 5), "complex64")], result())
    for shape, lengths in ((3, 1, 13), [1, 16]), ((2, 5, 9), [4, 8]), ((3, 7), [8, 4]):
        yield case("RFFT2D", [random(shape), lengths], computed("complex64"))


def reductions():
    for name, dtypes, domain, image in [
        ("MEAN", (*FLOAT, *QUANTIZED, "int32"), (-3, 4), (-2, 3)),
        ("SUM", (*FLOAT, "int8", "int32", "int64"), (-3, 4), (-30, 40)),
        ("REDUCE_PROD", (*FLOAT, "int32"), (-2, 2), (-4, 4)),
        ("REDUCE_MAX", (*FLOAT, *QUANTIZED, "int64"), (-3, 4), (-3, 4)),
        ("REDUCE_MIN", (*FLOAT, *QUANTIZED, "int32"), (-3, 4), (-3, 4)),
        ("REDUCE_ANY", ("bool",), (-3, 4), (0, 1)),
        ("REDUCE_ALL", ("bool",), (-3, 4), (0, 1)),
    ]:
        for dtype in dtypes:
            x, output = random(SHAPE, dtype, *domain), result(dtype, *image)
            for axes, keep in ([1, 2], True), ([-4, 0], False), (-1, False):
                yield case(name, [x, axes], output, options("Reducer", keepDims=keep), steps=1)
    yield case("SUM", [random(SHAPE), constant([], "int32")], result(), options("Reducer"))
    yield case("MEAN", [random((3, 5)), [1, 0]], result(), options("Reducer"))
    for name, table in ("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"):
        for dtype, axis in ("float32", -1), ("int8", 1), ("uint8", [2]), ("int32", 0), ("bool", 3):
            for index_type, code in ("int32", 2), ("int64", 4):
                chosen = options(table, outputType=code)
                yield case(name, [random(SHAPE, dtype), axis], result(index_type), chosen)
    for dtype, axis in ("float32", 1), ("int32", -1), ("int64", 0):
        for exclusive in False, True:
            for reverse in False, True:
                chosen = options("Cumsum", exclusive=exclusive, reverse=reverse)
                yield case("CUMSUM", [random(SHAPE, dtype), axis], result(dtype), chosen)
    for dtype, index_type in ("float32", "int32"), ("uint8", "int16"), ("int32", "int32"):
        x = random((3, 11), dtype)
        yield case("TOPK_V2", [x, 4], [x.like(), computed(index_type)])


def cases():
    for family in unary, binary, logic, conversions, complex_numbers, reductions:
        yield from family()
