"""Immutable dataclasses that are cheap to define.

A frozen dataclass compiles six methods when its module is imported. With some hundred layer types
and other records, that would be most of the time that importing this package takes.
"""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T", bound=type)


@overload
def record(cls: T, /) -> T: ...
@overload
def record(*, kw_only: bool = False, eq: bool = True) -> Callable[[T], T]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: Any = None, /, *, kw_only: bool = False, eq: bool = True) -> Any:
    """As `dataclass(frozen=True)`, but only `__init__` is compiled. It is a little slower."""
    if cls is None:
        return partial(record, kw_only=kw_only, eq=eq)
    dataclass(cls, kw_only=kw_only, eq=False, repr=False)
    cls.__setattr__, cls.__delattr__, cls.__repr__ = _set_once, _refuse, _describe
    if eq:
        key = attrgetter("__class__", *(x.name for x in fields(cls) if x.compare))
        cls.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        cls.__hash__ = lambda a: hash(key(a))
    return cls


def _set_once(self: Any, name: str, value: object) -> None:
    values = self.__dict__
    if name in values or name not in self.__dataclass_fields__:
        _refuse(self, name)
    values[name] = value


def _refuse(self: object, name: str) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}: a {type(self).__name__} is immutable")


def _describe(self: Any) -> str:
    values = (f"{x.name}={getattr(self, x.name)!r}" for x in fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"
