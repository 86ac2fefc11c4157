"""From a network in stages to an executable: compiles each stage, and joins the parts."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from ...graph.expressions import Symbol
from ...graph.ports import Ports
from ...graph.scope import Scope
from ...graph.sizes import Evaluator, Values
from ...graph.subgraph import Layer
from ...graph.substitution import Substitution
from ...plugins.host import Host
from ...runtime.compiled_model import MAX_EXECUTABLES, CompiledModel
from ...runtime.control import Deferred
from ...runtime.dispatcher import Dispatcher
from ...runtime.executable import Block, Executable, Part, Variable, call_key
from ...runtime.loaded_network import LoadedNetwork
from ...runtime.placement import Placement
from ...runtime.workloads import Workloads
from ...store.entry import Lazy
from .arrangement import Arrangement, Stage
from .blocks import Application, applications_of, block_of, operation_of
from .delegation import with_delegated_loops
from .optimizer import StagedNetwork
from .parts import StageCompiler
from .stages import StagedGraph


@dataclass
class _Findings:
    """What the stages of one executable add up to."""

    parts: list[Part] = field(default_factory=list)
    arrangements: list[Arrangement] = field(default_factory=list)
    pinned: dict[Any, int] = field(default_factory=dict)
    """The symbols whose plain values a backend was shown."""
    is_storable: bool = True
    loops: dict[int, Layer] = field(default_factory=dict)
    """The layer of each loop, by the identity of its operation."""


class ExecutableBuilder:
    """Usually it builds one executable, for all sizes that keep the guards of `scope`.

    With a backend that takes only plain sizes it builds one for each set of them. Those share the
    parts of the other backends.
    """

    def __init__(
        self,
        network: StagedNetwork,
        workloads: Workloads,
        scope: Scope,
        key: Hashable,
        sizes: Sequence[Any],
    ) -> None:
        """`sizes` are those of all the inputs, one after the other. `key` is the executables'."""
        self._network, self._workloads, self._scope = network, workloads, scope
        self._key, self._sizes = key, list(sizes)
        self._symbols = {x: i for i, x in enumerate(sizes) if isinstance(x, Symbol)}
        self._stages = {x: StageCompiler(x, scope, workloads) for x in network.graph.stages()}
        self._guards = Evaluator(()), 0
        self.serves_all_sizes = True

    def build(self, key: Hashable, sizes: Sequence[int], **more: Any) -> Executable | None:
        """For a call. None if that breaks the guards, which compiling may have added to."""
        if key != self._key:
            return None
        values = {symbol: sizes[position] for symbol, position in self._symbols.items()}
        if [values.get(x, x) for x in self._sizes] != sizes or not self._admits(values):
            return None
        graph, signature, found = self._network.graph, self._network.signature, _Findings()
        block = self._block(graph, values, found)
        if not self._admits(values):
            return None
        self.serves_all_sizes = not found.pinned
        if found.loops:
            with self._workloads.plugin_lock:
                block = with_delegated_loops(block, found.loops)
        guards: dict[Any, int] = {**self._scope.guards, **found.pinned}
        block, is_direct = _as_direct(block, len(graph.inputs), signature.variables)
        answers = {x: y for z in found.arrangements for x, y in z.answers.volatile.items()}
        placement: list[Placement] = [x for y in found.arrangements for x in y.placement]
        return Executable(
            block=block,
            parts=tuple(found.parts),
            outputs=signature.outputs,
            assemblies=signature.assemblies,
            variables=signature.variables,
            borrowed=_borrowed(block),
            is_direct=is_direct,
            placement=Lazy(tuple(placement)),
            key=key,
            symbols=self._symbols,
            guards=Evaluator([*self._sizes, *guards]),
            expected=list(guards.values()),
            answers=Lazy((answers, values)) if answers else None,
            is_storable=found.is_storable,
            **more,
        )

    def _admits(self, values: Values) -> bool:
        guards = self._scope.guards
        if not any(x.sample != values[x] for x in self._symbols):
            return True
        if self._guards[1] != len(guards):
            self._guards = Evaluator(guards), len(guards)  # type: ignore[arg-type]
        return self._guards[0](values) == list(guards.values())

    def _block(self, graph: StagedGraph, values: Mapping[Symbol, int], found: _Findings) -> Block:
        applications: list[Application] = []
        for piece in graph.pieces:
            if isinstance(piece, Stage):
                applications += self._stage(piece, values, found)
            else:
                bodies, layer = [self._block(x, values, found) for x in piece.bodies], piece.layer
                operation = operation_of(layer, bodies, self._network.request.limits)
                if layer.type == "Loop":
                    found.loops[id(operation)] = layer
                applications.append(Application(operation, layer.inputs, layer.outputs))
        return block_of(graph.inputs, applications, graph.outputs)

    def _stage(
        self, stage: Stage, values: Mapping[Symbol, int], found: _Findings
    ) -> list[Application]:
        graph = stage.graph
        if values.keys() >= set(stage.symbols) or not stage.arrange(values).answers.varying:
            compiled = self._stages[stage].compile(values)
            if compiled.holds_for_all_sizes or values.keys() >= set(stage.symbols):
                found.parts += compiled.parts
                found.arrangements.append(compiled.arrangement)
                if not compiled.holds_for_all_sizes:
                    found.pinned |= {x: values[x] for x in stage.symbols}
                return list(applications_of(graph, compiled))
        found.arrangements.append(stage.arrange(values))
        found.is_storable = False
        symbols = tuple({*stage.symbols, *values})
        compile = lru_cache(MAX_EXECUTABLES)(partial(self._deferred, stage, symbols))
        return [Application(Deferred(symbols, compile), graph.inputs, graph.outputs)]

    def _deferred(
        self, stage: Stage, symbols: Sequence[Symbol], sizes: Sequence[int]
    ) -> tuple[Block, tuple[Part, ...]]:
        values = dict(zip(symbols, sizes))
        with self._workloads.plugin_lock:
            compiled = self._stages[stage].compile(values)
            if not self._admits(values):  # A part assumes something that this call breaks.
                stage = Stage(Substitution.at(values)(stage.graph), stage.request)
                compiled = StageCompiler(stage, Scope(), self._workloads).compile({})
        graph = stage.graph
        block = block_of(graph.inputs, list(applications_of(graph, compiled)), graph.outputs)
        return block, tuple(compiled.parts)


