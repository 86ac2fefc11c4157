"""The normalizations that ONNX Runtime's optimizer and model builder write."""

from dataclasses import replace

from armnn_core.parsing import Value

from ..call import Call, Rule
from .normalization import layer_normalization, rms_normalization
from .widening import in_float32


def _of_last_axis(call: Call) -> Call:
    """For the standard's rules, whose default epsilon is another."""
    attributes = {"epsilon": call.number("epsilon", 1e-12)}
    return replace(call, node=replace(call.node, attributes=attributes))


def _sum(x: Value, skip: Value, bias: Value | None) -> Value:
    return x + skip + bias if bias else x + skip


@in_float32
def skip_layer_normalization(
    call: Call,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    y, *statistics = layer_normalization(_of_last_axis(call), total, gamma, beta)
    return [y, *(statistics or [None, None]), total]


@in_float32
def skip_simplified_layer_normalization(
    call: Call, x: Value, skip: Value, gamma: Value, bias: Value | None = None
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    return [rms_normalization(_of_last_axis(call), total, gamma), None, None, total]


RULES: dict[str, Rule] = {
    "SimplifiedLayerNormalization": rms_normalization,
    "com.microsoft.SkipLayerNormalization": skip_layer_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": skip_simplified_layer_normalization,
}
