"""From the files on the command line to a model's input arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..options import InputOptions
from ..report import CommandError
from .arrays import fit_array, read_npy, read_npz
from .text import read_numbers

_TEXT_SUFFIXES = ("", ".txt", ".csv")


@dataclass(frozen=True)
class Sample:
    """The inputs of one run by name, and how any pictures among them were prepared."""

    arrays: dict[str, Array]
    notes: tuple[str, ...] = ()


def group_files(files: Sequence[Path], expected: Mapping[str, TensorInfo]) -> list[list[Path]]:
    """The files of each run: one .npz, or one file for each input."""
    groups: list[list[Path]] = []
    rest = list(files)
    while rest:
        count = 1 if _is_npz(rest[0]) else len(expected)
        group, rest = rest[:count], rest[count:]
        if not count or len(group) < count or any(map(_is_npz, group[1:])):
            names = ", ".join(f'"{name}"' for name in expected)
            raise CommandError(
                f"the model takes {len(expected)} inputs ({names}); "
                "give each run that many files, in this order, or one .npz"
            )
        groups.append(group)
    return groups


def read_sample(
    files: Sequence[Path], expected: Mapping[str, TensorInfo], options: InputOptions
) -> Sample:
    """The inputs in one group of files."""
    if _is_npz(files[0]):
        return Sample(read_npz(files[0], expected))
    arrays, notes = {}, []
    for path, (name, info) in zip(files, expected.items()):
        arrays[name], note = _read(path, info, options)
        notes.append(note)
    return Sample(arrays, tuple(filter(None, notes)))


def one_sample(
    files: Sequence[Path], expected: Mapping[str, TensorInfo], options: InputOptions
) -> dict[str, Array]:
    """The inputs in `files`, or else random ones that are the same every time."""
    if not files:
        generator = np.random.default_rng(0)
        return {name: _random(name, info, generator) for name, info in expected.items()}
    first, *others = group_files(files, expected)
    if others:
        raise CommandError(f"this command takes the inputs of one run, not of {len(others) + 1}")
    return read_sample(first, expected, options).arrays


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _read(path: Path, info: TensorInfo, options: InputOptions) -> tuple[Array, str]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return fit_array(read_npy(path), info, path), ""
    if suffix not in _TEXT_SUFFIXES:
        from . import pictures

        if pictures.is_picture(path):
            return pictures.read_picture(path, info, options)
    return read_numbers(path, info, real=options.quantize), ""


def _random(name: str, info: TensorInfo, generator: np.random.Generator) -> Array:
    if None in info.shape[1:]:
        raise CommandError(
            f'input "{name}" is {info}; fix its shape with --input-shape, or give an input file'
        )
    shape = tuple(1 if size is None else size for size in info.shape)
    if info.dtype.kind in "fc":
        return np.asarray(generator.random(shape), info.dtype)
    if info.dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    if info.quantization or info.dtype.itemsize == 1:
        limits = np.iinfo(info.dtype)
        return np.asarray(generator.integers(limits.min, limits.max, shape, info.dtype, True))
    # Plain wide integers are indices, tokens or masks, for which 1 is a valid value.
    return np.ones(shape, info.dtype)
