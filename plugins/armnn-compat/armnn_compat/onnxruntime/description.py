"""What a session tells about its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from armnn_core import TensorInfo
from armnn_onnx.protocol import Header

from .values import type_name

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]
    """An open size is its name in the file, or None."""

    @classmethod
    def of(
        cls, name: str, info: TensorInfo, names: Sequence[str], fixed: Mapping[str, int]
    ) -> Self:
        axes = zip(info.shape, names if len(names) == info.rank else [""] * info.rank)
        shape: list[int | str | None] = [
            fixed.get(axis, axis or None) if size is None else size for size, axis in axes
        ]
        return cls(name, type_name(info.dtype), shape)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, header: Header) -> Self:
        return cls(
            producer_name=header.producer,
            graph_name=header.graph_name,
            domain=header.domain,
            description=header.description,
            graph_description=header.graph_description,
            version=_NO_VERSION if header.version is None else header.version,
            custom_metadata_map=dict(header.properties),
        )
