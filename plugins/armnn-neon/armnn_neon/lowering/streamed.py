"""FullyConnected and Gather, where their weights are held in fewer bytes than by the usual rules.

Float weights become panels if 16 bits hold them exactly and the product is bound by memory. An
embedding that shares its table with a product reads the product's packed weights.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Rule, sizes
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.indexing import gather_columns, locate
from armnn_neon.kernels.panels import Panels
from armnn_neon.kernels.stored import Indices
from armnn_neon.lowering import bfloat16, float16, indexing, matmul, ties
from armnn_neon.lowering.constant_weights import packed_weights
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.panel_steps import add_gather, add_product
from armnn_neon.lowering.panels import float_panels, narrowest_dtype
from armnn_neon.lowering.sharing import shared
from armnn_neon.simd import instruction_set
from armnn_neon.simd.conversions import converts_float16

_MOST_ROWS = 16  # With more, the arithmetic takes longer than the reading.


@dataclass(frozen=True)
class _Stored:
    dtype: np.dtype[Any]


def _stored_dtype(context: Context, weights: Tensor) -> np.dtype[Any]:
    def find() -> _Stored:
        return _Stored(narrowest_dtype(np.asarray(weights.data)))

    context.plan.kept.append(stored := shared(find, weights, key="CpuAcc narrowest dtype"))
    return stored.dtype


def _panels(context: Context, weights: Tensor) -> Panels:
    return float_panels(weights, _stored_dtype(context, weights))


def _may_stream(layer: Layer) -> bool:
    x, weights = layer.inputs[:2]
    is_float = x.dtype == np.float32 or (x.dtype == np.float16 and converts_float16())
    is_plain = x.dtype == weights.dtype == layer.output.dtype and x.shape[-1:] == weights.shape[1:]
    return is_float and is_plain and ties.is_large_matrix(weights)


def _may_have_few_rows(layer: Layer) -> bool:
    return sizes.known_factor(math.prod(layer.inputs[0].shape[:-1])) <= _MOST_ROWS


def _gains_by_16_bits(context: Context, layer: Layer) -> bool:
    """A product of 16-bit floats reads no more bytes, and multiplies faster."""
    if float16.is_summed(layer):
        return False
    weights = layer.inputs[1]
    columns, depth = weights.shape
    if bfloat16.product_for(layer, Geometry.of_matrices(1, 1, depth), columns):
        return False
    return _may_have_few_rows(layer) and _stored_dtype(context, weights).itemsize == 2


def _lower_product(context: Context, layer: Layer, *fused: Layer) -> None:
    _, weights, *bias = layer.inputs
    if _may_stream(layer) and (
        _gains_by_16_bits(context, layer) or context.ties.has_embedding(weights)
    ):
        add_product(context, layer, fused, _panels(context, weights), weights.shape[1], bias)
    else:
        matmul.FULLY_CONNECTED.lower(context, layer, *fused)


def _product_refusal(layer: Layer) -> str | None:
    if layer.output.dtype == np.float16 and _may_stream(layer) and _may_have_few_rows(layer):
        return None
    return matmul.FULLY_CONNECTED.refusal(layer)


def _lower_gather(context: Context, layer: Layer) -> None:
    table, indices = layer.inputs
    product = ties.is_embedding(layer) and context.ties.product_of(table)
    if product and _may_stream(product):
        add_gather(context, layer, indices, _panels(context, table), table.shape[1])
    elif product and product.inputs[1].quantization and table.shape[0] >= instruction_set().lanes:
        _add_integer_gather(context, layer, product)
    else:
        indexing.GATHER.lower(context, layer)


def _add_integer_gather(context: Context, layer: Layer, product: Layer) -> None:
    (table, indices), plan = layer.inputs, context.plan
    (columns, depth), count = table.shape, indices.info.size
    rows = Geometry.of_matrices(1, math.prod(product.inputs[0].shape[:-1]), depth)
    packed = packed_weights(context, product, rows)
    numbers, axes = Buffer.empty(np.int64, count), Listed([columns, 1])
    ends = {"indices": Indices.of(context.buffer(indices)), "offsets": numbers}
    plan.add(locate, 1, 0, **ends, count=count, axes=axes, check=plan.check(str(layer)))
    plan.add(
        gather_columns,
        count,
        2 * layer.output.info.size,
        numbers=numbers,
        weights=packed.buffer,
        zeros=np.zeros(columns, np.int16)
        if packed.zeros is None
        else packed.zeros.astype(np.int16),
        columns=columns,
        depth=depth,
        target=context.buffer(layer.output).view(np.uint8),
        width=packed.tile.columns,
        step=packed.tile.padded_columns * packed.tile.product.group,
        group=packed.tile.product.group,
    )


FULLY_CONNECTED = replace(matmul.FULLY_CONNECTED, lower=_lower_product, refusal=_product_refusal)
GATHER = Rule(_lower_gather)
