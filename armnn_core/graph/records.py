"""Immutable dataclasses that are cheap to define.

A frozen dataclass compiles six methods when its module is imported. With some hundred layer types
and other records, that would be most of the time that importing this package takes.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import FrozenInstanceError, dataclass, field, fields, make_dataclass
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
    """As `dataclass(frozen=True)`, but it compiles only `__init__`, and that on its first use."""
    if cls is None:
        return partial(record, kw_only=kw_only, eq=eq)
    _collect_fields(cls, kw_only)
    methods: dict[str, object] = {"__init__": _Initializer(cls), "__repr__": _describe}
    methods |= {"__setattr__": _set_once, "__delattr__": _refuse}
    if eq:
        key = attrgetter("__class__", *(x.name for x in fields(cls) if x.compare))
        methods["__eq__"] = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        methods["__hash__"] = lambda a: hash(key(a))
    for name in methods.keys() - vars(cls):
        setattr(cls, name, methods[name])
    return cls


def _collect_fields(cls: Any, kw_only: bool) -> None:
    """`dataclass` wants a class and its bases all frozen or none, and compiles nothing for none."""
    bases = [x.__dataclass_params__ for x in cls.__mro__ if hasattr(x, "__dataclass_params__")]
    for parameters in bases:
        parameters.frozen = False
    cls.__doc__ = cls.__doc__ or cls.__name__  # Else it would describe `__init__`.
    dataclass(cls, init=False, kw_only=kw_only, eq=False, repr=False)
    for parameters in (*bases, cls.__dataclass_params__):
        parameters.frozen = True


class _Initializer:
    """Gives way to the `__init__` of a dataclass with the same fields. Threads may race to that."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> Any:
        cls = self._cls
        members = {name: None for name in ["__post_init__"] if hasattr(cls, name)}
        members["__doc__"] = cls.__doc__
        copies = [(x.name, x.type, copy(x)) for x in fields(cls)]
        alike: Any = make_dataclass(cls.__name__, copies, namespace=members, eq=False, repr=False)
        cls.__init__ = alike.__init__
        return alike.__init__.__get__(instance, owner)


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
