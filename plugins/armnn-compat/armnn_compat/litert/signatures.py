"""Running a subgraph by the names that a signature gives its inputs and outputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .description import Details

if TYPE_CHECKING:
    from .interpreter import Interpreter


class SignatureRunner:
    def __init__(
        self, interpreter: "Interpreter | None" = None, signature_key: str | None = None
    ) -> None:
        if interpreter is None:
            raise ValueError("a runner needs an interpreter")
        self._subgraphs = interpreter._subgraphs  # noqa: SLF001 (It keeps the model alive.)
        signatures = self._subgraphs.contents.signatures
        if signature_key not in signatures:
            raise ValueError(f"choose one of the model's signatures: {list(signatures)}")
        self._signature_key, signature = signature_key, signatures[signature_key]
        self._subgraph_index = signature.subgraph
        self._subgraph = self._subgraphs[signature.subgraph]
        self._inputs = dict(sorted(signature.inputs.items()))
        self._outputs = dict(sorted(signature.outputs.items())).items()

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value))
        self._subgraph.allocate()
        for name, value in inputs.items():
            self._subgraph.write(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.read(index) for name, index in self._outputs}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs}
