"""Convolution2d."""

from armnn_core.backend import Layer
from armnn_neon.lowering import operands, winograd
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.gemm import add_constant_product
from armnn_neon.lowering.geometry import Geometry


def _lower(context: Context, layer: Layer, *fused: Layer) -> None:
    weights = operands.centred(layer.inputs[1], 0)
    geometry = Geometry.of(layer, weights.shape[1:3], layer.descriptor.groups)
    with operands.epilogue_of(context, layer, fused) as epilogue:
        if layout := winograd.best_layout(layer, geometry):
            winograd.add_winograd(context, layer, geometry, layout, epilogue)
        else:
            add_constant_product(context, layer, geometry, weights, epilogue)


RULE = Rule(_lower, operands.refusal, operands.fuses)
