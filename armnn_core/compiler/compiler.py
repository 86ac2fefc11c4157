"""The compiler of one model: from its source and the sizes of a call to an executable."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Hashable, Mapping
from typing import Any

from ..exceptions import ArmnnException, RuntimeException
from ..graph.collector import without_collection
from ..graph.containers import tensors_in
from ..graph.expressions import Symbol
from ..graph.scope import TYPICAL_SIZE, DependsOnData, Scope
from ..graph.tensor import Array, Shape
from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend
from ..plugins.options import CompileOptions
from ..runtime.compiled_model import MAX_EXECUTABLES, CompiledModel
from ..runtime.executable import Executable, call_key
from ..runtime.workloads import Workloads
from .planning.arrangement import Request
from .planning.building import ExecutableBuilder
from .planning.optimizer import StagedNetwork
from .planning.queries import Queries
from .sources.reading import build_network
from .sources.source import ValuesNeeded
from .state import state_axes

_log = logging.getLogger("armnn.programs")
"""A record for each network that is built. Its `pins` say what ties an open size to one value."""


class Compiler:
    """It notes in the `model` what later executables need to know. Callers take turns."""

    def __init__(
        self,
        model: CompiledModel,
        backends: Mapping[BackendId, StartedBackend],
        options: CompileOptions,
        workloads: Workloads,
    ) -> None:
        self._model, self._backends = model, backends
        self._options, self._workloads = options, workloads
        self._builders: list[tuple[ExecutableBuilder, dict[str, Any]]] = []
        """Those that need another executable for each set of sizes, with their state's axes."""

    @without_collection()
    def compile(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Executable:
        """It raises `ValuesNeeded` if `arrays` lacks an input that decides the graph."""
        model, sizes = self._model, [*itertools.chain(*shapes.values())]
        with self._workloads.plugin_lock:
            for builder, axes in self._builders:
                if executable := builder.build(
                    call_key(shapes, arrays, model.deciding), sizes, **axes
                ):
                    return executable
            while True:
                try:
                    return self._new(shapes, arrays)
                except ValuesNeeded as needed:
                    if set(needed.names) <= set(model.deciding):
                        raise
                    model.deciding = tuple(dict.fromkeys(model.deciding + needed.names))

    def still_holds(self, executable: Executable) -> bool:
        """Whether backends that promise nothing answer as they did when it was stored."""
        answers, values = executable.answers.get() if executable.answers else ({}, {})
        with self._workloads.plugin_lock:
            return Queries(self._backends, values).repeats(answers)

    def _new(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Executable:
        scope = Scope()
        sized = self._with_symbols(shapes, scope)
        try:
            executable = self._built(shapes, arrays, sized, scope)
        except (ValuesNeeded, DependsOnData, RuntimeException):
            raise
        except ArmnnException as error:
            if sized == shapes:
                raise
            # With plain sizes the error can name them. Or there is none, and only those will do.
            executable = self._built(shapes, arrays, shapes, Scope())
            sizes: list[Any] = [*itertools.chain(*sized.values())]
            symbols = (x for x in sizes if isinstance(x, Symbol))
            scope.pins = dict.fromkeys(symbols, str(error))
        pins = {x.name: why for size, why in scope.pins.items() for x in size.symbols}
        _log.info("compiled for %s, pinning %s", shapes, pins, extra={"pins": pins})
        return executable

    def _built(
        self,
        shapes: Mapping[str, Shape],
        arrays: Mapping[str, Array],
        sized: Mapping[str, Shape],
        scope: Scope,
    ) -> Executable:
        model, options = self._model, self._options
        assert model.source and model.order
        deciding = {name: arrays[name].copy() for name in model.deciding if name in arrays}
        network = build_network(model.source.get(), sized, deciding, scope)
        backends = {id: self._backends[id] for id in model.order.backends}
        limits, by_cost = network.limits, model.order.by_cost
        request = Request(backends, options.hints, options.precision, limits, by_cost)
        scope.subject = "the optimizer"
        state = {name: x.output for name, x in model.feedback.items()}
        axes = state_axes(network, state, scope)
        staged = StagedNetwork.of(network, request, options.debug, state, options.last_position)
        key = call_key(shapes, arrays, model.deciding)
        open_sizes = [*itertools.chain(*sized.values())]
        builder = ExecutableBuilder(staged, self._workloads, scope, key, open_sizes)
        executable = builder.build(key, [*itertools.chain(*shapes.values())], **axes)
        assert executable
        if not builder.serves_all_sizes:
            self._builders = [(builder, axes), *self._builders][:MAX_EXECUTABLES]
        return executable

    def _with_symbols(self, shapes: Mapping[str, Shape], scope: Scope) -> dict[str, Shape]:
        model = self._model
        infos = {**model.ports.optional, **tensors_in(model.ports.inputs)}
        infos |= {name: x.info for name, x in model.feedback.items()}
        symbols: dict[Hashable, Any] = {}
        sized = {}
        for name, shape in shapes.items():
            declared: tuple[int | None, ...] = infos[name].shape
            if len(shape) != len(declared):  # The file does not give its rank.
                declared = (None,) * len(shape)
            sizes = list(shape)
            for axis, size in enumerate(shape):
                if declared[axis] is None:
                    group = (model.groups.get((name, axis), (name, axis)), size)
                    if group not in symbols:
                        typical = 1 if axis == 0 and len(shape) > 1 else TYPICAL_SIZE
                        symbols[group] = scope.symbol(f"{name}[{axis}]", size, typical=typical)
                    sizes[axis] = symbols[group]
                    model.groups[name, axis] = symbols[group].name
            sized[name] = tuple(sizes)
        return sized
