"""Bytecode for a loop that runs in this process.

It asks Python for whatever it cannot do: more memory, a table, or a size that a Python function
computes. It asks again only when the arguments have changed, so most iterations ask for nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from armnn_core import (
    GraphValidationException,
    InvalidArgumentException,
    RuntimeException,
    TensorInfo,
    UnsupportedOperatorException,
)
from armnn_core.backend import Array, control, sizes
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import Label, assembler, assembling
from armnn_neon.bytecode.blocks import Blocks
from armnn_neon.bytecode.machine import Machine, Region, Tensor
from armnn_neon.bytecode.numbers import INT64, Number
from armnn_neon.bytecode.sizes import Sizes
from armnn_neon.bytecode.statements import Registers, request, unless, when, when_changed
from armnn_neon.compiler.library import images_of
from armnn_neon.kernels.bytecode import INTERPRET
from armnn_neon.kernels.opcodes import Op
from armnn_neon.runtime.bytecode import DONE
from armnn_neon.runtime.control import Call, Fail, Fill, Grow, Program, Request
from armnn_neon.runtime.patches import Patches
from armnn_neon.runtime.schedule import Schedule


def translate(
    block: control.Block, inputs: Sequence[TensorInfo], schedules: Mapping[control.Part, Schedule]
) -> Program | None:
    """None for a block that the core must run, such as one with strings or random numbers."""
    try:
        with assembling():
            return _Process(block, schedules).program(inputs)
    except (UnsupportedOperatorException, OverflowError):
        return None


class _Process(Machine):
    def __init__(self, block: control.Block, schedules: Mapping[control.Part, Schedule]) -> None:
        self._block, self._schedules = block, schedules
        self._regions: list[_Region] = []
        self._constants: dict[int, Array] = {}
        self._patches: dict[int, tuple[int, int]] = {}
        self._requests: dict[int, Request] = {}
        self._invariants = _Invariants(set(_bound_in(block)))
        self.sizes = _Sizes(self, self._invariants)
        super().__init__()

    def program(self, infos: Sequence[TensorInfo]) -> Program:
        given, axes, inputs = assembler().registers(len(infos)), {}, []
        for position, info in enumerate(infos):
            _require_numbers(info.dtype)
            shape: list[Any] = list(info.shape)
            for axis in (axis for axis, size in enumerate(shape) if sizes.is_open(size)):
                shape[axis] = Number(assembler().registers(), 0)
                axes[shape[axis].register] = position, axis
            inputs.append(Tensor(Number(given + position), tuple(shape), info.dtype))
        assembler().emit(Op.JUMP, preparation := Label())
        assembler().place(start := Label())
        outputs = Blocks(self).run(self._block, inputs)
        words = [word for x in outputs for word in (x.address, *x.shape)]
        results = Registers(len(words))
        for index, word in enumerate(words):
            results[index] = word
        assembler().emit(Op.RETURN, DONE)
        assembler().place(preparation)
        for region in self._regions:
            region.prepare()
        assembler().emit(Op.JUMP, start)
        invariants = self._invariants
        return Program(
            bytecode=assembler().finish(),
            interpreter=images_of([INTERPRET])[0],
            inputs=range(given, given + len(infos)),
            axes=axes,
            invariants=sizes.Evaluator(invariants),
            invariant_registers={x.register: _code(x) for x in invariants.values()},
            constants=self._constants,
            patches=self._patches,
            capacities=tuple(x.capacity_register for x in self._regions),
            requests=self._requests,
            results=range(results.first, results.first + len(words)),
            types=tuple((len(x.shape), x.dtype) for x in outputs),
        )

    def ask(self, action: Any, arguments: Sequence[Any], room: int = 0) -> Registers:
        """Have Python do something. Only those arguments that are `Number`s pass in registers."""
        passed = {index: x for index, x in enumerate(arguments) if isinstance(x, Number)}
        registers = request(list(passed.values()), room)
        plain = tuple(None if index in passed else x for index, x in enumerate(arguments))
        layout = "".join(map(_code, passed.values()))
        self._requests[registers.first] = Request(action, plain, tuple(passed), layout)
        return registers

    def region(self) -> Region:
        self._regions.append(_Region(self, len(self._regions)))
        return self._regions[-1]

    def constant(self, array: Array) -> Number:
        _require_numbers(array.dtype)
        self._constants[register := assembler().registers()] = array
        return Number(register)

    def table(self, make: Callable[..., Any], operands: Sequence[Any], name: Any) -> Number:
        with when_changed(*(arguments := self.sizes.of(operands))):
            answer = self.ask(Fill(make), arguments)
        return answer[0]

    def schedule_of(self, part: control.Part) -> Schedule:
        return self._schedules[part]

    def patches_of(self, part: control.Part, patches: Patches) -> Number:
        register = assembler().registers()
        self._patches[register] = list(self._schedules).index(part), patches.open_count
        return Number(register)

    def require(self, condition: Any, *message: Any) -> None:
        self._require(InvalidArgumentException, condition, *message)

    def limit_size(self, symbol: Any, size: Number) -> Any:
        return size

    def limit_iterations(self, loop: control.Repeat, most: Any, iteration: Number) -> int:
        limit = max(0, min(loop.limits.max_iterations, INT64[1]))
        problem = f"{loop.label} has not ended after {limit} iterations; "
        self._require(
            RuntimeException, iteration < limit, problem, control.advice("max_iterations")
        )
        return limit

    def limit_collected(self, loop: control.Repeat, nbytes: Any) -> None:
        limit, advice = loop.limits.max_tensor_bytes, control.advice("max_tensor_bytes")
        problem = "what a loop collects is ", nbytes, f", over the limit of {limit}; {advice}"
        self._require(GraphValidationException, nbytes <= limit, *problem)

    def draw_key(self, seed: Sequence[int], is_in_loop: bool) -> Any:
        raise UnsupportedOperatorException("the core counts the keys that a run has drawn")

    def _require(self, kind: type[Exception], condition: Any, *message: Any) -> None:
        if isinstance(condition, Number) or not condition:
            with unless(condition):
                self.ask(Fail(kind), message)


class _Region:
    def __init__(self, process: _Process, index: int) -> None:
        self._process, self._index = process, index
        self._state = Registers(2)
        """Its address, and its capacity. That is 0 until it has memory."""
        self.capacity_register = self._state.first + 1
        self._least: int | None = None
        """The most bytes of the uses whose sizes are fixed."""

    def holding(self, nbytes: Any, kept: Any = 0) -> Number:
        if isinstance(nbytes, Number):
            self._grow(nbytes, kept)
        else:
            self._least = max(self._least or 0, nbytes)
        return self._state[0]

    def prepare(self) -> None:
        """At the start of a run, so that uses of fixed sizes need no check in each iteration."""
        if self._least is not None:
            self._grow(self._least, 0)

    def _grow(self, nbytes: Any, kept: Any) -> None:
        with when(self._state[1] <= nbytes):
            answer = self._process.ask(Grow(self._index), [nbytes, kept, self._state[1]], 2)
            self._state[0], self._state[1] = answer[0], answer[1]


class _Invariants(dict[Any, Any]):
    """The sizes that stay the same throughout the block. Python computes them before a run."""

    def __init__(self, varying: set[Any]) -> None:
        self._varying = varying

    def __contains__(self, size: Any) -> bool:
        return self._varying.isdisjoint(size.symbols)

    def __missing__(self, size: Any) -> Any:
        if size not in self:
            raise KeyError(size)
        self[size] = _number(assembler().registers(), size.typical)
        return self[size]


class _Sizes(Sizes):
    def __init__(self, process: _Process, invariants: _Invariants) -> None:
        super().__init__(invariants)
        self._process = process

    def _called(self, size: Any, arguments: list[Any]) -> Any:
        samples = size.typical if isinstance(size.typical, tuple) else [size.typical]
        layout = "".join("d" if isinstance(x, float) else "q" for x in samples)
        with when_changed(*arguments):
            answer = self._process.ask(Call(size.function, layout), arguments, len(samples))
        results = [_number(answer[index].register, x) for index, x in enumerate(samples)]
        return tuple(results) if isinstance(size.typical, tuple) else results[0]


def _bound_in(block: control.Block) -> Iterator[Any]:
    for x in control.operations_in(block):
        if isinstance(x, control.BindSizes):
            yield from (symbol for _, symbol in x.symbols)
        if isinstance(x, control.Branch | control.Repeat):
            yield from (symbol for symbol, *_ in x.bindings)
        if isinstance(x, control.Repeat):
            yield from (symbol for symbol, *_ in x.carried_bindings)


def _number(register: int, sample: Any) -> Number:
    return numbers.any_float(register) if isinstance(sample, float) else Number(register)


def _code(x: Number) -> str:
    """As the `struct` module has it."""
    return "d" if x.is_float else "q"


def _require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "OSTU":
        raise UnsupportedOperatorException("native code cannot hold strings")
