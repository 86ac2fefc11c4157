"""Products and activations that ONNX Runtime's optimizer has joined with their neighbours."""

from collections.abc import Mapping

import numpy as np

from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from . import elementwise
from .convolution import conv
from .matrices import gemm
from .quantization import dynamic_quantize_linear, mat_mul_integer
from .widening import in_float32

# With the attributes of each, in the order of FusedConv's `activation_params`.
_ACTIVATIONS = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activation(call: Call) -> str:
    return call.attribute("activation", str, "") and call.choice("activation", _ACTIVATIONS)


def _activated(call: Call, x: Value, name: str, parameters: Mapping[str, float]) -> Value:
    if name == "Clip":
        return x.clamp(parameters["min"], parameters["max"])
    y = elementwise.RULES[name](call.with_attributes(**parameters), x) if name else x
    assert isinstance(y, Value)
    return y


def fused_conv(
    call: Call, x: Value, weights: Value, bias: Value | None = None, addend: Value | None = None
) -> Value:
    y, name = conv(call, x, weights, bias), _activation(call)
    names, numbers = _ACTIVATIONS.get(name, ()), call.items("activation_params", float, ())
    call.require(len(numbers) >= len(names), f"{name} needs {len(names)} activation_params")
    return _activated(call, y + addend if addend else y, name, dict(zip(names, numbers)))


def fused_gemm(call: Call, a: Value, b: Value, c: Value | None = None) -> Value:
    name = _activation(call)
    parameters = {x: call.number(f"activation_{x}") for x in _ACTIVATIONS.get(name, ())}
    call.ignore("activation_alpha", "activation_beta", "activation_gamma")  # If it has no such.
    return _activated(call, gemm(call, a, b, c), name, parameters)


@in_float32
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
