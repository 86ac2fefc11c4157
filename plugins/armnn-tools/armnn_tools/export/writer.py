"""The machine of an exported library: its read-only data, its kernels, and an instance's memory."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from armnn_core import InvalidArgumentException, UnsupportedOperatorException
from armnn_core.backend import Array, control
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import assembler
from armnn_neon.bytecode.machine import Machine
from armnn_neon.bytecode.numbers import INT64, Number
from armnn_neon.bytecode.statements import at, request, unless
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.memory import ALIGNMENT, SLACK
from armnn_neon.runtime.patches import Patches
from armnn_neon.runtime.schedule import Schedule

from .formulas import TracedSizes
from .interface import Status
from .lifecycle import DRAW_KEY, MESSAGE_VALUES, PARAMETERS, aligned

_MOST_BYTES = 1 << 36


class Region:
    """Memory of an instance. Its size is known only when all the code has been traced."""

    def __init__(self, instance: Number) -> None:
        self._instance, self.nbytes = instance, 0
        self.offset_register = assembler().blank()

    def holding(self, nbytes: Any, kept: Any = 0) -> Number:
        require_bound(nbytes)
        self.nbytes = max(self.nbytes, numbers.bounds(nbytes)[1])
        if self.nbytes > _MOST_BYTES:
            raise InvalidArgumentException(
                f"the largest sizes may need {self.nbytes:,} bytes of memory; give smaller maxima"
            )
        return at(self._instance, Number(self.offset_register))


class Writer(Machine):
    """It must be the first user of its assembler, since the `PARAMETERS` have fixed registers."""

    sizes: TracedSizes

    def __init__(self, limits: Mapping[Any, int]) -> None:
        """`limits` bound those sizes from data, and loops, whose own bounds are too wide."""
        assert assembler().registers(len(PARAMETERS)) == PARAMETERS.start
        self.instance, self.inputs, self.outputs, self.data, self.code = map(Number, PARAMETERS)
        self.chunks: list[tuple[int, Any]] = []
        """Each constant, with its offset."""
        self.data_bytes = 0
        self.kernels: dict[Image, int] = {}
        self.draws_keys = False
        self.sizes, self._limits = TracedSizes(self), limits
        self._code_bytes = 0
        self._offsets: dict[bytes, int] = {}
        self._regions: list[Region] = []
        super().__init__()

    def offset_of(self, content: Any, alignment: int = ALIGNMENT) -> int:
        """That of these bytes in the data. Equal ones are kept once."""
        if (key := hashlib.sha256(content).digest() + bytes([alignment])) not in self._offsets:
            self._offsets[key] = offset = self.data_bytes + -self.data_bytes % alignment
            self.chunks.append((offset, content))
            self.data_bytes = offset + memoryview(content).nbytes
        return self._offsets[key]

    def text(self, text: str) -> int:
        return self.offset_of(text.encode(errors="replace") + b"\0", 1)

    def lay_out(self) -> int:
        """Place the regions, which end where the instance's address is. Give their bytes."""
        nbytes = 0
        for region in self._regions:
            nbytes += aligned(region.nbytes + SLACK)
            assembler().define(region.offset_register, -nbytes)
        return nbytes

    def require_for(self, status: Status, condition: Any, *message: Any) -> None:
        """As `require`, for any status."""
        if not isinstance(condition, Number) and condition:
            return
        with unless(condition):
            values = [numbers.whole(numbers.unbounded(x)) for x in message if isinstance(x, Number)]
            assert len(values) <= MESSAGE_VALUES
            text = "".join("%lld" if isinstance(x, Number) else _literal(x) for x in message)
            request([status, self.text(text), *values])

    def region(self) -> Region:
        self._regions.append(Region(self.instance))
        return self._regions[-1]

    def constant(self, array: Array) -> Number:
        return at(self.data, self.offset_of(array.tobytes()))

    def table(self, make: Callable[..., Any], operands: Sequence[Any], name: Any) -> Number:
        return self.sizes.table(make, operands, name)

    def schedule_of(self, part: control.Part) -> Schedule:
        saved = part.pool and part.pool.save()
        assert saved
        return saved.get()  # type: ignore[return-value]

    def patches_of(self, part: control.Part, patches: Patches) -> Number:
        schedule = self.schedule_of(part)
        constants, kernels = map(self.offset_of, schedule.constants), schedule.images
        return self.constant(patches.listed([*constants], [*map(self._kernel, kernels)]))

    def require(self, condition: Any, *message: Any) -> None:
        self.require_for(Status.BAD_DATA, condition, *message)

    def limit_size(self, symbol: Any, size: Number) -> Any:
        low, high = numbers.bounds(size)
        if limit := self._limits.get(symbol):
            low, high = max(low, -limit), min(high, limit)
            problem = f'"{symbol.name}" gave the size ', size, f"; the maximum is {limit}"
            self.require_for(Status.OVER_LIMIT, numbers.is_within(size, low, high), *problem)
        return Number(size.register, low, high, [symbol], size.is_float)

    def limit_iterations(self, loop: control.Repeat, most: Any, iteration: Number) -> int:
        own = min(numbers.bounds(most)[1], self._limits.get(loop.label, INT64[1]))
        # Even a few bytes for each iteration are too many, if only `max_iterations` ends the loop.
        if loop.collected and loop.limits.max_iterations < own:
            raise numbers.UnboundedError(frozenset([loop.label]))
        limit = int(max(0, min(own, loop.limits.max_iterations)))
        problem = f"{loop.label} has not ended after {limit} iterations"
        self.require_for(Status.OVER_LIMIT, iteration < limit, problem)
        return limit

    def limit_collected(self, loop: control.Repeat, nbytes: Any) -> None:
        """The limit on iterations has bounded them."""

    def draw_key(self, seed: Sequence[int], is_in_loop: bool) -> Any:
        if not seed:
            self.draws_keys, answer = True, request([DRAW_KEY], room=2)
            self.require(answer[0] == 8, "getrandom has failed")
            return answer[1]
        if is_in_loop:
            raise UnsupportedOperatorException("seeded random numbers in a loop cannot be exported")
        return np.random.SeedSequence((*seed, 0)).generate_state(1, np.uint64).view(np.int64).item()

    def _kernel(self, image: Image) -> int:
        """Its offset in the code, where the kernels come first."""
        if image not in self.kernels:
            self.kernels[image] = self._code_bytes
            self._code_bytes += aligned(len(image.code))
        return self.kernels[image]


def require_bound(nbytes: Any) -> None:
    """Sizes from data must not ask for a gigabyte."""
    if (sources := numbers.sources_of(nbytes)) and nbytes.high >= 1 << 30:
        raise numbers.UnboundedError(sources)


def _literal(text: object) -> str:
    """Text that `snprintf` shows as it is."""
    return str(text).replace("%", "%%").replace("\0", "\\0")
