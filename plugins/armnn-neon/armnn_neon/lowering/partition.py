"""How the rows and the blocks of columns of a matrix product are cut into tasks."""

from typing import NamedTuple

from armnn_core.backend import sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.gemm import Tile
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.runtime.formulas.products import Parts, cut_product


class Traffic(NamedTuple):
    """The bytes that the product of one image touches."""

    input: int
    weights: int
    output: int


def partition(
    plan: Plan, cycles: int, geometry: Geometry, tile: Tile, blocks: int, traffic: Traffic
) -> Parts:
    """The parts of a product that takes one core about `cycles`."""
    threads, tasks = 1, 1
    if plan.threads > 1:
        threads = sizes.ceil_divide(plan.threads_for(cycles), geometry.batch)
        tasks = sizes.ceil_divide(plan.task_count(cycles), geometry.batch)
    extents = geometry.vertical.outputs, geometry.horizontal.outputs, blocks
    return sizes.computed(cut_product, tile.rows, tile.columns, threads, tasks, *extents, *traffic)
