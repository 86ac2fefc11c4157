"""Compiles the subgraphs of a stage, and keeps the results."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ...backend import Split
from ...graph.sizes import Values
from ...graph.subgraph import Subgraph
from ...graph.substitution import Substitution
from ...plugins.backend_id import BackendId
from .arrangement import MAX_SHAPES, Arrangement, Demands, Stage
from .compiled import Compiled
from .interview import in_terms_of

Compile: TypeAlias = Callable[[BackendId, Subgraph], Compiled | Split]


class Step(NamedTuple):
    subgraph: Subgraph
    """With the program's tensors, whose sizes may be open."""
    compiled: Compiled


@dataclass(frozen=True)
class Plan:
    """How a stage runs."""

    steps: tuple[Step, ...]
    arrangement: Arrangement


class Planner:
    """The plans of one stage: one for all sizes, or else one for each of the latest."""

    def __init__(self, stage: Stage) -> None:
        self.universal: Plan | None = None
        self._stage = stage
        self._recent: OrderedDict[Hashable, Plan] = OrderedDict()
        # What holds for all sizes outlasts the plan that it was made for.
        self._reusable: weakref.WeakValueDictionary[Hashable, Compiled]
        self._reusable = weakref.WeakValueDictionary()
        self._splits: dict[Hashable, Split] = {}

    def known(self, values: Values) -> Plan | None:
        if not self.universal and (key := self._key(values)) in self._recent:
            self._recent.move_to_end(key)
            return self._recent[key]
        return self.universal

    def plans(self) -> Iterator[Plan]:
        yield from [self.universal] if self.universal else self._recent.values()

    def make(self, values: Values, compile: Compile) -> Plan:
        """Compile every subgraph, arranging the stage anew whenever a backend wants another."""
        plain, demands, varies = Substitution.at(values), Demands(), False
        made: dict[Hashable, Compiled | Split] = {}
        while True:
            arrangement, steps = self._stage.arrange(values, demands), []
            varies |= bool(arrangement.answers.varying)
            for id, part in arrangement.subgraphs:
                if (key := (id, part.layers, part.outputs)) not in made:
                    made[key] = self._compiled(key, id, part, plain, compile)
                if isinstance(result := made[key], Split):
                    demands = arrangement.with_split(demands, id, result)
                    break
                steps.append(Step(part, result))
            else:
                return self._keep(Plan(tuple(steps), arrangement), values if varies else None)

    def __getstate__(self) -> dict[str, Any]:
        """A plan for one shape is kept only if restoring it compiles no subgraph for that shape."""
        general = set(self._reusable.values())
        recent = OrderedDict(
            (key, plan)
            for key, plan in self._recent.items()
            if all(x.compiled in general or x.compiled.can_be_saved for x in plan.steps)
        )
        return vars(self) | {"_recent": recent, "_reusable": dict(self._reusable)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _reusable=weakref.WeakValueDictionary(state["_reusable"]))

    def _compiled(
        self, key: Hashable, id: BackendId, part: Subgraph, plain: Substitution, compile: Compile
    ) -> Compiled | Split:
        if known := self._reusable.get(key) or self._splits.get(key):
            return known
        is_open = self._stage.request.backends[id].takes_open_sizes or not self._stage.symbols
        result = compile(id, shown := part if is_open else plain(part))
        if isinstance(result, Split):
            result = in_terms_of(part, shown, result)
            self._splits.update({key: result} if shown is part else {})
        elif shown is part:
            self._reusable[key] = result
        return result

    def _keep(self, plan: Plan, values: Values | None) -> Plan:
        if values is None:
            self.universal = plan
        else:
            self._recent[self._key(values)] = plan
            if len(self._recent) > MAX_SHAPES:
                self._recent.popitem(last=False)
        return plan

    def _key(self, values: Values) -> Hashable:
        return tuple(map(values.get, self._stage.symbols))
