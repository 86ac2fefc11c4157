"""The operators of the domain com.microsoft that ONNX Runtime's quantizer emits."""

from dataclasses import replace

from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from . import elementwise, matrices, movement, normalization, pooling, recurrent, reduction
from .quantization import dequantize, dequantize_linear, quantize, quantize_linear


def _unary(twin: Rule) -> Rule:
    """The QLinear form of a float operator."""

    def rule(
        call: Call,
        x: Value,
        x_scale: Value,
        x_zero: Value | None = None,
        y_scale: Value | None = None,
        y_zero: Value | None = None,
    ) -> Value:
        real, channels_last = dequantize(call, x, x_scale, x_zero), call.flag("channels_last")
        if channels_last:
            call.require_rank(x, 2)
        y = twin(call, real.move_axis(-1, 1) if channels_last else real)
        assert isinstance(y, Value)
        return _requantized(call, y.move_axis(1, -1) if channels_last else y, y_scale, y_zero, x)

    return rule


def _binary(twin: Rule) -> Rule:
    def rule(
        call: Call,
        a: Value,
        a_scale: Value,
        a_zero: Value | None = None,
        b: Value | None = None,
        b_scale: Value | None = None,
        b_zero: Value | None = None,
        y_scale: Value | None = None,
        y_zero: Value | None = None,
    ) -> Value:
        if not (b and b_scale):
            raise call.error("it lacks its second operand or that one's scale")
        y = twin(call, dequantize(call, a, a_scale, a_zero), dequantize(call, b, b_scale, b_zero))
        assert isinstance(y, Value)
        return _requantized(call, y, y_scale, y_zero, a)

    return rule


def _requantized(call: Call, y: Value, scale: Value | None, zero: Value | None, x: Value) -> Value:
    if scale is None:
        raise call.error("it lacks its output's scale")
    return quantize(call, y, scale, zero, dtype=x.dtype)


def _dequantize_all(call: Call, operands: tuple[Value, ...]) -> list[Value]:
    call.require(operands and len(operands) % 3 == 0, "each input needs a scale and a zero point")
    return [
        dequantize(call, *triple) for triple in zip(operands[::3], operands[1::3], operands[2::3])
    ]


def concat(call: Call, y_scale: Value, y_zero: Value, *inputs: Value) -> Value:
    return quantize(call, movement.concat(call, *_dequantize_all(call, inputs)), y_scale, y_zero)


def where(call: Call, condition: Value, *inputs: Value) -> Value:
    call.require(len(inputs) == 8, f"it takes 9 inputs, not {1 + len(inputs)}")
    return quantize(
        call, condition.select(*_dequantize_all(call, inputs[:6])), inputs[6], inputs[7]
    )


def _softmax(call: Call, x: Value) -> Value:
    plain = call.with_attributes(axis=call.integer("axis", -1))
    plain = replace(plain, node=replace(plain.node, opset=call.integer("opset")))
    y = normalization.RULES["Softmax"](plain, x)
    assert isinstance(y, Value)
    return y


def gemm(
    call: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
) -> Value:
    a = dequantize(call, a, a_scale, a_zero)
    b = dequantize(call, b, b_scale, b_zero, 0 if call.flag("transB") else 1)
    if bias:
        scale = a_scale * b_scale * call.number("alpha", 1)
        fits = scale.size == 1 or bias.shape[-1:] == (scale.size,)
        bias = dequantize(call, bias, scale, None, -1) if fits else bias.cast(scale.dtype) * scale
    y = matrices.gemm(call, a, b, bias)
    return quantize(call, y, y_scale, y_zero) if y_scale else y


def dynamic_lstm(call: Call, x: Value, *inputs: Value | None) -> list[Value]:
    """An LSTM whose transposed weights are dequantized at load. Their parameters come last."""
    call.require(len(inputs) == 11, f"it takes 12 inputs, not {1 + len(inputs)}")

    def real(weights: Value | None, scale: Value | None, zero: Value | None) -> Value:
        if not (weights and scale and zero):
            raise call.error("it lacks weights, or their scale or zero point")
        call.require_rank(weights, 3, 3)
        shape = (weights.shape[0], 1, scale.size // max(weights.shape[0], 1))
        return dequantize(call, weights, scale.reshape(*shape), zero.reshape(*shape)).permute(
            0, 2, 1
        )

    weights = real(inputs[0], *inputs[7:9]), real(inputs[1], *inputs[9:11])
    return recurrent.lstm(call, x, *weights, *inputs[2:7])


_OPERATORS: dict[str, Rule] = {
    "DynamicQuantizeLSTM": dynamic_lstm,
    "Gelu": elementwise.gelu,
    "DequantizeLinear": dequantize_linear,
    "QGemm": gemm,
    "QLinearAdd": _binary(elementwise.RULES["Add"]),
    "QLinearAveragePool": _unary(pooling.average_of_whole_windows),
    "QLinearConcat": concat,
    "QLinearGlobalAveragePool": _unary(pooling.RULES["GlobalAveragePool"]),
    "QLinearLeakyRelu": _unary(elementwise.RULES["LeakyRelu"]),
    "QLinearMul": _binary(elementwise.RULES["Mul"]),
    "QLinearReduceMean": _unary(reduction.RULES["ReduceMean"]),
    "QLinearSigmoid": _unary(elementwise.RULES["Sigmoid"]),
    "QLinearSoftmax": _unary(_softmax),
    "QLinearWhere": where,
    "QuantizeLinear": quantize_linear,
}
RULES = {f"com.microsoft.{name}": rule for name, rule in _OPERATORS.items()}
