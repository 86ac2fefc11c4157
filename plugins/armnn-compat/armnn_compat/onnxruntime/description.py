"""What a session tells about its model, as plain data."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(eq=False)
class NodeArg:
    name: str
    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""
    shape: list[int | str | None]
    """An open size is its name in the file, or None. It is empty if even the rank is open."""


@dataclass(eq=False)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Description(NamedTuple):
    inputs: list[NodeArg]
    overridable_initializers: list[NodeArg]
    outputs: list[NodeArg]
    """As the graph lists them, so one may come twice. A type that cannot be inferred is ""."""
    metadata: ModelMetadata
    unread_inputs: frozenset[str]
    unseeded_operators: frozenset[str]
    """The random operators that have no seed of their own."""


class FreeDimensions(NamedTuple):
    """Sizes for the inputs' open axes."""

    by_name: dict[str, int]
    by_denotation: dict[str, int]
