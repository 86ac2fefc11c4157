"""A program: an outline with its subgraphs compiled, for all sizes that keep its guards."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..graph.scope import Scope
from ..graph.sizes import Evaluator, Values
from ..graph.subgraph import Subgraph
from ..graph.substitution import Substitution
from ..plugins.backend_id import BackendId
from .arrangement import MAX_SHAPES, Arrangement, Refusals, Stage
from .compiled import Compiled, compile_subgraph
from .optimizer import Outline
from .placement import Placement


class Outgrown(Exception):
    """Compiling for the sizes of a run has added a guard that those very sizes break."""


class Step(NamedTuple):
    subgraph: Subgraph
    """With the program's tensors, whose sizes may be open."""
    compiled: Compiled


@dataclass(frozen=True)
class Plan:
    """How a stage runs."""

    steps: tuple[Step, ...]
    arrangement: Arrangement


class Program:
    """`values` are the sizes of the call that it is made for. `turns` is held to call a plugin."""

    def __init__(
        self,
        outline: Outline,
        values: Values,
        scope: Scope | None = None,
        turns: threading.RLock | None = None,
    ) -> None:
        self.signature = outline.signature
        self.block = outline.block
        self.limits = outline.request.limits
        self._scope = scope or Scope()
        self._turns = turns or threading.RLock()
        self._guards: tuple[Evaluator, list[int]] = (Evaluator([]), [])
        self._made: weakref.WeakSet[Compiled] = weakref.WeakSet()
        self._planners = {stage: _Planner(stage) for stage in self.block.stages()}
        try:
            for stage in self._planners:
                # What waits for a size from data is compiled now only if it holds for all sizes.
                if set(stage.symbols) <= values.keys() or not stage.arrange(values, {}).answers:
                    self.plan(stage, values)
        except BaseException:
            self.close()
            raise

    def admits(self, values: Values) -> bool:
        """Whether a call's sizes keep the guards."""
        evaluate, expected = self._guards
        if len(expected) != len(self._scope.guards):
            guards = dict(self._scope.guards)
            self._guards = evaluate, expected = Evaluator(guards), list(guards.values())  # type: ignore[arg-type]
        return evaluate(values) == expected

    def plan(self, stage: Stage, values: Values) -> Plan:
        planner = self._planners[stage]
        if planner.universal:
            return planner.universal
        with self._turns:
            plan = planner.plan(values, self._compile)
            if not self.admits(values):
                raise Outgrown
            return plan

    def placement(self, values: Values) -> Iterator[Placement]:
        """With plain sizes. One that a run has not told has its typical value."""
        plain = Substitution.at(values)
        for stage, planner in self._planners.items():
            with self._turns:
                plan = planner.universal or planner.known(values)
                arrangement = plan.arrangement if plan else stage.arrange(values, {})
            for place in arrangement.placement:
                yield replace(place, layer=plain(place.layer)) if stage.symbols else place

    def close(self) -> None:
        for compiled in list(self._made):
            compiled.close()
        self._planners.clear()

    def _compile(self, stage: Stage, id: BackendId, subgraph: Subgraph) -> Compiled | str:
        self._scope.subject = f"backend {id}"
        compiled = compile_subgraph(id, stage.request.backends[id], subgraph, self._turns)
        if isinstance(compiled, Compiled):
            self._made.add(compiled)
        return compiled


class _Planner:
    """The plans of one stage: one for all sizes, or else one for each of the latest."""

    def __init__(self, stage: Stage) -> None:
        self.universal: Plan | None = None
        self._stage = stage
        self._recent: OrderedDict[Hashable, Plan] = OrderedDict()
        # What holds for all sizes outlasts the plan that it was made for.
        self._reusable: weakref.WeakValueDictionary[Hashable, Compiled]
        self._reusable = weakref.WeakValueDictionary()
        self._declined: dict[Hashable, str] = {}

    def known(self, values: Values) -> Plan | None:
        return self._recent.get(self._key(values))

    def plan(
        self, values: Values, compile: Callable[[Stage, BackendId, Subgraph], Compiled | str]
    ) -> Plan:
        if self.universal:
            return self.universal
        if (key := self._key(values)) not in self._recent:
            plan, depends_on_sizes = self._new_plan(values, compile)
            if not depends_on_sizes:
                self.universal = plan
                return plan
            self._recent[key] = plan
            if len(self._recent) > MAX_SHAPES:
                self._recent.popitem(last=False)
        self._recent.move_to_end(key)
        return self._recent[key]

    def _key(self, values: Values) -> Hashable:
        return tuple(map(values.get, self._stage.symbols))

    def _new_plan(
        self, values: Values, compile: Callable[[Stage, BackendId, Subgraph], Compiled | str]
    ) -> tuple[Plan, bool]:
        """Compile every subgraph, arranging the stage anew whenever a backend declines one."""
        stage, plain = self._stage, Substitution.at(values)
        made: dict[Hashable, Compiled] = {}

        def compiled(id: BackendId, part: Subgraph) -> Compiled | str:
            key = (id, part.layers, part.outputs)
            if known := made.get(key) or self._reusable.get(key) or self._declined.get(key):
                made.update({key: known} if isinstance(known, Compiled) else {})
                return known
            is_open = stage.request.backends[id].takes_open_sizes or not stage.symbols
            shown = part if is_open else plain(part)
            if isinstance(result := compile(stage, id, shown), Compiled):
                made[key] = result
            if shown is part:
                (self._declined if isinstance(result, str) else self._reusable)[key] = result  # type: ignore[assignment]
            return result

        refusals: Refusals = {}
        depends_on_sizes = False
        while True:
            arrangement = stage.arrange(values, refusals)
            depends_on_sizes |= bool(arrangement.answers)
            steps, refused = _steps(arrangement, compiled)
            if not refused:
                return Plan(steps, arrangement), depends_on_sizes
            refusals = {**refusals, **refused}


def _steps(
    arrangement: Arrangement, compiled: Callable[[BackendId, Subgraph], Compiled | str]
) -> tuple[tuple[Step, ...], Refusals]:
    """All the steps, or the first refusal."""
    steps = []
    for id, part in arrangement.subgraphs:
        if isinstance(result := compiled(id, part), str):
            return (), arrangement.refusal(id, part.layers, result)
        steps.append(Step(part, result))
    return tuple(steps), {}
