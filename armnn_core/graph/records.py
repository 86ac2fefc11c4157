"""Immutable dataclasses that are cheap to define.

A frozen dataclass compiles six methods when its module is imported. With some hundred layer types
and other records, that would be most of the time that importing this package takes.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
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
    methods |= {"__setattr__": _refuse, "__delattr__": _refuse}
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
    """Stands for `__init__` until that is first needed. Threads may race to replace it."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> Any:
        self._cls.__init__ = function = _compile_init(self._cls)
        return function.__get__(instance, owner)


def _compile_init(cls: type) -> Any:
    """It writes to the instance's dictionary, so `__setattr__` can refuse everything."""
    known: dict[str, Any] = {"MISSING": MISSING}
    named: list[str] = []
    positional, body = ["self"], ["_values = self.__dict__"]
    for x in fields(cls):
        parameter, value = x.name, x.name
        if x.default_factory is not MISSING:
            parameter, known[f"default_{x.name}"] = f"{x.name}=MISSING", x.default_factory
            value = f"default_{x.name}() if {x.name} is MISSING else {x.name}"
        elif x.default is not MISSING:
            parameter, known[f"default_{x.name}"] = f"{x.name}=default_{x.name}", x.default
        (named if x.kw_only else positional).append(parameter)
        body.append(f"_values[{x.name!r}] = {value}")
    body += ["self.__post_init__()"] * hasattr(cls, "__post_init__")
    parameters = ", ".join([*positional, "*", *named] if named else positional)
    exec(f"def __init__({parameters}): {'; '.join(body)}", known)
    function = known["__init__"]
    function.__qualname__ = f"{cls.__qualname__}.__init__"
    function.__annotations__ = {x.name: x.type for x in fields(cls)}
    return function


def _refuse(self: object, name: str, *_: object) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}: a {type(self).__name__} is immutable")


def _describe(self: Any) -> str:
    values = (f"{x.name}={getattr(self, x.name)!r}" for x in fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"
