"""Lets a package import each of its names on first use, so a program pays only for what it does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeVar

from .graph.collector import without_collection

T = TypeVar("T")


def on_first_use(
    namespace: dict[str, Any], homes: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. A home is a module, or "" for a subpackage."""
    package = namespace["__name__"]

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with without_collection():
            module = import_module(homes[name] or f".{name}", package)
        return namespace.setdefault(name, getattr(module, name) if homes[name] else module)

    return find, lambda: sorted({*namespace, *homes})


class RuleTable(Mapping[str, T]):
    """The `RULES` of some modules of a package, as one table.

    A look-up imports them in order until one has the name, so list the commonest first.
    """

    def __init__(self, package: str, modules: Sequence[str]) -> None:
        self._modules = [f"{package}.{name}" for name in modules]
        self._found: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._found:
            for module in self._modules:
                if name in (rules := import_module(module).RULES):
                    self._found[name] = rules[name]
                    break
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return (name for module in self._modules for name in import_module(module).RULES)

    def __len__(self) -> int:
        return sum(1 for _ in self)