def load_network(network: StagedNetwork, host: Host) -> LoadedNetwork:
    """For the one set of shapes that the network has."""
    signature, workloads = network.signature, Workloads(host)
    shapes = {name: info.shape for name, info in signature.inputs.items()}
    key, sizes = call_key(shapes, {}, ()), [size for x in shapes.values() for size in x]
    try:
        builder = ExecutableBuilder(network.on(host), workloads, Scope(), key, sizes)
        executable = builder.build(key, sizes)
    except BaseException:
        workloads.close()
        raise
    assert executable
    model = CompiledModel(
        executables=(executable,),
        ports=Ports(signature.inputs, signature.aliases),
        outputs=executable.shown_outputs,
        metadata=Lazy({}),
    )
    return LoadedNetwork(Dispatcher(model, workloads))


def _as_direct(block: Block, inputs: int, variables: Sequence[Variable]) -> tuple[Block, bool]:
    """Whether one part takes and gives just what the block does. State then stays on its device."""
    if len(block.instructions) != 1 or not isinstance(block.instructions[0].operation, Part):
        return block, False
    only, count = block.instructions[0], len(block.outputs)
    if (only.inputs, only.outputs) != (tuple(range(inputs)), block.outputs):
        return block, False
    resident = tuple(i for i, x in enumerate(variables, count - len(variables)) if not x.appending)
    return block._replace(instructions=(only._replace(resident=resident),)), True


def _borrowed(block: Block) -> tuple[int, ...]:
    """The positions of all outputs but the first mention of each that a backend writes."""
    written = {x for y in block.instructions if isinstance(y.operation, Part) for x in y.outputs}
    outputs = block.outputs
    return tuple(i for i, x in enumerate(outputs) if x not in written or outputs.index(x) < i)
