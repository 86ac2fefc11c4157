"""Runs a block's instructions in order, and hands each part to its workload."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..exceptions import RuntimeException
from ..graph.expressions import Symbol
from ..graph.tensor import Array, DType, Shape
from .executable import Block, Part
from .workloads import blame

if TYPE_CHECKING:
    from .cancelling import Watch
    from .profiling import ProfileEvent

_NO_TARGETS: Mapping[int, Array] = {}


class Frame:
    """What the instructions of one run share."""

    __slots__ = ("draws", "events", "runners", "values", "watch")

    def __init__(
        self,
        runners: Runners,
        values: dict[Symbol, int],
        events: list[ProfileEvent] | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.runners = runners
        self.values = values
        """The value of each symbol that has been bound so far."""
        self.events = events
        """Where a profiled run puts its times."""
        self.watch = watch
        """What may stop the run."""
        self.draws: dict[object, int] = {}
        """How many keys each source of random numbers has given."""


def run_block(
    block: Block, inputs: Sequence[Array], frame: Frame, targets: Mapping[int, Array] = _NO_TARGETS
) -> list[Array]:
    """The outputs. Some may be inputs, constants, or the same array twice.

    A part writes to the array that `targets` has for a slot, if that fits.
    """
    slots: list[Any] = [*inputs, *block.slots[len(inputs) :]]
    for operation, reads, writes, spent, resident in block.instructions:
        operands = [slots[slot] for slot in reads]
        if (resident or targets) and isinstance(operation, Part):
            given = {i: targets[slot] for i, slot in enumerate(writes) if slot in targets}
            runner = frame.runners.of(operation, frame.values)
            results: Sequence[Array] = runner.run(operands, frame, given, resident)
        else:
            results = operation.run(operands, frame)
        for slot, result in zip(writes, results):
            slots[slot] = result
        for slot in spent:
            slots[slot] = None
    return [slots[slot] for slot in block.outputs]


class Runners:
    """What one session holds to run parts: a workload for each, with its arena."""

    def __init__(self) -> None:
        self._runners: dict[Part, PartRunner] = {}
        self.latest: dict[object, Any] = {}
        """What an operation has made for the latest sizes."""

    def of(self, part: Part, values: dict[Symbol, int]) -> PartRunner:
        """The part's runner, ready for these sizes."""
        runner = self._runners.get(part) or self.unsized(part)
        if (sizes := [values[symbol] for symbol in part.symbols]) != runner.sizes:
            runner.resize(sizes, values)
        return runner

    def unsized(self, part: Part) -> PartRunner:
        """The part's runner, which will be resized before the core next runs it."""
        if (runner := self._runners.get(part)) is None:
            runner = self._runners[part] = PartRunner(part)
        runner.sizes = None
        return runner

    def release(self, kept: Container[Part] = ()) -> None:
        """Give workloads back, for other sessions."""
        self.latest.clear()
        for part in [x for x in self._runners if x not in kept]:
            self.release_part(part)

    def release_part(self, part: Part) -> None:
        if runner := self._runners.pop(part, None):
            runner.release()


class PartRunner:
    """One session's workload for a part, and the types of its outputs at the latest sizes."""

    def __init__(self, part: Part) -> None:
        assert part.pool
        self._part, self._pool = part, part.pool
        self.sizes: list[int] | None = None
        self.types: list[tuple[Shape, DType]] = []
        self._on_device: dict[int, list[Any]] = {}
        """For the outputs that stay on the device, by position: their memory there."""
        try:
            self.workload = part.pool.borrow()
        except Exception as error:
            raise self.blamed("clone", error) from error

    def resize(self, sizes: list[int], values: dict[Symbol, int]) -> None:
        part, self.sizes = self._part, None
        flat = part.output_sizes(values)
        distinct = [(tuple(flat[span]), dtype) for span, dtype in part.distinct_types]
        self.types = [distinct[position] for position in part.output_types]
        if self._pool.is_resizable:
            try:
                self.workload.resize(values)
            except Exception as error:
                raise self.blamed("resize", error) from error
        self.sizes = sizes

    def run(
        self,
        inputs: Sequence[Array],
        frame: Frame,
        given: Mapping[int, Array] = _NO_TARGETS,
        resident: Sequence[int] = (),
        spare: Sequence[Array] = (),
    ) -> list[Array]:
        """The outputs: new arrays, but for those `given` by position, and the last `spare` ones."""
        outputs = []
        try:
            for shape, dtype in self.types[: -len(spare)] if spare else self.types:
                outputs.append(np.empty(shape, dtype))
        except MemoryError as error:
            raise RuntimeException(f"there is no memory for the outputs: {error}") from None
        outputs += spare
        for position in given:
            if given[position].shape == outputs[position].shape:
                outputs[position] = given[position]
        try:
            for position in resident if self._pool.allocate else ():
                outputs[position] = self._device_memory(position, inputs)
            if frame.watch:
                frame.watch.run(self.workload, self.workload.run, inputs, outputs)
            elif frame.events is None:
                self.workload.run(inputs, outputs)
            else:
                from .profiling import events_of

                start, timings = perf_counter(), self.workload.profile(inputs, outputs)
                frame.events += events_of(self._part, timings, start)
        except Exception as error:
            if frame.watch:
                frame.watch.check()
            raise self.blamed("run", error) from error
        return outputs

    def release(self) -> None:
        try:
            self._pool.give_back(self.workload)
        except Exception as error:
            raise self.blamed("release the memory of", error) from error

    def _device_memory(self, position: int, inputs: Sequence[Array]) -> Any:
        """State alternates between two places, since the next run reads what this one writes."""
        (shape, dtype), places = self.types[position], self._on_device.setdefault(position, [])
        places[:] = [x for x in places if x.shape == shape]
        for place in places:
            if not any(place is x for x in inputs):
                return place
        assert self._pool.allocate
        places.append(place := self._pool.allocate(shape, dtype))
        return place

    def blamed(self, action: str, error: Exception) -> Exception:
        return blame(self._part.backend, action, self._part.label, error)
