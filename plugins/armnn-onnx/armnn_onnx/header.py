"""What a file says about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .tensors import text


@dataclass(frozen=True, kw_only=True)
class Header:
    producer: str
    domain: str
    version: int | None
    description: str
    graph_name: str
    graph_description: str
    properties: Mapping[str, str]
    """The file's `metadata_props`, in which exporters keep labels, alphabets and sample rates."""


def read_header(model: Any) -> Header:
    """From a ModelProto."""
    return Header(
        producer=text(model.producer_name),
        domain=text(model.domain),
        version=model.model_version if model.HasField("model_version") else None,
        description=text(model.doc_string),
        graph_name=text(model.graph.name),
        graph_description=text(model.graph.doc_string),
        properties={text(entry.key): text(entry.value) for entry in model.metadata_props},
    )
