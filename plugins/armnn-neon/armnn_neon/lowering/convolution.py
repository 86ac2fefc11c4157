"""Convolution2d."""

from armnn_core.backend import Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import operands, winograd
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.geometry import Geometry


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    geometry = Geometry.of(layer, layer.inputs[1].shape[1:3], layer.descriptor.groups)
    if context.options.winograd and (layout := winograd.best_layout(context.plan, layer, geometry)):
        winograd.add_winograd(context, layer, geometry, layout, epilogue)
    else:
        add_constant_product(context, layer, geometry, epilogue)


RULE = product_rule(_lower, operands.refusal)
