"""What a caller may give a model, and by which names."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..exceptions import InvalidArgumentException
from .containers import ContainerInfo, tensors_in
from .inputs import as_array, as_tensors
from .tensor import Array, TensorInfo


@dataclass(frozen=True)
class Ports:
    """What a caller may give."""

    inputs: Mapping[str, TensorInfo]
    aliases: Mapping[str, str]
    optional: Mapping[str, TensorInfo] = field(default_factory=dict)
    """Inputs with a default, which can be given by name."""
    unranked: frozenset[str] = frozenset()

    @cached_property
    def are_numbers(self) -> bool:
        """Whether `bind` can be skipped for contiguous arrays of the right shapes and dtypes."""
        return all(info.dtype != object for info in self.inputs.values())

    def bind(self, given: Sequence[Any]) -> dict[str, Array]:
        """Clean arrays in the order of `tensors_in(inputs)`, from values in order or one dict."""
        expected = self.inputs
        if len(given) == 1 and isinstance(given[0], Mapping) and not self._is_map(given[0]):
            if (named := given[0]).keys() != expected.keys():
                named = {name: None for name, x in expected.items() if _is(x, "optional")} | (
                    by_input_name(expected, self.aliases, named, self.optional)
                )
                if missing := [name for name in expected if name not in named]:
                    raise InvalidArgumentException(
                        f'input "{missing[0]}" is missing; the model takes {_listed(expected)}'
                    )
            if len(named) > len(expected):
                expected = {**expected, **{x: y for x, y in self.optional.items() if x in named}}
            given = [named[name] for name in expected]
        if len(given) != len(expected):
            raise InvalidArgumentException(
                f"run got {len(given)} input(s); "
                f"the model takes {len(expected)}: {_listed(expected)}"
            )
        arrays: dict[str, Array] = {}
        for (name, info), value in zip(expected.items(), given):
            if isinstance(info, ContainerInfo):
                parts = as_tensors(name, info, value, any_shape=name in self.unranked)
                arrays.update(zip(tensors_in({name: info}), parts))
            else:
                arrays[name] = as_array(name, info, value, any_shape=name in self.unranked)
        return arrays

    def _is_map(self, given: Mapping[Any, Any]) -> bool:
        """Whether a dict is the value of the only input, rather than inputs by name."""
        if len(self.inputs) != 1 or not _is(next(iter(self.inputs.values())), "map"):
            return False
        return not any(isinstance(value, Mapping) for value in given.values())


def _is(info: TensorInfo, kind: str) -> bool:
    return isinstance(info, ContainerInfo) and info.kind == kind


def by_input_name(
    expected: Mapping[str, TensorInfo],
    aliases: Mapping[str, str],
    given: Mapping[str, Any],
    optional: Container[str] = (),
) -> dict[str, Any]:
    """`given`, with each key checked and each alias replaced."""
    named = {}
    for key, value in given.items():
        name = key if key in expected or key in optional else aliases.get(key)
        if name is None:
            raise InvalidArgumentException(
                f'there is no input "{key}"; the model takes {_listed(expected)}'
            )
        if name in named:
            raise InvalidArgumentException(f'input "{name}" is given twice, under two names')
        named[name] = value
    return named


def _listed(expected: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f'"{name}" ({info})' for name, info in expected.items()) or "no input"
