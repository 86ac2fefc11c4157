"""The tables that kernels read, such as a pooling's windows, where those depend on open sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_neon.runtime.memory import aligned_bytes
from armnn_neon.runtime.schedule import TableCall

_REMEMBERED_BYTES = 64 << 10
_ENTRY_BYTES = 200  # What Python needs to remember one content, beside its bytes.
_NO_MEMORY = aligned_bytes(0)


def typed_table(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    return np.asarray(function(*arguments), dtype)


class Table:
    """It remembers recent contents, since to make one can take longer than a small model's run."""

    def __init__(self, call: TableCall) -> None:
        self.memory, self._view = _NO_MEMORY, _NO_MEMORY.data
        self._call = call
        self._positions = [call.arguments[index] for index in call.open]
        self._sizes: tuple[int, ...] | None = None
        """The open arguments that `memory` has the content for."""
        self._contents: dict[tuple[int, ...], bytes] = {}
        self._room = _REMEMBERED_BYTES

    def fill(self, numbers: NDArray[Any]) -> bool:
        """Have the content for a call, and say whether `memory` has moved."""
        if (sizes := tuple(map(numbers.item, self._positions))) == self._sizes:
            return False
        content, self._sizes = self._contents.get(sizes) or self._make(sizes), None
        if moves := len(content) > len(self._view) or self.memory is _NO_MEMORY:
            self.memory = aligned_bytes(2 * len(content))  # Room to grow.
            self._view = self.memory.data
        self._view[: len(content)] = content
        self._sizes = sizes
        return moves

    def _make(self, sizes: tuple[int, ...]) -> bytes:
        arguments: list[Any] = list(self._call.arguments)
        for index, size in zip(self._call.open, sizes):
            arguments[index] = size
        content = np.asarray(self._call.function(*arguments)).tobytes()
        if (cost := len(content) + _ENTRY_BYTES) <= _REMEMBERED_BYTES:
            if cost > self._room:
                self._contents, self._room = {}, _REMEMBERED_BYTES
            self._contents[sizes], self._room = content, self._room - cost
        return content
