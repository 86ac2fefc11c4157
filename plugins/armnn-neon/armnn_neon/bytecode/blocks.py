"""The bytecode of a block's instructions. It does what their `run` methods do in the core."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from armnn_core import UnsupportedOperatorException
from armnn_core.backend import control
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.machine import Machine, Tensor
from armnn_neon.bytecode.parts import PartCode
from armnn_neon.bytecode.statements import Variable, at, branch, store, unless, while_
from armnn_neon.runtime.tables import typed_table

Target = Callable[[Tensor], Any]
"""Gives the address at which a tensor of this shape and dtype is to be written."""


class Blocks:
    """Each tensor between two instructions has a region of its own."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._sizes = machine, machine.sizes
        self._is_in_loop = False

    def run(
        self, block: control.Block, inputs: Sequence[Tensor], targets: Mapping[int, Target] = {}
    ) -> list[Tensor]:
        """The outputs. A part writes those whose slots have `targets` there."""
        slots: list[Any] = [*inputs, *map(self._constant, block.slots[len(inputs) :])]
        for operation, reads, writes, *_ in block.instructions:
            operands, wanted = [slots[slot] for slot in reads], [targets.get(x) for x in writes]
            for slot, result in zip(writes, self._apply(operation, operands, wanted)):
                slots[slot] = result
        return [slots[slot] for slot in block.outputs]

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copied_to(self._place(tensor))

    def _apply(
        self, operation: Any, inputs: list[Tensor], targets: list[Target | None]
    ) -> list[Tensor]:
        match operation:
            case control.Part():
                return self._part(operation, inputs, targets)
            case control.MakeSizes():
                elements = self._sizes.of(operation.elements.sizes)
                return [self._filled(elements, operation.shape, operation.dtype)]
            case control.MakeTable(function, arguments, shape, dtype):
                make = partial(typed_table, function, dtype)
                address = self._machine.table(make, arguments.sizes, function)
                return [Tensor(address, tuple(self._sizes.of(shape.sizes)), dtype)]
            case control.DrawKey(seed):
                key = self._machine.draw_key(seed, self._is_in_loop)
                return [self._filled([key], (), np.int64)]
            case control.BindSizes(symbols, purpose):
                for position, symbol in sorted(symbols, key=lambda x: x[0]):
                    self._bind(symbol, inputs[0].item(position), purpose)
                return []
            case control.CheckSizes():
                self._check_sizes(operation)
                return []
            case control.Branch():
                return self._branch(operation, inputs, targets)
            case control.Repeat():
                return self._repeat(operation, inputs)
        raise UnsupportedOperatorException(f"{type(operation).__name__} has no native code")

    def _place(self, tensor: Tensor) -> Any:
        return self._machine.region().holding(tensor.nbytes)

    def _new(self, shape: Sequence[Any], dtype: Any, target: Target | None = None) -> Tensor:
        tensor = Tensor(0, tuple(shape), np.dtype(dtype))
        return tensor._replace(address=(target or self._place)(tensor))

    def _filled(self, elements: Sequence[Any], shape: Sequence[int], dtype: Any) -> Tensor:
        tensor = self._new(shape, dtype)
        for position, element in enumerate(elements):
            store(tensor.address, position * tensor.dtype.itemsize, element, dtype)
        is_known = elements and tensor.dtype == np.int64
        return tensor._replace(first=numbers.whole(elements[0]) if is_known else None)

    def _constant(self, array: Any) -> Tensor | None:
        if array is None:
            return None
        first = array.item(0) if array.size and array.dtype == np.int64 else None
        return Tensor(self._machine.constant(array), array.shape, array.dtype, first)

    def _part(
        self, part: control.Part, inputs: list[Tensor], targets: list[Target | None]
    ) -> list[Tensor]:
        outputs = [
            self._new(self._sizes.of(shape), dtype, target)
            for (shape, dtype), target in zip(part.outputs, targets)
        ]
        PartCode(self._machine, part).run([x.address for x in inputs], [x.address for x in outputs])
        return outputs

    def _check_sizes(self, operation: control.CheckSizes) -> None:
        indicators = self._sizes.of(operation.indicators.sizes)
        for holds, (problem, symbols) in zip(indicators, operation.problems):
            named = sorted(symbols, key=lambda x: x.name)
            given = ((f'; "{x.name}" gave ', size) for x, size in zip(named, self._sizes.of(named)))
            self._machine.require(holds, problem, *(x for pair in given for x in pair))

    def _bind(self, symbol: Any, value: Any, purpose: str) -> Any:
        """Give a symbol a value that comes from data."""
        low, high = symbol.bounds
        self._machine.require(numbers.is_within(value, low, high), f"{purpose} cannot be ", value)
        if isinstance(value := numbers.narrowed(value, low, high), numbers.Number):
            value = self._machine.limit_size(symbol, value)
        self._sizes.bind(symbol, value)
        return value

    def _bind_shapes(self, bindings: Sequence[Any], tensors: Sequence[Tensor]) -> None:
        for symbol, position, axis in bindings:
            self._sizes.bind(symbol, tensors[position].shape[axis])

    def _branch(
        self, operation: control.Branch, inputs: list[Tensor], targets: list[Target | None]
    ) -> list[Tensor]:
        ways: list[list[Tensor]] = []
        held: dict[tuple[int, int], Variable] = {}
        """For each result, its address and then its sizes."""
        for holds in branch(inputs[0].item()):
            body = operation.bodies[0 if holds else 1]
            wanted = {slot: x for slot, x in zip(body.outputs, targets) if x}
            with self._sizes.scope():
                ways.append(self.run(body, inputs[1:], wanted))
            for position, tensor in enumerate(ways[-1]):
                for index, x in enumerate((tensor.address, *tensor.shape)):
                    held.setdefault((position, index), Variable()).value = x
        results = []
        for position, (one, other) in enumerate(zip(*ways)):
            shape = [
                numbers.between(held[position, index].value, *pair)
                for index, pair in enumerate(zip(one.shape, other.shape, strict=True), 1)
            ]
            results.append(Tensor(held[position, 0].value, tuple(shape), one.dtype))
        self._bind_shapes(operation.bindings, results)
        return results

    def _repeat(self, loop: control.Repeat, inputs: list[Tensor]) -> list[Tensor]:
        machine, count = self._machine, loop.carried
        most, goes_on, iteration = inputs[0].item(), Variable(inputs[1].item()), Variable(0)
        carried = [_Carried(machine, x) for x in inputs[2 : 2 + count]]
        piles = [_Collected(machine, len(x.sizes), dtype) for x, dtype in loop.collected]
        targets: dict[int, Target] = dict(zip(loop.body.outputs[1:], (x.spare for x in carried)))
        index = self._new((), np.int64)
        was_in_loop, self._is_in_loop = self._is_in_loop, True
        with (
            while_(lambda: numbers.smallest(goes_on.value, iteration.value < most)),
            self._sizes.scope(),
        ):
            limit = machine.limit_iterations(loop, most, iteration.value)
            store(index.address, 0, iteration.value)
            shapes = [list(x.first.shape) for x in carried]
            for symbol, position, axis in loop.carried_bindings:
                size = carried[position].sizes[axis].value
                shapes[position][axis] = self._bind(symbol, size, "a size")
            current = [x.current(shape) for x, shape in zip(carried, shapes)]
            results = self.run(loop.body, [index, *current, *inputs[2 + count :]], targets)
            goes_on.value = results[0].item()
            if piles:
                self._collect(loop, piles, results[1 + count :], iteration.value, limit)
            for place, result in zip(carried, results[1:]):
                place.replace(result)
            iteration.value += 1
        self._is_in_loop = was_in_loop
        results = [x.last() for x in carried]
        for pile, (sizes, _) in zip(piles, loop.collected):
            results.append(pile.joined(iteration.value, self._sizes_if_empty(loop, sizes)))
        self._bind_shapes(loop.bindings, results)
        return results

    def _collect(
        self,
        loop: control.Repeat,
        piles: Sequence["_Collected"],
        parts: Sequence[Tensor],
        iteration: Any,
        limit: int,
    ) -> None:
        totals = [pile.nbytes_with(part, limit) for pile, part in zip(piles, parts)]
        self._machine.limit_collected(loop, sum(totals) // len(piles))
        for pile, part, total in zip(piles, parts, totals):
            pile.add(part, total, iteration, limit, loop.label)

    def _sizes_if_empty(self, loop: control.Repeat, sizes: Any) -> list[Any]:
        """The other sizes of a collected value, should there be no iteration."""
        with self._sizes.scope():
            for free in (x for x in sizes.symbols if not self._sizes.is_bound(x)):
                is_result = any(free is x for x, *_ in loop.bindings)
                self._sizes.bind(free, 0 if is_result else free.typical)
            return self._sizes.of(sizes.sizes)


class _Carried:
    """A value that a loop carries. Each new one goes to the one of two regions that is spare."""

    def __init__(self, machine: Machine, tensor: Tensor) -> None:
        self._regions, self._is_odd = (machine.region(), machine.region()), Variable(0)
        self._address = Variable(tensor.address)
        self.first = self._next = tensor
        self.sizes = [Variable(size) for size in tensor.shape]
        self._current: Any = None
        self._written: Any = None
        """The addresses that the body has been given, to read the value and to write the next."""

    def current(self, shape: Sequence[Any]) -> Tensor:
        self._current = self._address.value
        return Tensor(self._current, tuple(shape), self.first.dtype)

    def spare(self, tensor: Tensor) -> Any:
        if isinstance(nbytes := tensor.nbytes, numbers.Number):  # Only the spare one may move.
            address = Variable()
            for is_odd in branch(self._is_odd.value):
                address.value = self._regions[is_odd].holding(nbytes)
            self._written = address.value
        else:
            even, odd = (region.holding(nbytes) for region in self._regions)
            self._written = numbers.select(self._is_odd.value, odd, even)
        return self._written

    def replace(self, tensor: Tensor) -> None:
        """It is copied only if it is neither the current value nor already in the spare region."""
        if tensor.address is self._written:
            self._turn(tensor.address)
        elif tensor.address is not self._current:
            with unless(tensor.address == self._address.value):
                self._turn(tensor.copied_to(self.spare(tensor)).address)
        self._next = tensor
        for size, first, new in zip(self.sizes, self.first.shape, tensor.shape, strict=True):
            if new is not first:
                size.value = new

    def _turn(self, address: Any) -> None:
        self._address.value, self._is_odd.value = address, self._is_odd.value == 0

    def last(self) -> Tensor:
        sizes = zip(self.sizes, self.first.shape, self._next.shape)
        return self.current([numbers.between(size.value, *pair) for size, *pair in sizes])


class _Collected:
    """What a loop collects, joined along the first axis."""

    def __init__(self, machine: Machine, further_axes: int, dtype: np.dtype[Any]) -> None:
        self._machine, self._region, self._dtype = machine, machine.region(), dtype
        self._sizes = [Variable(0) for _ in range(1 + further_axes)]
        self._nbytes = Variable(0)
        self._largest: tuple[Any, ...] = ()

    def nbytes_with(self, part: Tensor, limit: int) -> Any:
        """In a loop of at most `limit` iterations."""
        total = self._nbytes.value + numbers.unbounded(part.nbytes)
        return numbers.between(total, 0, part.nbytes * limit)

    def add(self, part: Tensor, total: Any, iteration: Any, limit: int, label: str) -> None:
        for size, new in zip(self._sizes[1:], part.shape[1:], strict=True):
            fits = numbers.largest(iteration == 0, size.value == new)
            problem = f"{label} cannot join values of the sizes ", size.value, " and ", new
            self._machine.require(fits, *problem)
            size.value = new
        used = self._nbytes.value
        part.copied_to(at(self._region.holding(total, kept=used), used))
        self._nbytes.value = total
        self._sizes[0].value += numbers.unbounded(part.shape[0])
        self._largest = (part.shape[0] * limit, *part.shape[1:])

    def joined(self, iterations: Any, if_empty: Sequence[Any]) -> Tensor:
        shape = [
            numbers.between(numbers.select(iterations > 0, size.value, empty), empty, largest)
            for size, empty, largest in zip(self._sizes, [0, *if_empty], self._largest)
        ]
        return Tensor(self._region.holding(0), tuple(shape), self._dtype)
