"""A backend's rules for layers, and the layers that stand in for those without one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..exceptions import InvalidArgumentException
from ..graph.subgraph import Layer, Subgraph
from .rewrites import rewrite


@dataclass(frozen=True)
class Rule:
    """How one type of layer becomes a backend's steps."""

    lower: Callable[..., None]
    """`lower(builder, layer, *fused)` adds the steps to whatever the backend builds."""
    refusal: Callable[[Layer], str | None] = lambda layer: None
    """Why `lower` cannot take a layer. Its substitutes are tried next."""
    fuses: Callable[[Layer, Sequence[Layer]], bool] = lambda layer, group: False
    """Whether `lower` can take this group of elementwise layers as `fused`; see `fuse`."""


@dataclass(frozen=True)
class Expansion:
    """Replaces each layer that a backend has no kernel for by others, until all have one."""

    own_refusal: Callable[[Layer], str | None]
    """Why no rule takes a layer as it is."""
    substitute: Callable[[Layer], Sequence[Layer] | None] = rewrite

    def refusal(self, layer: Layer) -> str | None:
        """Why the backend can run neither this layer nor those that stand for it."""
        reason = self.own_refusal(layer)
        if reason is None or (parts := self.substitute(layer)) is None:
            return reason
        return next(filter(None, map(self.refusal, parts)), None)

    def origins(self, subgraph: Subgraph) -> dict[Layer, int]:
        """The layers to lower, in order, each with the position of the one that it comes from."""
        return {x: at for at, layer in enumerate(subgraph.layers) for x in self._parts(layer)}

    def _parts(self, layer: Layer) -> Iterator[Layer]:
        if (reason := self.own_refusal(layer)) is None:
            yield layer
        elif (parts := self.substitute(layer)) is None:
            raise InvalidArgumentException(f"{layer} was not accepted: {reason}")
        else:
            for part in parts:
                yield from self._parts(part)
