"""Matrix products, with weights in blocks or in panels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_neon.catalogue.samples import (
    CHECK,
    FLAG,
    FLOATS,
    INDICES,
    Variants,
    buffer,
    buffers,
    ending,
    record,
    scratch,
    variant,
)
from armnn_neon.kernels import doubles, experts, packing, products
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.gemm import Depth, Lookahead, Tile
from armnn_neon.kernels.matrix_gemm import Gathered, Prefetching, matrix_gemm
from armnn_neon.kernels.panel_inputs import prepare_rows, span_record
from armnn_neon.kernels.panel_outputs import PlainOutput
from armnn_neon.kernels.panel_product import Tasks, methods, panel_product
from armnn_neon.kernels.panels import Format, Panels, gather_rows
from armnn_neon.kernels.products import Matrices, Operands, RowSums, Shares, Slices, Windows
from armnn_neon.kernels.sparse_row import sparse_row
from armnn_neon.kernels.staging import Staging, stage
from armnn_neon.kernels.tiles import (
    float_products,
    general_kernel_slices,
    general_side_by_side,
    general_tile,
    shapes,
)
from armnn_neon.runtime.records import BLOCK, PAIR
from armnn_neon.simd import (
    FLOAT16_PRODUCT,
    FLOAT_PRODUCT,
    Product,
    instruction_set,
    integer_product,
    matrix_product,
)
from armnn_neon.simd.bfloat16 import BFLOAT16, bfloat16_product
from armnn_neon.simd.conversions import multiplies_float16
from armnn_neon.simd.matrix_unit import matrix_unit


def _integer_products() -> list[Product]:
    found = (
        matrix_product(bytes_suffice=x, largest_weight=n) for x in (True, False) for n in (64, 128)
    )
    return list(dict.fromkeys([*found, integer_product(bytes_suffice=False)]))


def _tiles() -> Iterator[tuple[Tile, str, bool]]:
    """Each with the dtype of its weights, and whether those are strided."""
    optional = *filter(None, [bfloat16_product()]), *[FLOAT16_PRODUCT] * multiplies_float16()
    for product in *float_products(), *_integer_products(), *optional:
        is_words = product.input == "int16"
        for vectors in range(1, 1 + max(width for _, width in shapes(product))):
            for wide in (False, True) if is_words else (False,):
                tile = general_tile(product, vectors, wide=wide)
                for dtype in ("int16", "int8") if is_words else (product.weight,):
                    yield tile, dtype, product == FLOAT_PRODUCT
        if product.input == "float32":
            yield replace(general_tile(product, 1), columns=1), product.weight, True


def _depth(product: Product, *, is_strided: bool) -> Depth:
    overlap = 0 if product.input == "float32" and product.group > 1 else None
    return Depth(0, buffer(np.int64), 0, 0 if is_strided else None, True, overlap)


def _operands(tile: Tile, weights: str, *, is_strided: bool, read_as: str = "") -> Operands:
    product, sums = tile.product, "float64" if tile.wide else tile.product.sum
    inputs = {
        "images": buffer(read_as or product.input),
        "window": scratch(read_as or product.input),
    }
    right = record(
        Matrices,
        weights=buffer(weights),
        depth=_depth(product, is_strided=is_strided),
        blocks=buffer(BLOCK),
        bias=buffer(sums),
        row_sums=RowSums(FLAG, Listed(), scratch(np.int32)) if sums == "int32" else None,
    )
    return Operands(
        record(Shares, pairs=buffer(PAIR), is_paired=FLAG),
        record(Windows, **inputs, starts=scratch(np.int64), stage=Listed()),
        right,
        ending(product.sum, width=0),
    )


def _blocks() -> Variants:
    for tile, weights, is_strided in _tiles():
        operands = _operands(tile, weights, is_strided=is_strided)
        given = {"lookahead": Lookahead((0,)), "tiles": (tile,), "prefetch_output": False}
        for slices in None, *[Slices(0, scratch())] * general_kernel_slices(tile):
            yield variant(products.gemm, operands=operands, slices=slices, **given)
        for side_by_side in 1, general_side_by_side(tile):
            given = {
                "operands": operands,
                "tile": replace(tile, rows=1),
                "side_by_side": side_by_side,
            }
            yield variant(products.gemv, **given)
            if tile.product == FLOAT_PRODUCT and tile.columns > 1:
                yield variant(sparse_row, **given, positions=scratch(np.int64))


def _on_matrix_unit() -> Variants:
    unit = matrix_unit()
    for product in filter(
        None, [integer_product(bytes_suffice=True), bfloat16_product()] if unit else []
    ):
        read_as = "float32" if product.input == BFLOAT16 else product.input
        yield variant(
            matrix_gemm,
            operands=_operands(
                Tile(product, 1, 1), product.weight, is_strided=False, read_as=read_as
            ),
            gathered=Gathered(scratch(product.input), 0),
            prefetching=Prefetching(FLAG, FLAG),
            product=product,
            unit=unit,
        )


def _preparations() -> Variants:
    if bfloat16_product():
        staging = record(Staging, window=scratch(BFLOAT16), shift=None, fill=np.uint16(0))
        yield variant(stage, staging=staging, images=buffer())
    for product in FLOAT_PRODUCT, *[FLOAT16_PRODUCT] * multiplies_float16(), *_integer_products():
        dtype = np.dtype(product.input)
        shift = None if dtype.kind == "f" else dtype.type(0)
        staging = record(Staging, window=scratch(dtype), shift=shift, fill=dtype.type(0))
        for source in (dtype, np.int8, np.uint8) if dtype == np.int16 else (dtype,):
            yield variant(stage, staging=staging, images=buffer(source))
        if dtype.kind != "f":
            yield variant(
                products.sum_rows,
                starts=scratch(np.int64),
                depth=_depth(product, is_strided=False),
                ones=buffer(np.int8),
                factor=np.int32(0),
                memory=scratch(np.int32),
                tile=general_tile(product, 1),
            )
    words, group = buffer(np.int16), integer_product(bytes_suffice=False).group
    for matrices in (record(packing.Strided, data=buffer(x)) for x in (np.int8, np.uint8)):
        yield variant(
            packing.pack_quantized, source=matrices, zero_points=words, target=words, group=group
        )


def _doubles() -> Variants:
    ends = buffers("left", "right", "target", dtype=np.float64)
    yield variant(
        doubles.multiply_doubles, **ends, pairs=buffer(PAIR), extents=record(doubles.Extents)
    )


def _all_panels() -> Iterator[Panels]:
    for bits, span in (4, 16), (4, 32), (8, 16), (8, 32), (8, 64):
        for zero_points in np.int32(0), buffer(np.uint8):
            yield Panels(buffer(np.uint32), FLOATS, zero_points, 0, 0, 0, Format(bits, span))
    for dtype in map(np.dtype, ("f4", "f2", "u2")):
        form = Format(8 * dtype.itemsize, max(8, instruction_set().lanes))
        yield Panels(buffer(dtype), None, None, 0, 0, 0, form)


def _panels() -> Variants:
    for weights in _all_panels():
        form = weights.format
        for target in (
            (np.float32, np.float16) if weights.words.dtype == np.float16 else (np.float32,)
        ):
            yield variant(
                gather_rows, indices=INDICES, weights=weights, target=buffer(target), check=CHECK
            )
        for may_round in False, form.bits <= 8:
            single, _, tiled = general = methods(form.bits, may_round=may_round)
            inputs = buffer(span_record(form.span, single.product))
            for source in buffer(np.float32), buffer(np.float16):
                ends = {"source": source, "target": inputs, "factor": np.int32(0)}
                yield variant(prepare_rows, **ends, span=form.span, product=single.product)
            yield variant(
                panel_product,
                tasks=record(Tasks),
                inputs=inputs,
                weights=weights,
                unpacked=scratch(np.uint32 if tiled.product else np.float32),
                output=PlainOutput(FLOATS, FLAG, FLOATS, 0),
                is_cached=FLAG,
                methods=general,
            )


def _experts() -> Variants:
    groups, floats = experts.Groups(*[buffer(np.int64)] * 3), buffer()
    yield variant(experts.group_rows, choices=buffer(np.int64), groups=groups, check=CHECK)
    weights = record(experts.Experts, data=buffer("u1"), scales=floats, zero_points=buffer("u1"))
    ends = {"source": floats, "target": floats, "room": scratch()}
    yield variant(experts.multiply_by_experts, **ends, groups=groups, experts=weights)


LISTS = (_blocks, _on_matrix_unit, _doubles, _preparations, _panels, _experts)
