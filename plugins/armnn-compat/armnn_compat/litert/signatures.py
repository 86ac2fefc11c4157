"""Running a subgraph by the names that a signature gives its inputs and outputs."""

from typing import Any

import numpy as np

from armnn_core.backend import Array
from armnn_tflite.protocol import Signature

from .details import Details
from .subgraph import Subgraph


class SignatureRunner:
    def __init__(self, subgraph: Subgraph, signature: Signature) -> None:
        self._subgraph = subgraph
        self._inputs = dict(sorted(signature.inputs.items()))
        self._outputs = dict(sorted(signature.outputs.items()))

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value))
        self._subgraph.allocate()
        for name, value in inputs.items():
            self._subgraph.write(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.read(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}
