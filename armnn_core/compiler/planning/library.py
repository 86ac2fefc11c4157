"""The programs of a model, and which of them serves a call."""

from __future__ import annotations

import itertools
import logging
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...exceptions import ArmnnException, RuntimeException
from ...graph.collector import without_collection
from ...graph.containers import tensors_in
from ...graph.expressions import Symbol
from ...graph.scope import TYPICAL_SIZE, DependsOnData, Scope
from ...graph.sizes import Evaluator
from ...graph.tensor import Array, Shape, TensorInfo
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend
from ..sources.reading import build_network
from ..sources.source import ModelSource, ValuesNeeded
from .arrangement import MAX_SHAPES, Request
from .optimizer import Outline
from .program import Program

_log = logging.getLogger("armnn.programs")
"""A record for each new program. Its `pins` say what ties which open dimensions to one value."""

_Dimension = tuple[str, int]
"""An input's name, and one of its axes."""


@dataclass(frozen=True)
class _Entry:
    program: Program
    key: Hashable
    """The names and ranks of the inputs, and the values of those that decide the graph."""
    symbols: Mapping[Symbol, int]
    """Where each stands among all the inputs' sizes."""
    pattern: Evaluator
    """All the inputs' sizes."""

    def bind(self, key: Hashable, sizes: list[int]) -> dict[Symbol, int] | None:
        if key != self.key:
            return None
        values = {symbol: sizes[position] for symbol, position in self.symbols.items()}
        return values if self.pattern(values) == sizes and self.program.admits(values) else None


@dataclass(frozen=True)
class Choices:
    """The options of `load` that shape a program."""

    hints: Mapping[str, BackendId]
    precision: str
    debug: Callable[[str, Array], object] | None
    state: Mapping[str, str]
    by_cost: bool
    measured: bool


class Preference(NamedTuple):
    """The order in which backends are asked, and whether costs may overrule it."""

    backends: tuple[BackendId, ...]
    by_cost: bool


@dataclass
class Shelf:
    """What a library has made and learnt so far."""

    preference: Preference | None = None
    """It is settled with the first program."""
    entries: tuple[_Entry, ...] = ()
    deciding: tuple[str, ...] = ()
    """The inputs whose values decide the graph."""
    groups: dict[_Dimension, Hashable] = field(default_factory=dict)
    """Dimensions of one name share a symbol until a call shows them to differ."""
    turns: threading.RLock = field(default_factory=threading.RLock)
    """Held to make a program, and to call a plugin that takes one call at a time."""


