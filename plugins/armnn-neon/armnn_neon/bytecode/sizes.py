"""The core's size expressions, as `Number`s."""

import math
import operator
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from armnn_core import UnsupportedOperatorException
from armnn_core.backend import sizes
from armnn_neon.bytecode import numbers

_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    min: numbers.smallest,
    max: numbers.largest,
    sizes.choose: numbers.select,
    sizes.floor_divide: numbers.floor_divide,
    sizes.is_not_negative: lambda x: +(x >= 0),
    sizes.is_zero: lambda x: +(x == 0),
    operator.getitem: operator.getitem,
}


class Sizes(ABC):
    """The numbers of the symbols that have been bound, and of the expressions over them."""

    def __init__(self, known: dict[Any, Any]) -> None:
        self._known = ChainMap({}, known)

    def bind(self, symbol: Any, number: Any) -> None:
        self._known[symbol] = number

    def is_bound(self, symbol: Any) -> bool:
        return symbol in self._known

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: what it computes is not known after it."""
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def of(self, wanted: Iterable[Any]) -> list[Any]:
        """Whatever is not an expression stays as it is."""
        for size in sizes.in_order(wanted := list(wanted), self._known):
            self._known[size] = numbers.narrowed(self._computed(size), *size.bounds)
        return self._looked_up(wanted)

    def _looked_up(self, wanted: Iterable[Any]) -> list[Any]:
        return [self._known[x] if sizes.is_open(x) else x for x in wanted]

    def _computed(self, size: Any) -> Any:
        if not size.operands:
            raise UnsupportedOperatorException(
                f'the size "{size.name}" has no value in native code'
            )
        if not hasattr(size, "function"):
            return sum(math.prod(self._looked_up(xs), start=n) for xs, n in size.terms.items())
        arguments = self._looked_up(size.operands)
        if size.function in _ARITHMETIC:
            return _ARITHMETIC[size.function](*arguments)
        if not any(isinstance(x, numbers.Number) for x in arguments):
            return size.function(*arguments)
        return self._called(size, arguments)

    @abstractmethod
    def _called(self, size: Any, arguments: list[Any]) -> Any:
        """The number, or the tuple of them, that the size's Python function gives."""
