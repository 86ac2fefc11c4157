"""Has backends compile the subgraphs of a stage. Each result is a `Part` of an executable."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

from ...backend import Split, Support, Workload
from ...exceptions import BackendUnavailableException, RuntimeException
from ...graph.scope import Scope
from ...graph.sizes import Evaluator, Values
from ...graph.subgraph import Subgraph
from ...graph.substitution import Substitution
from ...plugins.backend_id import BackendId
from ...runtime.executable import Part
from ...runtime.workloads import Workloads, blame
from ...store.entry import Lazy
from .arrangement import Arrangement, Demands, Stage
from .placement import some
from .queries import in_terms_of, unavailable


class CompiledStage(NamedTuple):
    arrangement: Arrangement
    parts: list[Part]
    """One for each of the arrangement's subgraphs."""
    holds_for_all_sizes: bool


class StageCompiler:
    """If a backend takes only plain sizes, each set of sizes compiles its subgraphs anew."""

    def __init__(self, stage: Stage, scope: Scope, workloads: Workloads) -> None:
        self._stage, self._scope, self._workloads = stage, scope, workloads
        self._general: CompiledStage | None = None
        # What holds for all sizes lasts as long as some executable has it.
        self._reusable: weakref.WeakValueDictionary[Hashable, Part] = weakref.WeakValueDictionary()
        self._splits: dict[Hashable, Split] = {}

    def compile(self, values: Values) -> CompiledStage:
        """Compile every subgraph, arranging the stage anew whenever a backend wants another."""
        if self._general:
            return self._general
        plain, demands, varies = Substitution.at(values), Demands(), False
        made: dict[Hashable, Part | Split] = {}
        while True:
            arrangement, parts = self._stage.arrange(values, demands), []
            varies |= bool(arrangement.answers.varying)
            for id, subgraph in arrangement.subgraphs:
                if (key := (id, subgraph.layers, subgraph.outputs)) not in made:
                    made[key] = self._part(key, id, subgraph, plain)
                if isinstance(result := made[key], Split):
                    demands = arrangement.with_split(demands, id, result)
                    break
                parts.append(result)
            else:
                compiled = CompiledStage(arrangement, parts, not varies)
                self._general = None if varies else compiled
                return compiled

    def _part(
        self, key: Hashable, id: BackendId, subgraph: Subgraph, plain: Substitution
    ) -> Part | Split:
        if known := self._reusable.get(key) or self._splits.get(key):
            return known
        is_open = self._stage.request.backends[id].takes_open_sizes or not self._stage.symbols
        result = self._compiled(id, shown := subgraph if is_open else plain(subgraph))
        if isinstance(result, Split):
            result = in_terms_of(subgraph, shown, result)
            self._splits.update({key: result} if shown is subgraph else {})
        elif shown is subgraph:
            self._reusable[key] = result
        return result

    def _compiled(self, id: BackendId, subgraph: Subgraph) -> Part | Split:
        """The compiled subgraph, or what the backend wants instead."""
        started = self._stage.request.backends[id]
        label, self._scope.subject = some([x.name for x in subgraph.layers]), f"backend {id}"
        try:
            answer = started.backend.compile(subgraph, started.options)
            if isinstance(answer, Workload):
                part = self._described(id, label, subgraph)
                self._workloads.adopt(part, started, answer)
                return part
            if isinstance(answer, Split):
                return in_terms_of(subgraph, subgraph, answer)
            if answer or not isinstance(answer, Support):
                raise RuntimeException(
                    f"compile gave {answer!r}, not a Workload or Support.no(reason)"
                )
        except BackendUnavailableException as error:
            answer = Support.no(unavailable(id, started, error))
        except Exception as error:
            raise blame(id, "compile", label, error) from error
        return Split(declined=dict.fromkeys(subgraph.layers, answer.reason))

    def _described(self, id: BackendId, label: str, subgraph: Subgraph) -> Part:
        types = [(x.shape, x.dtype) for x in subgraph.outputs]
        positions = {kind: position for position, kind in enumerate(dict.fromkeys(types))}
        ends = accumulate(len(shape) for shape, _ in positions)
        return Part(
            backend=id,
            label=label,
            symbols=self._stage.symbols,
            output_sizes=Evaluator(size for shape, _ in positions for size in shape),
            distinct_types=[(slice(n - len(x), n), y) for (x, y), n in zip(positions, ends)],
            output_types=[positions[kind] for kind in types],
            saved=None,
            subgraph=Lazy(subgraph),
        )
