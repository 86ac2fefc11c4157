"""Lets a package import each of its names on first use, so a program pays only for what it does."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from .graph.collector import without_collection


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
