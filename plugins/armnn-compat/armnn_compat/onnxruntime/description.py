"""What a session tells about its model, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Sizes: TypeAlias = Sequence[int | str | None]


class NodeArg:
    def __init__(self, name: str, type: str, shape: Sizes | Callable[[str], Sizes]) -> None:
        """`type` is such as "tensor(float)". `shape` may be a function that infers it, by name."""
        self.name, self.type, self._shape = name, type, shape

    @property
    def shape(self) -> list[int | str | None]:
        """A new list, which programs go on to change. It is empty if even the rank is open.

        An open size is its name in the file, or None.
        """
        return list(self._shape(self.name) if callable(self._shape) else self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    properties: Mapping[str, str]

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self.properties)


class Description(NamedTuple):
    inputs: list[NodeArg]
    overridable_initializers: list[NodeArg]
    outputs: list[NodeArg]
    """As the graph lists them, so one may come twice. A type that cannot be inferred is ""."""
    skeleton: bytes
    """The model without its weights, if inference may know more of the outputs' shapes."""
    metadata: ModelMetadata
    unread_inputs: frozenset[str]
    unseeded_operators: frozenset[str]
    """The random operators that have no seed of their own."""


class FreeDimensions(NamedTuple):
    """Sizes for the inputs' open axes."""

    by_name: dict[str, int]
    by_denotation: dict[str, int]
