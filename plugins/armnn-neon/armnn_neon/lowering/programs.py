"""From the core's terms to the code that kernels take, and the terms that convert tensors."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Tensor, TensorInfo
from armnn_core.backend import Program, Term, sizes
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.programs import Code, Instruction, Stream
from armnn_neon.lowering.context import Context
from armnn_neon.simd.permutes import arrange_table

FLOAT = np.dtype(np.float32)
_BOUNDS = {"maximum": "at_least", "minimum": "at_most"}


def encode(program: Program) -> Code:
    """The code of a program, whose inputs it takes in the same order."""
    return _encode(program.terms)


def encode_term(result: Term) -> Code:
    """The code of a short formula."""
    return _encode(dict.fromkeys(_operands_first(result)))


def _operands_first(term: Term) -> Iterator[Term]:
    for operand in term.operands:
        yield from _operands_first(operand)
    yield term


def _encode(terms: Iterable[Term]) -> Code:
    instructions: list[Instruction] = []
    constants: list[object] = []
    positions: dict[Term, int] = {}
    magnitudes: dict[Term, float] = {}
    for term in terms:
        magnitudes[term] = _magnitude(term, [magnitudes[x] for x in term.operands])
        primitive, argument = term.primitive, term.value
        operands = tuple(positions[operand] for operand in term.operands)
        if primitive == "quantize" and magnitudes[term.operands[0]] < 2**30:
            primitive = "quantize_moderate"
        elif primitive in _BOUNDS and magnitudes[term.operands[1]] < math.inf:
            primitive = _BOUNDS[primitive]
        elif primitive == "power" and _is_literal(term.operands[1], 2, 3):
            primitive, base = "multiply", operands[0]
            if _is_literal(term.operands[1], 3):
                instructions.append(Instruction(primitive, term.dtype, (base, base)))
            operands = (base, len(instructions) - 1 if _is_literal(term.operands[1], 3) else base)
        if primitive != "input" and argument is not None:
            argument = len(constants)
            constants.append(_constant(term))
        positions[term] = len(instructions)
        instructions.append(Instruction(primitive, term.dtype, operands, argument))
    return Code(tuple(instructions), tuple(constants))


def _is_literal(term: Term, *values: float) -> bool:
    return term.primitive == "literal" and term.value in values


def _magnitude(term: Term, operands: list[float]) -> float:
    """A bound on the size of a term's values. It is finite only if none of them is NaN."""
    bound = math.inf
    if term.dtype.kind != "f":
        bound = 256.0**term.dtype.itemsize
    elif term.primitive == "literal":
        bound = abs(float(term.value))
    elif term.primitive in ("add", "subtract", "maximum", "minimum", "cast", "dequantize"):
        bound = sum(operands)
    elif term.primitive == "multiply":
        bound = math.prod(operands)
    may_overflow = term.dtype == np.float16 and term.primitive != "literal"
    return bound if bound < 1e30 and not may_overflow else math.inf


def _constant(term: Term) -> object:
    if term.primitive == "literal":
        return term.value
    if term.primitive == "lookup":  # Kernels index by the bits, so negative numbers come last.
        return Buffer.of(arrange_table(np.roll(term.value, np.iinfo(term.operands[0].dtype).min)))
    stored = term.dtype if term.primitive == "quantize" else term.operands[0].dtype
    return np.int32(term.value) if stored.itemsize < 4 else np.int64(term.value)


def given(dtype: DTypeLike, position: int = 0) -> Term:
    """An input of a formula."""
    return Term("input", (), np.dtype(dtype), position)


def of_size(size: int, dtype: DTypeLike) -> Term:
    """A size as a number in a formula. An open one reaches the kernel as an argument."""
    if not sizes.is_open(size):
        return Term("literal", (), np.dtype(dtype), np.dtype(dtype).type(size))
    return Term("cast", (Term("literal", (), np.dtype(np.int64), size),), np.dtype(dtype))


def real_dtype(info: TensorInfo) -> np.dtype[np.generic]:
    """The dtype in which a tensor's values are computed with."""
    return FLOAT if info.quantization or info.dtype == np.float16 else info.dtype


def to_real(info: TensorInfo, stored: Term | None = None) -> Term:
    """The real value of a stored one, by default of the first input."""
    stored = stored or given(info.dtype)
    if info.quantization is None:
        return stored.cast(real_dtype(info))
    steps = Term("dequantize", (stored,), FLOAT, info.quantization.zero_point)
    return steps * info.quantization.scale


def from_steps(steps: Term, info: TensorInfo) -> Term:
    """The stored value of a number that is already in units of the tensor's scale."""
    if info.quantization is None:
        return steps.cast(info.dtype)
    return Term("quantize", (steps,), info.dtype, info.quantization.zero_point)


def from_real(real: Term, info: TensorInfo) -> Term:
    """The stored value of a real one."""
    if info.quantization is None:
        return real.cast(info.dtype)
    with np.errstate(over="ignore"):
        reciprocal = float(1 / np.float32(info.quantization.scale))
    steps = real * reciprocal if math.isfinite(reciprocal) else real / info.quantization.scale
    return from_steps(steps, info)


def stream(context: Context, tensor: Tensor, term: Term | None = None) -> Stream:
    """A tensor that is read or written through `term`, or as it is."""
    return Stream(context.buffer(tensor), encode_term(term or given(tensor.dtype)))


def temporary(dtype: DTypeLike, count: int) -> Stream:
    """Partial results in the arena, which are read and written as they are."""
    return Stream(Buffer.empty(dtype, count), encode_term(given(dtype)))


def real_source(context: Context, tensor: Tensor) -> Stream:
    """A tensor that is read as real values."""
    return stream(context, tensor, to_real(tensor.info))


def real_target(context: Context, tensor: Tensor) -> Stream:
    """A tensor that is written from real values."""
    return stream(context, tensor, from_real(given(real_dtype(tensor.info)), tensor.info))
