"""Where rules add their layers."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

from armnn_core.compiler.parsing import Emitter, FoldingNetwork

P = ParamSpec("P")
T = TypeVar("T")


class GraphEmitter(Emitter):
    """Its `name` is that of the node that is being lowered."""

    network: FoldingNetwork

    def __init__(self, network: FoldingNetwork) -> None:
        super().__init__(network)
        self.guarded: object = None
        """The one question on which branches have been chosen although both were possible."""
        self.results: dict[Hashable, Any] = {}
        """Those of earlier nodes, for others that do the same."""
        self.draws: Counter[Hashable] = Counter()
        """How often each random node has been lowered."""
        self.has_narrow_values = False
        """Most models have none, and are spared the search for them."""

    def nested(self, lower: Callable[P, T]) -> Callable[P, T]:
        """`lower` for a body, whose tensors nothing outside may use."""

        def body(*inputs: P.args, **options: P.kwargs) -> T:
            name, known = self.name, len(self.results)
            try:
                return lower(*inputs, **options)
            finally:
                self.name = name
                while len(self.results) > known:
                    self.results.popitem()

        return body
