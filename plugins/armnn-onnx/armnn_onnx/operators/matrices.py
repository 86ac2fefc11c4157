"""Matrix products."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators import products
from armnn_core.compiler.parsing.operators.experts import pick
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from ..narrowed import held
from .widening import in_float32


def gemm(call: Call, a: Value, b: Value, c: Value | None = None) -> Value:
    call.require_rank(a, 1)
    call.require_rank(b, 2, 2)
    alpha, beta = call.number("alpha", 1), call.number("beta", 1)
    a = a.move_axis(-1, -2) if call.flag("transA") and a.rank > 1 else a
    b = b.permute(1, 0) if call.flag("transB") else b
    c = c if beta else None
    is_bias = c and c.is_constant and c.shape[-1:] == (c.size,) == b.shape[1:]
    if c and is_bias and alpha == 1 and b.is_constant and (beta == 1 or c.dtype != np.float16):
        return a.apply(layers.FullyConnected(), b.permute(1, 0), _scaled(c, beta).flatten())
    return _scaled_sum(call, a, b, c) if c or alpha != 1 else mat_mul(call, a, b)


@in_float32
def _scaled_sum(call: Call, a: Value, b: Value, c: Value | None) -> Value:
    product = _scaled(mat_mul(call, a, b), call.number("alpha", 1))
    return product + _scaled(c, call.number("beta", 1)) if c else product


def _scaled(x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    return x * factor if x.dtype.kind == "f" else (x.cast(np.float64) * factor).cast(x.dtype)


@in_float32
def einsum(call: Call, first: Value, *others: Value) -> Value:
    return products.einsum(
        call, call.attribute("equation", str), [held(x) for x in (first, *others)]
    )


def grouped_mat_mul(
    call: Call, x: Value, weights: Value, groups: Value, bias: Value | None = None
) -> Value:
    """Each row of x, times each of the matrices that it chooses."""
    for operand, rank in (x, 2), (weights, 3), (groups, 2):
        call.require_rank(operand, rank, rank)
    weights = weights.permute(0, 2, 1) if call.flag("transB") else weights
    chosen = pick(call, weights, groups) or weights.take(groups, 0)
    y = mat_mul(call, x.unsqueeze(1).unsqueeze(1), chosen).squeeze(2)
    return y + bias.take(groups, 0) if bias else y


RULES: dict[str, Rule] = {
    "GroupedMatMul": grouped_mat_mul,
    "Einsum": einsum,
    "Gemm": gemm,
    "MatMul": lambda call, a, b: mat_mul(call, held(a), held(b)),
}
