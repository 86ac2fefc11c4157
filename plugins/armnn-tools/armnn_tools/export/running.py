"""The library's `run`: it checks a call, picks the executable for its sizes, and runs that."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from armnn_core import TensorInfo, UnsupportedOperatorException
from armnn_core.runtime.executable import Executable, Part
from armnn_neon import simd
from armnn_neon.simd import Pointer, Value, loop, when
from armnn_neon.simd.values import builder

from . import numbers
from .blocks import Blocks, Tensor
from .formulas import Sizes
from .interface import MAX_RANK, TENSOR, Port
from .numbers import word
from .plans import Plans
from .state import Kept, checked_size
from .writer import Status, Writer, leave_if, literal


class Run:
    """After it has been traced, `inputs` and `outputs` describe what the function takes."""

    def __init__(self, plans: Plans, limits: Mapping[Any, int]) -> None:
        self._plans, self._limits = plans, limits
        self.writer = Writer()
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []

    def __call__(self, instance: Value, given: Value, wanted: Value) -> Value:
        writer, plans = self.writer, self._plans
        leave_if(instance.equals(0), Status.BAD_ARGUMENT)
        writer.begin(instance)
        writer.instance.view(np.uint8)[0] = 0
        sides = [Pointer.at(x, TENSOR) for x in (given, wanted)]
        self._check_buffers(sides, [len(plans.inputs), len(plans.executables[0].outputs)])
        inputs = [self._input(sides[0] + i, *x) for i, x in enumerate(plans.inputs.items())]
        shapes: dict[str, Sequence[Any]] = {x: y.shape for x, y in zip(plans.inputs, inputs)}
        state = [Kept(writer, plans, x) for x in plans.executables[0].variables]
        shapes |= {name: x.input_shape(shapes) for name, x in zip(plans.state, state)}
        flat, sizes = [size for shape in shapes.values() for size in shape], Sizes(writer)
        for executable in plans.executables:
            with sizes.scope():
                for symbol, position in executable.symbols.items():
                    sizes.bind(symbol, flat[position])
                guards = zip(sizes.of(executable.guards.sizes), [*flat, *executable.expected])
                serves = word(numbers.all_of(x == y for x, y in guards)).differs(0)
                for name, value in plans.flags_of(executable).items():
                    flag = inputs[list(plans.inputs).index(name)].item()
                    serves &= flag if value else ~flag
                with when(serves):
                    known = [shapes.get(x.name) for x in executable.variables]
                    self._execute(executable, sizes, inputs, sides[1], list(zip(state, known)))
                    builder().ret(simd.constant(Status.OK).ir)
        shown = ", ".join(
            f'"{literal(name)}" ({", ".join(["%lld"] * len(shape))})'
            for name, shape in list(shapes.items())[:6]
        )
        message = f"the model cannot take these shapes together: {shown}"
        writer.require(
            False, Status.BAD_SHAPE, message, *flat[: sum(map(len, list(shapes.values())[:6]))]
        )
        return simd.constant(Status.BAD_SHAPE)

    def _check_buffers(self, sides: Sequence[Pointer], counts: Sequence[int]) -> None:
        require = partial(self.writer.require, status=Status.BAD_ARGUMENT)
        for side, count, kind in zip(sides, counts, ("input", "output")):
            require(not count or side.address.differs(0), message=f"the {kind}s are NULL")
        for index in loop(counts[1]):
            output = _extent(sides[1] + index)
            for side, end, kind in zip(sides, (word(counts[0]), index), ("input", "output")):
                for earlier in loop(end):
                    other = _extent(side + earlier)
                    shared = simd.at_most(output[1], other[1]) > simd.at_least(output[0], other[0])
                    message = f"output %lld overlaps {kind} %lld"
                    self.writer.require(~shared, Status.BAD_ARGUMENT, message, index, earlier)

    def _data(self, tensor: Tensor, record: Pointer, name: str) -> Value:
        """The address of the caller's elements."""
        data = record.field("data").load()
        is_usable = data.differs(0) & (data % min(tensor.dtype.itemsize, 8)).equals(0)
        message = f"the data of {name} are NULL, or not aligned to their type"
        self.writer.require(is_usable | word(tensor.nbytes).equals(0), Status.BAD_ARGUMENT, message)
        return data

    def _size(self, record: Pointer, name: str, axis: int, fixed: int | None) -> Any:
        """The caller may give 0 for an axis that has only one size."""
        low, high = self._plans.range_of((name, axis)) if fixed is None else (fixed, fixed)
        given = _shape_of(record)[axis]
        given = simd.select(given.equals(0), low, given) if low == high else given
        if fixed is None:
            return checked_size(self.writer, self._plans, (name, axis), given, "input")
        message = f'axis {axis} of input "{literal(name)}" has size %lld; the model takes {fixed}'
        self.writer.require(given.equals(fixed), Status.BAD_SHAPE, message, given)
        return fixed

    def _input(self, record: Pointer, name: str, info: TensorInfo) -> Tensor:
        writer, label = self.writer, f'input "{literal(name)}"'
        shape = tuple(self._size(record, name, *x) for x in enumerate(info.shape))
        tensor, size = Tensor(simd.constant(0), shape, info.dtype), record.field("size").load()
        message = f"{label} has %lld bytes, but its shape and type need %lld"
        writer.require(
            size.equals(word(tensor.nbytes)), Status.BAD_SIZE, message, size, tensor.nbytes
        )
        self.inputs.append(Port(name, info, tuple(map(numbers.bounds, shape))))
        return tensor._replace(address=self._data(tensor, record, label))

    def _output(self, record: Pointer, name: str, tensor: Tensor) -> Value:
        """Where an output goes. Its shape is set even without room, for the caller's next try."""
        if len(tensor.shape) > MAX_RANK:
            raise UnsupportedOperatorException(f'output "{name}" has more than {MAX_RANK} axes')
        for axis in range(MAX_RANK):
            _shape_of(record)[axis] = word(tensor.shape[axis] if axis < len(tensor.shape) else 0)
        label, size = f'output "{literal(name)}"', record.field("size").load()
        fits = size.view(np.uint64) >= word(tensor.nbytes).view(np.uint64)
        message = f"{label} has room for %lld bytes, but needs %lld"
        self.writer.require(fits, Status.BAD_SIZE, message, size, tensor.nbytes)
        if (sources := numbers.sources_of(tensor.nbytes)) and tensor.nbytes.high >= 1 << 30:
            raise numbers.UnboundedError(sources)
        return self._data(tensor, record, label)

    def _execute(
        self,
        executable: Executable,
        sizes: Sizes,
        inputs: Sequence[Tensor],
        records: Pointer,
        state: Sequence[tuple[Kept, Sequence[Any] | None]],
    ) -> None:
        block, blocks = executable.block, Blocks(self.writer, sizes, self._limits)
        current = [
            kept.begin(x, sizes.of(x.shape.sizes) if x.shape else shape or ())
            for (kept, shape), x in zip(state, executable.variables)
        ]
        places = [partial(self._output, records + i, x) for i, x in enumerate(executable.outputs)]
        written = {
            x for y in block.instructions if isinstance(y.operation, Part) for x in y.outputs
        }
        targets = {slot: x for slot, x in zip(block.outputs, places) if slot in written}
        results = blocks.run(block, [*inputs, *current], targets)
        for slot, place, result in zip(block.outputs, places, results):
            if targets.get(slot) is not place:
                result.copied_to(place(result))
        self._note_outputs(executable.outputs, results)
        # A next value that no part has written may be the present value of another variable.
        following = list(zip(block.outputs, results))[len(results) - len(state) :]
        news = [x if slot in written else blocks.copy(x) for slot, x in following]
        for (kept, _), new in zip(state, news):
            kept.check(new)
        for (kept, _), new in zip(state, news):
            kept.update(new, results[len(places) :])
        self.writer.instance.field("has_state").store(simd.constant(1))

    def _note_outputs(self, infos: Mapping[str, TensorInfo], results: Sequence[Tensor]) -> None:
        ports = [
            Port(name, info, tuple(map(numbers.bounds, x.shape)))
            for (name, info), x in zip(infos.items(), results)
        ]
        self.outputs = list(map(Port.joined, self.outputs or ports, ports))


def _shape_of(record: Pointer) -> Pointer:
    return record.field("shape").view(np.int64)


def _extent(record: Pointer) -> tuple[Value, Value]:
    start = record.field("data").load()
    return start, start + record.field("size").load()
