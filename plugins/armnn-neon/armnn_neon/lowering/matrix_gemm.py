"""Which products run on a matrix unit, and their step. It reads the weights of the usual one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core.backend import sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Known
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.matrix_gemm import Gathered, Prefetching, matrix_gemm
from armnn_neon.lowering.gemm import Gemm, Inputs, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.rows import may_have_few_rows
from armnn_neon.runtime.formulas.matrix_gemm import MatrixCosts, cut_matrix_product, matrix_cycles
from armnn_neon.simd import Product
from armnn_neon.simd.bfloat16 import BFLOAT16
from armnn_neon.simd.matrix_unit import matrix_unit

_FEWEST_ROWS = 8
"""With fewer rows of bytes, VNNI is faster. For bfloat16, the unit is faster from two rows on."""
_FEWEST_STEPS = 16
_CACHED_WEIGHT_BYTES, _CACHED_OUTPUT_BYTES = 64 * 1024, 512 * 1024


def suits(product: Product, geometry: Geometry, columns: int) -> bool:
    """Whether there is a unit, and it would be faster at some of the geometry's sizes."""
    if not (unit := matrix_unit()) or not unit.multiplies(product) or geometry.groups > 1:
        return False
    is_any_count = product.input == BFLOAT16 or may_have_few_rows(geometry)
    has_rows = is_any_count or sizes.typical(geometry.pixels) >= _FEWEST_ROWS
    return has_rows and columns >= 2 * unit.side and _steps(product, geometry) >= _FEWEST_STEPS


def fitted(tile: Tile, geometry: Geometry, columns: int) -> Tile:
    """`tile`, or one whose blocks of weights the unit can read too."""
    width = 2 * tile.product.columns
    return replace(tile, columns=width) if suits(tile.product, geometry, columns) else tile


def products(plan: Plan, inputs: Inputs, weights: Weights, epilogue: Epilogue) -> Iterator[Gemm]:
    """The product, or its cases of many rows and of few. The loop's steps run only in theirs."""
    geometry, tile = inputs.geometry, weights.tile
    is_readable = tile.columns == 2 * tile.product.columns
    if geometry.pixels == 1 or not (is_readable and suits(tile.product, geometry, weights.columns)):
        yield Gemm(plan, inputs, weights, epilogue)
    elif tile.product.input == BFLOAT16 or not may_have_few_rows(geometry):
        yield MatrixGemm(plan, inputs, weights, epilogue)
    else:
        rows = geometry.pixels
        for kind, applies in (Gemm, rows < _FEWEST_ROWS), (MatrixGemm, rows >= _FEWEST_ROWS):
            with plan.only_where(applies):
                yield kind(plan, inputs, weights, epilogue)


def _steps(product: Product, geometry: Geometry) -> int:
    return geometry.segments.count * -(-geometry.segments.length // product.group)


class MatrixGemm(Gemm):
    """One product on the unit, cut into tasks."""

    @property
    def _read_as(self) -> np.dtype[Any]:
        """The kernel rounds floats as it gathers them."""
        dtype = super()._read_as
        return np.dtype(np.float32) if dtype == BFLOAT16 else dtype

    def _divide(self) -> None:
        plan, geometry, tile = self._plan, self._geometry, self._tile
        costs = MatrixCosts(tile.columns, 4 * _steps(tile.product, geometry))
        each = sizes.computed(matrix_cycles, costs, geometry.pixels, self._blocks)
        self._cycles, threads = geometry.batch * each, 1
        if plan.threads > 1:
            threads = sizes.ceil_divide(plan.threads_for(self._cycles), geometry.batch)
        extents = geometry.vertical.outputs, geometry.horizontal.outputs, self._blocks
        self._parts = sizes.computed(cut_matrix_product, costs, threads, *extents)

    def add(self) -> None:
        product, size = self._tile.product, self._tile.columns
        # Rows that lie an odd number of registers apart are spread over all the cache's sets.
        registers = -(-_steps(product, self._geometry) // product.columns) | 1
        pitch = registers * product.columns * product.group
        rows = sizes.ceil_divide(self._band_rows, size) * size
        output_bytes = sizes.typical(self._geometry.batch * self._traffic.output)
        large = self._traffic.weights > _CACHED_WEIGHT_BYTES, output_bytes > _CACHED_OUTPUT_BYTES
        self._add(
            matrix_gemm,
            gathered=Gathered(Scratch(product.input, rows * pitch), pitch),
            prefetching=Prefetching(*map(Known, large)),
            product=product,
            unit=matrix_unit(),
        )
