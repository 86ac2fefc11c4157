"""From the values that a program feeds to those that the model takes, by ONNX Runtime's rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .description import Description
from .element_types import element_number, tensor_dtype, type_name
from .errors import Fail, InvalidArgument
from .values import OrtValue


class Feeds:
    def __init__(self, description: Description) -> None:
        arguments = description.inputs + description.overridable_initializers
        self.types = {x.name: x.type for x in arguments}
        self._dtypes = {x.name: tensor_dtype(x.type) for x in arguments}
        self._inputs = {x.name: x for x in description.inputs}
        self._unread = description.unread_inputs

    def convert(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """A value of None counts as left out."""
        dtypes, values = self._dtypes, {}
        for name, value in feed.items():
            if type(value) is np.ndarray and value.dtype is dtypes.get(name):
                values[name] = value
            elif value is not None:
                values[name] = self._converted(name, value)
        if values.keys() != self._inputs.keys():
            values |= {name: self._absent(name) for name in self._inputs if name not in values}
            for name in self._unread - self._inputs.keys():
                values.pop(name, None)
        return values

    def _absent(self, name: str) -> Any:
        if self.types[name].startswith("optional"):
            return None
        if name not in self._unread or (dtype := self._dtypes[name]) is None:
            raise Fail(f'input "{name}" has no value')
        return np.zeros([n if isinstance(n, int) else 1 for n in self._inputs[name].shape], dtype)

    def _converted(self, name: str, value: Any) -> Any:
        """Lists take the input's type. Arrays must have it, where the core would convert."""
        if not isinstance(value, np.ndarray | OrtValue | list | dict):
            raise RuntimeError(f'input "{name}" is a {type(value).__name__}, not an array')
        if name not in self._dtypes:
            kind = RuntimeError if isinstance(value, list) else InvalidArgument
            raise kind(f'there is no input "{name}" in {list(self._dtypes)}')
        value = value.content if isinstance(value, OrtValue) else value
        if (dtype := self._dtypes[name]) is None:
            return value
        if isinstance(value, list):
            try:
                return np.array(value, dtype)
            except (TypeError, ValueError, OverflowError) as error:
                raise RuntimeError(f'input "{name}" is no {self.types[name]}: {error}') from None
        if not isinstance(value, np.ndarray):
            raise InvalidArgument(f'input "{name}" is a {type(value).__name__}, not an array')
        if element_number(value.dtype) != element_number(dtype):
            raise InvalidArgument(
                f'input "{name}" is {type_name(value.dtype)}; the model takes {self.types[name]}'
            )
        return np.asarray(value)
