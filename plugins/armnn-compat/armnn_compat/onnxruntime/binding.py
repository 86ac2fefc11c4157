"""IOBinding: inputs and outputs that stay in place from run to run."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..files import Array
from .devices import require_host
from .element_types import dtype_of
from .errors import Fail, InvalidArgument
from .options import RunOptions
from .values import OrtValue

if TYPE_CHECKING:
    from .session import InferenceSession


class IOBinding:
    """As in ONNX Runtime, an output that a run has made is the buffer of the next run."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session._sess  # noqa: SLF001 (ONNX Runtime's own name for it.)
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._session.feeds.types:
            raise RuntimeError(f'the model has no input "{name}"')
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, the next run makes one."""
        require_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = OrtValue(None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its `element_type` and `shape`")
        else:
            self._outputs[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value.content) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Values on the host are always ready."""

    def synchronize_outputs(self) -> None:
        """Values on the host are always ready."""

    def run_on(self, session: object, run_options: RunOptions | None) -> None:
        """The work of `run_with_iobinding`, in which any fault of the run is a RuntimeError."""
        if session is not self._session:
            raise ValueError("the binding was made by another session, or before set_providers")
        if not self._outputs:
            raise RuntimeError("no output is bound")
        buffers = {name: x.content for name, x in self._outputs.items() if x.is_tensor()}
        try:
            results = self._session.run_with_ort_values(
                self._inputs, self._outputs, run_options, buffers
            )
        except (Fail, InvalidArgument) as error:
            raise RuntimeError(str(error)) from error
        self._outputs |= {x: y for x, y in zip(self._outputs, results) if x not in buffers}

    @property
    def _iobinding(self) -> Self:
        return self


def _value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    dtype = dtype_of(element_type)
    if dtype.hasobject:
        raise RuntimeError("strings cannot be bound by address")
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("the buffer's address is null")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))
