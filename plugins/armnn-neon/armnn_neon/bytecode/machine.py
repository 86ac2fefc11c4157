"""Where bytecode will run: in this process, or in an exported library."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from armnn_core.backend import Array, control
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.numbers import Number
from armnn_neon.bytecode.sizes import Sizes
from armnn_neon.bytecode.statements import copy, load
from armnn_neon.runtime.patches import Patches
from armnn_neon.runtime.schedule import Schedule


class Tensor(NamedTuple):
    """Its address and its sizes are plain numbers, or `Number`s."""

    address: Any
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    first: Any = None
    """Its first element, if that is an int64 and known without reading it."""

    @property
    def nbytes(self) -> Any:
        return numbers.largest(math.prod(self.shape, start=self.dtype.itemsize), 0)

    def item(self, position: int = 0) -> Any:
        if position == 0 and self.first is not None:
            return self.first
        return load(self.address, position * self.dtype.itemsize, self.dtype)

    def copied_to(self, address: Any) -> "Tensor":
        copy(address, self.address, self.nbytes)
        return self._replace(address=address)


class Region(Protocol):
    """Memory with one use at a time."""

    def holding(self, nbytes: Any, kept: Any = 0) -> Number:
        """Its address, for a use that needs so many bytes. Only the first `kept` stay the same."""


class Machine(ABC):
    """In a library, sizes have maxima, and memory is laid out for those. In Python it grows."""

    sizes: Sizes
    data: Any = 0
    code: Any = 0
    """The addresses from which patches count those of constants and of kernels."""

    def __init__(self) -> None:
        self.arena, self.scratch = self.region(), self.region()
        """All parts share these."""

    @abstractmethod
    def region(self) -> Region: ...

    @abstractmethod
    def constant(self, array: Array) -> Number:
        """Its address."""

    @abstractmethod
    def table(self, make: Callable[..., Any], operands: Sequence[Any], name: Any) -> Number:
        """The address of the array `make(*operands)`. Errors show the function `name`."""

    @abstractmethod
    def schedule_of(self, part: control.Part) -> Schedule: ...

    @abstractmethod
    def patches_of(self, part: control.Part, patches: Patches) -> Number:
        """The address of their list."""

    @abstractmethod
    def require(self, condition: Any, *message: Any) -> None:
        """Unless it holds, the run ends for bad data. The message is pieces of text and numbers."""

    @abstractmethod
    def limit_size(self, symbol: Any, size: Number) -> Any:
        """A size from data, with the bounds that the run goes on for."""

    @abstractmethod
    def limit_iterations(self, loop: control.Repeat, most: Any, iteration: Number) -> int:
        """End the run unless the iteration's index is below a limit, which is the result."""

    @abstractmethod
    def limit_collected(self, loop: control.Repeat, nbytes: Any) -> None:
        """End the run if the values that a loop has collected are too large, on average."""

    @abstractmethod
    def draw_key(self, seed: Sequence[int], is_in_loop: bool) -> Any:
        """A key for random numbers."""
