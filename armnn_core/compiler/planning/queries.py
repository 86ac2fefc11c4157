"""Asks backends what they take."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...backend import Split, Support
from ...backend.layer_support import has_own_method
from ...exceptions import FAILED, BackendUnavailableException
from ...graph.sizes import Values
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import Substitution
from ...layers.structure import EDGE_TYPES
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend, logger

Question: TypeAlias = tuple[BackendId, Layer] | tuple[BackendId, Subgraph, Subgraph]
"""The arguments of `ask` or of `choose`."""


@dataclass
class Answers:
    """Those that may be different another time."""

    varying: dict[Question, Support | Split] = field(default_factory=dict)
    """They were given for plain values of open sizes."""
    volatile: dict[Question, Support | Split] = field(default_factory=dict)
    """They came from a backend that does not promise the same in a later process."""


class Queries:
    """Asks backends about layers, and notes the answers that may not last.

    A backend that takes no open sizes is shown the `values`. A fault in answering is a refusal.
    """

    def __init__(
        self,
        backends: Mapping[BackendId, StartedBackend],
        values: Values | None,
        unasked: Collection[BackendId] = (),
    ) -> None:
        self.backends, self._unasked = backends, unasked
        self.answers = Answers()
        self._plain = None if values is None else Substitution.at(values)

    def ask(self, id: BackendId, layer: Layer) -> Support:
        started = self.backends[id]
        if id in self._unasked:
            return Support.no("it would have each new size planned anew; name it to use it")
        needed = layer.api_version
        if needed > started.version.release:
            return Support.no(
                f"it predates backend API {needed[0]}.{needed[1]}, which this layer needs"
            )
        if layer.type in EDGE_TYPES and not has_own_method(started.support, layer.type):
            return Support.yes()
        if isinstance(known := self.answers.varying.get((id, layer)), Support):
            return known
        shown = self._shown(started, layer)
        try:
            given = started.support.is_layer_supported(shown)
            answer = (
                Support.yes() if given else Support.no(getattr(given, "reason", "") or "declined")
            )
        except Exception as error:
            answer = Support.no(_fault(id, started, error))
        self._note(started, (id, layer), answer, varies=shown is not layer)
        return answer

    def choose(self, id: BackendId, subgraph: Subgraph, graph: Subgraph) -> Split:
        """What a backend wants of some layers that it has accepted one by one."""
        if not (started := self.backends[id]).overrides("choose"):
            return Split()
        shown, whole = self._shown(started, subgraph), self._shown(started, graph)
        try:
            answer = in_terms_of(subgraph, shown, started.backend.choose(shown, whole))
        except Exception as error:
            answer = Split(declined=dict.fromkeys(subgraph.layers, _fault(id, started, error)))
        self._note(started, (id, subgraph, graph), answer, varies=whole is not graph)
        return answer

    def repeats(self, answers: Mapping[Question, Support | Split]) -> bool:
        """Whether the backends say what they said before."""
        return all(
            (self.ask(*question) if len(question) == 2 else self.choose(*question)) == answer
            for question, answer in answers.items()
        )

    def _shown(self, started: StartedBackend, thing: Any) -> Any:
        return thing if started.takes_open_sizes or not self._plain else self._plain(thing)

    def _note(
        self, started: StartedBackend, question: Question, answer: Support | Split, *, varies: bool
    ) -> None:
        if varies:
            self.answers.varying[question] = answer
        if not started.overrides("restore"):
            self.answers.volatile[question] = answer


def in_terms_of(subgraph: Subgraph, shown: Subgraph, split: Split) -> Split:
    """A Split of the layers that a backend was shown, as one of those that they stand for."""
    own = dict(zip(shown.layers, subgraph.layers))
    if foreign := [layer for layer in (*split.declined, *split.cuts) if layer not in own]:
        raise ValueError(f"its Split names {foreign[0]!r}, which is not a layer of the subgraph")
    return Split(
        declined={own[layer]: reason for layer, reason in split.declined.items()},
        cuts=tuple(own[layer] for layer in split.cuts if layer is not shown.layers[0]),
    )


def _fault(id: BackendId, started: StartedBackend, error: Exception) -> str:
    known = isinstance(error, BackendUnavailableException)
    return unavailable(id, started, error if known else f"its layer support raised {error!r}")


def unavailable(id: BackendId, started: StartedBackend, error: Exception | str) -> str:
    """The reason for a backend that has turned out to be broken. Its first one is a warning."""
    if not started.failures:
        logger.warning("backend %s has failed, and its layers go to the next: %s", id, error)
    started.failures.add(reason := f"{FAILED}: {error}")
    return reason
