"""Convolution2d."""

from armnn_core.backend import Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import operands, winograd
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.variable_weights import add_variable_convolution


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    geometry = Geometry.of(layer, layer.inputs[1].shape[1:3], layer.descriptor.groups)
    if not layer.inputs[1].is_constant:
        add_variable_convolution(context, layer, geometry, epilogue)
    elif context.options.winograd and (
        layout := winograd.best_layout(context.plan, layer, geometry)
    ):
        winograd.add_winograd(context, layer, geometry, layout, epilogue)
    else:
        add_constant_product(context, layer, geometry, epilogue)


RULE = product_rule(_lower, operands.refusal)
