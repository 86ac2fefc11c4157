"""From a program's code to the script that general kernels interpret."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from armnn_neon.kernels import interpreter
from armnn_neon.kernels.arguments import Field, Listed, Tiered
from armnn_neon.kernels.interpreter import Interpreted, Script, operand, routine
from armnn_neon.kernels.programs import Code, Instruction, Stream
from armnn_neon.kernels.reduction import BYTES_OR_FLOATS
from armnn_neon.runtime.target import cached_per_processor

Access = Literal["whole", "scalar", "spread"]
"""An input has an element for each result, or one for all, or is broadcast over short rows."""

_CHUNK = 512
_SPREAD_WORDS = 3


def script(
    code: Code, accesses: Sequence[Access] = (), spreads: Sequence[Sequence[int]] = ()
) -> Script:
    """Inputs are "whole" by default. Each one that is "spread" has its literals in `spreads`."""
    words = _words(code.instructions, tuple(accesses), len(code.constants))
    return Script(Listed([*words, *code.constants, *(x for three in spreads for x in three)]))


def streams(
    target: Stream | None = None, *, plain: Sequence[Any] = (np.float32,), **sources: Stream
) -> dict[str, Any]:
    """A kernel's `target` and its other streams, by name.

    General kernels read `plain` dtypes themselves, if that is all that they read, and may then
    write them too. Everything else goes through the interpreter.
    """
    reads = all(is_plain(x, plain) for x in sources.values())
    found = {name: x if reads else interpreted(x, x.dtype) for name, x in sources.items()}
    if target is not None:
        is_same = reads and all(is_plain(target, [x.dtype]) for x in sources.values())
        found["target"] = target if is_same else interpreted(target)
    return found


def summed_streams(source: Stream, target: Stream) -> dict[str, Any]:
    """As `streams`, for the kernels of reductions and pooling, which also sum bytes themselves."""
    if is_of_bytes(source, Code.centring):
        return {"source": source, "target": interpreted(target)}
    return streams(target, source=source, plain=BYTES_OR_FLOATS)


def is_of_bytes(stream: Stream, program: Callable[[Any], Code]) -> bool:
    """Whether a stream of 8-bit values has that program, whatever its constants."""
    stored = stream.data.dtype
    return stored.itemsize == 1 and stream.code.instructions == program(stored).instructions


def is_plain(stream: Stream, dtypes: Sequence[Any] = (np.float32,)) -> bool:
    return len(stream.code.instructions) == 1 and stream.dtype in dtypes


def interpreted(stream: Stream, read_as: np.dtype[Any] | None = None) -> Tiered:
    data = stream.data
    general = Interpreted(data.view(np.uint8), data.dtype.itemsize, script(stream.code), read_as)
    return Tiered(general, stream)


@cached_per_processor
def _words(
    instructions: tuple[Instruction, ...], accesses: tuple[Access, ...], constants: int
) -> tuple[Field, ...]:
    """The header and the instructions."""
    instructions = _with_scales_joined(instructions)
    last = instructions[-1]
    if not last.operands:
        instructions += (Instruction("cast", last.dtype, (len(instructions) - 1,)),)

    def access(step: Instruction) -> Access | None:
        if step.primitive != "input":
            return None
        return accesses[step.argument or 0] if accesses else "whole"

    computed = [i for i, x in enumerate(instructions) if x.operands or access(x) == "spread"]
    slots = _slots(instructions, computed[:-1])
    chunk, pitch = _chunk(max(slots.values(), default=0) + 1)
    literals = len(interpreter.HEADER) + interpreter.INSTRUCTION_WORDS * len(computed)

    def literal(index: int) -> int:
        return operand(interpreter.SCRIPT, 8 * (literals + index), is_scalar=True)

    def place(position: int) -> int:
        step = instructions[position]
        if position in slots:
            return operand(interpreter.FRAME, slots[position] * pitch)
        if position == computed[-1]:
            return operand(interpreter.TARGET, moves=True)
        assert step.argument is not None
        if step.primitive == "literal":
            return literal(step.argument)
        is_scalar = access(step) == "scalar"
        first = interpreter.FIRST_INPUT
        return operand(first + step.argument, is_scalar=is_scalar, moves=not is_scalar)

    words: list[Field] = [interpreter.INTERPRETER, len(computed), chunk]
    for position in computed:
        step = instructions[position]
        if step.operands:
            dtypes = (instructions[x].dtype for x in step.operands)
            function, given = (
                routine(step.primitive, step.dtype, *dtypes),
                map(place, step.operands),
            )
            operands = [*given, *([] if step.argument is None else [literal(step.argument)])]
        else:
            assert step.argument is not None
            earlier = accesses[: step.argument].count("spread")
            function = interpreter.spread(step.dtype.itemsize)
            source = operand(interpreter.FIRST_INPUT + step.argument)
            operands = [source, literal(constants + _SPREAD_WORDS * earlier)]
        words += [function, place(position), *[*operands, 0, 0][:3]]
    return tuple(words)


def _with_scales_joined(instructions: tuple[Instruction, ...]) -> tuple[Instruction, ...]:
    """Join conversions of bytes with the products beside them: a sum takes 4 passes, not 7.

    An instruction that is absorbed loses its operands, and so is not computed.
    """
    joined, uses = list(instructions), Counter(x for y in instructions for x in y.operands)
    for position, step in enumerate(instructions):
        if not step.operands or uses[first := step.operands[0]] > 1:
            continue
        inner = joined[first]
        if (inner.primitive, step.primitive) == ("dequantize", "multiply"):
            conversion, stored = inner, joined[inner.operands[0]].dtype
            operands, real = (*inner.operands, step.operands[1]), step.dtype
        elif inner.primitive == "multiply" and step.primitive.startswith("quantize"):
            conversion, stored, operands, real = step, step.dtype, inner.operands, inner.dtype
        else:
            continue
        if stored.itemsize == 1 and real == np.float32:
            primitive = f"{conversion.primitive}_scaled"
            joined[position] = replace(conversion, primitive=primitive, operands=operands)
            joined[first] = replace(inner, operands=())
    return tuple(joined)


def _slots(instructions: Sequence[Instruction], held: Sequence[int]) -> dict[int, int]:
    """A slot of the frame for each of the `held` results, which is free after its last use."""
    last_use = {x: i for i, step in enumerate(instructions) for x in step.operands}
    slots: dict[int, int] = {}
    for position in held:
        taken = {slot for x, slot in slots.items() if last_use.get(x, x) >= position}
        slots[position] = min(set(range(len(taken) + 1)) - taken)
    return slots


def _chunk(slots: int) -> tuple[int, int]:
    """The elements of a chunk, and the bytes of a slot.

    A slot is a cache line longer than it must be, so that slots do not lie 4 KB apart.
    """
    most = min(_CHUNK, (interpreter.FRAME_BYTES // slots - 64) // 8)
    chunk = most - most % 64 or most
    return chunk, 8 * chunk + 64
