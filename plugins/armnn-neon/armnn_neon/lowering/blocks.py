"""BlockFullyConnected and BlockGather."""

from collections.abc import Sequence

from armnn_core import Tensor
from armnn_core.backend import Layer, Rule
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.panel_steps import add_gather, add_product
from armnn_neon.lowering.panels import block_panels


def _lower_product(context: Context, layer: Layer, *fused: Layer) -> None:
    operands, bits = layer.inputs[1:4], layer.descriptor.bits
    panels, block_size = block_panels(bits, *operands), operands[0].shape[2] * 8 // bits
    add_product(context, layer, fused, panels, block_size, layer.inputs[4:])


def _lower_gather(context: Context, layer: Layer) -> None:
    (*operands, indices), bits = layer.inputs, layer.descriptor.bits
    panels, block_size = block_panels(bits, *operands), operands[0].shape[2] * 8 // bits
    add_gather(context, layer, indices, panels, block_size)


def _refusal(operands: Sequence[Tensor]) -> str | None:
    if not all(x.is_constant for x in operands):
        return "its weights, scales and zero points must be constants"
    return None if operands[0].info.size else "it has no weights"


PRODUCT = Rule(
    _lower_product,
    lambda layer: _refusal(layer.inputs[1:4]),
    lambda layer, group: elementwise.RULE.fuses(group[0], group),
)
GATHER = Rule(_lower_gather, lambda layer: _refusal(layer.inputs[:3]))
