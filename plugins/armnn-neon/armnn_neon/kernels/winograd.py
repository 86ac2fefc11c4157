"""Float 3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3) or F(4x4, 3x3).

A patch of the output takes one product for each point of a transformed patch of the input: 16 or
36 in the place of 36 or 144. Weights are packed as for the matrix product, with the points as
segments.
"""

import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.kernels.gemm import Depth, Lookahead, Tile, multiply, store_sums
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    covering,
    fold_lanes,
    instruction_set,
    loop,
    multiply_add,
    opaque,
    prefetch,
    select_pointer,
    stack_array,
    when,
    widened,
)

TASK = np.dtype([(name, np.int64) for name in ("first", "count", "first_block", "end_block")])
PATCH = np.dtype([(name, np.int64) for name in ("image", "y", "x")])

Transform = Callable[..., Sequence[Value]]


def _input_of_2(a: Value, b: Value, c: Value, d: Value) -> Sequence[Value]:
    return a - c, b + c, c - b, b - d


def _output_of_2(a: Value, b: Value, c: Value, d: Value) -> Sequence[Value]:
    return a + b + c, b - c - d


def _input_of_4(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> Sequence[Value]:
    even, odd = multiply_add(c, -4, e), multiply_add(b, -4, d)
    near, far = e - c, d - b
    return (
        multiply_add(a - c, 4, near),
        even + odd,
        even - odd,
        multiply_add(far, 2, near),
        multiply_add(far, -2, near),
        multiply_add(far, -4, f - d),
    )


def _output_of_4(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> Sequence[Value]:
    even, odd, even_2, odd_2 = b + c, b - c, d + e, d - e
    return (
        a + even + even_2,
        multiply_add(odd_2, 2, odd),
        multiply_add(even_2, 4, even),
        multiply_add(odd_2, 8, odd) + f,
    )


class Transforms(NamedTuple):
    """The three transforms along one axis."""

    input: Transform
    output: Transform
    weights: Any


TRANSFORMS = {
    2: Transforms(
        _input_of_2, _output_of_2, np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    ),
    4: Transforms(
        _input_of_4,
        _output_of_4,
        np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    ),
}


class Images(NamedTuple):
    """The sizes of a tensor, and how far the windows start before it."""

    height: Any
    width: Any
    channels: Any
    top: Any = None
    left: Any = None


class Points(NamedTuple):
    """Transformed patches, as [point][patch][channel], with `stride` elements to a point."""

    memory: Any
    stride: Any


@exact_kernel
def winograd(
    index: Value,
    tasks: Pointer,
    patches: Pointer,
    source: Pointer,
    zeros: Pointer,
    inputs: Images,
    outputs: Images,
    transformed: Points,
    products: Points,
    weights: Pointer,
    lookahead: Lookahead,
    bias: Pointer,
    block_columns: Pointer,
    epilogue: Epilogue,
    not_finite: Pointer,
    *,
    tile: Tile,
    size: int,
    lanes: int,
) -> None:
    """Compute a task's patches of `size` by `size` pixels, for its blocks of columns.

    The transforms spread an infinity or a NaN too far, so one in a result sets `not_finite`.
    """
    task = (tasks + index).record()
    depth, points = inputs.channels, (size + 2) ** 2
    for row in loop(task.count, nonempty=True):
        patch = (patches + task.first + row).record()
        target = transformed._replace(memory=transformed.memory + row * depth)
        _transform_input(patch, source, zeros, inputs, target, size, lanes)
    for block in loop(task.end_block, start=task.first_block, nonempty=True):
        for point in loop(points):
            packed = weights + (block * points + point) * depth * tile.padded_columns
            ahead = lookahead.start(packed + depth * tile.padded_columns)
            left = transformed.memory + point * transformed.stride
            result = products.memory + point * products.stride
            for row in covering(task.count, tile.rows):
                rows = [left + (row + i) * depth for i in range(tile.rows)]
                sums = multiply(tile, rows, constant(0), Depth(depth), packed, None, ahead)
                store_sums(
                    sums, [result + (row + i) * tile.padded_columns for i in range(tile.rows)]
                )
        width = min(tile.columns, instruction_set().lanes)
        poison = Variable(constant(0, np.float32, width))
        for row in loop(task.count, nonempty=True):
            patch = (patches + task.first + row).record()
            for start in covering(constant(tile.columns), width):
                own = products._replace(memory=products.memory + row * tile.padded_columns + start)
                column = block_columns[block] + start
                _transform_output(patch, own, bias, column, outputs, epilogue, poison, size)
        is_nan = widened(poison.value.differs(0), instruction_set().lanes)
        with when(fold_lanes(is_nan, operator.or_)):
            not_finite[0] = 1


def _transform_input(
    patch: SimpleNamespace,
    source: Pointer,
    zeros: Pointer,
    inputs: Images,
    target: Points,
    size: int,
    lanes: int,
) -> None:
    """Down the columns of a patch, and then along its rows. `zeros` is a row of padding."""
    side, transform = size + 2, TRANSFORMS[size].input
    halfway = stack_array(np.float32, side * side * lanes)
    rows = []
    for y in (patch.y - inputs.top + i for i in range(side)):
        offset = (patch.image * inputs.height + y) * inputs.width * inputs.channels
        rows.append(select_pointer((y >= 0) & (y < inputs.height), source + offset, zeros))
    for channel in covering(inputs.channels, lanes):
        for j in range(side):
            x = patch.x - inputs.left + j
            for inside in branch((x >= 0) & (x < inputs.width)):
                values: Sequence[Value] = [constant(0, np.float32, lanes)] * side
                if inside:
                    offset = opaque(x * inputs.channels + channel)
                    values = transform(*((row + offset).load(lanes) for row in rows))
                    for row in rows if j >= side - size else ():  # What the next patch adds.
                        prefetch(row + opaque(offset + size * inputs.channels))
                for i, value in enumerate(values):
                    (halfway + (i * side + j) * lanes).store(value)
        point = Variable(target.memory + channel)
        for first in loop(side * side * lanes, step=side * lanes):
            for value in transform(
                *((halfway + first + j * lanes).load(lanes) for j in range(side))
            ):
                point.value.store(value)
                point.value = opaque(point.value + target.stride)


def _transform_output(
    patch: SimpleNamespace,
    sums: Points,
    bias: Pointer,
    column: Value,
    outputs: Images,
    epilogue: Epilogue,
    poison: Variable[Value],
    size: int,
) -> None:
    """Along the rows of a patch, and then down its columns. `poison` turns NaN or stays 0."""
    side, transform, lanes = size + 2, TRANSFORMS[size].output, poison.value.lanes
    halfway = stack_array(np.float32, side * size * lanes)
    point = sums.memory
    for i in range(side):
        values = []
        for _ in range(side):
            values.append(point.load(lanes))
            point = opaque(point + sums.stride)
        for j, value in enumerate(transform(*values)):
            (halfway + (j * side + i) * lanes).store(value)
    offsets = (bias + column).load(lanes)
    corner = (patch.image * outputs.height + patch.y) * outputs.width + patch.x
    for x in loop(at_most(outputs.width - patch.x, size), nonempty=True):
        pixels = transform(*((halfway + (x * side + i) * lanes).load(lanes) for i in range(side)))
        poison.value = multiply_add(sum(pixels[1:], pixels[0]), 0, poison.value)
        for i, value in enumerate(pixels):
            with when(patch.y + i < outputs.height):
                first = (corner + i * outputs.width + x) * outputs.channels
                store_tile(epilogue, [[value + offsets]], first, 0, column)
