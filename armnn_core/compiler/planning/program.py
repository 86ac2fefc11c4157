"""A program: an outline with its subgraphs compiled, for all sizes that keep its guards."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...backend import Split
from ...graph.scope import Scope
from ...graph.sizes import Evaluator, Values
from ...graph.subgraph import Subgraph
from ...graph.substitution import Substitution
from ...plugins.backend_id import BackendId
from .arrangement import Stage
from .compiled import Compiled, compile_subgraph
from .interview import Interview
from .optimizer import Outline
from .placement import Placement
from .planner import Plan, Planner


class Outgrown(Exception):
    """Compiling for the sizes of a run has added a guard that those very sizes break."""


def _nothing() -> None:
    pass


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
        self.on_new_plan: Callable[[], None] = _nothing
        self._scope = scope or Scope()
        self._turns = turns or threading.RLock()
        self._guards: tuple[Evaluator, list[int]] = (Evaluator([]), [])
        self._made: weakref.WeakSet[Compiled] = weakref.WeakSet()
        self._planners = {stage: Planner(stage) for stage in self.block.stages()}
        try:
            for stage in self._planners:
                # What waits for a size from data is compiled now only if it holds for all sizes.
                if set(stage.symbols) <= values.keys() or not stage.arrange(values).answers.varying:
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
            if plan := planner.known(values):
                return plan
            plan = planner.make(values, partial(self._compile, stage))
            self.on_new_plan()
            if not self.admits(values):
                raise Outgrown
            return plan

    def placement(self, values: Values) -> Iterator[Placement]:
        """With plain sizes. One that a run has not told has its typical value."""
        plain = Substitution.at(values)
        for stage, planner in self._planners.items():
            with self._turns:
                plan = planner.known(values)
                arrangement = plan.arrangement if plan else stage.arrange(values)
            for place in arrangement.placement:
                yield replace(place, layer=plain(place.layer)) if stage.symbols else place

    def close(self) -> None:
        for compiled in list(self._made):
            compiled.close()
        self._planners.clear()

    def still_holds(self) -> bool:
        """For a restored program: whether the backends that made no promise answer as they did."""
        return all(
            Interview(stage.request.backends, None).repeats(plan.arrangement.answers.unvouched)
            for stage, planner in self._planners.items()
            for plan in planner.plans()
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_new_plan": _nothing, "_made": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plans = (plan for planner in state["_planners"].values() for plan in planner.plans())
        made = weakref.WeakSet(step.compiled for plan in plans for step in plan.steps)
        vars(self).update(state, _made=made)

    def _compile(self, stage: Stage, id: BackendId, subgraph: Subgraph) -> Compiled | Split:
        self._scope.subject = f"backend {id}"
        compiled = compile_subgraph(id, stage.request.backends[id], subgraph, self._turns)
        if isinstance(compiled, Compiled):
            self._made.add(compiled)
        return compiled
