"""Checks a user's `backend_options` against those that a backend declares."""

from collections.abc import Mapping
from typing import Any

from ..backend import Option
from ..exceptions import InvalidArgumentException


def completed(id: str, declared: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every declared option, with the user's value or its default."""
    for name, value in given.items():
        if name not in declared:
            known = ", ".join(declared) or "none"
            raise InvalidArgumentException(f"{id} has no option {name!r}; it has {known}")
        option = declared[name]
        kinds = (int, float) if option.kind is float else option.kind
        fits = isinstance(value, kinds) and (option.kind is bool or not isinstance(value, bool))
        if not fits and value is not option.default:
            wanted = (
                "True or False"
                if option.kind is bool
                else f"a value of type {option.kind.__name__}"
            )
            raise InvalidArgumentException(f"{id} option {name!r} is {value!r}; it takes {wanted}")
    return {name: given.get(name, option.default) for name, option in declared.items()}
