"""The code for an executable's instructions. It does what `armnn_core.runtime.control` does."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_core import UnsupportedOperatorException
from armnn_core.graph.expressions import Symbol
from armnn_core.runtime import control
from armnn_core.runtime.executable import Block, Part
from armnn_neon import simd
from armnn_neon.simd import Pointer, Value, Variable
from armnn_neon.simd.threads import call

from . import numbers
from .formulas import Sizes
from .numbers import Number, word
from .parts import run_schedule
from .writer import Region, Status, Writer, literal


class Tensor(NamedTuple):
    address: Value
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    first: Any = None
    """Its first element, if that is known without reading it."""

    @property
    def nbytes(self) -> Any:
        return numbers.largest(math.prod(self.shape, start=self.dtype.itemsize), 0)

    def item(self, position: int = 0) -> Value:
        return Pointer.at(self.address, self.dtype)[position]

    def copied_to(self, address: Value) -> "Tensor":
        call("memmove", address, self.address, word(self.nbytes))
        return self._replace(address=address)


Target = Callable[[Tensor], Value]
"""Gives the address at which a tensor of this shape and dtype is to be written."""


class Blocks:
    """Each tensor between two instructions has a region of its own."""

    def __init__(self, writer: Writer, sizes: Sizes, limits: Mapping[Any, int]) -> None:
        """`limits` bound those sizes from data, and loops, whose own bounds are too wide."""
        self._writer, self._sizes, self._limits = writer, sizes, limits
        self._is_in_loop = False

    def run(
        self, block: Block, inputs: Sequence[Tensor], targets: Mapping[int, Target] = {}
    ) -> list[Tensor]:
        """The outputs. A part writes those whose slots have `targets` there."""
        slots: list[Any] = [*inputs, *map(self._constant, block.slots[len(inputs) :])]
        for operation, reads, writes, *_ in block.instructions:
            operands = [slots[slot] for slot in reads]
            if isinstance(operation, Part):
                results = self._part(operation, operands, [targets.get(x) for x in writes])
            else:
                results = self._control(operation, operands)
            for slot, result in zip(writes, results):
                slots[slot] = result
        return [slots[slot] for slot in block.outputs]

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copied_to(self._place(tensor))

    def _place(self, tensor: Tensor) -> Value:
        return self._writer.region().holding(tensor.nbytes)

    def _new(self, shape: Sequence[Any], dtype: Any, target: Target | None = None) -> Tensor:
        tensor = Tensor(simd.constant(0), tuple(shape), np.dtype(dtype))
        return tensor._replace(address=(target or self._place)(tensor))

    def _constant(self, array: Any) -> Tensor | None:
        if array is None:
            return None
        address = self._writer.data + self._writer.constant(array.tobytes())
        return Tensor(address, array.shape, array.dtype, array.item(0) if array.size else None)

    def _part(self, part: Part, inputs: list[Tensor], targets: list[Target | None]) -> list[Tensor]:
        flat = self._sizes.of(part.output_sizes.sizes)
        types = [part.distinct_types[position] for position in part.output_types]
        outputs = [self._new(flat[span], dtype, x) for (span, dtype), x in zip(types, targets)]
        saved = part.pool and part.pool.save()
        assert saved
        addresses = ([x.address for x in side] for side in (inputs, outputs))
        run_schedule(self._writer, self._sizes, saved.get(), *addresses)  # type: ignore[arg-type]
        return outputs

    def _control(self, operation: Any, inputs: list[Tensor]) -> list[Tensor]:
        match operation:
            case control.MakeSizes():
                return [self._make_sizes(operation)]
            case control.MakeTable():
                return [self._make_table(operation)]
            case control.DrawKey():
                return [self._draw_key(operation)]
            case control.BindSizes():
                self._bind_sizes(operation, inputs[0])
                return []
            case control.CheckSizes():
                indicators = self._sizes.of(operation.indicators.sizes)
                for holds, (problem, _) in zip(indicators, operation.problems):
                    self._writer.require(holds, Status.BAD_DATA, literal(problem))
                return []
            case control.Branch():
                return self._branch(operation, inputs)
            case control.Repeat():
                return self._repeat(operation, inputs)
        raise UnsupportedOperatorException(f"{type(operation).__name__} cannot be exported")

    def _make_sizes(self, operation: control.MakeSizes) -> Tensor:
        tensor = self._new(operation.shape, operation.dtype)
        elements = self._sizes.of(operation.elements.sizes)
        for position, x in enumerate(elements):
            value = x.value if isinstance(x, Number) else simd.constant(x, np.array(x).dtype)
            Pointer.at(tensor.address, tensor.dtype)[position] = value.to(tensor.dtype)
        return tensor._replace(first=next(iter(elements), None))

    def _make_table(self, operation: control.MakeTable) -> Tensor:
        def make(*arguments: Any) -> Any:
            return np.asarray(operation.function(*arguments), operation.dtype)

        operands, name = operation.arguments.sizes, operation.function
        address = self._sizes.table(make, operands, name)
        shape = self._sizes.tabulated(lambda *x: make(*x).shape, operands, name)
        return Tensor(address, tuple(shape), operation.dtype)

    def _draw_key(self, operation: control.DrawKey) -> Tensor:
        key = self._new((), np.int64)
        if not operation.seed:
            drawn = call("getrandom", key.address, 8, 0)
            self._writer.require(drawn.equals(8), Status.BAD_DATA, "getrandom has failed")
        elif self._is_in_loop:
            raise UnsupportedOperatorException("seeded random numbers in a loop cannot be exported")
        else:
            bits = np.random.SeedSequence((*operation.seed, 0)).generate_state(1, np.uint64)
            Pointer.at(key.address, np.int64)[0] = bits.view(np.int64).item()
        return key

    def _bind_sizes(self, operation: control.BindSizes, tensor: Tensor) -> None:
        for position, symbol in operation.symbols:
            value = tensor.item(position)
            value = value.to(np.float64 if tensor.dtype.kind == "f" else np.int64)
            self._bind(symbol, value, f"{literal(operation.purpose)} cannot be %lld")

    def _bind(self, symbol: Symbol, value: Value, problem: str) -> Any:
        """Give a symbol a value of which nothing is known."""
        ends = (-math.inf, math.inf) if value.dtype.kind == "f" else numbers.INT64
        number, (low, high) = Number(value, *ends), symbol.bounds
        low, high = (
            (low, high) if value.dtype.kind == "f" else (max(low, ends[0]), min(high, ends[1]))
        )
        shown = numbers.whole(number)
        self._writer.require(_within(number, low, high), Status.BAD_DATA, problem, shown)
        if limit := self._limits.get(symbol):
            low, high = max(low, -limit), min(high, limit)
            message = f'"{literal(symbol.name)}" gave the size %lld; the maximum is {limit}'
            self._writer.require(_within(number, low, high), Status.OVER_LIMIT, message, shown)
        self._sizes.bind(symbol, bound := Number(value, low, high, [symbol]))
        return bound

    def _bind_shapes(self, bindings: control.Bindings, tensors: Sequence[Tensor]) -> None:
        for symbol, position, axis in bindings:
            self._sizes.bind(symbol, tensors[position].shape[axis])

    def _branch(self, operation: control.Branch, inputs: list[Tensor]) -> list[Tensor]:
        ways: list[list[Tensor]] = []
        held: dict[tuple[int, int], Variable[Value]] = {}
        """For each result, its address and then its sizes."""
        for holds in simd.branch(inputs[0].item().to(bool)):
            with self._sizes.scope():
                ways.append(self.run(operation.bodies[0 if holds else 1], inputs[1:]))
            for position, tensor in enumerate(ways[-1]):
                for index, x in enumerate((tensor.address, *tensor.shape)):
                    held.setdefault((position, index), Variable(word(x))).value = word(x)
        results = []
        for position, (one, other) in enumerate(zip(*ways)):
            shape = [
                _either(held[position, index].value, *pair)
                for index, pair in enumerate(zip(one.shape, other.shape, strict=True), 1)
            ]
            results.append(Tensor(held[position, 0].value, tuple(shape), one.dtype))
        self._bind_shapes(operation.bindings, results)
        return results

    def _repeat(self, operation: control.Repeat, inputs: list[Tensor]) -> list[Tensor]:
        writer, count, label = self._writer, operation.carried, literal(operation.label)
        most, goes_on = inputs[0].item().to(np.int64), Variable(inputs[1].item().to(bool))
        carried = [_Carried(writer, x) for x in inputs[2 : 2 + count]]
        collected = [_Collected(writer, len(x.sizes), y) for x, y in operation.collected]
        known = numbers.INT64[1] if inputs[0].first is None else numbers.bounds(inputs[0].first)[1]
        own = self._limits.get(operation.label, numbers.INT64[1])
        limit = int(max(0, min(known, own, operation.limits.max_iterations)))
        # Even a few bytes for each iteration are too many, if only `max_iterations` ends the loop.
        is_endless = limit < min(known, own)
        iteration, index = Variable(simd.constant(0)), self._new((), np.int64)
        was_in_loop, self._is_in_loop = self._is_in_loop, True
        with simd.while_(lambda: goes_on.value & (iteration.value < most)), self._sizes.scope():
            message = f"{label} has not ended after {limit} iterations"
            writer.require(iteration.value < limit, Status.OVER_LIMIT, message)
            Pointer.at(index.address, np.int64).store(iteration.value)
            shapes = [list(x.tensor.shape) for x in carried]
            for symbol, position, axis in operation.carried_bindings:
                size = carried[position].sizes[axis].value
                shapes[position][axis] = self._bind(symbol, size, "a size cannot be %lld")
            current = [x.current(tuple(shape)) for x, shape in zip(carried, shapes)]
            results = self.run(operation.body, [index, *current, *inputs[2 + count :]])
            goes_on.value = results[0].item().to(bool)
            if collected and is_endless:
                raise numbers.UnboundedError(frozenset([operation.label]))
            for pile, part in zip(collected, results[1 + count :]):
                pile.add(part, iteration.value, limit, label)
            for place, result in zip(carried, results[1:]):
                place.replace(result)
            iteration.value += 1
        self._is_in_loop = was_in_loop
        results = [x.last() for x in carried]
        for pile, (sizes, _) in zip(collected, operation.collected):
            with self._sizes.scope():  # These are the other sizes if there was no iteration.
                for free in (x for x in sizes.symbols if not self._sizes.is_bound(x)):
                    is_result = any(free is x for x, *_ in operation.bindings)
                    self._sizes.bind(free, 0 if is_result else free.typical)
                results.append(pile.joined(iteration.value, self._sizes.of(sizes.sizes)))
        self._bind_shapes(operation.bindings, results)
        return results


class _Carried:
    """A value that a loop carries. It alternates between two regions."""

    def __init__(self, writer: Writer, tensor: Tensor) -> None:
        self._regions: list[Region] = [writer.region(), writer.region()]
        self._places = [Variable(x.holding(tensor.nbytes)) for x in self._regions]
        self.tensor = self._next = tensor.copied_to(self._places[0].value)
        self.sizes = [Variable(word(size)) for size in tensor.shape]

    def current(self, shape: tuple[Any, ...]) -> Tensor:
        return Tensor(self._places[0].value, shape, self.tensor.dtype)

    def replace(self, tensor: Tensor) -> None:
        for region in self._regions:
            region.holding(tensor.nbytes)
        now, spare = (x.value for x in self._places)
        self._next = tensor.copied_to(spare)
        self._places[0].value, self._places[1].value = spare, now
        for size, new in zip(self.sizes, tensor.shape, strict=True):
            size.value = word(new)

    def last(self) -> Tensor:
        sizes = zip(self.sizes, self.tensor.shape, self._next.shape)
        return self.current(tuple(_either(size.value, *pair) for size, *pair in sizes))


class _Collected:
    """What a loop collects, joined along the first axis."""

    def __init__(self, writer: Writer, further_axes: int, dtype: np.dtype[Any]) -> None:
        self._writer, self._region, self._dtype = writer, writer.region(), dtype
        self._sizes = [Variable(simd.constant(0)) for _ in range(1 + further_axes)]
        self._nbytes = Variable(simd.constant(0))
        self._largest: tuple[Any, ...] = ()

    def add(self, part: Tensor, iteration: Value, limit: int, label: str) -> None:
        for size, new in zip(self._sizes[1:], part.shape[1:], strict=True):
            fits = iteration.equals(0) | size.value.equals(word(new))
            message = f"{label} cannot join values of the sizes %lld and %lld"
            self._writer.require(fits, Status.BAD_DATA, message, size.value, new)
            size.value = word(new)
        part.copied_to(self._region.holding(part.nbytes * limit) + self._nbytes.value)
        self._nbytes.value += word(part.nbytes)
        self._sizes[0].value += word(part.shape[0])
        self._largest = (part.shape[0] * limit, *part.shape[1:])

    def joined(self, iterations: Value, if_empty: Sequence[Any]) -> Tensor:
        shape = [
            _either(simd.select(iterations > 0, size.value, word(empty)), empty, largest)
            for size, empty, largest in zip(self._sizes, [0, *if_empty], self._largest)
        ]
        return Tensor(self._region.holding(0), tuple(shape), self._dtype)


def _either(value: Value, one: Any, other: Any) -> Any:
    """A value that lies between the bounds of two numbers."""
    lows, highs = zip(numbers.bounds(one), numbers.bounds(other))
    return numbers.bounded(value, min(lows), max(highs), one, other)


def _within(number: Number, low: float, high: float) -> Any:
    return numbers.all_of([number >= low, number <= high])
