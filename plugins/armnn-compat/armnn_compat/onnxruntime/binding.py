"""IOBinding: inputs and outputs that stay in place from run to run."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_core.backend import Array

from .errors import Fail, InvalidArgument
from .options import RunOptions
from .values import OrtValue, dtype_of, require_host, type_name

if TYPE_CHECKING:
    from .session import InferenceSession


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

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
        known = self._session.get_inputs() + self._session.get_overridable_initializers()
        if all(name != argument.name for argument in known):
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
        """Without a buffer, each run makes a new value."""
        require_host(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its `element_type` and `shape`")
        else:
            self._targets[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return self._results[:] or [x for x in self._targets.values() if x is not None]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Values on the host are always ready."""

    def synchronize_outputs(self) -> None:
        """Values on the host are always ready."""

    def run(self, run_options: RunOptions | None) -> None:
        """The work of `InferenceSession.run_with_iobinding`, which only raises RuntimeError."""
        if not self._targets:
            raise RuntimeError("no output is bound")
        try:
            arrays = self._session.run(list(self._targets), self._inputs, run_options)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(str(error)) from error
        self._results = [_filled(*bound, x) for bound, x in zip(self._targets.items(), arrays)]


def _filled(name: str, target: OrtValue | None, result: Array) -> OrtValue:
    if target is None:
        return OrtValue(result)
    found, bound = (
        (type_name(result.dtype), list(result.shape)),
        (target.data_type(), target.shape()),
    )
    if found != bound:
        raise RuntimeError(f'output "{name}" is {found}, but its buffer is {bound}')
    target.update_inplace(result)
    return target


def _value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("the buffer's address is null")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))
