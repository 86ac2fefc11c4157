"""FullyConnected and Gather on float weights that are better held as panels than as they come.

Those are the weights of a product that is bound by memory, if 16 bits hold them exactly, and a
table that an embedding shares with a product. Other such layers go to their usual rules.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, shared, sizes
from armnn_neon.kernels.panels import Panels
from armnn_neon.lowering import indexing, matmul
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.panel_steps import add_gather, add_product
from armnn_neon.lowering.panels import float_panels, narrowest_dtype
from armnn_neon.simd.conversions import converts_float16

# With more rows, arithmetic takes longer than reading; and fewer weights stay in the cache.
_MOST_ROWS = 16
_FEWEST_WEIGHTS = 64 * 1024


@dataclass(eq=False)
class _Matrix:
    """There is one for each constant, however many tensors show it."""

    stored: np.dtype[Any] | None = None

    @classmethod
    def of(cls, context: Context, x: Tensor) -> "_Matrix":
        context.plan.kept.append(matrix := shared(cls, x, key="CpuAcc matrix"))
        return matrix


def _is_large_matrix(x: Tensor) -> bool:
    is_float = x.dtype == np.float32 or (x.dtype == np.float16 and converts_float16())
    return is_float and x.is_constant and x.info.rank == 2 and x.info.size >= _FEWEST_WEIGHTS


def _may_stream(layer: Layer) -> bool:
    x, weights = layer.inputs[:2]
    is_plain = x.dtype == weights.dtype == layer.output.dtype and x.shape[-1:] == weights.shape[1:]
    return is_plain and _is_large_matrix(weights)


def _may_have_few_rows(layer: Layer) -> bool:
    return sizes.known_factor(math.prod(layer.inputs[0].shape[:-1])) <= _MOST_ROWS


def _is_embedding(layer: Layer) -> bool:
    if layer.type != "Gather" or layer.descriptor.axis or layer.descriptor.batch_dims:
        return False
    return _is_large_matrix(layer.inputs[0])


def _is_shared(context: Context, table: Tensor) -> bool:
    """Whether an embedding and a product both read it."""
    layers = [x for x in context.subgraph.layers if x.type in ("Gather", "FullyConnected")]

    def is_table(x: Tensor) -> bool:
        return x.shape == table.shape and _Matrix.of(context, x) is _Matrix.of(context, table)

    return any(_is_embedding(x) and is_table(x.inputs[0]) for x in layers) and any(
        x.type == "FullyConnected" and _may_stream(x) and is_table(x.inputs[1]) for x in layers
    )


def _stored_dtype(context: Context, weights: Tensor) -> np.dtype[Any]:
    if (matrix := _Matrix.of(context, weights)).stored is None:
        matrix.stored = narrowest_dtype(np.asarray(weights.data))
    return matrix.stored


def _panels(context: Context, weights: Tensor) -> Panels:
    return float_panels(weights, _stored_dtype(context, weights))


def _lower_product(context: Context, layer: Layer, *fused: Layer) -> None:
    _, weights, *bias = layer.inputs
    if _may_stream(layer) and (
        (_may_have_few_rows(layer) and _stored_dtype(context, weights).itemsize == 2)
        or _is_shared(context, weights)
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
    if _is_embedding(layer) and _is_shared(context, table):
        add_gather(context, layer, indices, _panels(context, table), table.shape[1])
    else:
        indexing.GATHER.lower(context, layer)


FULLY_CONNECTED = replace(matmul.FULLY_CONNECTED, lower=_lower_product, refusal=_product_refusal)
GATHER = Rule(_lower_gather)
