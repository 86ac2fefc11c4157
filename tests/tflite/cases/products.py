"""Convolutions and matrix products, in every scheme of weights."""

import math
import struct
from dataclasses import replace

import numpy as np

from tests.support.litert import Operator, computed, constant, options, schema

from .operands import NONE, RELU, RELU6, SAME, VALID, Case, case, generator, random, result

# The name, and the types of the input and of the weights.
SCHEMES = {
    "float": ("float32", "float32"),
    "uint8": ("uint8", "uint8"),
    "int8": ("int8", "int8"),
    "int8 per tensor": ("int8", "int8"),
    "int16x8": ("int16", "int8"),
    "dynamic range": ("float32", "int8"),
    "int4": ("int8", "int8"),
}


def dequantized(operand):
    if getattr(operand, "scale", None) is None or operand.data is None:
        return operand
    along_axis = (-1,) + (1,) * (operand.data.ndim - operand.axis - 1)
    scales = np.reshape(np.float32(operand.scale), along_axis)
    return constant(scales * (operand.data.astype(np.float32) - operand.zero_point))


def dynamic_range(hybrid):
    """We dequantize the weights, where LiteRT quantizes the input: compare in floats."""
    operator = hybrid.operator
    in_floats = replace(operator, inputs=list(map(dequantized, operator.inputs)))
    return replace(hybrid, twin=Case([in_floats]))


