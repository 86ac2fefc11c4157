"""Interpreter, with the other names that LiteRT's module of this name has."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from ..backends import Target
from .delegates import Delegate, load_delegate
from .description import Details
from .signatures import SignatureRunner
from .subgraphs import Subgraphs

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
        target = _target(experimental_delegates, num_threads, experimental_op_resolver_type)
        if bool(model_path) == bool(model_content):
            raise ValueError("give either `model_path` or `model_content`")
        self._subgraphs = Subgraphs(
            os.fsdecode(model_path) if model_path else bytes(model_content or b""),
            target,
            keeps_all_tensors=experimental_preserve_all_tensors,
        )
        self._main = self._subgraphs[0]
        self._compresses = experimental_compress_quantization_zero_points
        self._delegates = list(experimental_delegates or ())
        self._signature_defs = self.get_signature_list()

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._compresses

    def allocate_tensors(self) -> None:
        self._main.require_no_loans()
        self._main.allocate()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        self._main.require_no_loans()
        self._main.resize(input_index, tensor_size, strict=strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        return self._subgraphs[subgraph_index].read(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Any]:
        """A function that gives a view of the tensor. No view may be kept across `invoke`."""
        return lambda: self._main.lend(tensor_index)

    def invoke(self) -> None:
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset_variable_tensors()

    def get_input_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.graph.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.graph.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        count = len(self._subgraphs[subgraph_index].graph.tensors)
        return [self._get_tensor_details(index, subgraph_index) for index in range(count)]

    def num_subgraphs(self) -> int:
        return self._subgraphs.contents.subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {side: list(ports) for side, ports in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        if signature_key is None and len(self._signature_defs) == 1:
            (signature_key,) = self._signature_defs
        return SignatureRunner(self, signature_key)

    # LiteRT's own tools, and many programs, call the private methods below.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {
                "inputs": dict(sorted(x.inputs.items())),
                "outputs": dict(sorted(x.outputs.items())),
            }
            for key, x in self._subgraphs.contents.signatures.items()
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int) -> Details:
        return self._subgraphs[subgraph_index].details(tensor_index, compresses=self._compresses)

    def _get_op_details(self, op_index: int) -> Details:
        operator, tensors = self._main.graph.operators[op_index], self._main.graph.tensors
        return {
            "index": int(op_index),
            "op_name": operator.name,
            "inputs": np.array(operator.inputs, np.int32),
            "outputs": np.array(operator.outputs, np.int32),
            "operand_types": [tensors[i].scalar_type for i in operator.inputs if i >= 0],
            "result_types": [tensors[i].scalar_type for i in operator.outputs],
        }

    def _get_ops_details(self) -> list[Details]:
        return list(map(self._get_op_details, range(len(self._main.graph.operators))))


class InterpreterWithCustomOps(Interpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **options: Any):
        if custom_op_registerers:
            raise ValueError(
                "custom operators cannot be registered; a backend plugin can take them as StandIn "
                "layers"
            )
        super().__init__(**options)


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
