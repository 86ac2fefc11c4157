"""Open sizes: those that `-s` gives by name, and defaults for the rest."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from armnn_core import TensorInfo

from .axes import image_axes

Shape = tuple[int, ...]
Names = Mapping[str, Sequence[str]]

_IMAGE_SIDE, _LENGTH = 224, 128


def names_of(name: str, info: TensorInfo, names: Names) -> list[str]:
    """The file's name for each axis of an input or output, or ""."""
    return [*names.get(name, ()), *[""] * info.rank][: info.rank]


def with_named_sizes(
    inputs: Mapping[str, TensorInfo], names: Names, given: Mapping[str, int]
) -> dict[str, tuple[int | None, ...]]:
    """The shapes in which `given` fixes something."""
    shapes = {
        name: tuple(n or given.get(x, n) for n, x in zip(info.shape, names_of(name, info, names)))
        for name, info in inputs.items()
    }
    return {name: shape for name, shape in shapes.items() if shape != inputs[name].shape}


def usual_shapes(
    inputs: Mapping[str, TensorInfo], names: Names, given: Mapping[str, int]
) -> dict[str, Shape]:
    """A batch of 1, an empty past, pictures of 224 by 224, and 128 for any other length."""
    known = dict(given)
    axes = [
        (name, axis, label)
        for name, info in inputs.items()
        for axis, label in enumerate(names_of(name, info, names))
    ]
    for name, axis, label in axes:  # An input that is fixed tells the size to the others.
        if (size := inputs[name].shape[axis]) is not None and re.fullmatch(r"\w+", label):
            known.setdefault(label, size)
    past = next((size for label, size in known.items() if label.startswith("past")), 0)
    new = next((known.get(x, _LENGTH) for *_, x in axes if _is_new_length(x)), _LENGTH)

    def default(info: TensorInfo, axis: int, label: str) -> int:
        # Exporters call a decoder's mask "total_sequence_length", or "past_sequence_length + 1".
        if label.startswith("total") or (label.startswith("past") and "+" in label):
            return past + new
        if label.startswith("past"):
            return past
        if "batch" in label.lower() or (axis == 0 and info.rank > 1):
            return 1
        letters = image_axes(info, None) or ""
        return _IMAGE_SIDE if "C" in letters and info.rank == 4 else _LENGTH

    shapes = {name: list(info.shape) for name, info in inputs.items()}
    for name, axis, label in axes:
        if shapes[name][axis] is None:
            size = known.get(label, default(inputs[name], axis, label))
            shapes[name][axis] = known.setdefault(label, size) if label.strip("?") else size
    return {name: tuple(shape) for name, shape in shapes.items()}


def _is_new_length(label: str) -> bool:
    return bool(re.fullmatch(r"(decoder_)?seq(uence)?(_len(gth)?)?", label))


def described(inputs: Mapping[str, TensorInfo], names: Names, shapes: Mapping[str, Shape]) -> str:
    """The open sizes among `shapes` as `-s` flags, from which a user can start."""
    flags: dict[str, str] = {}
    for name, info in inputs.items():
        axes = zip(info.shape, names_of(name, info, names), shapes[name])
        sizes = [(label, size) for declared, label, size in axes if declared is None]
        if all(re.fullmatch(r"[\w +]+", label) for label, _ in sizes):
            flags |= {label: str(size) for label, size in sizes if label.isidentifier()}
        else:
            flags[name] = ",".join(map(str, shapes[name]))
    return " ".join(f"-s {name}={value}" for name, value in flags.items())


def symbol_names(inputs: Mapping[str, TensorInfo], names: Names) -> dict[str, str]:
    """The core calls an open size after its place, as in "input_ids[1]". The file may name it."""
    places = {name: [""] * info.rank for name, info in inputs.items()} | dict(names)
    return {
        f"{name}[{axis}]": label if label.strip("?") else f"{name}[{axis}]"
        for name, labels in places.items()
        for axis, label in enumerate(labels)
    }


def formula(size: Any, symbols: Mapping[str, str]) -> str:
    """Such as "2*batch*length+1", or "?" for a size that is no such sum of the inputs' sizes."""
    if isinstance(size, int):
        return str(size)
    terms = []
    for atoms, factor in sorted(size.terms.items(), key=lambda term: -len(term[0])):
        factors = [symbols.get(getattr(atom, "name", ""), "") for atom in atoms]
        if not all(factors):
            return "?"
        if factors[1:] or factor != 1:
            factors = [f"({x})" if " " in x else x for x in factors]
        terms.append("*".join([str(factor)] * (factor != 1 or not atoms) + factors))
    return "+".join(terms).replace("+-", "-")
