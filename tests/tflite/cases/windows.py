"""Pooling, resizing and normalization."""

from tests.support.litert import computed, options

from .operands import NONE, QUANTIZED, RELU, RELU6, SAME, VALID, case, random, result

IMAGE = (2, 7, 9, 5)
REAL = ("float32", *QUANTIZED)


def pooling():
    for name, dtypes in ("AVERAGE_POOL_2D", REAL), ("MAX_POOL_2D", REAL), ("L2_POOL_2D", REAL[:1]):
        for dtype in dtypes:
            for padding, (height, width), (down, across), function in [
                (SAME, (3, 3), (2, 2), NONE),
                (SAME, (2, 5), (1, 3), RELU),
                (VALID, (3, 2), (2, 1), RELU6),
                (VALID, (7, 9), (1, 1), NONE),
                (SAME, (11, 11), (4, 4), NONE),
            ]:
                x = random(IMAGE, dtype, -8, 9)
                chosen = options(
                    "Pool2D",
                    padding=padding,
                    filterHeight=height,
                    filterWidth=width,
                    strideH=down,
                    strideW=across,
                    fusedActivationFunction=function,
                )
                yield case(name, [x], x.like(), chosen, steps=int(name != "MAX_POOL_2D"))


def resizing():
    for align, half in (False, False), (True, False), (False, True):
        fields = {"alignCorners": align, "halfPixelCenters": half}
        for size in [14, 18], [3, 20], [1, 4]:
            for dtype in REAL[:3]:
                x, bilinear = random(IMAGE, dtype), options("ResizeBilinear", **fields)
                yield case("RESIZE_BILINEAR", [x, size], x.like(), bilinear, steps=1)
            for dtype in REAL:
                x, nearest = random(IMAGE, dtype), options("ResizeNearestNeighbor", **fields)
                yield case("RESIZE_NEAREST_NEIGHBOR", [x, size], x.like(), nearest)


def normalizing():
    for shape, beta in ((3, 11), 1.0), (IMAGE, 0.6), ((13,), 2.0):
        for dtype, output, steps in [
            ("float32", computed(), 0),
            ("int8", computed("int8", 1 / 256, -128), 1),
            ("uint8", computed("uint8", 1 / 256), 1),
            ("int8", computed("int16", 1 / 65536, -32768), 32),
            ("int16", computed("int16", 1 / 32768), 32),
        ]:
            chosen = options("Softmax", beta=beta)
            yield case("SOFTMAX", [random(shape, dtype, -2, 2)], output, chosen, steps=steps)
    for name, outputs in [
        (
            "LOG_SOFTMAX",
            [computed(), computed("int8", 1 / 16, 127), computed("uint8", 1 / 16, 255)],
        ),
        (
            "L2_NORMALIZATION",
            [computed(), computed("int8", 1 / 128), computed("uint8", 1 / 128, 128)],
        ),
    ]:
        for output in outputs:
            for shape in (3, 11), IMAGE:
                yield case(name, [random(shape, output.dtype.name)], output, steps=1)
    for radius, bias, alpha, beta in (1, 1.0, 0.3, 0.75), (7, 2.0, 1.0, 0.5), (0, 0.5, 2.0, 1.0):
        chosen = options(
            "LocalResponseNormalization", radius=radius, bias=bias, alpha=alpha, beta=beta
        )
        # The reference kernel drops the last neighbour; the one that runs by default does not.
        yield case(
            "LOCAL_RESPONSE_NORMALIZATION", [random(IMAGE)], result(), chosen, kernels="builtin"
        )


def cases():
    for family in pooling, resizing, normalizing:
        yield from family()