class Library:
    """Makes a program when a call fits none of the latest ones. Threads may share it.

    `on_change` is called whenever there is more on the `shelf`. `prefer` is given the first call.
    """

    def __init__(
        self,
        source: ModelSource,
        inputs: Mapping[str, TensorInfo],
        backends: Mapping[BackendId, StartedBackend],
        choices: Choices,
        shelf: Shelf,
        on_change: Callable[[], None],
        prefer: Callable[[Mapping[str, Shape], Mapping[str, Array]], Preference],
    ) -> None:
        self._prefer = prefer
        self._source, self._inputs = source, {**source.optional_inputs, **tensors_in(inputs)}
        self._backends, self._choices = backends, choices
        self._shelf, self._on_change = shelf, on_change
        for name, labels in source.dimension_names.items():
            for axis, label in enumerate(labels):
                shelf.groups.setdefault((name, axis), label or (name, axis))
        for program in self.programs:
            program.on_new_plan = on_change

    @property
    def deciding(self) -> tuple[str, ...]:
        return self._shelf.deciding

    @property
    def programs(self) -> list[Program]:
        return [entry.program for entry in self._shelf.entries]

    def find(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
    ) -> tuple[Program, dict[Symbol, int]]:
        """The program for a call, and the values of its symbols.

        It raises `ValuesNeeded` if `arrays` lacks an input that decides the graph.
        """
        if found := self._known(shapes, arrays):
            return found
        with self._shelf.turns:
            while not (found := self._known(shapes, arrays)):
                try:
                    entry = self._build(shapes, arrays)
                    self._shelf.entries = (entry, *self._shelf.entries)[:MAX_SHAPES]
                    entry.program.on_new_plan = self._on_change
                    self._on_change()
                except ValuesNeeded as needed:
                    if set(needed.names) <= set(self.deciding):
                        raise
                    self._shelf.deciding = tuple(dict.fromkeys(self.deciding + needed.names))
            return found

    def close(self) -> None:
        entries, self._shelf.entries = self._shelf.entries, ()
        for entry in entries:
            entry.program.close()

    def _key(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Hashable:
        values = [(arrays[x].shape, arrays[x].tobytes()) for x in self.deciding if x in arrays]
        return (*shapes, *map(len, shapes.values()), *values)

    def _known(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
    ) -> tuple[Program, dict[Symbol, int]] | None:
        key, sizes = self._key(shapes, arrays), list(itertools.chain(*shapes.values()))
        for entry in (entries := self._shelf.entries):
            if (values := entry.bind(key, sizes)) is not None:
                if entry is not entries[0] and self._shelf.turns.acquire(blocking=False):
                    self._shelf.entries = tuple(
                        sorted(self._shelf.entries, key=lambda x: x is not entry)
                    )
                    self._shelf.turns.release()
                return entry.program, values
        return None

    @without_collection()
    def _build(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> _Entry:
        self._shelf.preference = self._shelf.preference or self._prefer(shapes, arrays)
        deciding = {name: arrays[name].copy() for name in self.deciding if name in arrays}
        scope = Scope()
        sized = self._with_symbols(shapes, scope)
        try:
            program = self._program(sized, deciding, scope)
        except (ValuesNeeded, DependsOnData, RuntimeException):
            raise
        except ArmnnException as error:
            if sized == shapes:
                raise
            # With plain sizes the error can name them. Or there is none, and only those will do.
            program = self._program(shapes, deciding, Scope())
            scope.pins, sized = dict.fromkeys(_symbols_of(sized), str(error)), dict(shapes)
        pins = {x.name: why for size, why in scope.pins.items() for x in size.symbols}
        _log.info("made a program for %s, pinning %s", shapes, pins, extra={"pins": pins})
        pattern = Evaluator(itertools.chain(*sized.values()))
        return _Entry(program, self._key(shapes, arrays), _symbols_of(sized), pattern)

    def _program(
        self, shapes: Mapping[str, Shape], deciding: Mapping[str, Array], scope: Scope
    ) -> Program:
        network = build_network(self._source, shapes, deciding, scope)
        preference = self._shelf.preference
        assert preference
        backends = {id: self._backends[id] for id in preference.backends}
        hints, precision = self._choices.hints, self._choices.precision
        request = Request(backends, hints, precision, network.limits, preference.by_cost)
        scope.subject = "the optimizer"
        outline = Outline.of(network, request, self._choices.debug, self._choices.state)
        sample = {symbol: symbol.sample for symbol in _symbols_of(shapes)}
        return Program(outline, sample, scope, self._shelf.turns)

    def _with_symbols(self, shapes: Mapping[str, Shape], scope: Scope) -> dict[str, Shape]:
        symbols: dict[Hashable, Any] = {}
        sized = {}
        for name, shape in shapes.items():
            declared = self._inputs[name].shape
            sizes = list(shape)
            for axis, size in enumerate(shape):
                if name in self._source.unranked_inputs and len(shape) != len(declared):
                    declared = (None,) * len(shape)  # type: ignore[assignment]
                if declared[axis] is None:
                    group = (self._shelf.groups.get((name, axis), (name, axis)), size)
                    if group not in symbols:
                        typical = 1 if axis == 0 and len(shape) > 1 else TYPICAL_SIZE
                        symbols[group] = scope.symbol(f"{name}[{axis}]", size, typical=typical)
                    sizes[axis] = symbols[group]
                    self._shelf.groups[name, axis] = symbols[group].name
            sized[name] = tuple(sizes)
        return sized


def _symbols_of(shapes: Mapping[str, Shape]) -> dict[Any, int]:
    """Each symbol, and where it stands among all the sizes."""
    sizes = enumerate(itertools.chain(*shapes.values()))
    return {size: position for position, size in sizes if isinstance(size, Symbol)}
