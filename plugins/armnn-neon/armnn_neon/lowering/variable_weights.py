"""Products whose right side is known only at run time, such as those of attention."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.packing import Strided, pack_quantized
from armnn_neon.lowering import operands, packing
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import per_column
from armnn_neon.lowering.gemm import Gemm, Inputs, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.rows import row_ranges, rows_to_tile
from armnn_neon.lowering.tiles import choose_tile
from armnn_neon.runtime.formulas.products import pair_table
from armnn_neon.runtime.records import PAIR
from armnn_neon.simd import FLOAT_PRODUCT, Product, instruction_set, integer_product

_IN_PLACE_BYTES = 64 * 1024  # A matrix up to this size stays in the cache however it is laid out.


def add_variable_product(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    """Add the steps of a BatchMatMul."""
    (a, b), plan = layer.inputs, context.plan
    *batch, rows, columns = layer.output.shape
    transposed = layer.descriptor.transpose_b
    depth = b.shape[-1 if transposed else -2] if sizes.is_open(a.shape[-1]) else a.shape[-1]
    strides = (1, depth) if transposed else (columns, 1)
    right = Strided(context.buffer(b), depth, columns, *strides)
    pairs = operand_pairs(plan, layer)
    for geometry in row_ranges(plan, Geometry.of_matrices(math.prod(batch), rows, depth)):
        inputs = Inputs(context.buffer(a), geometry, shift=-operands.zero_point(a))
        for tile in _column_ranges(plan, a, geometry, right):
            if not a.quantization and _is_read_in_place(geometry, right, tile):
                weights = Weights(right.data, columns, tile, strides=strides, pairs=pairs)
            else:
                weights = Weights(_packed(plan, b, right, tile), columns, tile, pairs=pairs)
            Gemm(plan, inputs, weights, epilogue).add()


def _column_ranges(plan: Plan, a: Tensor, geometry: Geometry, right: Strided) -> Iterator[Tile]:
    """A tile, or for open columns a second one, which runs where they do not fill the first."""
    wide = narrow = integer_product(bytes_suffice=False) if a.quantization else FLOAT_PRODUCT
    if not a.quantization and right.depth_stride == 1:
        # As it lies, each column is a packed block of its own, for a tile of dot products.
        group = math.gcd(sizes.known_factor(right.depth), instruction_set().lanes)
        narrow = replace(FLOAT_PRODUCT, group=group)
        if geometry.pixels == 1 or right.columns == 1:
            yield _tile(narrow, a, geometry, 1)
            return
    tile = _tile(wide, a, geometry, sizes.typical(right.columns))
    with plan.only_where(right.columns >= tile.columns):
        yield tile
    if (too_few := right.columns < tile.columns) is not False:
        with plan.only_where(too_few):
            yield _tile(narrow, a, geometry, 1)


def _tile(product: Product, a: Tensor, geometry: Geometry, columns: int) -> Tile:
    depth = geometry.channels
    tile = choose_tile([product], rows_to_tile(geometry), columns, sizes.typical(depth))
    if sizes.is_open(depth):
        steps, rest = divmod(sizes.known_factor(depth), product.group)
        tile = replace(tile, unroll=1 if rest else math.gcd(tile.unroll, steps))
    return replace(tile, wide=a.dtype == np.int16)


def _is_read_in_place(geometry: Geometry, right: Strided, tile: Tile) -> bool:
    """Whether a tile can read floats as they lie, and packing them would not pay."""
    if tile.columns == 1:
        return True
    is_small = 4 * sizes.typical(right.depth * right.columns) <= _IN_PLACE_BYTES
    fills_registers = tile.columns == tile.padded_columns
    return fills_registers and right.column_stride == 1 and (geometry.pixels == 1 or is_small)


def add_variable_convolution(
    context: Context, layer: Layer, geometry: Geometry, epilogue: Epilogue, column_axis: int = 0
) -> None:
    """Add the steps of a float convolution whose weights are packed on each run."""
    (x, kernel), plan, groups = layer.inputs[:2], context.plan, geometry.groups
    geometry, columns = geometry.upright(), kernel.shape[column_axis]
    depth, segments = kernel.info.size // columns, geometry.segments
    strides = (columns, 1) if column_axis else (1, depth)
    right = Strided(context.buffer(kernel), depth, columns // groups, *strides)
    extents = rows_to_tile(geometry), right.columns, segments.length, segments.count
    tile = choose_tile([FLOAT_PRODUCT], *extents)
    each_group = groups, right.columns * right.column_stride
    packed = pack_floats(plan, right, *each_group, tile.columns, tile.padded_columns)
    weights = Weights(packed, columns, tile, operands.bias_of(layer))
    for case in row_ranges(plan, geometry):
        Gemm(plan, Inputs(context.buffer(x), case), weights, epilogue).add()


def _packed(plan: Plan, b: Tensor, right: Strided, tile: Tile) -> Buffer:
    """Add the steps that pack the right matrices on each run."""
    count, depth, columns = math.prod(b.shape[:-2]), right.depth, right.columns
    if not b.quantization:
        return pack_floats(plan, right, count, depth * columns, tile.columns, tile.padded_columns)
    size = sizes.ceil_divide(columns, tile.columns) * packing.block_size(tile, 1, depth)
    target = Buffer.empty(tile.product.weight, count * size)
    plan.add(
        pack_quantized,
        count,
        b.info.size,
        source=right,
        zero_points=per_column(plan, np.array(b.quantization.zero_points, np.int16), columns),
        target=target,
        packed_size=size,
        columns=tile.columns,
        pitch=tile.padded_columns,
        group=tile.product.group,
    )
    return target


def pack_floats(plan: Plan, right: Strided, count: int, gap: int, width: int, pitch: int) -> Buffer:
    """Copy `count` matrices, `gap` apart, to blocks [depth][pitch] of `width` columns each."""
    source, depth, columns, depth_stride, column_stride = right
    block_size, whole = depth * pitch, columns // width
    size = sizes.ceil_divide(columns, width) * block_size
    target = Buffer.empty(source.dtype, count * size)
    reads = (gap, width * column_stride, depth_stride, column_stride)
    writes = (size, block_size, pitch, 1)
    with plan.only_where(depth > 0):
        add_copy(plan, source, target, (count, whole, depth, width), reads, writes)
        if (rest := columns % width) != 0:
            last = source + (columns - width) * column_stride, target + whole * block_size
            with plan.only_where(rest > 0):
                add_copy(plan, *last, (count, 1, depth, width), reads, writes)
    return target


def operand_pairs(plan: Plan, layer: Layer) -> Buffer:
    """A `PAIR` for each matrix of a BatchMatMul's output."""
    batch = layer.output.shape[:-2]
    return plan.table(pair_table, PAIR, *(_repeats(x, len(batch)) for x in layer.inputs), *batch)


def _repeats(x: Tensor, rank: int) -> tuple[bool, ...]:
    """For each axis of the output's batch, whether `x` has one matrix for all of it."""
    return (True,) * (rank + 2 - x.info.rank) + tuple(size == 1 for size in x.shape[:-2])
