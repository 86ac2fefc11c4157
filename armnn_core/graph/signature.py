"""What a network takes and gives, and how a caller's arrays are made to fit."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InvalidArgumentException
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
        )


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

    def bind(self, given: Sequence[Any]) -> dict[str, Array]:
        """Clean arrays in the order of the inputs, from arrays in order or one dict by name."""
        expected = self.inputs
        if len(given) == 1 and isinstance(given[0], Mapping):
            if (named := given[0]).keys() != expected.keys():
                named = by_input_name(expected, self.aliases, named, self.optional)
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
        return {
            name: _as_input(name, info, value, any_shape=name in self.unranked)
            for (name, info), value in zip(expected.items(), given)
        }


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


def _as_input(name: str, info: TensorInfo, value: Any, *, any_shape: bool) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentException(f'input "{name}" is not an array: {error}') from None
    if array.dtype != info.dtype:
        _check_convertible(name, info, array, typed=hasattr(value, "dtype"))
    if not (any_shape or _has_shape(array, info)):
        raise InvalidArgumentException(
            f'input "{name}" has shape {array.shape}; the model takes {info.shape}'
        )
    if array.dtype == info.dtype and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    with np.errstate(over="ignore"):
        return np.require(array, info.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _has_shape(array: Array, info: TensorInfo) -> bool:
    for wanted, size in zip(info.shape, array.shape):
        if wanted != size and wanted is not None:
            return False
    return array.ndim == len(info.shape)


def _check_convertible(name: str, info: TensorInfo, array: Array, *, typed: bool) -> None:
    """Only the width may differ. Python integers, which have no dtype, also serve as floats."""
    kinds = {"f": "f" if typed else "fiu", "i": "iu", "u": "iu"}.get(
        info.dtype.kind, info.dtype.kind
    )
    if array.dtype.kind not in kinds and (typed or array.size):
        advice = f"; model.inputs[{name!r}].quantize() converts real values" * bool(
            info.quantization
        )
        raise InvalidArgumentException(
            f'input "{name}" has dtype {array.dtype}; the model takes {info.dtype}{advice}'
        )
    if info.dtype.kind in "iu" and array.size:
        limits, low, high = np.iinfo(info.dtype), int(array.min()), int(array.max())
        if low < limits.min or high > limits.max:
            raise InvalidArgumentException(
                f'input "{name}" has {array.dtype} values from {low} to {high}; '
                f"the model takes {info.dtype}"
            )
