"""Convolution2d."""

from dataclasses import replace

from armnn_core.backend import Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import bfloat16, matrix_gemm, operands, winograd
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.variable_weights import add_variable_convolution


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    (_, *taps, channels), groups = layer.inputs[1].shape, layer.descriptor.groups
    # The input's channels may be spelled as an open size, which must have this value.
    geometry = replace(Geometry.of(layer, tuple(taps), groups), channels=channels * groups)
    if not layer.inputs[1].is_constant:
        add_variable_convolution(context, layer, geometry, epilogue)
    elif (context.options.winograd and not _is_for_matrix_unit(layer, geometry)) and (
        layout := winograd.best_layout(context.plan, layer, geometry)
    ):
        winograd.add_winograd(context, layer, geometry, layout, epilogue)
    else:
        add_constant_product(context, layer, geometry, epilogue)


def _is_for_matrix_unit(layer: Layer, geometry: Geometry) -> bool:
    """Of the products of bfloat16, only the unit's gain more than Winograd's algorithm does."""
    columns = layer.output.shape[-1]
    product = bfloat16.product_for(layer, geometry, columns)
    return product is not None and matrix_gemm.suits(product, geometry, columns)


RULE = product_rule(_lower, operands.refusal)