def as_int4(weights):
    values = weights.data // 16
    nibbles = np.append(values.ravel(), [0] * (values.size % 2)).astype(np.uint8) & 15
    packed = (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    fields = {"type": schema().TensorType.INT4}
    return weights.but(data=values, stored=packed, scale=weights.scale * 16, fields=fields)


def operands(scheme, input_shape, weights_shape, channel_axis):
    """The input, the weights, the bias and the output of a product."""
    dtype, weights_dtype = SCHEMES[scheme]
    channels = weights_shape[channel_axis]
    x, bias = random(input_shape, dtype), random((channels,)).constant()
    weights = random(weights_shape, weights_dtype, -1, 1).constant()
    if weights_dtype == "int8":
        scales = generator(channels).uniform(0.004, 0.01, 1 if "tensor" in scheme else channels)
        symmetric = np.maximum(weights.data, -127)
        weights = weights.but(data=symmetric, scale=scales, zero_point=0, axis=channel_axis)
    weights = as_int4(weights) if scheme == "int4" else weights
    if x.scale:
        scales = np.float32(x.scale) * np.float32(weights.scale)
        bias = constant(bias.data / scales, "int64" if dtype == "int16" else "int32", scales)
    reach = 3 * math.sqrt(weights.data.size / channels) + 3
    return x, weights, bias, result(dtype, -reach, reach)


def product(name, scheme, inputs, output, chosen, **more):
    made = case(name, inputs, output, chosen, steps=1, **more)
    return dynamic_range(made) if scheme == "dynamic range" else made


def window(table, padding, strides, dilations=(), function=NONE, **fields):
    axes = "DHW"[-len(strides) :]
    fields |= {f"stride{axis}": stride for axis, stride in zip(axes, strides)}
    fields |= {f"dilation{axis}Factor": dilation for axis, dilation in zip(axes, dilations)}
    return options(table, padding=padding, fusedActivationFunction=function, **fields)


WINDOWS = [
    ((3, 3), (SAME, (1, 1), (1, 1), RELU6)),
    ((3, 2), (SAME, (2, 3), (1, 1), NONE)),
    ((2, 3), (VALID, (1, 2), (3, 2), RELU)),
    ((3, 3), (SAME, (1, 1), (2, 2), NONE)),
    ((1, 1), (VALID, (2, 2), (1, 1), NONE)),
]


def convolutions():
    image = (2, 8, 9, 6)
    for scheme in SCHEMES:
        for number, (kernel, geometry) in enumerate(WINDOWS):
            depth = 3 if number == 1 and scheme in ("float", "int8") else 6  # Two groups, or one.
            *inputs, output = operands(scheme, image, (10, *kernel, depth), 0)
            yield product("CONV_2D", scheme, inputs, output, window("Conv2D", *geometry))
            multiplier = 1 + number % 3
            *inputs, output = operands(scheme, image, (1, *kernel, 6 * multiplier), 3)
            chosen = window("DepthwiseConv2D", *geometry, depthMultiplier=multiplier)
            yield product("DEPTHWISE_CONV_2D", scheme, inputs, output, chosen)
    inputs = [random(image), random((5, 3, 3, 6)), random((5,))]
    yield case("CONV_2D", inputs, result(), window("Conv2D", SAME, (1, 1)))
    for geometry in (SAME, (1, 2, 3), (1, 1, 1), RELU), (VALID, (2, 1, 1), (1, 2, 2), NONE):
        x, weights, bias, output = operands("float", (2, 5, 6, 7, 3), (2, 3, 2, 3, 5), 4)
        yield case("CONV_3D", [x, weights, bias], output, window("Conv3D", *geometry))
        yield case("CONV_3D", [x, weights], output, window("Conv3D", *geometry))


def transposed_convolutions():
    for scheme in "float", "uint8", "int8", "int16x8", "dynamic range":
        for padding, kernel, strides, size, function in [
            (SAME, (3, 3), (2, 2), (6, 10), NONE),
            (SAME, (4, 2), (2, 3), (5, 13), RELU),
            (SAME, (1, 1), (2, 2), (6, 9), NONE),
            (VALID, (3, 2), (1, 2), (5, 10), RELU6),
            (VALID, (3, 3), (2, 2), (8, 12), NONE),
        ]:
            x, weights, bias, output = operands(scheme, (2, 3, 5, 3), (7, *kernel, 3), 0)
            inputs = [[2, *size, 7], weights, x, *[bias] * (kernel != (3, 2))]
            chosen = window("TransposeConv", padding, strides, (), function)
            yield product("TRANSPOSE_CONV", scheme, inputs, output, chosen)
    for size, geometry in [
        ((4, 5, 4), (SAME, (2, 2, 1), (1, 1, 1), RELU)),
        ((3, 8, 10), (VALID, (1, 2, 2), (1, 1, 2), NONE)),
    ]:
        x, weights, bias, output = operands("float", (2, 2, 3, 4, 3), (2, 3, 2, 5, 3), 3)
        inputs = [[2, *size, 5], weights, x, bias]
        yield case("CONV_3D_TRANSPOSE", inputs, output, window("Conv3D", *geometry))
    for padding, size in (SAME, (6, 15)), (VALID, (6, 16)):
        x, weights, bias, output = operands("float", (1, 3, 5, 3), (7, 2, 4, 3), 0)
        inputs = [[1, *size, 7], weights, x, bias]
        builtin = case("TRANSPOSE_CONV", inputs, output, window("TransposeConv", padding, (2, 3)))
        settings = struct.pack("<3i", padding + 1, 3, 2)
        yield case("Convolution2DTransposeBias", [x, weights, bias], output, settings, twin=builtin)


def matrix_products():
    for scheme in SCHEMES:
        for shape, keep, function, has_bias in [
            ((3, 14), False, RELU, True),
            ((2, 3, 2, 7), False, NONE, False),
            ((2, 3, 14), True, RELU6, True),
            ((14,), False, NONE, True),
        ]:
            x, weights, bias, output = operands(scheme, shape, (11, 14), 0)
            chosen = options("FullyConnected", keepNumDims=keep, fusedActivationFunction=function)
            inputs = [x, weights, bias if has_bias else None]
            yield product("FULLY_CONNECTED", scheme, inputs, output, chosen)
    x, weights, bias, _ = operands("uint8", (3, 14), (11, 14), 0)
    chosen = options("FullyConnected")
    yield case("FULLY_CONNECTED", [x, weights, bias], result("int16", -16, 16), chosen, steps=1)
    yield case("FULLY_CONNECTED", [random((3, 7)), random((5, 7))], result(), chosen)
    for dtype in "float32", "int8", "int16":
        for left, right, adjoint_left, adjoint_right in [
            ((3, 7), (7, 5), False, False),
            ((2, 1, 7, 3), (3, 7, 5), True, False),
            ((2, 3, 7), (5, 7), False, True),
            ((7, 3), (2, 5, 7), True, True),
        ]:
            inputs = [random(left, dtype), random(right, dtype, -1, 1)]
            chosen = options("BatchMatMul", adjX=adjoint_left, adjY=adjoint_right)
            yield case("BATCH_MATMUL", inputs, result(dtype, -9, 9), chosen, steps=1)
    x, weights, _, output = operands("dynamic range", (2, 3, 7), (7, 5), 1)
    yield product("BATCH_MATMUL", "dynamic range", [x, weights], output, options("BatchMatMul"))


def sparse(dense, compressed, block=None, index_type="Int32Vector"):
    """A constant matrix whose `compressed` levels store only what is not zero, block by block."""
    rows, columns = block or (1, 1)
    blocks = dense.reshape(-1, rows, dense.shape[1] // columns, columns).swapaxes(1, 2)
    kept = np.ones(blocks.shape[:2], bool)
    if 1 in compressed:
        kept = blocks.any(axis=(2, 3))
    kept_rows = kept.any(axis=1) if 0 in compressed else np.ones(len(kept), bool)
    lists = {
        0: ([0, kept_rows.sum()], np.flatnonzero(kept_rows)),
        1: ([0, *np.cumsum(kept[kept_rows].sum(axis=1))], np.nonzero(kept)[1]),
    }
    sparsity = schema().SparsityParametersT()
    sizes = blocks.shape if block else blocks.shape[:2]
    sparsity.traversalOrder = list(range(len(sizes)))
    sparsity.blockMap = [0, 1] if block else []
    sparsity.dimMetadata = [schema().DimensionMetadataT() for _ in sizes]
    for axis, (level, size) in enumerate(zip(sparsity.dimMetadata, sizes)):
        level.denseSize = size
        if axis in compressed:
            level.format = schema().DimensionType.SPARSE_CSR
            for field, values in zip(("arraySegments", "arrayIndices"), lists[axis]):
                vector = getattr(schema(), f"{index_type}T")()
                vector.values = list(map(int, values))
                setattr(level, field, vector)
                setattr(level, f"{field}Type", getattr(schema().SparseIndexVector, index_type))
    return constant(dense, stored=blocks[kept].tobytes(), fields={"sparsity": sparsity})


def pruned(dtype="float32"):
    values = generator("pruned").integers(-9, 9, (6, 12)).astype(dtype)
    return values * np.kron([[1, 0, 1], [0, 0, 0], [0, 1, 1]], np.ones((2, 4))).astype(dtype)


def compressed_weights():
    for weights in [
        sparse(pruned(), {1}),
        sparse(pruned("float16"), {0, 1}, index_type="Uint16Vector"),
        sparse(pruned("int8"), {1}, (2, 4), "Uint8Vector"),
    ]:
        yield case("DENSIFY", [weights], weights.like())
    x, chosen = random((3, 12)), options("FullyConnected")
    dense = case("FULLY_CONNECTED", [x, constant(pruned()), None], result(), chosen)
    yield case("FULLY_CONNECTED", [x, sparse(pruned(), {1}), None], result(), chosen, twin=dense)
    widened = computed(shape=(6, 12))
    yield Case(
        [
            Operator("DEQUANTIZE", [random((6, 12), "float16").constant()], [widened]),
            Operator("FULLY_CONNECTED", [x, widened, None], [result()], chosen),
        ]
    )


def cases():
    for family in convolutions, transposed_convolutions, matrix_products, compressed_weights:
        yield from family()
