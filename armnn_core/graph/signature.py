"""What a network takes and gives."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..exceptions import InvalidArgumentException
from .containers import Assembly, ContainerInfo, tensors_in
from .inputs import as_array, as_tensors
from .network import Network
from .sizes import is_open
from .tensor import Array, Tensor, TensorInfo

_LEAST_CAPACITY = 256


def capacity_for(length: int) -> int:
    """Doubling makes the copies of a growing cache cost a constant for each position."""
    return max(_LEAST_CAPACITY, 1 << max(length - 1, 0).bit_length())


class Appending(NamedTuple):
    """How a cache grows."""

    axis: int
    lengths: int | None
    """For an AppendToCache: which of the results after the outputs has its lengths."""
    added: int
    """The positions that a run adds, which may be an open size."""


@dataclass(frozen=True)
class Signature:
    """The edges of a network. State follows the inputs in `sources`, the outputs in `results`."""

    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    aliases: dict[str, str]
    initial_state: tuple[Array, ...]
    sources: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    appended: Mapping[str, Appending] = field(default_factory=dict)
    """The inputs that are buffers with spare capacity. Their outputs are only the new positions."""
    fed_back: frozenset[str] = frozenset()
    """The other outputs that are state, which the caller never sees."""
    assemblies: Mapping[str, Assembly] = field(default_factory=dict)
    """For the outputs that the caller gets as something else than their tensor, such as a list."""

    @classmethod
    def of(cls, network: Network) -> Signature:
        states = network.states.values()
        return cls(
            {name: tensor.info for name, tensor in network.inputs.items()},
            {name: _shown(tensor.info) for name, tensor in network.outputs.items()},
            getattr(network, "aliases", {}),
            tuple(state.initial for state in states),
            (*network.inputs.values(), *(state.tensor for state in states)),
            (*network.outputs.values(), *(state.update for state in states)),
            assemblies=getattr(network, "assemblies", {}),
        )

    @property
    def shown_outputs(self) -> dict[str, TensorInfo]:
        """`outputs` as the caller gets them."""
        hidden = {name for x in self.assemblies.values() for name in x.others}
        shown = {name: info for name, info in self.outputs.items() if name not in hidden}
        return shown | {name: x.info for name, x in self.assemblies.items()}

    def assemble(self, outputs: dict[str, Any]) -> None:
        """Turn the arrays of `outputs` into what the caller gets."""
        for name, (_, make, others) in self.assemblies.items():
            outputs[name] = make(outputs[name], *map(outputs.pop, others))


def _shown(info: TensorInfo) -> TensorInfo:
    return info.with_shape(None if is_open(size) else size for size in info.shape)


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
