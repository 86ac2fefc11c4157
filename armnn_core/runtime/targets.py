"""`run(..., out=...)`: arrays of the caller's that outputs are written to."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..exceptions import InvalidArgumentException
from ..graph.tensor import Array
from .executable import Executable


class Targets:
    def __init__(
        self, out: Mapping[str, Array], executable: Executable, inputs: Sequence[Array]
    ) -> None:
        if not isinstance(out, Mapping):
            raise InvalidArgumentException(f"out maps names to arrays; it is {type(out).__name__}")
        self._out = out
        self.direct: dict[int, Array] = {}
        """By position, those that a backend can fill. Others are strided, or overlap an input."""
        positions = {name: position for position, name in enumerate(executable.outputs)}
        outputs, others = executable.shown_outputs, list(inputs)
        for name, array in out.items():
            if name not in outputs:
                raise InvalidArgumentException(
                    f'out names "{name}", but the outputs are {", ".join(outputs)}'
                )
            if name in executable.assemblies:
                raise InvalidArgumentException(f'out cannot take "{name}", a {outputs[name]}')
            if not (isinstance(array, np.ndarray) and array.flags.writeable):
                raise InvalidArgumentException(f'out["{name}"] is not a writeable NumPy array')
            if array.dtype != outputs[name].dtype:
                raise InvalidArgumentException(
                    f'out["{name}"] has dtype {array.dtype}; the model gives {outputs[name].dtype}'
                )
            if array.flags.carray and not any(np.may_share_memory(array, x) for x in others):
                self.direct[positions[name]] = array
            others.append(array)

    def deliver(self, outputs: dict[str, Array]) -> None:
        """Put the caller's arrays in the place of the results, with their values."""
        for name, array in self._out.items():
            if array.shape != outputs[name].shape:
                raise InvalidArgumentException(
                    f'out["{name}"] has shape {array.shape}; the model gives {outputs[name].shape}'
                )
        for name, array in self._out.items():
            if outputs[name] is not array:
                array[...] = outputs[name]
                outputs[name] = array
