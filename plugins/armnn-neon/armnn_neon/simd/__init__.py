"""SIMD operations: the language of the kernels, and the only place that knows an instruction set."""

from armnn_neon.simd.arithmetic import (
    at_least,
    at_most,
    clamp,
    concatenate,
    covering,
    elementwise,
    fold_lanes,
    lane_numbers,
    lanes_within,
    multiply_add,
    opaque,
    prefetch,
    select,
    select_pointer,
    widened,
)
from armnn_neon.simd.control import Variable, branch, loop, stack_array, when, while_
from armnn_neon.simd.integers import (
    FLOAT_PRODUCT,
    Product,
    integer_product,
    quantize,
    round_to_int32,
)
from armnn_neon.simd.target import instruction_set
from armnn_neon.simd.values import Operand, Pointer, Value, constant

__all__ = [
    "FLOAT_PRODUCT",
    "Operand",
    "Pointer",
    "Product",
    "Value",
    "Variable",
    "at_least",
    "at_most",
    "branch",
    "clamp",
    "concatenate",
    "constant",
    "covering",
    "elementwise",
    "fold_lanes",
    "instruction_set",
    "integer_product",
    "lane_numbers",
    "lanes_within",
    "loop",
    "multiply_add",
    "opaque",
    "prefetch",
    "quantize",
    "round_to_int32",
    "select",
    "select_pointer",
    "stack_array",
    "when",
    "while_",
    "widened",
]
