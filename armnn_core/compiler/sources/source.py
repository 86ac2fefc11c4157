"""The protocol between the core and a parser. It is not public yet.

An entry point in the group `armnn.parsers` names a module with one function,
`read_model(file: BinaryIO, options: ParseOptions) -> ModelSource`. The file can seek, and is closed
afterwards.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO

from ...exceptions import ParseException
from ...graph.limits import Limits
from ...graph.network import Network
from ...graph.pages import weight_bytes
from ...graph.scope import Scope
from ...graph.tensor import Array, Shape, TensorInfo


@dataclass(frozen=True, kw_only=True)
class ParseOptions:
    outputs: tuple[str, ...] | None = None
    """The tensors to return instead of the model's outputs."""
    signature: str | None = None
    limits: Limits = field(default_factory=Limits)
    path: Path | None = None
    """The file, with its links unresolved; None for a model given as bytes."""
    data_files: set[str] = field(default_factory=set)
    """The parser adds each other file that it reads, as the model names it."""
    parser_options: Mapping[str, Any] = field(default_factory=dict)
    """What only one format's parser knows. Its module `protocol` lists them."""


def read_bytes(file: BinaryIO, start: int, length: int) -> Array:
    """A part of a file in memory of its own, so that each weight can be released by itself."""
    data = weight_bytes(length)
    file.seek(start)
    if file.readinto(data.data) != length:  # type: ignore[attr-defined]
        raise ParseException(f"the file is truncated: it has no {length} bytes at offset {start}")
    return data


class ValuesNeeded(ParseException):
    """The values of these inputs decide a shape, an axis or a branch: build again with them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        super().__init__(self.names)

    def __str__(self) -> str:
        return (
            f"the network depends on the values of the inputs {', '.join(map(repr, self.names))}; "
            "use load(), which plans for the values given to run()"
        )


class ModelSource(ABC):
    """A model that has been read, for any input shapes. It must pickle, with all its weights."""

    inputs: dict[str, TensorInfo]
    """In the graph's order, with None for an open dimension."""
    outputs: dict[str, TensorInfo]
    """As far as the file says; shown until a network has been built."""
    aliases: Mapping[str, str] = MappingProxyType({})
    """Other names of inputs, mapped to those in `inputs`."""
    default_shapes: Mapping[str, Shape] = MappingProxyType({})
    """For inputs with open dimensions: the shapes that the file suggests."""
    dimension_names: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """For inputs and outputs: the file's name for each axis, or ""."""
    optional_inputs: Mapping[str, TensorInfo] = MappingProxyType({})
    """Inputs with a default, which are not among `inputs`. A caller may give them by name."""
    unranked_inputs: frozenset[str] = frozenset()
    """Those of `inputs` that may have any shape."""
    metadata: Mapping[str, str | bytes] = MappingProxyType({})
    """The file's own strings, and the files that are packed into it."""
    is_small: bool = False
    """Whether a network is built so quickly that `load` may try one out, to find faults early."""
    unknown_operators: tuple[str, ...] = ()
    """The operators that become StandIn layers."""

    @abstractmethod
    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        """A network whose inputs are those of `shapes`, in order. It may raise `ValuesNeeded`.

        The shapes may hold symbols of `scope`. Every call uses the same constant tensors.
        """


class NetworkSource(ModelSource):
    """A network that was built by hand."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.inputs = {name: tensor.info for name, tensor in network.inputs.items()}
        self.outputs = {name: tensor.info for name, tensor in network.outputs.items()}

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        return self._network
