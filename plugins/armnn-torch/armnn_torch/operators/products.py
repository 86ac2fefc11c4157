"""Matrix products."""

import string
from collections.abc import Sequence

from armnn_core import layers
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.products import einsum, mat_mul

from ..call import Call, Operand, Rule
from .arithmetic import as_number


def linear(call: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    x = call.factor(x, weight)
    bias_fits = bias is None or (bias.is_constant and bias.shape == weight.shape[:1])
    if weight.rank == 2 and weight.is_constant and bias_fits:
        return x.apply(layers.FullyConnected(), weight, bias)
    y = mat_mul(call, x, weight.permute(*reversed(range(weight.rank))))
    return y + bias if bias else y


def add_product(call: Call, x: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    """With a `beta` of 0, even a NaN in x is ignored."""
    if (alpha, beta, b.rank) == (1, 1, 2):
        return linear(call, a, b.permute(1, 0), x)
    y = mat_mul(call, a, b)
    y = y if alpha == 1 else y * call.operand(alpha)
    return y if beta == 0 else y + (x if beta == 1 else x * call.operand(beta))


def einsum_(call: Call, equation: str, tensors: Sequence[Value], path: object = None) -> Value:
    del path  # It is a hint at the best order.
    return einsum(call, equation, [call.operand(x) for x in tensors])


def tensordot(
    call: Call, x: Value, other: Value, dims_self: Sequence[int], dims_other: Sequence[int]
) -> Value:
    left = string.ascii_lowercase[: x.rank]
    shared = dict(zip(call.axes(dims_other, other.rank), (left[dim] for dim in dims_self)))
    right = "".join(shared.get(axis, string.ascii_uppercase[axis]) for axis in range(other.rank))
    result = "".join(label for label in left + right if label not in shared.values())
    return einsum(call, f"{left},{right}->{result}", [x, other])


def bilinear(
    call: Call, input1: Value, input2: Value, weight: Value, bias: Value | None = None
) -> Value:
    y = einsum(call, "...i,oij,...j->...o", [input1, weight, input2])
    return y + bias if bias else y


RULES: dict[str, Rule] = {
    "addmm": lambda call, x, mat1, mat2, beta=1, alpha=1: add_product(
        call, x, mat1, mat2, beta, alpha
    ),
    "addmv": lambda call, x, mat, vec, beta=1, alpha=1: add_product(call, x, mat, vec, beta, alpha),
    "baddbmm": lambda call, x, batch1, batch2, beta=1, alpha=1: add_product(
        call, x, batch1, batch2, beta, alpha
    ),
    "bilinear": bilinear,
    "bmm mm": lambda call, x, mat2: mat_mul(call, call.factor(x, mat2), mat2),
    "dot": lambda call, x, tensor: mat_mul(call, x, tensor),
    "einsum": einsum_,
    "linalg_matmul matmul": lambda call, x, other: mat_mul(call, call.factor(x, other), other),
    "linear": linear,
    "mv": lambda call, x, vec: mat_mul(call, x, vec),
    "outer ger": lambda call, x, vec2: as_number(call, x).unsqueeze(1) * as_number(call, vec2),
    "tensordot": tensordot,
}
