"""Products and activations that ONNX Runtime's optimizer has joined with their neighbours."""

from collections.abc import Sequence

import numpy as np

from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from .convolution import conv
from .matrices import gemm
from .quantization import dynamic_quantize_linear, mat_mul_integer
from .widening import in_float32

_ACTIVATIONS = {
    "Relu": "relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "LeakyRelu": "leaky_relu",
    "Elu": "elu",
    "Clip": "clamp",
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_swish",
}


def _activated(call: Call, x: Value, parameters: Sequence[float]) -> Value:
    if not call.attribute("activation", str, ""):
        return x
    return x.activate(_ACTIVATIONS[call.choice("activation", _ACTIVATIONS)], *parameters[:2])


def fused_conv(
    call: Call, x: Value, weights: Value, bias: Value | None = None, addend: Value | None = None
) -> Value:
    y = conv(call, x, weights, bias)
    return _activated(call, y + addend if addend else y, call.items("activation_params", float, ()))


def fused_gemm(call: Call, a: Value, b: Value, c: Value | None = None) -> Value:
    parameters = [call.number(f"activation_{name}", 0) for name in ("alpha", "beta")]
    return _activated(call, gemm(call, a, b, c), parameters)


def fused_mat_mul(call: Call, a: Value, b: Value) -> Value:
    def arranged(x: Value, name: str) -> Value:
        x = x.move_axis(0, -2) if call.flag(f"transBatch{name}") and x.rank > 2 else x
        return x.move_axis(-1, -2) if call.flag(f"trans{name}") and x.rank > 1 else x

    return mat_mul(call, arranged(a, "A"), arranged(b, "B")) * call.number("alpha", 1)


def mat_mul_integer_to_float(
    call: Call,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = mat_mul_integer(call, a, b, a_zero, b_zero).cast(np.float32)
    y = sums * (a_scale.widened() * b_scale.widened())
    return (y + bias.widened() if bias else y).cast(a_scale.dtype)


def dynamic_quantize_mat_mul(
    call: Call,
    a: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    stored, scale, zero = dynamic_quantize_linear(call, a)
    return mat_mul_integer_to_float(call, stored, b, scale, b_scale, zero, b_zero, bias)


@in_float32
def bias_gelu(call: Call, x: Value, bias: Value) -> Value:
    return (x + bias).activate("gelu")


@in_float32
def fast_gelu(call: Call, x: Value, bias: Value | None = None) -> Value:
    return (x + bias if bias else x).activate("gelu_tanh")


@in_float32
def quick_gelu(call: Call, x: Value) -> Value:
    return x * (x * call.number("alpha", 1.702)).activate("sigmoid")


RULES: dict[str, Rule] = {
    "com.microsoft.BiasGelu": bias_gelu,
    "com.microsoft.DynamicQuantizeMatMul": dynamic_quantize_mat_mul,
    "com.microsoft.FastGelu": fast_gelu,
    "com.microsoft.FusedConv": fused_conv,
    "com.microsoft.FusedGemm": fused_gemm,
    "com.microsoft.FusedMatMul": fused_mat_mul,
    "com.microsoft.MatMulIntegerToFloat": mat_mul_integer_to_float,
    "com.microsoft.QuickGelu": quick_gelu,
}
