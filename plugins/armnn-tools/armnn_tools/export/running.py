"""The bytecode of a run: it checks the call, picks the executable for its sizes, and runs that."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from armnn_core import TensorInfo, UnsupportedOperatorException
from armnn_core.runtime.executable import Executable, Part
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import assembler
from armnn_neon.bytecode.blocks import Blocks
from armnn_neon.bytecode.machine import Tensor
from armnn_neon.bytecode.statements import at, load, loop, store, when
from armnn_neon.kernels.opcodes import Op
from armnn_neon.runtime.bytecode import DONE

from .interface import MAX_RANK, TENSOR, Port, Status, offset_in
from .lifecycle import INSTANCE
from .plans import Plans
from .state import Kept, checked_size
from .writer import Writer, require_bound

_SHOWN_INPUTS = 6
_LARGEST_BUFFER = 1 << 56


class _Buffer:
    """One `armnn_tensor` of an array of them."""

    def __init__(self, array: Any, index: Any) -> None:
        self._address = at(array, index * TENSOR.itemsize)

    @property
    def data(self) -> Any:
        return load(self._address, offset_in(TENSOR, "data"))

    @property
    def size(self) -> Any:
        return numbers.narrowed(load(self._address, offset_in(TENSOR, "size"), "u8"), 0, 2**63)

    def size_of(self, axis: int) -> Any:
        return load(self._address, offset_in(TENSOR, "shape") + 8 * axis)

    def set_shape(self, shape: Sequence[Any]) -> None:
        for axis, size in enumerate([*shape, *[0] * (MAX_RANK - len(shape))]):
            store(self._address, offset_in(TENSOR, "shape") + 8 * axis, size)

    def overlaps(self, other: "_Buffer") -> Any:
        start = numbers.largest(self.data, other.data)
        ends = (x.data + numbers.smallest(x.size, _LARGEST_BUFFER) for x in (self, other))
        return start < numbers.smallest(*ends)


class Run:
    """After `write`, `inputs` and `outputs` describe what a call takes."""

    def __init__(self, plans: Plans, writer: Writer) -> None:
        self._plans, self._writer = plans, writer
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []

    def write(self) -> None:
        writer, plans, sizes = self._writer, self._plans, self._writer.sizes
        self._check_buffers([len(plans.inputs), len(plans.executables[0].outputs)])
        named = enumerate(plans.inputs.items())
        inputs = [self._input(_Buffer(writer.inputs, i), *x) for i, x in named]
        shapes: dict[str, Sequence[Any]] = {x: y.shape for x, y in zip(plans.inputs, inputs)}
        state = [Kept(writer, plans, x) for x in plans.executables[0].variables]
        shapes |= {name: x.input_shape(shapes) for name, x in zip(plans.state, state)}
        flat = [size for shape in shapes.values() for size in shape]
        for executable in plans.executables:
            with sizes.scope():
                for symbol, position in executable.symbols.items():
                    sizes.bind(symbol, flat[position])
                guards = zip(sizes.of(executable.guards.sizes), [*flat, *executable.expected])
                conditions = [x == y for x, y in guards]
                for name, value in plans.flags_of(executable).items():
                    flag = inputs[list(plans.inputs).index(name)].item()
                    conditions.append(flag != 0 if value else flag == 0)
                with when(numbers.all_of(conditions)):
                    known = [shapes.get(x.name) for x in executable.variables]
                    self._execute(executable, inputs, list(zip(state, known)))
                    assembler().emit(Op.RETURN, DONE)
        problem = "the model cannot take these shapes together: "
        writer.require_for(Status.BAD_SHAPE, False, problem, *_shown(shapes))

    def _check_buffers(self, counts: Sequence[int]) -> None:
        writer, kinds = self._writer, ("input", "output")
        require, sides = (
            partial(writer.require_for, Status.BAD_ARGUMENT),
            (writer.inputs, writer.outputs),
        )
        for side, count, kind in zip(sides, counts, kinds):
            require(not count or side != 0, f"the {kind}s are NULL")
        for index in loop(counts[1]):
            for side, end, kind in zip(sides, (counts[0], index), kinds):
                for earlier in loop(end):
                    is_shared = _Buffer(writer.outputs, index).overlaps(_Buffer(side, earlier))
                    require(is_shared == 0, "output ", index, f" overlaps {kind} ", earlier)

    def _data(self, tensor: Tensor, buffer: _Buffer, name: str) -> Any:
        """The address of the caller's elements."""
        data = buffer.data
        is_usable = numbers.all_of([data != 0, data % min(tensor.dtype.itemsize, 8) == 0])
        problem = f"the data of {name} are NULL, or not aligned to their type"
        is_fine = numbers.largest(is_usable, tensor.nbytes == 0)
        self._writer.require_for(Status.BAD_ARGUMENT, is_fine, problem)
        return data

    def _size(self, buffer: _Buffer, name: str, axis: int, fixed: int | None) -> Any:
        """The caller may give 0 for an axis that has only one size."""
        low, high = self._plans.range_of((name, axis)) if fixed is None else (fixed, fixed)
        given = buffer.size_of(axis)
        given = numbers.select(given == 0, low, given) if low == high else given
        if fixed is None:
            return checked_size(self._writer, self._plans, (name, axis), given, "input")
        problem = f'axis {axis} of input "{name}" has size ', given, f"; the model takes {fixed}"
        self._writer.require_for(Status.BAD_SHAPE, given == fixed, *problem)
        return fixed

    def _input(self, buffer: _Buffer, name: str, info: TensorInfo) -> Tensor:
        shape = tuple(self._size(buffer, name, *x) for x in enumerate(info.shape))
        tensor, size, label = Tensor(0, shape, info.dtype), buffer.size, f'input "{name}"'
        problem = f"{label} has ", size, " bytes, but its shape and type need ", tensor.nbytes
        self._writer.require_for(Status.BAD_SIZE, size == tensor.nbytes, *problem)
        self.inputs.append(Port(name, info, tuple(map(numbers.bounds, shape))))
        return tensor._replace(address=self._data(tensor, buffer, label))

    def _output(self, position: int, name: str, tensor: Tensor) -> Any:
        """Where an output goes. Its shape is set even without room, for the caller's next try."""
        if len(tensor.shape) > MAX_RANK:
            raise UnsupportedOperatorException(f'output "{name}" has more than {MAX_RANK} axes')
        (buffer := _Buffer(self._writer.outputs, position)).set_shape(tensor.shape)
        label, size = f'output "{name}"', buffer.size
        problem = f"{label} has room for ", size, " bytes, but needs ", tensor.nbytes
        self._writer.require_for(Status.BAD_SIZE, size >= tensor.nbytes, *problem)
        require_bound(tensor.nbytes)
        return self._data(tensor, buffer, label)

    def _execute(
        self,
        executable: Executable,
        inputs: Sequence[Tensor],
        state: Sequence[tuple[Kept, Sequence[Any] | None]],
    ) -> None:
        writer, block, blocks = self._writer, executable.block, Blocks(self._writer)
        current = [
            kept.begin(x, writer.sizes.of(x.shape.sizes) if x.shape else shape or ())
            for (kept, shape), x in zip(state, executable.variables)
        ]
        places = [partial(self._output, *x) for x in enumerate(executable.outputs)]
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
        store(writer.instance, offset_in(INSTANCE, "has_state"), 1)

    def _note_outputs(self, infos: Mapping[str, TensorInfo], results: Sequence[Tensor]) -> None:
        ports = [
            Port(name, info, tuple(map(numbers.bounds, x.shape)))
            for (name, info), x in zip(infos.items(), results)
        ]
        self.outputs = list(map(Port.joined, self.outputs or ports, ports))


def _shown(shapes: Mapping[str, Sequence[Any]]) -> Iterator[Any]:
    """The pieces of `"a" (1, 2), "b" (3)`."""
    for position, (name, shape) in enumerate(list(shapes.items())[:_SHOWN_INPUTS]):
        yield f'{", " * bool(position)}"{name}" ('
        for axis, size in enumerate(shape):
            yield from (", " * bool(axis), size)
        yield ")"
