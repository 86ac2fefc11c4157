"""Interpreter, with the other names that LiteRT's module of this name has."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from armnn_core import Limits, ParseException
from armnn_core.backend import Array
from armnn_tflite.protocol import ModelFile

from ..backends import Target
from .delegates import Delegate, load_delegate
from .details import Details
from .signatures import SignatureRunner
from .subgraph import Subgraph

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]


class OpResolverType(Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        self._target = _target(experimental_delegates, num_threads, experimental_op_resolver_type)
        self._keeps_all_tensors = experimental_preserve_all_tensors
        self._subgraphs: dict[int, Subgraph] = {}
        self._used: dict[int, bool] = {}  # Whether each subgraph that has run has variables.
        try:
            self._file = ModelFile(io.BytesIO(_content(model_path, model_content)), Limits())
            self._main = self._subgraph(0)
        except ParseException as error:
            raise ValueError(str(error)) from error

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        self._main.resize(input_index, tensor_size, strict=strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        return self._subgraph(subgraph_index).read(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. No view may be kept across `invoke`."""
        return partial(self._main.lend, tensor_index)

    def invoke(self) -> None:
        self._note_use(0)
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset_variables()

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.graph.inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.graph.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return list(map(subgraph.details, range(len(subgraph.graph.tensors))))

    def num_subgraphs(self) -> int:
        return self._file.subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(signature.inputs), "outputs": sorted(signature.outputs)}
            for key, signature in self._file.signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        signatures = self._file.signatures
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key not in signatures:
            raise ValueError(f"choose one of the model's signatures: {list(signatures)}")
        signature = signatures[signature_key]
        self._note_use(signature.subgraph)
        return SignatureRunner(self._subgraph(signature.subgraph), signature)

    def _subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            if not 0 <= index < self._file.subgraph_count:
                raise ValueError(f"the model has no subgraph {index}")
            signatures = (x for x in self._file.signatures.items() if x[1].subgraph == index)
            self._subgraphs[index] = Subgraph(
                self._file,
                index,
                next(signatures, None),
                self._target,
                keeps_all_tensors=self._keeps_all_tensors,
            )
        return self._subgraphs[index]

    def _note_use(self, index: int) -> None:
        """LiteRT's signatures share resource variables, where here each would have its own."""
        if index not in self._used:
            graph = self._subgraph(index).graph
            self._used[index] = any(x.name == "VAR_HANDLE" for x in graph.operators)
        if self._used[index] and sum(self._used.values()) > 1:
            del self._used[index]
            raise RuntimeError("signatures that share resource variables are not supported")


class InterpreterWithCustomOps(Interpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **options: Any):
        if custom_op_registerers:
            raise ValueError(
                "custom operators cannot be registered; a backend plugin can take them as StandIn "
                "layers"
            )
        super().__init__(**options)


def _content(path: str | os.PathLike[str] | None, content: bytes | None) -> bytes:
    if bool(path) == bool(content):
        raise ValueError("give either `model_path` or `model_content`")
    try:
        return Path(path).read_bytes() if path else bytes(content or b"")
    except OSError as error:
        raise ValueError(f"{path} cannot be opened: {error.strerror}") from error


def _target(
    delegates: Sequence[Delegate] | None, threads: int | None, resolver: OpResolverType
) -> Target:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ValueError(f"num_threads is {threads!r}; it takes an int of at least 1")
    if not isinstance(resolver, OpResolverType):
        raise ValueError(f"{resolver!r} is not an OpResolverType")
    first, *others = [delegate.target for delegate in delegates or ()] or [Target()]
    target = first.then(*(backend for other in others for backend in other.backends))
    if resolver is OpResolverType.BUILTIN_REF:
        target = target.then("CpuRef")
    return replace(target, threads=target.threads or threads)
